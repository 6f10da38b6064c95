# Alerts about comove itself. Incidents in the data, a silent feed among them, come from the notifier.
groups:
  - name: comove
    rules:
      - alert: ComoveAbsent
        expr: absent(comove_step{service="normalizer"})
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No normalizer is at work, so no incident can be raised."}

      - alert: ComoveServiceDown
        expr: >
          max by (job, service) (up{job=~"comove.*"} == 0 or comove_up == 0 or comove_ready == 0)
          unless on (job, service) comove_ready == 1
          or (max by (job, service) (max_over_time(comove_ready[1h])) * 0 unless on (job, service) comove_ready)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No replica of {{ or $labels.service $labels.job }} is ready."}

      - alert: ComoveServiceStuck
        expr: time() - min by (job, service) (comove_progress_seconds) > 300
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.service }} has work, and has made no progress for {{ humanizeDuration $value }}."}

      - alert: ComoveFallingBehind
        # The least in five minutes, since a healthy service's backlog comes and goes.
        expr: >
          sum by (job, service) (min_over_time(comove_lag_messages[5m]))
          > 1000 + sum by (job, service) (min_over_time(comove_lag_messages[5m] offset 10m))
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The backlog of {{ $labels.service }} keeps growing. Give it more replicas or cores."}

      - alert: ComoveRestoringOften
        expr: sum by (job, service) (increase(comove_restarts_total[15m])) > 5
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.service }} keeps starting again after Kafka errors. Its log has the cause."}

      - alert: ComoveFeedSilent
        expr: max by (job) (comove_silent_seconds) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "No tick has come for {{ humanizeDuration $value }}."}

      - alert: ComoveTicksSetAside
        expr: >
          sum by (job) (
            rate(comove_ticks_late_total[10m]) + rate(comove_ticks_ahead_total[10m])
            + rate(comove_ticks_malformed_total[10m]) + rate(comove_ticks_too_large_total[10m])
            + rate(comove_ticks_time_unit_total[10m]) + rate(comove_ticks_name_too_long_total[10m])
            + rate(comove_ticks_too_many_streams_total[10m])
          ) / sum by (job) (rate(comove_ticks_total[10m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ humanizePercentage $value }} of ticks are dead letters. `comove status` says why."}

      - alert: ComoveTicksExpired
        # Not increase(), since the count rises in a restore, which may be another replica's.
        expr: sum by (job) (comove_messages_expired_total) > max_over_time(sum by (job) (comove_messages_expired_total)[1d:1m] offset 15m)
        labels: {severity: warning}
        annotations: {summary: "Ticks expired before they were read. Give the tick topics a longer retention."}

      - alert: ComoveTrimRefused
        expr: max by (job) (comove_trim_refused) == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The internal topics grow without limit. Allow the Kafka user to delete records."}

      - alert: ComoveRecallLow
        expr: >
          sum by (job, monitor) (increase(comove_audit_found_total[1h]))
          / (sum by (job, monitor) (increase(comove_audit_pairs_total[1h])) > 100) < 0.9
        labels: {severity: warning}
        annotations: {summary: "The sketch of {{ $labels.monitor }} finds only {{ humanizePercentage $value }} of the pairs."}

      - alert: ComoveNotificationsFailing
        expr: sum by (job, receiver) (rate(comove_notification_failures_total[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.receiver }} does not accept incidents. They wait, and none is lost."}
