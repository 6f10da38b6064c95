apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: verifier}
spec:
  scaleTargetRef: {name: verifier}
  minReplicaCount: 2
  # A verifier beyond kafka.partitions would have nothing to do.
  maxReplicaCount: 8
  advanced:
    horizontalPodAutoscalerConfig:
      # Every change makes all verifiers replay their window, and the lag of that must not cause the next change.
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 180
          policies: [{type: Percent, value: 100, periodSeconds: 300}]
        scaleDown:
          stabilizationWindowSeconds: 1800
          policies: [{type: Pods, value: 1, periodSeconds: 600}]
  triggers:
    - type: kafka
      authenticationRef: {name: kafka}
      metadata:
        bootstrapServersFromEnv: COMOVE_KAFKA_BOOTSTRAP_SERVERS
        consumerGroup: comove.verifier
        topic: comove.candidates
        # Per verifier. An evaluation is at least partitions x partitions messages, so this is about two.
        lagThreshold: "128"
        offsetResetPolicy: earliest
        # Kafka 4 has dropped some of the protocol older than this, and KEDA's default is older.
        version: 2.1.0
        tls: enable
        # KEDA's name for the mechanism PLAIN.
        sasl: plaintext
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: normalizer}
spec:
  scaleTargetRef: {name: normalizer}
  minReplicaCount: 2
  # A normalizer beyond kafka.partitions would have nothing to do.
  maxReplicaCount: 8
  advanced:
    horizontalPodAutoscalerConfig:
      # Every change holds up steps for a second or two.
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 60
          policies: [{type: Percent, value: 100, periodSeconds: 120}]
        scaleDown:
          stabilizationWindowSeconds: 1800
          policies: [{type: Pods, value: 1, periodSeconds: 600}]
  triggers:
    - type: kafka
      authenticationRef: {name: kafka}
      metadata:
        bootstrapServersFromEnv: COMOVE_KAFKA_BOOTSTRAP_SERVERS
        consumerGroup: comove.decoder
        topic: comove.ticks
        # Messages per normalizer. Lower it if a message holds many ticks.
        lagThreshold: "100000"
        offsetResetPolicy: earliest
        version: 2.1.0
        tls: enable
        sasl: plaintext
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {name: kafka}
spec:
  secretTargetRef:
    - {parameter: username, name: kafka, key: username}
    - {parameter: password, name: kafka, key: password}
    - {parameter: ca, name: kafka, key: ca.crt}
