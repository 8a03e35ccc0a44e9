# Whoever may create a privileged Job is root on every node.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: bulkhead-devices}
rules:
  - {apiGroups: [openebs.io], resources: [blockdevices], verbs: [get, list, watch, patch]}
  - {apiGroups: [openebs.io], resources: [blockdeviceclaims], verbs: [list, watch, patch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch, create, patch, delete]}
  # To stop a wipe's pod that has lost its Job.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
  # Only an Event tells why a Job cannot create its pod.
  - {apiGroups: [""], resources: [events], verbs: [list, create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: bulkhead-devices}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: bulkhead-devices}
subjects:
  - {kind: ServiceAccount, name: bulkhead, namespace: bulkhead-system}
