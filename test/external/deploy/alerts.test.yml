# For `promtool test rules`. It reads the series ALERTS, so that the wording of a rule can change freely.
rule_files: [../../../deploy/monitoring/alerts.yml]

tests:
  - name: a queue that two nodes report fires once, and one that keeps messages on purpose does not fire
    interval: 1m
    input_series:
      - { series: 'nestmq_queue_messages_ready{instance="a",queue="orders"}', values: 5x20 }
      - { series: 'nestmq_queue_consumers{instance="a",queue="orders"}', values: 0x20 }
      - { series: 'nestmq_queue_messages_ready{instance="b",queue="orders"}', values: 5x20 }
      - { series: 'nestmq_queue_consumers{instance="b",queue="orders"}', values: 0x20 }
      - { series: 'nestmq_queue_messages_ready{instance="a",queue="orders.dlq"}', values: 5x20 }
      - { series: 'nestmq_queue_consumers{instance="a",queue="orders.dlq"}', values: 0x20 }
      - { series: 'nestmq_queue_messages_ready{instance="a",queue="log"}', values: 5x20 }
      - { series: 'nestmq_queue_consumers{instance="a",queue="log"}', values: 0x20 }
      - { series: 'nestmq_queue_stream_bytes{instance="a",queue="log"}', values: 900x20 }
      - { series: 'nestmq_queue_messages_ready{instance="a",queue="paused"}', values: 5x20 }
      - { series: 'nestmq_queue_consumers{instance="a",queue="paused"}', values: 0x20 }
      - { series: 'nestmq_queue_paused{instance="a",queue="paused"}', values: 1x20 }
    promql_expr_test:
      - { expr: &firing 'count by (alertname, instance, queue) (ALERTS{alertstate="firing"})', eval_time: 9m }
      - expr: *firing
        eval_time: 11m
        exp_samples: [{ labels: '{alertname="NestMQQueueWithoutConsumers",queue="orders"}', value: 1 }]

  - name: a broker that has gone fires, and another kind of target does not
    interval: 1m
    input_series:
      - { series: 'nestmq_up{job="mq",instance="a"}', values: 1 1 stale }
      - { series: 'up{job="mq",instance="a"}', values: 1 1 0x60 }
      - { series: 'up{job="web",instance="w"}', values: 0x62 }
    promql_expr_test:
      - expr: *firing
        eval_time: 60m
        exp_samples: [{ labels: '{alertname="NestMQUnreachable",instance="a"}', value: 1 }]

  - name: a real RabbitMQ in the same Prometheus fires nothing
    interval: 1m
    input_series:
      - { series: 'nestmq_up{instance="a"}', values: 1x20 }
      - { series: 'rabbitmq_process_open_fds{instance="a"}', values: 90x20 }
      - { series: 'rabbitmq_process_max_fds{instance="a"}', values: 100x20 }
      - { series: 'rabbitmq_process_open_fds{instance="rabbit"}', values: 90x20 }
      - { series: 'rabbitmq_process_max_fds{instance="rabbit"}', values: 100x20 }
      - series: 'rabbitmq_global_messages_unroutable_dropped_total{instance="rabbit",protocol="amqp091"}'
        values: 0+1x20
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{ labels: '{alertname="NestMQFileDescriptorsRunningOut",instance="a"}', value: 1 }]

  - name: a counter that starts over, as when its queue moves, is no dead letter, and a rise is
    interval: 1m
    input_series:
      - { series: 'nestmq_queue_messages_dead_lettered_total{instance="a",queue="q"}', values: 7x4 0x9 1x4 }
    promql_expr_test:
      - { expr: *firing, eval_time: 10m }
      - expr: *firing
        eval_time: 16m
        exp_samples: [{ labels: '{alertname="NestMQDeadLetters",queue="q"}', value: 1 }]
