apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 60
      volumes: [{name: tmp, emptyDir: {sizeLimit: 256Mi}}]
      containers:
        - name: main
          image: comove:local
          envFrom: [{configMapRef: {name: environment}}]
          env:
            # The request rounded up, and not a thread for every core of the node.
            - {name: NUMBA_NUM_THREADS, valueFrom: {resourceFieldRef: {resource: requests.cpu}}}
          securityContext: {readOnlyRootFilesystem: true}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
