# Kafka with rack-aware replicas: brokers go one zone at a time, and the KRaft
# controllers keep their majority. Switch off the chart's own budgets first.
#
# A Ready broker may still be catching up. If a sidecar can answer 2xx only while
# no partition is under-replicated, name it under health.httpGet.
apiVersion: bulkhead.dev/v1alpha1
kind: DrainGuard
metadata: {name: kafka-brokers, namespace: kafka}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: kafka, app.kubernetes.io/component: broker}}
  failureDomain: {topologyKey: topology.kubernetes.io/zone}
---
apiVersion: bulkhead.dev/v1alpha1
kind: DrainGuard
metadata: {name: kafka-controllers, namespace: kafka}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: kafka, app.kubernetes.io/component: controller}}
  quorum: {}
