apiVersion: 1
providers:
  - name: seawall
    options: {path: /etc/grafana/dashboards}
