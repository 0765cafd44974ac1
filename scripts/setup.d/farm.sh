# shellcheck shell=bash
# The farm's tests: a load balancer, an S3 server, a browser, and tools for certificates and HTTP.
apt_install haproxy chromium openssl curl strace
conda_env farm seaweedfs
