# One server with no backups, to try the example with. In production, use your own database.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: modalgate-store
spec:
  serviceName: modalgate-store
  selector:
    matchLabels: { app: modalgate-store }
  template:
    metadata:
      labels: { app: modalgate-store }
    spec:
      containers:
        - name: postgres
          image: postgres:17
          env:
            - { name: POSTGRES_USER, value: modalgate }
            - { name: PGDATA, value: /var/lib/postgresql/data/store }
            - name: POSTGRES_PASSWORD
              valueFrom: { secretKeyRef: { name: modalgate, key: store-password } }
          readinessProbe:
            exec: { command: [pg_isready, --host=localhost, --username=modalgate] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/postgresql/data }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: modalgate-store
spec:
  selector: { app: modalgate-store }
  ports:
    - { port: 5432 }
