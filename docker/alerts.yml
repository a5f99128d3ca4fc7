# Example Prometheus alert rules. Every `serve` reports the whole cluster, hence max().
groups:
  - name: transcoder
    rules:
      - alert: TranscoderPartDown
        expr: min by (part) (transcoder_up) == 0 or absent(transcoder_up)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "The API cannot reach {{ $labels.part }}, or cannot be scraped."

      - alert: TranscoderNoHealthyWorker
        expr: max(transcoder_workers{healthy="true"}) == 0 and max(transcoder_slots_wanted) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Jobs wait, and no worker takes them. `transcoder workers` says why.

      - alert: TranscoderUnmatchedTasks
        expr: max(transcoder_unmatched_tasks) > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: No worker is able to run some jobs. Their `waitingFor` names what is missing.

      - alert: TranscoderUnhealthyWorker
        expr: max(transcoder_workers{healthy="false"}) > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: A worker is unhealthy. `transcoder workers` says why.

      - alert: TranscoderQueueIsSlow
        expr: max by (priority) (transcoder_queue_oldest_seconds{priority!="low"}) > 1800
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "A {{ $labels.priority }} job has waited half an hour. See its `waitingFor`."

      - alert: TranscoderDeadLetters
        expr: max(transcoder_jobs{status="DEAD_LETTER"}) > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: Jobs have used up their retries. `transcoder jobs dlq` lists them.

      - alert: TranscoderAttemptsFailing
        expr: >
          sum(rate(transcoder_attempts_ended_total{outcome=~"failed|lost"}[15m]))
          / sum(rate(transcoder_attempts_ended_total[15m])) > 0.25
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: More than a quarter of all attempts fail.

      - alert: TranscoderStorageFilling
        expr: min(predict_linear(transcoder_storage_free_bytes[6h], 86400)) < 0
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: At this rate, storage is full within a day.

      - alert: TranscoderWebhooksStuck
        expr: max(transcoder_webhook_oldest_seconds) > 3600
        labels: {severity: ticket}
        annotations:
          summary: A webhook's receiver has been failing for an hour.
