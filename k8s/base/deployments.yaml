# What differs between the services; pod/ and serving.yaml add the rest.
# Resources are for 50,000 streams, a tick each a second, and a window of 256: see docs/measurements.md.
apiVersion: apps/v1
kind: Deployment
metadata: {name: normalizer}
spec:
  selector: {matchLabels: {app: normalizer}}
  template:
    metadata: {labels: {app: normalizer}}
    spec:
      containers:
        - name: main
          args: [serve, normalizer, --config, /etc/comove/pipeline.toml, --listen, "0.0.0.0:9464"]
          ports: [{name: http, containerPort: 9464}]
          resources: {requests: {cpu: 500m, memory: 768Mi}, limits: {memory: 1536Mi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: sketcher}
spec:
  selector: {matchLabels: {app: sketcher}}
  template:
    metadata: {labels: {app: sketcher}}
    spec:
      containers:
        - name: main
          args: [serve, sketcher, --config, /etc/comove/pipeline.toml, --listen, "0.0.0.0:9464"]
          ports: [{name: http, containerPort: 9464}]
          resources: {requests: {cpu: 100m, memory: 768Mi}, limits: {memory: 1536Mi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: grid-partitioner}
spec:
  selector: {matchLabels: {app: grid-partitioner}}
  template:
    metadata: {labels: {app: grid-partitioner}}
    spec:
      containers:
        - name: main
          args: [serve, grid-partitioner, --config, /etc/comove/pipeline.toml, --listen, "0.0.0.0:9464"]
          ports: [{name: http, containerPort: 9464}]
          resources: {requests: {cpu: 100m, memory: 384Mi}, limits: {memory: 1Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: verifier}
spec:
  selector: {matchLabels: {app: verifier}}
  template:
    metadata: {labels: {app: verifier}}
    spec:
      containers:
        - name: main
          args: [serve, verifier, --config, /etc/comove/pipeline.toml, --listen, "0.0.0.0:9464"]
          ports: [{name: http, containerPort: 9464}]
          resources: {requests: {cpu: 250m, memory: 640Mi}, limits: {memory: 1536Mi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: discord-monitor}
spec:
  selector: {matchLabels: {app: discord-monitor}}
  template:
    metadata: {labels: {app: discord-monitor}}
    spec:
      containers:
        - name: main
          args: [serve, discord-monitor, --config, /etc/comove/pipeline.toml, --listen, "0.0.0.0:9464"]
          ports: [{name: http, containerPort: 9464}]
          resources: {requests: {cpu: 100m, memory: 384Mi}, limits: {memory: 1Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: entropy-monitor}
spec:
  selector: {matchLabels: {app: entropy-monitor}}
  template:
    metadata: {labels: {app: entropy-monitor}}
    spec:
      containers:
        - name: main
          args: [serve, entropy-monitor, --config, /etc/comove/pipeline.toml, --listen, "0.0.0.0:9464"]
          ports: [{name: http, containerPort: 9464}]
          resources: {requests: {cpu: 100m, memory: 384Mi}, limits: {memory: 1Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: digest}
spec:
  selector: {matchLabels: {app: digest}}
  template:
    metadata: {labels: {app: digest}}
    spec:
      containers:
        - name: main
          args: [serve, digest, --config, /etc/comove/pipeline.toml, --listen, "0.0.0.0:9464"]
          ports: [{name: http, containerPort: 9464}]
          resources: {requests: {cpu: 100m, memory: 384Mi}, limits: {memory: 1Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gateway}
spec:
  selector: {matchLabels: {app: gateway}}
  template:
    metadata: {labels: {app: gateway}}
    spec:
      containers:
        - name: main
          args: [serve, gateway, --config, /etc/comove/pipeline.toml, --listen, "0.0.0.0:8080"]
          ports: [{name: http, containerPort: 8080}]
          resources: {requests: {cpu: 100m, memory: 384Mi}, limits: {memory: 1536Mi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: notifier}
spec:
  selector: {matchLabels: {app: notifier}}
  template:
    metadata: {labels: {app: notifier}}
    spec:
      containers:
        - name: main
          args: [serve, notifier, --config, /etc/comove/pipeline.toml, --listen, "0.0.0.0:9464"]
          env:
            - name: COMOVE_NOTIFY_ALERTMANAGER
              valueFrom: {secretKeyRef: {name: notify, key: alertmanager, optional: true}}
            - name: COMOVE_NOTIFY_WEBHOOK
              valueFrom: {secretKeyRef: {name: notify, key: webhook, optional: true}}
          ports: [{name: http, containerPort: 9464}]
          resources: {requests: {cpu: 50m, memory: 256Mi}, limits: {memory: 768Mi}}
