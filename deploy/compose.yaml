# Replicas, a balancer and an object store on one host. In this folder:
#
#   ./make-secrets secrets farm.example.com
#   FARM_USER=$(id -u):$(id -g) docker compose up -d --scale replica=3
name: shadercache

x-locked-down: &locked-down
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  read_only: true
  # A replica drains for up to 75 s, and the balancer waits for that.
  stop_grace_period: 90s
  tmpfs: ["/tmp:exec"]
  # The owner of the secrets.
  user: ${FARM_USER:?set FARM_USER to the UID:GID that owns the secrets folder}
  volumes: ["./secrets:/etc/shadercache:ro"]

services:
  replica:
    <<: *locked-down
    build: { context: .., dockerfile: deploy/Dockerfile }
    command:
      - --shared-store=s3://shadercache?endpoint=http://object-store:8333&region=local&disable_ec2_metadata=true
      - --toolchain=/usr/bin/glslc
      - --toolchain=/usr/bin/glslangValidator
      - --toolchain=/usr/bin/spirv-val
      - --toolchain=/usr/bin/spirv-opt
    deploy: { replicas: 3 }
    env_file: secrets/object-store.env
    environment: { SHADERCACHE_MAX_SIZE: 20G }
    networks: [inside]

  balancer:
    <<: *locked-down
    image: haproxy:3.2
    configs: [{ source: haproxy, target: /usr/local/etc/haproxy/haproxy.cfg }]
    environment:
      FARM_BIND: ":7433"
      FARM_SECRETS: /etc/shadercache
      FARM_REPLICAS: replica:7433
    networks: [inside, outside]
    ports: ["7433:7433"]

  # Only its S3 port asks for keys, so all others stay on its own loopback.
  object-store:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    security_opt: ["no-new-privileges:true"]
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false
      -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    env_file: secrets/object-store.env
    networks: [inside]
    volumes: ["objects:/data"]

  # It fails and is started again until the object store is up.
  expiry:
    image: amazon/aws-cli:2.27.0
    restart: on-failure
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    entrypoint: [bash, /expire-bucket, "http://object-store:8333", shadercache]
    configs: [expire-bucket, bucket-lifecycle.json]
    env_file: secrets/object-store.env
    networks: [inside]

configs:
  haproxy: { file: haproxy.cfg }
  expire-bucket: { file: expire-bucket }
  bucket-lifecycle.json: { file: bucket-lifecycle.json }

networks:
  inside: { internal: true }
  outside: {}

volumes:
  objects: {}
