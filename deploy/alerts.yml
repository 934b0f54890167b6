# Prometheus alert rules. They expect each replica to be scraped under the job `markov-bandit`.
groups:
  - name: markov-bandit
    rules:
      - alert: BanditReplicaDown
        expr: up{job="markov-bandit"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: BanditDown
        expr: absent(up{job="markov-bandit"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica answers, so clients are serving their fallbacks.

      - alert: BanditRequestsFailing
        expr: >-
          sum(rate(bandit_requests_total{status=~"5.."}[5m]))
          / sum(rate(bandit_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of requests fail. Look at /readyz, the database and its disk.

      - alert: BanditDecisionsSlow
        expr: >-
          histogram_quantile(0.99, sum by (le) (rate(bandit_request_duration_seconds_bucket{
          method="POST", route=~"/v1/experiments/.key./decisions|/ofrep/.*"}[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of decisions take more than 250 ms.

      - alert: BanditCallersRefused
        expr: sum by (status) (rate(bandit_requests_total{status=~"401|403|429"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Callers keep getting {{ $labels.status }}. The log names their keys."

      - alert: BanditBackgroundWorkFailing
        expr: sum by (task) (increase(bandit_background_failures_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The task {{ $labels.task }} has failed. The log has the traceback."

      - alert: BanditWebhookFailing
        expr: sum(increase(bandit_webhook_failures_total[30m])) > 5
        labels: {severity: warning}
        annotations:
          summary: The webhook's receiver does not take messages. They are kept for about a day.

      - alert: BanditGuardrailBreached
        expr: max(bandit_checks{check="guardrail-breached"}) > 0
        labels: {severity: warning}
        annotations:
          summary: An arm has breached a guardrail. See /v1/experiments?attention=true.

      - alert: BanditRewardsMissing
        expr: max(bandit_checks{check="missing-rewards"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: An experiment makes decisions, but their rewards do not arrive.
