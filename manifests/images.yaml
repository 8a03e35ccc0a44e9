# Tells kustomize of one more field that holds an image. Overlays inherit this.
images:
  - kind: Deployment
    path: spec/template/metadata/annotations/bulkhead.dev\/image
