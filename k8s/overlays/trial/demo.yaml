apiVersion: apps/v1
kind: Deployment
metadata: {name: demo}
spec:
  # Two producers at once would mix two markets.
  strategy: {type: Recreate}
  selector: {matchLabels: {app: demo}}
  template:
    metadata: {labels: {app: demo}}
    spec:
      containers:
        - name: main
          args: [demo, --config, /etc/comove/pipeline.toml]
          resources: {limits: {memory: 512Mi}}
