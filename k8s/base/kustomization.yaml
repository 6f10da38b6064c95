# The services. An overlay says where Kafka is, and may mount its own /etc/comove/pipeline.toml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: comove
resources: [namespace.yaml, deployments.yaml, gateway-service.yaml, budgets.yaml]
components: [pod]
patches:
  - {path: serving.yaml, target: {kind: Deployment}}
configMapGenerator:
  - name: environment
