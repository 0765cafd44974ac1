apiVersion: v1
kind: Namespace
metadata:
  name: shadercache
  labels: { pod-security.kubernetes.io/enforce: restricted }
