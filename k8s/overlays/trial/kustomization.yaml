# Everything in one namespace: a broker, the services and the made-up market, with the config in the image.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: comove-trial
resources: [../../base, kafka.yaml, demo.yaml, network.yaml]
components: [../../base/pod]
configMapGenerator:
  - {name: environment, behavior: merge, literals: ["COMOVE_KAFKA_BOOTSTRAP_SERVERS=kafka:19092"]}
  - {name: kafka, envs: [kafka.env]}
patches:
  # 500 streams need little, and a trial should fit on a laptop.
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/resources/requests, value: {cpu: 50m, memory: 256Mi}}
