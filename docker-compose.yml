# Kafka, the services and a made-up market. The dashboard is at http://127.0.0.1:8080.
name: comove

x-comove: &comove
  image: comove:local
  pull_policy: never
  environment: &environment
    COMOVE_KAFKA_BOOTSTRAP_SERVERS: kafka:19092
    NUMBA_NUM_THREADS: ${COMOVE_THREADS:-1}
  configs: [{source: pipeline, target: /etc/comove/pipeline.toml}]
  depends_on: {kafka: {condition: service_healthy}}
  init: true
  restart: on-failure
  stop_grace_period: 1m
  read_only: true
  tmpfs: ["/tmp:mode=1777"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-service: &service
  <<: *comove
  healthcheck: &healthcheck
    test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:9464/readyz')"]
    interval: 10s
    start_period: 5m

services:
  kafka:
    image: apache/kafka:4.1.2
    env_file: k8s/overlays/trial/kafka.env
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/19092"]
      interval: 3s
      start_period: 2m
    restart: on-failure

  normalizer:
    <<: *service
    # One service builds the image for all.
    build: .
    pull_policy: build
    command: serve normalizer --config /etc/comove/pipeline.toml --listen 0.0.0.0:9464
  sketcher:
    <<: *service
    command: serve sketcher --config /etc/comove/pipeline.toml --listen 0.0.0.0:9464
  grid-partitioner:
    <<: *service
    command: serve grid-partitioner --config /etc/comove/pipeline.toml --listen 0.0.0.0:9464
  verifier:
    <<: *service
    command: serve verifier --config /etc/comove/pipeline.toml --listen 0.0.0.0:9464
  discord-monitor:
    <<: *service
    command: serve discord-monitor --config /etc/comove/pipeline.toml --listen 0.0.0.0:9464
  entropy-monitor:
    <<: *service
    command: serve entropy-monitor --config /etc/comove/pipeline.toml --listen 0.0.0.0:9464
  digest:
    <<: *service
    command: serve digest --config /etc/comove/pipeline.toml --listen 0.0.0.0:9464
  notifier:
    <<: *service
    command: serve notifier --config /etc/comove/pipeline.toml --listen 0.0.0.0:9464
    environment:
      <<: *environment
      COMOVE_NOTIFY_ALERTMANAGER: # Each is passed on if it is set.
      COMOVE_NOTIFY_WEBHOOK:

  gateway:
    <<: *service
    command: serve gateway --config /etc/comove/pipeline.toml --listen 0.0.0.0:8080
    environment:
      <<: *environment
      COMOVE_GATEWAY_TOKEN: # Passed on if it is set.
    ports: ["127.0.0.1:${COMOVE_PORT:-8080}:8080"]
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8080/readyz')"]

  demo:
    <<: *comove
    command: demo --config /etc/comove/pipeline.toml

configs:
  pipeline:
    file: ${COMOVE_CONFIG:-./cli/comove_cli/demo.toml}

volumes:
  kafka:
