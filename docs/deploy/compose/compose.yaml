# Redis, Seawall, Prometheus and Grafana on one machine, reachable from that machine only.
#   REDIS_PASSWORD=change-me docker compose up --build
services:
  redis:
    image: redis:8
    # As a cache: nothing is saved, and the least used keys make room.
    command: [--requirepass, "${REDIS_PASSWORD:?choose a password for Redis}", --save, "", --maxmemory, 256mb, --maxmemory-policy, allkeys-lfu]

  seawall:
    build: ../../..
    environment:
      SEAWALL_BACKEND: redis://redis:6379
      SEAWALL_BACKEND_PASSWORD: "${REDIS_PASSWORD}"
      SEAWALL_CACHE: "product:*"
      SEAWALL_CLUSTER_LISTEN: 0.0.0.0:6381
      SEAWALL_ADVERTISE: 127.0.0.1:6380 # the host that cluster clients are told
    ports: ["127.0.0.1:6380:6380", "127.0.0.1:6381:6381", "127.0.0.1:6382:6382", "127.0.0.1:9380:9380"]
    depends_on: [redis]
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 30s

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../../prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro

  grafana:
    image: grafana/grafana:12.1.0
    # Anybody on this machine may look, and there is no account with a default password.
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/seawall.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana-datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/seawall.yml:ro
      - ../../grafana/seawall.json:/etc/grafana/dashboards/seawall.json:ro
