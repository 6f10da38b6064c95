# An OpenTelemetry collector that sends comove what applications push, and what a Prometheus has scraped.
receivers:
  otlp:
    protocols:
      http: {endpoint: "127.0.0.1:4318"}
  prometheus:
    config:
      scrape_configs:
        - job_name: federate
          # As often as Prometheus scrapes.
          scrape_interval: 15s
          metrics_path: /federate
          honor_labels: true
          params: {"match[]": ['{job=~".+"}']}
          static_configs: [{targets: ["127.0.0.1:9090"]}]
exporters:
  kafka:
    brokers: ["127.0.0.1:9092"]
    metrics: {topic: otlp_metrics, encoding: otlp_proto}
    # So that a large scrape fits in Kafka's messages.
    sending_queue: {batch: {sizer: items, min_size: 1000, max_size: 2000, flush_timeout: 200ms}}
service:
  pipelines:
    metrics: {receivers: [otlp, prometheus], exporters: [kafka]}
