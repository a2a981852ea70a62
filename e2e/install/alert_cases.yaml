# For promtool. Each story ends by listing every alert that fires, so a false one fails it too.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: One replica is down, there is a handover, and the cluster's own scheduler has troubles
    interval: 1m
    input_series:
      - {series: 'up{job="berth", instance="a"}', values: 1x30}
      - {series: 'up{job="berth", instance="b"}', values: 0x30}
      - {series: 'leader_election_master_status{job="berth", instance="a"}', values: 1 1 0 1x27}
      - {series: 'scheduler_schedule_attempts_total{job="berth", instance="a", result="unschedulable"}', values: 0+60x30}
      - {series: 'rest_client_requests_total{job="berth", instance="a", code="200"}', values: 0+100x30}
      - {series: 'rest_client_requests_total{job="berth", instance="a", code="404"}', values: 0+100x30}
      - {series: 'rest_client_requests_total{job="berth", instance="a", code="500"}', values: 0+1x30}
      - {series: 'scheduler_schedule_attempts_total{job="kube-scheduler", result="error"}', values: 0+60x30}
      - {series: 'leader_election_master_status{job="kube-scheduler"}', values: 0x30}
    promql_expr_test:
      - eval_time: 3m
        expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})'
        exp_samples: []
      - eval_time: 30m
        expr: *firing
        exp_samples: []
  - name: The targets are gone
    interval: 1m
    input_series:
      - {series: 'up{job="berth", instance="a"}', values: 1 1 stale}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples: []
      - eval_time: 8m
        expr: *firing
        exp_samples: [{labels: '{alertname="BerthAbsent"}', value: 1}]
  - name: No target answers
    interval: 1m
    input_series:
      - {series: 'up{job="berth", instance="a"}', values: 1 1 0x28}
    promql_expr_test:
      - eval_time: 8m
        expr: *firing
        exp_samples: [{labels: '{alertname="BerthAbsent"}', value: 1}]
  - name: Nobody leads
    interval: 1m
    input_series:
      - {series: 'up{job="berth", instance="a"}', values: 1x30}
      - {series: 'leader_election_master_status{job="berth", instance="a"}', values: 1 1 0x28}
      - {series: 'leader_election_master_status{job="berth", instance="b"}', values: 0x30}
    promql_expr_test:
      - eval_time: 3m
        expr: *firing
        exp_samples: []
      - eval_time: 5m
        expr: *firing
        exp_samples: [{labels: '{alertname="BerthNoLeader"}', value: 1}]
  - name: A pod waits on the leader
    interval: 1m
    input_series:
      - {series: 'up{job="berth", instance="a"}', values: 1x30}
      - {series: 'leader_election_master_status{job="berth", instance="a"}', values: 1x30}
      - {series: 'berth_oldest_pending_pod_seconds{job="berth", instance="a"}', values: 0+60x30}
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
        exp_samples: []
      - eval_time: 18m
        expr: *firing
        exp_samples: [{labels: '{alertname="BerthPodPendingTooLong"}', value: 1}]
  - name: A gated pod waits on the standby
    interval: 1m
    input_series:
      - {series: 'up{job="berth", instance="a"}', values: 1x30}
      - {series: 'leader_election_master_status{job="berth", instance="a"}', values: 1x30}
      - {series: 'leader_election_master_status{job="berth", instance="b"}', values: 0x30}
      - {series: 'berth_oldest_pending_pod_seconds{job="berth", instance="a"}', values: 0x30}
      - {series: 'berth_oldest_pending_pod_seconds{job="berth", instance="b"}', values: 0+60x30}
    promql_expr_test:
      - eval_time: 30m
        expr: *firing
        exp_samples: []
  - name: A watch stays down
    interval: 1m
    input_series:
      - {series: 'up{job="berth", instance="a"}', values: 1x30}
      - {series: 'berth_watch_stale_seconds{job="berth", instance="a", resource="nodes"}', values: 0+60x30}
    promql_expr_test:
      - eval_time: 2m
        expr: *firing
        exp_samples: []
      - eval_time: 5m
        expr: *firing
        exp_samples: [{labels: '{alertname="BerthWatchDown"}', value: 1}]
  - name: Attempts keep failing
    interval: 1m
    input_series:
      - {series: 'up{job="berth", instance="a"}', values: 1x30}
      - {series: 'scheduler_schedule_attempts_total{job="berth", instance="a", result="error"}', values: 0+6x30}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples: []
      - eval_time: 12m
        expr: *firing
        exp_samples: [{labels: '{alertname="BerthSchedulingErrors"}', value: 1}]
  - name: One attempt fails
    interval: 1m
    input_series:
      - {series: 'up{job="berth", instance="a"}', values: 1x30}
      - {series: 'scheduler_schedule_attempts_total{job="berth", instance="a", result="error"}', values: 0 1x29}
    promql_expr_test:
      - eval_time: 12m
        expr: *firing
        exp_samples: []
  - name: A fifth of the requests get no answer
    interval: 1m
    input_series:
      - {series: 'up{job="berth", instance="a"}', values: 1x30}
      - {series: 'rest_client_requests_total{job="berth", instance="a", code="200"}', values: 0+80x30}
      - {series: 'rest_client_requests_total{job="berth", instance="a", code="<error>"}', values: 0+20x30}
    promql_expr_test:
      - eval_time: 12m
        expr: *firing
        exp_samples: [{labels: '{alertname="BerthApiErrors"}', value: 1}]
