# What all pods share. It is a component so that an overlay can apply it to pods of its own.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - {path: restricted.yaml, target: {kind: Deployment|StatefulSet}}
  - {path: comove.yaml, target: {kind: Deployment}}
