# Requires the images built from Dockerfile and gateway.Dockerfile, and a claim `ssgn-models` with the base path.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ssgn
spec:
  replicas: 2
  selector:
    matchLabels: {app: ssgn}
  template:
    metadata:
      labels: {app: ssgn}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8501"
        prometheus.io/path: /monitoring/prometheus/metrics
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      containers:
        - name: serving
          image: ssgn-serving:2.21.0
          ports:
            - {name: grpc, containerPort: 8500}
            - {name: rest, containerPort: 8501}
          # The ports open only after the first version has loaded and warmed up.
          startupProbe:
            httpGet: {path: /v1/models/ssgn, port: rest}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /v1/models/ssgn/metadata, port: rest}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 20
          lifecycle:
            # Wait for the Service to stop routing requests here, and for those in progress to finish.
            preStop:
              exec: {command: [sleep, "15"]}
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 8Gi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models/ssgn, readOnly: true}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: ssgn-models, readOnly: true}
---
apiVersion: v1
kind: Service
metadata:
  name: ssgn
spec:
  type: ClusterIP
  selector: {app: ssgn}
  ports:
    - {name: grpc, port: 8500, targetPort: grpc}
    - {name: rest, port: 8501, targetPort: rest}
---
# Serves POST /v1/models/ssgn:answer. Each replica reads one file at a time, so scale it with the image traffic.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ssgn-gateway
spec:
  replicas: 2
  selector:
    matchLabels: {app: ssgn-gateway}
  template:
    metadata:
      labels: {app: ssgn-gateway}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8501"
        prometheus.io/path: /monitoring/prometheus/metrics
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 75
      containers:
        - name: gateway
          image: ssgn-gateway:local
          args: ["grpc://ssgn:8500/ssgn"]
          ports:
            - {name: rest, containerPort: 8501}
          startupProbe:
            tcpSocket: {port: rest}
            periodSeconds: 2
            failureThreshold: 60
          # The health check fails while the model is unreachable, which a restart would not fix.
          readinessProbe:
            httpGet: {path: /healthz, port: rest}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /openapi.json, port: rest}
            periodSeconds: 20
            timeoutSeconds: 10
          lifecycle:
            # Wait for the Service to stop routing requests here.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 4Gi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: ssgn-gateway
spec:
  type: ClusterIP
  selector: {app: ssgn-gateway}
  ports:
    - {name: rest, port: 8501, targetPort: rest}
