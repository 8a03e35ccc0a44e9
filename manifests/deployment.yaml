apiVersion: apps/v1
kind: Deployment
metadata: {name: bulkhead, namespace: bulkhead-system}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: bulkhead}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: bulkhead
        cluster.x-k8s.io/drain: skip
    spec:
      serviceAccountName: bulkhead
      # Drains evict Bulkhead too. With every node cordoned it must still run, or nothing opens.
      priorityClassName: system-cluster-critical
      tolerations:
        - {key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}
      containers:
        - name: bulkhead
          image: bulkhead
          livenessProbe:
            httpGet: {path: /healthz, port: 8081}
          readinessProbe:
            httpGet: {path: /readyz, port: 8081}
