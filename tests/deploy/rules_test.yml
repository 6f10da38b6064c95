rule_files: [../../monitoring/rules.yml]
tests:
  - name: a healthy pipeline, with a replica that is restarting, raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="comove"}', values: 1x60}
      - {series: 'comove_step{job="comove",service="normalizer"}', values: 0+60x60}
      - {series: 'comove_ready{job="comove",service="verifier",replica="0"}', values: 1x60}
      - {series: 'comove_ready{job="comove",service="verifier",replica="1"}', values: 0x60}
      - {series: 'comove_progress_seconds{job="comove",service="verifier"}', values: 0+60x60}
      - {series: 'comove_lag_messages{job="comove",service="verifier"}', values: 90000-1000x60}
      - {series: 'comove_restarts_total{job="comove",service="verifier"}', values: 0x20 2x40}
      - {series: 'comove_silent_seconds{job="comove"}', values: 0x60}
      - {series: 'comove_trim_refused{job="comove"}', values: 0x60}
      - {series: 'comove_messages_expired_total{job="comove"}', values: 7x60}
      - {series: 'comove_audit_pairs_total{job="comove"}', values: 0+100x60}
      - {series: 'comove_audit_found_total{job="comove"}', values: 0+99x60}
      - {series: 'comove_notification_failures_total{job="comove"}', values: 0x30 3x30}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="comove",service="digest"}', values: 0x60}
      - {series: 'comove_ready{job="comove",service="notifier"}', values: 1x10 stale}
      - {series: 'comove_ready{job="comove",service="sketcher"}', values: 0x60}
      - {series: 'comove_progress_seconds{job="comove",service="verifier"}', values: 600x60}
      - {series: 'comove_lag_messages{job="comove",service="verifier"}', values: 0+500x60}
      - {series: 'comove_restarts_total{job="comove",service="verifier"}', values: 0+1x60}
      - {series: 'comove_silent_seconds{job="comove"}', values: 0+60x60}
      - {series: 'comove_trim_refused{job="comove"}', values: 1x60}
      - {series: 'comove_messages_expired_total{job="comove",instance="old"}', values: 0x10 stale}
      - {series: 'comove_messages_expired_total{job="comove",instance="new"}', values: _x35 9x25}
      - {series: 'comove_audit_pairs_total{job="comove",monitor="m"}', values: 0+100x60}
      - {series: 'comove_audit_found_total{job="comove",monitor="m"}', values: 0+50x60}
      - {series: 'comove_notification_failures_total{job="comove",receiver="webhook-1"}', values: 0+6x60}
      - {series: 'comove_ticks_total{job="comove"}', values: 0+100x60}
      - {series: 'comove_ticks_late_total{job="comove"}', values: 0+4x60}
      - {series: 'comove_ticks_malformed_total{job="comove"}', values: 0+1x60}
      - {series: 'comove_ticks_ahead_total{job="comove"}', values: 0x60}
      - {series: 'comove_ticks_too_large_total{job="comove"}', values: 0x60}
      - {series: 'comove_ticks_time_unit_total{job="comove"}', values: 0x60}
      - {series: 'comove_ticks_name_too_long_total{job="comove"}', values: 0x60}
      - {series: 'comove_ticks_too_many_streams_total{job="comove"}', values: 0x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="ComoveAbsent"}', value: 1}
          - {labels: '{alertname="ComoveServiceDown"}', value: 3}
          - {labels: '{alertname="ComoveServiceStuck"}', value: 1}
          - {labels: '{alertname="ComoveFallingBehind"}', value: 1}
          - {labels: '{alertname="ComoveRestoringOften"}', value: 1}
          - {labels: '{alertname="ComoveFeedSilent"}', value: 1}
          - {labels: '{alertname="ComoveTicksSetAside"}', value: 1}
          - {labels: '{alertname="ComoveTicksExpired"}', value: 1}
          - {labels: '{alertname="ComoveTrimRefused"}', value: 1}
          - {labels: '{alertname="ComoveRecallLow"}', value: 1}
          - {labels: '{alertname="ComoveNotificationsFailing"}', value: 1}
    alert_rule_test:
      - alertname: ComoveServiceStuck
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: comove, service: verifier, severity: critical}
            exp_annotations: {summary: "verifier has work, and has made no progress for 30m 0s."}
      - alertname: ComoveTicksSetAside
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: comove, severity: warning}
            exp_annotations: {summary: "5% of ticks are dead letters. `comove status` says why."}
