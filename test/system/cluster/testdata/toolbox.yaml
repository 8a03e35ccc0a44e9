# Rook's toolbox, with the host's ceph.
apiVersion: v1
kind: Pod
metadata:
  name: toolbox
  namespace: rook-ceph
  labels: {app: rook-ceph-tools}
spec:
  nodeName: node-a
  hostNetwork: true # Ceph listens on loopback
  automountServiceAccountToken: false
  containers:
    - name: rook-ceph-tools
      image: localhost/tools:test
      volumeMounts:
        - {name: usr, mountPath: /usr, readOnly: true}
        - {name: conf, mountPath: /etc/ceph/ceph.conf, readOnly: true}
  volumes:
    - {name: usr, hostPath: {path: /usr}}
    - {name: conf, hostPath: {path: CEPH_CONF}}
