# A store whose health the controller checks over the pod network.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: store, namespace: default}
spec:
  selector: {matchLabels: {app: store}}
  template:
    metadata: {labels: {app: store}}
    spec:
      nodeSelector: {kubernetes.io/os: linux}
      terminationGracePeriodSeconds: 1
      containers:
        - name: main
          image: localhost/tools:test
          command: [/busybox, sh, -c, "echo ok >/health; exec /busybox httpd -f -vv -p 9000"]
---
apiVersion: bulkhead.dev/v1alpha1
kind: DrainGuard
metadata: {name: store, namespace: default}
spec:
  selector: {matchLabels: {app: store}}
  failureDomain: {topologyKey: kubernetes.io/hostname}
  health:
    httpGet: {port: 9000, path: /health}
