apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: bulkhead-settings, namespace: bulkhead-system}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: bulkhead-settings, namespace: bulkhead-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bulkhead-settings}
subjects:
  - {kind: ServiceAccount, name: bulkhead, namespace: bulkhead-system}
