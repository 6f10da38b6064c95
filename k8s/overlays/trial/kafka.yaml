apiVersion: apps/v1
kind: StatefulSet
metadata: {name: kafka}
spec:
  serviceName: kafka
  selector: {matchLabels: {app: kafka}}
  template:
    metadata: {labels: {app: kafka}}
    spec:
      # The image's own user. It writes its config at start, so its root cannot be read-only.
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000}
      containers:
        - name: main
          image: apache/kafka:4.1.2
          envFrom: [{configMapRef: {name: kafka}}]
          ports: [{name: inside, containerPort: 19092}, {name: host, containerPort: 9092}]
          readinessProbe: {tcpSocket: {port: inside}, periodSeconds: 5}
          resources: {requests: {cpu: 250m, memory: 768Mi}, limits: {memory: 1536Mi}}
          volumeMounts: [{name: data, mountPath: /var/lib/kafka/data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: kafka}
spec:
  selector: {app: kafka}
  ports: [{name: inside, port: 19092, targetPort: inside}]
