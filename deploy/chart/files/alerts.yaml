# Prometheus rules. The chart puts its release's name in place of the job's.
groups:
  - name: berth.health
    rules:
      - alert: BerthAbsent
        # absent() can take no label from a comparison.
        expr: absent(up{job="berth"}) or max by (job) (up{job="berth"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus can't reach any replica of Berth.
          description: Look at the pods of {{ $labels.job }}, and at whether Prometheus may reach their port.
      - alert: BerthWatchDown
        expr: max by (job, instance) (berth_watch_stale_seconds{job="berth"}) > 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A replica's cache is stale, so it decides nothing.
          description: /readyz on {{ $labels.instance }} names the watch and the cause.
      - alert: BerthApiErrors
        expr: |
          sum by (job) (rate(rest_client_requests_total{job="berth", code=~"401|403|429|5..|<error>"}[5m]))
            / sum by (job) (rate(rest_client_requests_total{job="berth"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The API server refuses, throttles or fails Berth's requests.
          description: "{{ $value | humanizePercentage }} of the requests of {{ $labels.job }} fail."
  # The chart leaves this group out in shadow mode.
  - name: berth.scheduling
    rules:
      - alert: BerthNoLeader
        expr: max by (job) (leader_election_master_status{job="berth"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica holds the Lease, so no pod is scheduled.
          description: The log of {{ $labels.job }} says why the Lease can't be taken.
      - alert: BerthPodPendingTooLong
        # A standby tries no pod, so it can't tell which are gated.
        expr: |
          max by (job) (
            berth_oldest_pending_pod_seconds{job="berth"}
              and on (job, instance) leader_election_master_status == 1
          ) > 900
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A pod has been Pending for more than 15 minutes.
          description: The oldest has waited {{ $value | humanizeDuration }}. Its PodScheduled condition says why.
      - alert: BerthSchedulingErrors
        expr: sum by (job, profile) (rate(scheduler_schedule_attempts_total{job="berth", result="error"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Attempts keep ending in errors.
          description: A plugin or a bind fails in profile {{ $labels.profile }}. The pods' reason is SchedulerError.
