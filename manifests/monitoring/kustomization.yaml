# For the Prometheus Operator, whose CRDs must be installed: kubectl apply -k manifests/monitoring
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: bulkhead-system
resources:
  - alerts.yaml
  - podmonitor.yaml
