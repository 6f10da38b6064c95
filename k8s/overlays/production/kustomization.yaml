# Your own Kafka, over TLS. It needs KEDA, and the Secrets `kafka` and `gateway`: see docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: comove
resources: [../../base, scaling.yaml]
images:
  - {name: comove, newName: registry.example.com/comove, newTag: 0.1.0}
configMapGenerator:
  - name: environment
    behavior: merge
    literals:
      - COMOVE_KAFKA_BOOTSTRAP_SERVERS=kafka.example.com:9093
      - COMOVE_KAFKA_SECURITY_PROTOCOL=SASL_SSL
      - COMOVE_KAFKA_SASL_MECHANISM=PLAIN
      - COMOVE_KAFKA_SSL_CA_LOCATION=/etc/kafka/ca.crt
  - {name: pipeline, files: [pipeline.toml]}
# KEDA chooses the number of normalizers and verifiers.
replicas:
  - {name: sketcher, count: 2}
  - {name: grid-partitioner, count: 2}
  - {name: gateway, count: 2}
patches:
  - {path: config-and-credentials.yaml, target: {kind: Deployment}}
  - {path: gateway-token.yaml, target: {kind: Deployment, name: gateway}}
