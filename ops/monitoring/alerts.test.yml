# For `promtool test rules`: each alert is quiet for ten minutes, and fires after its fault.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'likestream_consumers', values: '1x9 0x10'}
    alert_rule_test:
      - {alertname: LikestreamNoConsumer, eval_time: 9m, exp_alerts: []}
      - alertname: LikestreamNoConsumer
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No consumer is running, so nothing reaches MySQL."}
  - interval: 1m
    input_series:
      - {series: 'likestream_oldest_entry_age_seconds', values: '1x9 61x10'}
    alert_rule_test:
      - {alertname: LikestreamCommitsLate, eval_time: 9m, exp_alerts: []}
      - alertname: LikestreamCommitsLate
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "An entry has waited more than a minute for MySQL."}
  - interval: 1m
    input_series:
      - {series: 'likestream_oldest_queued_age_seconds', values: '1x9 61x10'}
    alert_rule_test:
      - {alertname: LikestreamQueueLate, eval_time: 9m, exp_alerts: []}
      - alertname: LikestreamQueueLate
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "A queued write has waited more than a minute to be applied."}
  - interval: 1m
    input_series:
      - {series: 'likestream_backlog_entries', values: '10x9 70x10'}
      - {series: 'likestream_backlog_limit_entries', values: '100x20'}
    alert_rule_test:
      - {alertname: LikestreamBacklogHigh, eval_time: 9m, exp_alerts: []}
      - alertname: LikestreamBacklogHigh
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "The backlog is above 60% of its limit."}
  - interval: 1m
    input_series:
      - {series: 'likestream_refusals_total{code="backlog_full"}', values: '0x9 1+1x10'}
    alert_rule_test:
      - {alertname: LikestreamWritesRefused, eval_time: 9m, exp_alerts: []}
      - alertname: LikestreamWritesRefused
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Writes are refused because too many wait for MySQL."}
  - interval: 1m
    input_series:
      - {series: 'likestream_outage{part="mysql"}', values: '0x9 1x10'}
    alert_rule_test:
      - {alertname: LikestreamOutage, eval_time: 9m, exp_alerts: []}
      - alertname: LikestreamOutage
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: critical, part: mysql}
            exp_annotations: {summary: "likestream cannot use mysql."}
  - interval: 1m
    input_series:
      - {series: 'likestream_closed_partitions', values: '0x9 8x10'}
    alert_rule_test:
      - {alertname: LikestreamClosed, eval_time: 9m, exp_alerts: []}
      - alertname: LikestreamClosed
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Requests are refused while a recovery is due."}
  - interval: 1m
    input_series:
      - {series: 'likestream_requests_total{route="/v1/events", status="200"}', values: '0+100x20'}
      - {series: 'likestream_requests_total{route="/v1/events", status="503"}', values: '0x9 10+10x10'}
    alert_rule_test:
      - {alertname: LikestreamRequestsFailing, eval_time: 9m, exp_alerts: []}
      - alertname: LikestreamRequestsFailing
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "More than 1% of requests get a 503."}
  - interval: 1m
    input_series:
      - {series: 'likestream_possible_losses_total', values: '_x10 1x10'}
    alert_rule_test:
      - {alertname: LikestreamPossibleLoss, eval_time: 9m, exp_alerts: []}
      - alertname: LikestreamPossibleLoss
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Acknowledged writes may have been lost."}
  - interval: 1m
    input_series:
      - {series: 'likestream_dead_letters_total', values: '0x9 1x10'}
    alert_rule_test:
      - {alertname: LikestreamDeadLetters, eval_time: 9m, exp_alerts: []}
      - alertname: LikestreamDeadLetters
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Entries were set aside instead of committed."}
