# A drain takes one replica of a service at a time, and a broken replica never blocks it.
apiVersion: v1
kind: List
items:
  - &budget
    apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: {name: normalizer}
    spec: &one-at-a-time
      selector: {matchLabels: {app: normalizer}}
      maxUnavailable: 1
      unhealthyPodEvictionPolicy: AlwaysAllow
  - <<: *budget
    metadata: {name: sketcher}
    spec: {<<: *one-at-a-time, selector: {matchLabels: {app: sketcher}}}
  - <<: *budget
    metadata: {name: grid-partitioner}
    spec: {<<: *one-at-a-time, selector: {matchLabels: {app: grid-partitioner}}}
  - <<: *budget
    metadata: {name: verifier}
    spec: {<<: *one-at-a-time, selector: {matchLabels: {app: verifier}}}
  - <<: *budget
    metadata: {name: discord-monitor}
    spec: {<<: *one-at-a-time, selector: {matchLabels: {app: discord-monitor}}}
  - <<: *budget
    metadata: {name: entropy-monitor}
    spec: {<<: *one-at-a-time, selector: {matchLabels: {app: entropy-monitor}}}
  - <<: *budget
    metadata: {name: digest}
    spec: {<<: *one-at-a-time, selector: {matchLabels: {app: digest}}}
  - <<: *budget
    metadata: {name: gateway}
    spec: {<<: *one-at-a-time, selector: {matchLabels: {app: gateway}}}
  - <<: *budget
    metadata: {name: notifier}
    spec: {<<: *one-at-a-time, selector: {matchLabels: {app: notifier}}}
