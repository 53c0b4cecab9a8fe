apiVersion: apps/v1
kind: Deployment
metadata:
  name: modalgate
spec:
  replicas: 3
  selector:
    matchLabels: { app: modalgate }
  template:
    metadata:
      labels: { app: modalgate }
    spec:
      # The shutdown's delay, drain and flush, and a little more.
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      # Otherwise the services' addresses would arrive as MODALGATE_* variables.
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, fsGroup: 65532 }
      initContainers:
        # A replica that started without the store would not know of pushed policies.
        - name: wait-for-store
          image: postgres:17
          command: [sh, -c, "until pg_isready --host=modalgate-store --username=modalgate; do sleep 1; done"]
          securityContext: { runAsUser: 65532 }
      containers:
        - name: modalgate
          image: modalgate:0.1.0
          args: [serve, --config=/etc/modalgate/modalgate.toml]
          env:
            - name: MODALGATE_ADMIN_TOKEN
              valueFrom: { secretKeyRef: { name: modalgate, key: admin-token } }
            - name: STORE_PASSWORD
              valueFrom: { secretKeyRef: { name: modalgate, key: store-password } }
            - name: DATABASE_URL
              value: postgres://modalgate:$(STORE_PASSWORD)@modalgate-store/modalgate
          ports:
            - { name: traffic, containerPort: 8080 }
            - { name: admin, containerPort: 9090 }
          startupProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
          resources:
            # With room for both embedded models.
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 6Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/modalgate }
            - { name: data, mountPath: /data }
            # heif-convert and ffmpeg need temporary files.
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, configMap: { name: modalgate } }
        - { name: data, emptyDir: {} }
        - { name: tmp, emptyDir: { sizeLimit: 2Gi } }
---
apiVersion: v1
kind: Service
metadata:
  name: modalgate
spec:
  selector: { app: modalgate }
  ports:
    - { name: traffic, port: 8080, targetPort: traffic }
---
apiVersion: v1
kind: Service
metadata:
  name: modalgate-admin
spec:
  selector: { app: modalgate }
  ports:
    - { name: admin, port: 9090, targetPort: admin }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: modalgate
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: modalgate }
