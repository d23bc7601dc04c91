# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: a failover passes, and an outage fires once
    interval: 15s
    input_series:
      - {series: 'seawall_node_up{instance="a", node="r:6379"}', values: "1x4 0 0 1x6 0x20"}
      - {series: 'seawall_backend_ready{instance="a"}', values: "1x4 0 0 1x6 0x20"}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 2m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{labels: '{alertname="SeawallRedisDown"}', value: 1}]

  - name: a surge of loads fires, and a steady high rate does not
    interval: 1m
    input_series:
      - {series: 'seawall_database_loads_total{instance="surging"}', values: "0+600x79 60000+60000x10"}
      - {series: 'seawall_database_loads_total{instance="steady"}', values: "0+60000x90"}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 86m
        exp_samples: [{labels: '{alertname="SeawallDatabaseLoadSurge", instance="surging"}', value: 1}]

  - name: waits that time out fire
    interval: 1m
    input_series:
      - {series: 'seawall_defence_outcomes_total{instance="slow", defence="lease", outcome="parked"}', values: "0+600x15"}
      - {series: 'seawall_defence_outcomes_total{instance="slow", defence="lease", outcome="timed_out"}', values: "0+300x15"}
      - {series: 'seawall_defence_outcomes_total{instance="fine", defence="lease", outcome="parked"}', values: "0+600x15"}
      - {series: 'seawall_defence_outcomes_total{instance="fine", defence="lease", outcome="timed_out"}', values: "0+6x15"}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: [{labels: '{alertname="SeawallWaitsTimingOut", instance="slow"}', value: 1}]

  - name: a password that is refused for a moment passes, and one that stays refused fires
    interval: 15s
    input_series:
      - {series: 'seawall_control_up{instance="rotating"}', values: "1x4 0 0 1x20"}
      - {series: 'seawall_control_up{instance="locked out"}', values: "1x4 0x22"}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{alertname="SeawallControlLost", instance="locked out"}', value: 1}]
