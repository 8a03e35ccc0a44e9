# An etcd StatefulSet started with --listen-metrics-urls=http://0.0.0.0:2381,
# which serves /health without client certificates.
apiVersion: bulkhead.dev/v1alpha1
kind: DrainGuard
metadata: {name: etcd, namespace: etcd}
spec:
  selector: {matchLabels: {app: etcd}}
  quorum: {} # the size is the StatefulSet's replicas
  health:
    httpGet: {port: 2381, path: /health}
