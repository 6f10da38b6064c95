# Neither the broker nor the dashboard asks who is calling, so other namespaces are kept out.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: same-namespace}
spec:
  podSelector: {}
  ingress: [{from: [{podSelector: {}}]}]
