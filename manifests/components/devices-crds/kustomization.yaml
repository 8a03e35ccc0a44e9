# BlockDevice and BlockDeviceClaim, for a cluster that lacks node-disk-manager's own CRDs.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [blockdevices.yaml, blockdeviceclaims.yaml]
