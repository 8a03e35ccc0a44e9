# MinIO spread over zones, with parity enough to lose one of them.
apiVersion: bulkhead.dev/v1alpha1
kind: DrainGuard
metadata: {name: minio, namespace: storage}
spec:
  selector: {matchLabels: {app: minio}}
  failureDomain: {topologyKey: topology.kubernetes.io/zone}
  health:
    # Plain /minio/health/cluster proves write quorum. With maintenance=true each
    # server also answers 412 if the cluster could not spare it.
    httpGet: {port: 9000, path: "/minio/health/cluster?maintenance=true"}
