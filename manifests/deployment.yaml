apiVersion: apps/v1
kind: Deployment
metadata:
  name: bulkhead
  namespace: bulkhead-system
  labels: {app.kubernetes.io/name: bulkhead}
spec:
  # The successor is a ready standby before the leader stops and releases the lease.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: bulkhead}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: bulkhead
        cluster.x-k8s.io/drain: skip
      annotations:
        bulkhead.dev/image: bulkhead # for wipe Jobs; kustomize's `images` sets it too
    spec:
      serviceAccountName: bulkhead
      nodeSelector: {kubernetes.io/os: linux}
      # Drains evict Bulkhead too. With every node cordoned it must still run, or nothing opens.
      priorityClassName: system-cluster-critical
      tolerations:
        - {key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}
        # Leave a dead node after 30 seconds, where the default is 5 minutes.
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: bulkhead
          image: bulkhead
          imagePullPolicy: IfNotPresent
          args:
            - --image=$(OWN_IMAGE)
            - --controllers=*,$(CSI_CONTROLLERS),$(DEVICE_CONTROLLERS)
          env:
            # The components fill these in.
            - {name: CSI_CONTROLLERS, value: ""}
            - {name: DEVICE_CONTROLLERS, value: ""}
            - name: OWN_IMAGE
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['bulkhead.dev/image']"}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: probes, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 2
          resources:
            requests: {cpu: 10m, memory: 80Mi}
            limits: {memory: 512Mi}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
