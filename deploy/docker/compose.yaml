# docker compose -f deploy/docker/compose.yaml up --build
# All three use the host's network and listen on its loopback: the page on 9464, Prometheus on 9090, Grafana on 3000.
name: coincide

services:
  coincide:
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
      args:
        TORCH: cpu  # for a GPU: cu130, and add `gpus: all` to this service
    network_mode: host
    restart: unless-stopped
    stop_grace_period: 60s
    mem_limit: 3g
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    tmpfs: [/tmp]
    volumes:
      - ../rig.toml:/etc/coincide/rig.toml:ro
      - state:/var/lib/coincide
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:9464/healthz')"]
      start_period: 60s

  prometheus:
    image: prom/prometheus:v2.53.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090
    network_mode: host
    restart: unless-stopped
    volumes:
      - ../prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:11.1.0
    network_mode: host
    restart: unless-stopped
    environment:
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/coincide.json
    volumes:
      - ../grafana/datasource.yaml:/etc/grafana/provisioning/datasources/coincide.yaml:ro
      - ../grafana/provider.yaml:/etc/grafana/provisioning/dashboards/coincide.yaml:ro
      - ../grafana/dashboard.json:/etc/grafana/dashboards/coincide.json:ro
      - grafana:/var/lib/grafana

volumes:
  state:
  prometheus:
  grafana:
