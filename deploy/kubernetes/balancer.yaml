apiVersion: apps/v1
kind: Deployment
metadata: { name: balancer }
spec:
  replicas: 2
  selector: { matchLabels: { app: balancer } }
  template:
    metadata: { labels: { app: balancer } }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 90
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: haproxy
          image: haproxy:3.2
          env:
            - { name: FARM_BIND, value: ":7433" }
            - { name: FARM_SECRETS, value: /etc/shadercache }
            - { name: FARM_REPLICAS, value: "replica.shadercache.svc.cluster.local:7433" }
          ports: [{ name: grpc, containerPort: 7433 }]
          readinessProbe: { tcpSocket: { port: grpc }, periodSeconds: 2 }
          resources:
            requests: { cpu: "1", memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            readOnlyRootFilesystem: true
          volumeMounts:
            - { name: config, mountPath: /usr/local/etc/haproxy, readOnly: true }
            - { name: secrets, mountPath: /etc/shadercache, readOnly: true }
      volumes:
        - { name: config, configMap: { name: haproxy } }
        - name: secrets
          secret:
            secretName: farm
            defaultMode: 288 # 0440
            items:
              - { key: ca.pem, path: ca.pem }
              - { key: farm.pem, path: farm.pem }
              - { key: farm.pem.key, path: farm.pem.key }
---
apiVersion: v1
kind: Service
metadata: { name: farm }
spec:
  type: LoadBalancer
  selector: { app: balancer }
  ports: [{ name: grpc, port: 7433 }]
