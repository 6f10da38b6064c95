- op: add
  path: /spec/template/spec/containers/0/env/-
  value: {name: COMOVE_GATEWAY_TOKEN, valueFrom: {secretKeyRef: {name: gateway, key: token}}}
