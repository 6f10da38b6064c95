# Keep the scrape config that fits. The rules expect a job per pipeline, named comove-something, and a `service` label.
global: {scrape_interval: 15s, evaluation_interval: 15s}
rule_files: [rules.yml]
alerting:
  alertmanagers: [{static_configs: [{targets: ["127.0.0.1:9093"]}]}]

scrape_configs:
  - job_name: comove-up
    static_configs: [{targets: ["127.0.0.1:9464"]}]

  # - job_name: comove-kubernetes
  #   kubernetes_sd_configs: [{role: pod, namespaces: {names: [comove]}}]
  #   relabel_configs:
  #     - {source_labels: [__meta_kubernetes_pod_container_port_name], regex: http, action: keep}
  #     - {source_labels: [__meta_kubernetes_pod_label_app], target_label: service}

  # - job_name: comove-compose
  #   dns_sd_configs:
  #     - names: [normalizer, sketcher, grid-partitioner, verifier, discord-monitor, entropy-monitor, digest, notifier]
  #       type: A
  #       port: 9464
  #     - {names: [gateway], type: A, port: 8080}
  #   relabel_configs: [{source_labels: [__meta_dns_name], target_label: service}]
