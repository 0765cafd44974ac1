# Three replicas, two balancers and an object store. Push the image of the Dockerfile, name it
# below, and in this folder:
#
#   ./make-secrets secrets farm.example.com
#   kubectl apply -k .
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shadercache
images:
  - { name: shadercache, newName: shadercache, newTag: latest }
resources:
  - kubernetes/namespace.yaml
  - kubernetes/replicas.yaml
  - kubernetes/balancer.yaml
  - kubernetes/object-store.yaml
configMapGenerator:
  - { name: haproxy, files: [haproxy.cfg] }
  - { name: expiry, files: [expire-bucket, bucket-lifecycle.json] }
secretGenerator:
  # Its name stays, so new tokens reach running replicas without a restart.
  - name: farm
    files: [secrets/tokens, secrets/ca.pem, secrets/farm.pem, secrets/farm.pem.key]
    options: { disableNameSuffixHash: true }
  - { name: object-store, envs: [secrets/object-store.env] }
