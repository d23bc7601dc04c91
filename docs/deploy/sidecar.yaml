# Seawall beside an application, in each of its pods. Needs Kubernetes 1.29 or later.
apiVersion: v1
kind: ConfigMap
metadata:
  name: seawall
data:
  seawall.yaml: |
    backend: redis://redis:6379
    fleet: true  # one database load for a stampede over all pods
    rules:
      - match: "product:*"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 3
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      # An init container that always restarts starts before the application, and stops after it.
      initContainers:
        - name: seawall
          image: registry.example.com/seawall:VERSION
          restartPolicy: Always
          # Only this pod can reach the proxy. The kubelet and Prometheus reach the admin port.
          args: [--config, /etc/seawall/seawall.yaml, --listen, "127.0.0.1:6380", --cluster-listen, "127.0.0.1:6381", --admin, "0.0.0.0:9380"]
          env:
            # Files, so that a change to the Secret reaches the running proxy.
            - {name: SEAWALL_BACKEND_PASSWORD_FILE, value: /run/secrets/seawall/backend-password}
            - {name: SEAWALL_ADMIN_TOKEN_FILE, value: /run/secrets/seawall/admin-token}
          ports:
            - {name: seawall-admin, containerPort: 9380}
          # No probe uses /readyz: a Redis outage would take every pod of the application out of service.
          startupProbe:
            httpGet: {path: /healthz, port: 9380}
            periodSeconds: 1
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: 9380}
          resources:
            requests: {cpu: 250m, memory: 128Mi}
            limits: {memory: 1Gi}  # Seawall sizes its buffers and its replica by this
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            # Without subPath, so that edits to the ConfigMap reach the running proxy.
            - {name: seawall, mountPath: /etc/seawall, readOnly: true}
            - {name: seawall-secrets, mountPath: /run/secrets/seawall, readOnly: true}
      containers:
        - name: shop
          image: registry.example.com/shop:VERSION
          env:
            - {name: REDIS_URL, value: "redis://127.0.0.1:6380"}
      volumes:
        - name: seawall
          configMap: {name: seawall}
        - name: seawall-secrets
          secret: {secretName: seawall}
