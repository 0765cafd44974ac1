# A StatefulSet, so that each replica keeps its name. The balancers follow any number of them.
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: replica }
spec:
  serviceName: replica
  replicas: 3
  podManagementPolicy: Parallel
  selector: { matchLabels: { app: replica } }
  template:
    metadata: { labels: { app: replica } }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The daemon drains for up to 75 s.
      terminationGracePeriodSeconds: 90
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app: replica } }
      containers:
        - name: shadercached
          image: shadercache
          args:
            - --shared-store=s3://shadercache?endpoint=http://object-store:8333&region=local&disable_ec2_metadata=true
            - --toolchain=/usr/bin/glslc
            - --toolchain=/usr/bin/glslangValidator
            - --toolchain=/usr/bin/spirv-val
            - --toolchain=/usr/bin/spirv-opt
          env: [{ name: SHADERCACHE_MAX_SIZE, value: 20G }]
          envFrom: [{ secretRef: { name: object-store } }]
          ports: [{ name: grpc, containerPort: 7433 }]
          # A busy replica must not be taken for dead.
          readinessProbe: { httpGet: { path: /readyz, port: grpc, scheme: HTTPS }, periodSeconds: 2, timeoutSeconds: 10 }
          livenessProbe: { httpGet: { path: /livez, port: grpc, scheme: HTTPS }, timeoutSeconds: 10, failureThreshold: 12 }
          resources:
            requests: { cpu: "4", memory: 4Gi }
            limits: { cpu: "4", memory: 8Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            readOnlyRootFilesystem: true
          volumeMounts:
            - { name: secrets, mountPath: /etc/shadercache, readOnly: true }
            - { name: store, mountPath: /var/cache/shadercache }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: secrets, secret: { secretName: farm, defaultMode: 288 } } # 0440
        # An empty disk refills from the object store.
        - { name: store, emptyDir: { sizeLimit: 25Gi } }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata: { name: replica }
spec:
  clusterIP: None
  selector: { app: replica }
  ports: [{ name: grpc, port: 7433 }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: replica }
spec:
  maxUnavailable: 1
  selector: { matchLabels: { app: replica } }
