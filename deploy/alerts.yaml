# Prometheus rules for placelog: list this file under rule_files, or use its groups as a PrometheusRule's spec.
# Each runbook annotation names a section of the placelog repository's docs/guides/operations.md.
groups:
  - name: placelog
    rules:
      - alert: PlacelogAbsent
        expr: absent(placelog_leader)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No placelog process is being scraped.
          runbook: docs/guides/operations.md#no-leader

      # The second half covers a role whose processes are all gone, and their series with them.
      - alert: PlacelogNoLeader
        expr: |
          max by (placelog_cluster, role) (placelog_leader) == 0
          or (
            group by (placelog_cluster, role) (last_over_time(placelog_leader[6h]))
            unless group by (placelog_cluster, role) (placelog_leader)
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Cluster {{ $labels.placelog_cluster }} has no leading {{ $labels.role }}."
          runbook: docs/guides/operations.md#no-leader

      - alert: PlacelogLeaderFlapping
        expr: sum by (placelog_cluster, role) (changes(placelog_epoch[15m])) > 12
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.role }} of cluster {{ $labels.placelog_cluster }} keeps taking new epochs."
          runbook: docs/guides/operations.md#no-leader

      - alert: PlacelogStoreFailing
        expr: sum by (placelog_cluster, store) (rate(placelog_store_errors_total[2m])) > 0
        for: 4m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.store }} of cluster {{ $labels.placelog_cluster }} fails, so scheduling waits."
          runbook: docs/guides/operations.md#a-store-is-down

      # The value is a duration already, and `for` would start again whenever the cause changed.
      - alert: PlacelogStalled
        expr: max by (placelog_cluster, cause) (placelog_longest_wait_seconds{cause!~"paused|backlog"}) > 120
        labels: {severity: critical}
        annotations:
          summary: "Pods in cluster {{ $labels.placelog_cluster }} have waited {{ $value | humanizeDuration }}: {{ $labels.cause }}."
          runbook: docs/guides/operations.md#pods-wait

      - alert: PlacelogPodsWaiting
        expr: max by (placelog_cluster, cause) (placelog_longest_wait_seconds{cause=~"paused|backlog"}) > 300
        labels: {severity: warning}
        annotations:
          summary: "Pods in cluster {{ $labels.placelog_cluster }} have waited {{ $value | humanizeDuration }}: {{ $labels.cause }}."
          runbook: docs/guides/operations.md#pods-wait

      # placelog is working, but a pod fits nowhere. Raise the hour where batch jobs are meant to queue for longer.
      - alert: PlacelogLongWait
        expr: max by (placelog_cluster) (placelog_oldest_pending_seconds) > 3600
        labels: {severity: warning}
        annotations:
          summary: "A pod in cluster {{ $labels.placelog_cluster }} has had no node for {{ $value | humanizeDuration }}."
          runbook: docs/guides/operations.md#a-long-wait

      - alert: PlacelogConfigError
        expr: max by (placelog_cluster) (placelog_config_error) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The config file of cluster {{ $labels.placelog_cluster }} is not in force, and a restart would fail."
          runbook: docs/guides/operations.md#a-bad-config

      - alert: PlacelogNotDeciding
        expr: |
          max by (placelog_cluster) (placelog_held_up{role="decider"}) == 1
          unless max by (placelog_cluster) (placelog_paused) == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "The decider of cluster {{ $labels.placelog_cluster }} is held up."
          runbook: docs/guides/operations.md#held-up

      - alert: PlacelogHeldUp
        expr: max by (placelog_cluster, role) (placelog_held_up{role!="decider"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.role }} of cluster {{ $labels.placelog_cluster }} is held up."
          runbook: docs/guides/operations.md#held-up

      - alert: PlacelogPaused
        expr: max by (placelog_cluster) (placelog_paused) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Scheduling in cluster {{ $labels.placelog_cluster }} has been paused for half an hour."
          runbook: docs/guides/operations.md#pause-and-resume

      - alert: PlacelogViewStale
        expr: max by (placelog_cluster, kind) (placelog_watch_lag_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The view of {{ $labels.kind }} objects in cluster {{ $labels.placelog_cluster }} is stale."
          runbook: docs/guides/operations.md#held-up

      - alert: PlacelogLagging
        expr: |
          histogram_quantile(0.99,
            sum by (placelog_cluster, stage, le) (rate(placelog_stage_duration_seconds_bucket{stage=~"log|decider|ledger"}[5m]))
          ) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Stage {{ $labels.stage }} of cluster {{ $labels.placelog_cluster }} takes over 5 s."
          runbook: docs/guides/operations.md#lag

      - alert: PlacelogBindingsStuck
        expr: max by (placelog_cluster) (placelog_oldest_unsettled_seconds) > 120
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "A Binding in cluster {{ $labels.placelog_cluster }} is unsettled after {{ $value | humanizeDuration }}."
          runbook: docs/guides/operations.md#bindings-fail

      - alert: PlacelogBindingsRefused
        expr: max by (placelog_cluster) (placelog_refused_pods) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The API server of cluster {{ $labels.placelog_cluster }} refuses the Bindings of {{ $value }} pods."
          runbook: docs/guides/operations.md#bindings-fail

      - alert: PlacelogKubeletRejections
        expr: sum by (placelog_cluster) (increase(placelog_outcomes_total{outcome="rejected"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A kubelet in cluster {{ $labels.placelog_cluster }} rejected a pod that placelog placed."
          runbook: docs/guides/operations.md#a-kubelet-rejects-pods

      - alert: PlacelogSchedulingErrors
        expr: sum by (placelog_cluster, profile) (rate(scheduler_schedule_attempts_total{placelog_cluster!="", result="error"}[2m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Attempts of profile {{ $labels.profile }} in cluster {{ $labels.placelog_cluster }} end in errors."
          runbook: docs/guides/operations.md#unreadable-records

      - alert: PlacelogUnreadableRecords
        expr: |
          sum by (placelog_cluster) (
            increase(placelog_set_aside_records_total[15m]) + increase(placelog_unreadable_objects_total[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "placelog could not read a log record or an object of cluster {{ $labels.placelog_cluster }}."
          runbook: docs/guides/operations.md#unreadable-records

      - alert: PlacelogLogBreak
        expr: sum by (placelog_cluster) (increase(placelog_log_breaks_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Cluster {{ $labels.placelog_cluster }} lost log records, or its ledger was restored."
          runbook: docs/guides/operations.md#a-lost-topic

      - alert: PlacelogStreamBehind
        expr: min by (placelog_cluster) (placelog_stream_lag_seconds) > 300
        labels: {severity: warning}
        annotations:
          summary: "The decision stream of cluster {{ $labels.placelog_cluster }} is {{ $value | humanizeDuration }} behind."
          runbook: docs/guides/operations.md#the-stream-is-behind
