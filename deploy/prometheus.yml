# Scrape each replica, not the balancer. The token may have any role.
scrape_configs:
  - job_name: shadercache
    scheme: https
    authorization: { credentials_file: secrets/monitoring-token }
    tls_config: { ca_file: secrets/ca.pem, server_name: shadercache-replica }
    static_configs:
      - targets: ["replica-1:7433", "replica-2:7433", "replica-3:7433"]
