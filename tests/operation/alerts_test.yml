# For `promtool test rules`: every alert is quiet on a healthy server, and fires on a broken one.
rule_files: [../../deploy/alerts.yml]
tests:
  - name: healthy
    interval: 1m
    input_series:
      - {series: 'up{job="markov-bandit", instance="a"}', values: 1+0x40}
      - {series: 'bandit_requests_total{status="201"}', values: 0+60000x40}
      - {series: 'bandit_requests_total{status="503"}', values: 0+6x40}
      - {series: 'bandit_requests_total{status="401"}', values: 0+6x40}
      - series: &quick 'bandit_request_duration_seconds_bucket{method="POST", route="/v1/experiments/{key}/decisions", le="0.1"}'
        values: 0+1000x40
      - series: &second 'bandit_request_duration_seconds_bucket{method="POST", route="/v1/experiments/{key}/decisions", le="1.0"}'
        values: 0+1001x40
      - series: &all 'bandit_request_duration_seconds_bucket{method="POST", route="/v1/experiments/{key}/decisions", le="+Inf"}'
        values: 0+1001x40
      - {series: 'bandit_background_failures_total{task="windows"}', values: 3+0x40}
      - {series: bandit_webhook_failures_total, values: 2+0x40}
      - {series: 'bandit_checks{check="guardrail-breached"}', values: 0+0x40}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 40m, exp_samples: []}

  - name: broken
    interval: 1m
    input_series:
      - {series: 'up{job="markov-bandit", instance="a"}', values: 0+0x40}
      - {series: 'bandit_requests_total{status="201"}', values: 0+6000x40}
      - {series: 'bandit_requests_total{status="503"}', values: 0+600x40}
      - {series: 'bandit_requests_total{status="401"}', values: 0+600x40}
      - {series: *quick, values: 0+900x40}
      - {series: *second, values: 0+1000x40}
      - {series: *all, values: 0+1000x40}
      - {series: 'bandit_background_failures_total{task="windows"}', values: 0+1x40}
      - {series: bandit_webhook_failures_total, values: 0+1x40}
      - {series: 'bandit_checks{check="guardrail-breached"}', values: 1+0x40}
      - {series: 'bandit_checks{check="missing-rewards"}', values: 1+0x40}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 40m
        exp_samples: [{labels: "{}", value: 9}]
