# Alert rules for Prometheus. Every node of a cluster reports every queue, so the rules about queues and
# the cluster take the maximum over the nodes, and fire once.
groups:
  - name: nestmq-nodes
    rules:
      - alert: NestMQUnreachable
        expr: up == 0 and on (job, instance) present_over_time(nestmq_up[1d])
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} cannot be scraped.'
          description: The broker is down, or it refuses the login of Prometheus.
      - alert: NestMQStopped
        expr: nestmq_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} runs, but takes no clients.'
          description: It was stopped with stop_app, cannot join its cluster, or has a failed disk. Its log says which.
      - alert: NestMQPublishersBlocked
        expr: nestmq_alarm == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} blocks publishers, because of its {{ $labels.resource }} alarm.'
          description: Consumers go on. The log gives the cause.
      - alert: NestMQDiskFilling
        expr: predict_linear(nestmq_disk_free_bytes[6h], 86400) < nestmq_disk_free_limit_bytes
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: At this rate, {{ $labels.instance }} runs out of disk within a day.
          description: Look for a growing queue, or a stream without retention.
      - alert: NestMQDamagedFiles
        expr: nestmq_damaged_ranges > 0
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} has found damage in its files.'
          description: The log names the files. Check the disk, and run nestmq verify.
      - alert: NestMQSlowDisk
        expr: histogram_quantile(0.99, rate(nestmq_journal_sync_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Syncs on {{ $labels.instance }} take over 250 ms.
          description: Each confirm of a persistent message waits for one.
      - alert: NestMQStalling
        expr: nestmq_event_loop_delay_seconds > 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} stalls for over a second, again and again.'
          description: Check for a CPU limit, for swapping, and for a slow plugin.
      - alert: NestMQFileDescriptorsRunningOut
        expr: rabbitmq_process_open_fds / rabbitmq_process_max_fds > 0.8 and nestmq_up
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its file descriptors.'
          description: Look for a client that leaks connections, or raise the limit.
      - alert: NestMQCertificateExpiring
        expr: nestmq_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The certificate that {{ $labels.instance }} serves has less than a week left.
          description: Replace the files. If that was done, the log says why they cannot be used.
      - alert: NestMQUnroutableMessages
        expr: increase(rabbitmq_global_messages_unroutable_dropped_total{protocol="amqp091"}[10m]) > 0 and on (job, instance) nestmq_up
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.instance }} drops messages that reach no queue.'
          description: A binding is missing, or a publisher uses the wrong key. Tracing shows which.

  - name: nestmq-cluster
    rules:
      - alert: NestMQNodeMissing
        expr: max without (instance, pod) (nestmq_cluster_nodes - nestmq_cluster_live_nodes) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The cluster lacks {{ $value }} of its nodes.
          description: nestmq cluster_status names them. Start them, or run forget_cluster_node.
      - alert: NestMQQueuesUnavailable
        expr: max without (instance, pod) (nestmq_unavailable_queues) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: '{{ $value }} queues do not answer.'
          description: They are local queues of a node that is down, or a link between nodes is broken.
      - alert: NestMQDatabaseWritesStalled
        expr: nestmq_cluster_oldest_pending_write_seconds > 10
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.instance }} waits for the database to commit.'
          description: Confirms wait with it. Check the primary and its synchronous standby.

  # A stream keeps its messages on purpose, and so does a paused queue or one of dead letters.
  - name: nestmq-queues
    rules:
      - alert: NestMQQueueWithoutConsumers
        expr: |
          max without (instance, pod) (
            nestmq_queue_messages_ready{queue!~".+[.]dlq"} > 0 and nestmq_queue_consumers == 0
            unless nestmq_queue_stream_bytes unless nestmq_queue_paused == 1
          )
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.queue }} in {{ $labels.vhost }} has messages and no consumer.'
          description: Its workers are down, or nothing reads it any more.
      - alert: NestMQQueueBehind
        expr: |
          max without (instance, pod) (
            nestmq_queue_head_message_age_seconds > 300 and nestmq_queue_consumers > 0
            unless nestmq_queue_stream_bytes unless nestmq_queue_paused == 1
          )
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Messages wait {{ $value | humanizeDuration }} in {{ $labels.queue }} in {{ $labels.vhost }}.
          description: Its consumers are too few or too slow, or a limit holds it back.
      - alert: NestMQDeadLetters
        expr: max without (instance, pod) (increase(nestmq_queue_messages_dead_lettered_total[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.queue }} in {{ $labels.vhost }} dead-letters messages.'
          description: nestmq peek shows their errors, and nestmq redrive sends them back.
      - alert: NestMQConsumerGroupBehind
        expr: max without (instance, pod) (nestmq_queue_lag_age_seconds > 3600 or nestmq_queue_follow_problems > 0)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The group {{ $labels.queue }} in {{ $labels.vhost }} does not keep up with its stream.
          description: It is over an hour behind, or has a problem that its page in the console names.
