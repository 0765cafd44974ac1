# For a cluster without an object store of its own. With one, drop this file and change
# --shared-store in replicas.yaml.
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: object-store }
spec:
  serviceName: object-store
  selector: { matchLabels: { app: object-store } }
  template:
    metadata: { labels: { app: object-store } }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: seaweedfs
          image: chrislusf/seaweedfs:4.18
          # Only its S3 port asks for keys, so all others stay on its own loopback.
          args:
            - server
            - -dir=/data
            - -ip=127.0.0.1
            - -ip.bind=127.0.0.1
            - -master.telemetry=false
            - -s3
            - -s3.ip.bind=0.0.0.0
            - -s3.port.iceberg=0
          envFrom: [{ secretRef: { name: object-store } }]
          ports: [{ name: s3, containerPort: 8333 }]
          readinessProbe: { tcpSocket: { port: s3 } }
          resources:
            requests: { cpu: "1", memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts: [{ name: objects, mountPath: /data }]
  volumeClaimTemplates:
    - metadata: { name: objects }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 200Gi } }
---
apiVersion: v1
kind: Service
metadata: { name: object-store }
spec:
  selector: { app: object-store }
  ports: [{ name: s3, port: 8333 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: object-store }
spec:
  podSelector: { matchLabels: { app: object-store } }
  policyTypes: [Ingress]
  ingress:
    - from: [{ podSelector: { matchExpressions: [{ key: app, operator: In, values: [replica, expiry] }] } }]
      ports: [{ port: 8333 }]
---
# It fails and is started again until the object store is up.
apiVersion: batch/v1
kind: Job
metadata: { name: expiry }
spec:
  backoffLimit: 20
  # A job cannot be changed, so it makes room for the next `kubectl apply`.
  ttlSecondsAfterFinished: 60
  template:
    metadata: { labels: { app: expiry } }
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: aws
          image: amazon/aws-cli:2.27.0
          command: [bash, /expiry/expire-bucket, "http://object-store:8333", shadercache]
          env: [{ name: HOME, value: /tmp }]
          envFrom: [{ secretRef: { name: object-store } }]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts: [{ name: expiry, mountPath: /expiry, readOnly: true }]
      volumes: [{ name: expiry, configMap: { name: expiry } }]
