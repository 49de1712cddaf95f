# Prometheus rules for one likestream deployment. docs/runbook.md has an entry for each alert.
groups:
  - name: likestream
    rules:
      - alert: LikestreamNoConsumer
        expr: max(likestream_consumers) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No consumer is running, so nothing reaches MySQL."}

      - alert: LikestreamCommitsLate
        # Keep this well above the flush interval.
        expr: max(likestream_oldest_entry_age_seconds) > 60
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "An entry has waited more than a minute for MySQL."}

      - alert: LikestreamQueueLate
        expr: max(likestream_oldest_queued_age_seconds) > 60
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "A queued write has waited more than a minute to be applied."}

      - alert: LikestreamBacklogHigh
        expr: max(likestream_backlog_entries) / min(likestream_backlog_limit_entries) > 0.6
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "The backlog is above 60% of its limit."}

      - alert: LikestreamWritesRefused
        expr: sum(increase(likestream_refusals_total{code="backlog_full"}[2m])) > 0
        labels: {severity: critical}
        annotations: {summary: "Writes are refused because too many wait for MySQL."}

      - alert: LikestreamOutage
        expr: max by (part) (likestream_outage) == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "likestream cannot use {{ $labels.part }}."}

      - alert: LikestreamClosed
        expr: max(likestream_closed_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Requests are refused while a recovery is due."}

      - alert: LikestreamRequestsFailing
        expr: >
          sum(rate(likestream_requests_total{status="503", route=~"/v1/.*"}[5m]))
          / sum(rate(likestream_requests_total{route=~"/v1/.*"}[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "More than 1% of requests get a 503."}

      - alert: LikestreamPossibleLoss
        # A consumer that recovers right after its start shows the loss in its first sample.
        expr: >
          increase(likestream_possible_losses_total[15m]) > 0
          or (likestream_possible_losses_total > 0 unless likestream_possible_losses_total offset 15m)
        labels: {severity: warning}
        annotations: {summary: "Acknowledged writes may have been lost."}

      - alert: LikestreamDeadLetters
        expr: >
          increase(likestream_dead_letters_total[1h]) > 0
          or (likestream_dead_letters_total > 0 unless likestream_dead_letters_total offset 1h)
        labels: {severity: warning}
        annotations: {summary: "Entries were set aside instead of committed."}
