apiVersion: bulkhead.dev/v1alpha1
kind: DrainGuard
metadata: {name: store, namespace: storage}
spec:
  selector: {matchLabels: {app: store}}
  failureDomain: {topologyKey: topology.kubernetes.io/zone}
  health:
    httpGet: {port: 9000, path: /health}
---
apiVersion: bulkhead.dev/v1alpha1
kind: DrainGuard
metadata: {name: quorum, namespace: storage}
spec:
  selector: {matchLabels: {app: quorum}}
  quorum: {}
