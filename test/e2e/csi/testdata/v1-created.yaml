# What the first release (9656199) created, read from the API server. CSI_LOG_LEVEL was 3, and then went bad.
- apiVersion: v1
  data:
    CSI_ENABLE_ENCRYPTION: "true"
    CSI_FORCE_CEPHFS_KERNEL_CLIENT: "false"
    CSI_LOG_LEVEL: high
    CSI_PLUGIN_TOLERATIONS: '[{key: storage}]'
    CSI_PROVISIONER_REPLICAS: "3"
    CSI_RBD_PLUGIN_UPDATE_STRATEGY: OnDelete
    CSI_RBD_PLUGIN_VOLUME: '[{name: a, emptyDir: {}}, {name: b, emptyDir: {}}]'
    CSI_RBD_PLUGIN_VOLUME_MOUNT: '[{name: b, mountPath: /b}, {name: a, mountPath:
      /a}]'
    ROOK_CSI_CEPH_IMAGE: cephcsi:v4
    ROOK_CSI_ENABLE_CEPHFS: "true"
    ROOK_CSI_ENABLE_NFS: "true"
    ROOK_CSI_IMAGE_PULL_POLICY: Always
    ROOK_CSI_KUBELET_DIR_PATH: /data/kubelet/
  kind: ConfigMap
  metadata:
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:data:
          .: {}
          f:CSI_ENABLE_ENCRYPTION: {}
          f:CSI_FORCE_CEPHFS_KERNEL_CLIENT: {}
          f:CSI_LOG_LEVEL: {}
          f:CSI_PLUGIN_TOLERATIONS: {}
          f:CSI_PROVISIONER_REPLICAS: {}
          f:CSI_RBD_PLUGIN_UPDATE_STRATEGY: {}
          f:CSI_RBD_PLUGIN_VOLUME: {}
          f:CSI_RBD_PLUGIN_VOLUME_MOUNT: {}
          f:ROOK_CSI_CEPH_IMAGE: {}
          f:ROOK_CSI_ENABLE_CEPHFS: {}
          f:ROOK_CSI_ENABLE_NFS: {}
          f:ROOK_CSI_IMAGE_PULL_POLICY: {}
          f:ROOK_CSI_KUBELET_DIR_PATH: {}
      manager: csi.test
      operation: Update
      time: "2026-12-27T13:16:25Z"
    name: rook-ceph-operator-config
    namespace: NAMESPACE
- apiVersion: v1
  data:
    configmap.CSI_ENABLE_ENCRYPTION: "true"
    configmap.CSI_FORCE_CEPHFS_KERNEL_CLIENT: "false"
    configmap.CSI_LOG_LEVEL: "3"
    configmap.CSI_PLUGIN_TOLERATIONS: '[{key: storage}]'
    configmap.CSI_PROVISIONER_REPLICAS: "3"
    configmap.CSI_RBD_PLUGIN_UPDATE_STRATEGY: OnDelete
    configmap.CSI_RBD_PLUGIN_VOLUME: '[{name: a, emptyDir: {}}, {name: b, emptyDir:
      {}}]'
    configmap.CSI_RBD_PLUGIN_VOLUME_MOUNT: '[{name: b, mountPath: /b}, {name: a, mountPath:
      /a}]'
    configmap.ROOK_CSI_CEPH_IMAGE: cephcsi:v4
    configmap.ROOK_CSI_ENABLE_CEPHFS: "true"
    configmap.ROOK_CSI_ENABLE_NFS: "true"
    configmap.ROOK_CSI_IMAGE_PULL_POLICY: Always
    configmap.ROOK_CSI_KUBELET_DIR_PATH: /data/kubelet/
    version: "1"
    warnings: 'ConfigMap rook-ceph-operator-config: CSI_LOG_LEVEL is "high", expected
      a whole number from 0 to 5; keeping "3"'
  kind: ConfigMap
  metadata:
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:data:
          f:configmap.CSI_ENABLE_ENCRYPTION: {}
          f:configmap.CSI_FORCE_CEPHFS_KERNEL_CLIENT: {}
          f:configmap.CSI_LOG_LEVEL: {}
          f:configmap.CSI_PLUGIN_TOLERATIONS: {}
          f:configmap.CSI_PROVISIONER_REPLICAS: {}
          f:configmap.CSI_RBD_PLUGIN_UPDATE_STRATEGY: {}
          f:configmap.CSI_RBD_PLUGIN_VOLUME: {}
          f:configmap.CSI_RBD_PLUGIN_VOLUME_MOUNT: {}
          f:configmap.ROOK_CSI_CEPH_IMAGE: {}
          f:configmap.ROOK_CSI_ENABLE_CEPHFS: {}
          f:configmap.ROOK_CSI_ENABLE_NFS: {}
          f:configmap.ROOK_CSI_IMAGE_PULL_POLICY: {}
          f:configmap.ROOK_CSI_KUBELET_DIR_PATH: {}
          f:version: {}
          f:warnings: {}
      manager: bulkhead
      operation: Apply
      time: "2026-12-27T13:16:26Z"
    name: bulkhead-csi-state
    namespace: NAMESPACE
- apiVersion: v1
  data:
    plugin: cephcsi:v4
  kind: ConfigMap
  metadata:
    annotations:
      bulkhead.dev/applied: v1:7533ac35d223ac8a
      bulkhead.dev/created: rook-csi-operator-image-set-configmap
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:data:
          f:plugin: {}
        f:metadata:
          f:annotations:
            f:bulkhead.dev/applied: {}
            f:bulkhead.dev/created: {}
      manager: bulkhead-csi
      operation: Apply
      time: "2026-12-27T13:16:25Z"
    name: rook-csi-operator-image-set-configmap
    namespace: NAMESPACE
- apiVersion: csi.ceph.io/v1
  kind: OperatorConfig
  metadata:
    annotations:
      bulkhead.dev/applied: v1:a502f96b8e154d71
      bulkhead.dev/created: ceph-csi-operator-config
    managedFields:
    - apiVersion: csi.ceph.io/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:bulkhead.dev/applied: {}
            f:bulkhead.dev/created: {}
        f:spec:
          f:driverSpecDefaults:
            f:cephFsClientType: {}
            f:controllerPlugin:
              f:hostNetwork: {}
              f:imagePullPolicy: {}
              f:replicas: {}
            f:deployCsiAddons: {}
            f:enableMetadata: {}
            f:encryption:
              f:configMapName: {}
            f:fsGroupPolicy: {}
            f:generateOMapInfo: {}
            f:grpcTimeout: {}
            f:imageSet: {}
            f:leaderElection:
              f:leaseDuration: {}
              f:renewDeadline: {}
              f:retryPeriod: {}
            f:log:
              f:verbosity: {}
            f:nodePlugin:
              f:enableSeLinuxHostMount: {}
              f:imagePullPolicy: {}
              f:kubeletDirPath: {}
              f:tolerations: {}
      manager: bulkhead-csi
      operation: Apply
      time: "2026-12-27T13:16:25Z"
    name: ceph-csi-operator-config
    namespace: NAMESPACE
  spec:
    driverSpecDefaults:
      cephFsClientType: autodetect
      controllerPlugin:
        hostNetwork: true
        imagePullPolicy: Always
        replicas: 3
      deployCsiAddons: false
      enableMetadata: true
      encryption:
        configMapName:
          name: rook-ceph-csi-kms-config
      fsGroupPolicy: File
      generateOMapInfo: false
      grpcTimeout: 150
      imageSet:
        name: rook-csi-operator-image-set-configmap
      leaderElection:
        leaseDuration: 137
        renewDeadline: 107
        retryPeriod: 26
      log:
        verbosity: 3
      nodePlugin:
        enableSeLinuxHostMount: false
        imagePullPolicy: Always
        kubeletDirPath: /data/kubelet
        tolerations:
        - key: storage
- apiVersion: csi.ceph.io/v1
  kind: Driver
  metadata:
    annotations:
      bulkhead.dev/applied: v1:43ab9cd5ccf76046
      bulkhead.dev/created: NAMESPACE.rbd.csi.ceph.com
      bulkhead.dev/images: v1:2b42a4748eb0c817
      bulkhead.dev/node-images: v1:5c7947b6544ba2bf
    managedFields:
    - apiVersion: csi.ceph.io/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:bulkhead.dev/applied: {}
            f:bulkhead.dev/created: {}
            f:bulkhead.dev/images: {}
            f:bulkhead.dev/node-images: {}
        f:spec:
          f:attachRequired: {}
          f:cephFsClientType: {}
          f:controllerPlugin:
            f:hostNetwork: {}
            f:imagePullPolicy: {}
            f:replicas: {}
          f:deployCsiAddons: {}
          f:enableMetadata: {}
          f:encryption:
            f:configMapName: {}
          f:fsGroupPolicy: {}
          f:generateOMapInfo: {}
          f:grpcTimeout: {}
          f:imageSet: {}
          f:leaderElection:
            f:leaseDuration: {}
            f:renewDeadline: {}
            f:retryPeriod: {}
          f:log:
            f:verbosity: {}
          f:nodePlugin:
            f:enableSeLinuxHostMount: {}
            f:imagePullPolicy: {}
            f:kubeletDirPath: {}
            f:tolerations: {}
            f:updateStrategy:
              f:type: {}
            f:volumes: {}
          f:snapshotPolicy: {}
      manager: bulkhead-csi
      operation: Apply
      time: "2026-12-27T13:16:25Z"
    name: NAMESPACE.rbd.csi.ceph.com
    namespace: NAMESPACE
  spec:
    attachRequired: true
    cephFsClientType: autodetect
    controllerPlugin:
      hostNetwork: true
      imagePullPolicy: Always
      replicas: 3
    deployCsiAddons: false
    enableMetadata: true
    encryption:
      configMapName:
        name: rook-ceph-csi-kms-config
    fsGroupPolicy: File
    generateOMapInfo: false
    grpcTimeout: 150
    imageSet:
      name: rook-csi-operator-image-set-configmap
    leaderElection:
      leaseDuration: 137
      renewDeadline: 107
      retryPeriod: 26
    log:
      verbosity: 3
    nodePlugin:
      enableSeLinuxHostMount: false
      imagePullPolicy: Always
      kubeletDirPath: /data/kubelet
      tolerations:
      - key: storage
      updateStrategy:
        type: OnDelete
      volumes:
      - mount:
          mountPath: /a
          name: a
        volume:
          emptyDir: {}
          name: a
      - mount:
          mountPath: /b
          name: b
        volume:
          emptyDir: {}
          name: b
    snapshotPolicy: volumeSnapshot
- apiVersion: csi.ceph.io/v1
  kind: Driver
  metadata:
    annotations:
      bulkhead.dev/applied: v1:81d634d14d73da33
      bulkhead.dev/created: NAMESPACE.cephfs.csi.ceph.com
      bulkhead.dev/images: v1:2b42a4748eb0c817
      bulkhead.dev/node-images: v1:5c7947b6544ba2bf
    managedFields:
    - apiVersion: csi.ceph.io/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:bulkhead.dev/applied: {}
            f:bulkhead.dev/created: {}
            f:bulkhead.dev/images: {}
            f:bulkhead.dev/node-images: {}
        f:spec:
          f:attachRequired: {}
          f:cephFsClientType: {}
          f:controllerPlugin:
            f:hostNetwork: {}
            f:imagePullPolicy: {}
            f:replicas: {}
          f:deployCsiAddons: {}
          f:enableMetadata: {}
          f:encryption:
            f:configMapName: {}
          f:fsGroupPolicy: {}
          f:generateOMapInfo: {}
          f:grpcTimeout: {}
          f:imageSet: {}
          f:leaderElection:
            f:leaseDuration: {}
            f:renewDeadline: {}
            f:retryPeriod: {}
          f:log:
            f:verbosity: {}
          f:nodePlugin:
            f:enableSeLinuxHostMount: {}
            f:imagePullPolicy: {}
            f:kubeletDirPath: {}
            f:tolerations: {}
            f:updateStrategy:
              f:type: {}
          f:snapshotPolicy: {}
      manager: bulkhead-csi
      operation: Apply
      time: "2026-12-27T13:16:25Z"
    name: NAMESPACE.cephfs.csi.ceph.com
    namespace: NAMESPACE
  spec:
    attachRequired: true
    cephFsClientType: autodetect
    controllerPlugin:
      hostNetwork: true
      imagePullPolicy: Always
      replicas: 3
    deployCsiAddons: false
    enableMetadata: true
    encryption:
      configMapName:
        name: rook-ceph-csi-kms-config
    fsGroupPolicy: File
    generateOMapInfo: false
    grpcTimeout: 150
    imageSet:
      name: rook-csi-operator-image-set-configmap
    leaderElection:
      leaseDuration: 137
      renewDeadline: 107
      retryPeriod: 26
    log:
      verbosity: 3
    nodePlugin:
      enableSeLinuxHostMount: false
      imagePullPolicy: Always
      kubeletDirPath: /data/kubelet
      tolerations:
      - key: storage
      updateStrategy:
        type: RollingUpdate
    snapshotPolicy: volumeSnapshot
- apiVersion: csi.ceph.io/v1
  kind: Driver
  metadata:
    annotations:
      bulkhead.dev/applied: v1:81d634d14d73da33
      bulkhead.dev/created: NAMESPACE.nfs.csi.ceph.com
      bulkhead.dev/images: v1:2b42a4748eb0c817
      bulkhead.dev/node-images: v1:5c7947b6544ba2bf
    managedFields:
    - apiVersion: csi.ceph.io/v1
      fieldsType: FieldsV1
      fieldsV1:
        f:metadata:
          f:annotations:
            f:bulkhead.dev/applied: {}
            f:bulkhead.dev/created: {}
            f:bulkhead.dev/images: {}
            f:bulkhead.dev/node-images: {}
        f:spec:
          f:attachRequired: {}
          f:cephFsClientType: {}
          f:controllerPlugin:
            f:hostNetwork: {}
            f:imagePullPolicy: {}
            f:replicas: {}
          f:deployCsiAddons: {}
          f:enableMetadata: {}
          f:encryption:
            f:configMapName: {}
          f:fsGroupPolicy: {}
          f:generateOMapInfo: {}
          f:grpcTimeout: {}
          f:imageSet: {}
          f:leaderElection:
            f:leaseDuration: {}
            f:renewDeadline: {}
            f:retryPeriod: {}
          f:log:
            f:verbosity: {}
          f:nodePlugin:
            f:enableSeLinuxHostMount: {}
            f:imagePullPolicy: {}
            f:kubeletDirPath: {}
            f:tolerations: {}
            f:updateStrategy:
              f:type: {}
          f:snapshotPolicy: {}
      manager: bulkhead-csi
      operation: Apply
      time: "2026-12-27T13:16:25Z"
    name: NAMESPACE.nfs.csi.ceph.com
    namespace: NAMESPACE
  spec:
    attachRequired: true
    cephFsClientType: autodetect
    controllerPlugin:
      hostNetwork: true
      imagePullPolicy: Always
      replicas: 3
    deployCsiAddons: false
    enableMetadata: true
    encryption:
      configMapName:
        name: rook-ceph-csi-kms-config
    fsGroupPolicy: File
    generateOMapInfo: false
    grpcTimeout: 150
    imageSet:
      name: rook-csi-operator-image-set-configmap
    leaderElection:
      leaseDuration: 137
      renewDeadline: 107
      retryPeriod: 26
    log:
      verbosity: 3
    nodePlugin:
      enableSeLinuxHostMount: false
      imagePullPolicy: Always
      kubeletDirPath: /data/kubelet
      tolerations:
      - key: storage
      updateStrategy:
        type: RollingUpdate
    snapshotPolicy: volumeSnapshot
