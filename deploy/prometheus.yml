# Scrape each replica, not the balancer. The token may have any role. With `metrics=all` on its
# line, it is shown every namespace.
scrape_configs:
  - job_name: shadercache
    scheme: https
    authorization: { credentials_file: secrets/monitoring-token }
    tls_config: { ca_file: secrets/ca.pem, server_name: shadercache-replica }
    dns_sd_configs:
      - { names: [replica], type: A, port: 7433 }
