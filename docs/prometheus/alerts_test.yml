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

  - name: races that are kept fire, and so do lost deletes
    interval: 1m
    input_series:
      - {series: 'seawall_raced_refills_total{instance="kept"}', values: "0+2x20"}
      - {series: 'seawall_defence_outcomes_total{instance="kept", defence="delete_again", outcome="suspect"}', values: "0x20"}
      - {series: 'seawall_raced_refills_total{instance="fenced"}', values: "0+2x20"}
      - {series: 'seawall_defence_outcomes_total{instance="fenced", defence="delete_again", outcome="suspect"}', values: "0+3x20"}
      - {series: 'seawall_defence_outcomes_total{instance="fenced", defence="delete_again", outcome="dropped"}', values: "0x10 5x10"}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="SeawallRacedRefills", instance="kept"}', value: 1}
          - {labels: '{alertname="SeawallDeletesLost", instance="fenced"}', value: 1}
