apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      volumes:
        - {name: pipeline, configMap: {name: pipeline}}
        - {name: authority, secret: {secretName: kafka, items: [{key: ca.crt, path: ca.crt}]}}
      containers:
        - name: main
          env:
            - {name: COMOVE_KAFKA_SASL_USERNAME, valueFrom: {secretKeyRef: {name: kafka, key: username}}}
            - {name: COMOVE_KAFKA_SASL_PASSWORD, valueFrom: {secretKeyRef: {name: kafka, key: password}}}
          volumeMounts:
            - {name: pipeline, mountPath: /etc/comove, readOnly: true}
            - {name: authority, mountPath: /etc/kafka, readOnly: true}
