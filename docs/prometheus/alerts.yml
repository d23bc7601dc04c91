# Alert rules for Seawall. Add this file to rule_files, and name the scrape job "seawall".
groups:
  - name: seawall
    rules:
      - alert: SeawallDown
        expr: up{job="seawall"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Seawall at {{ $labels.instance }} does not answer scrapes.

      - alert: SeawallRedisDown
        expr: seawall_node_up == 0
        for: 45s # longer than a managed service's failover
        labels: {severity: critical}
        annotations:
          summary: Seawall at {{ $labels.instance }} cannot reach Redis at {{ $labels.node }}.

      - alert: SeawallNoBackend
        expr: seawall_backend_ready == 0 unless on (job, instance) seawall_node_up
        for: 45s
        labels: {severity: critical}
        annotations:
          summary: Seawall at {{ $labels.instance }} has found no Redis primary.

      - alert: SeawallControlLost
        expr: seawall_control_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Seawall at {{ $labels.instance }} cannot sign in to Redis, or cannot ask where the primaries are. Its log says why.

      - alert: SeawallCrossSlot
        expr: rate(seawall_crossslot_errors_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.command }} through {{ $labels.instance }} keeps failing on keys in different slots. They need one hash tag.'

      - alert: SeawallRedisFlapping
        expr: increase(seawall_node_breaker_trips_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: The breaker for {{ $labels.node }} keeps opening. Look at the slow commands on the dashboard.

      - alert: SeawallDatabaseLoadSurge
        expr: |
          rate(seawall_database_loads_total[2m]) > 100
          and rate(seawall_database_loads_total[2m]) > 5 * rate(seawall_database_loads_total[1h] offset 10m)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} lets {{ $value | humanize }} loads a second through, over five times the usual.'

      - alert: SeawallProxySlow
        expr: histogram_quantile(0.99, rate(seawall_proxy_duration_seconds_bucket[5m])) > 0.025
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Commands spend {{ $value | humanizeDuration }} (p99) in Seawall at {{ $labels.instance }}. Check its CPU.

      - alert: SeawallRedisSlow
        expr: histogram_quantile(0.99, rate(seawall_backend_duration_seconds_bucket[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Redis takes {{ $value | humanizeDuration }} (p99) to answer {{ $labels.instance }}.

      - alert: SeawallDatabaseSlow
        expr: histogram_quantile(0.99, rate(seawall_fill_duration_seconds_bucket[5m])) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Refills through {{ $labels.instance }} take {{ $value | humanizeDuration }} (p99).

      - alert: SeawallWaitsTimingOut
        expr: |
          rate(seawall_defence_outcomes_total{defence="lease", outcome="timed_out"}[5m])
          > ignoring (outcome) (0.25 * rate(seawall_defence_outcomes_total{defence="lease", outcome="parked"}[5m]) > 0.25)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of the waiting reads at {{ $labels.instance }} get no refill in time. Compare wait with the fill time.

      - alert: SeawallLoadBudgetRefusing
        expr: |
          rate(seawall_defence_outcomes_total{defence="budget", outcome="refused"}[2m]) > 1
          unless on (job, instance) seawall_shadow_mode == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} gives {{ $value | humanize }} readers a second the fallback.'

      - alert: SeawallRacedRefills
        expr: |
          increase(seawall_raced_refills_total[15m])
          > ignoring (defence, outcome) increase(seawall_defence_outcomes_total{defence="delete_again", outcome="suspect"}[15m])
        labels: {severity: warning}
        annotations:
          summary: Refills through {{ $labels.instance }} raced updates and were kept, so Redis may hold old rows. See Families, and set delete_again.

      - alert: SeawallDeletesLost
        expr: increase(seawall_defence_outcomes_total{defence="delete_again", outcome="dropped"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} lost deletes that it owed to Redis, so keys may be stale. Its log names the rule; flush those keys.'

      - alert: SeawallRefusingClients
        expr: rate(seawall_client_refusals_total[5m]) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} refuses or closes clients: {{ $labels.reason }}.'

      - alert: SeawallReloadFailed
        expr: seawall_config_last_reload_successful == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} refused its new settings and keeps the old. A restart would fail.'

      - alert: SeawallBloomFilterOpen
        expr: seawall_bloom_active == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The Bloom filter of {{ $labels.rule }} at {{ $labels.instance }} lets every key through.

      - alert: SeawallBinlogProblem
        expr: seawall_binlog_problem == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: 'The binlog follower at {{ $labels.instance }} is held up or has missed changes: {{ $labels.cause }}.'

      - alert: SeawallBinlogLagging
        expr: seawall_binlog_lag_seconds > 30
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The binlog follower at {{ $labels.instance }} is {{ $value | humanizeDuration }} behind, so changed rows stay cached.
