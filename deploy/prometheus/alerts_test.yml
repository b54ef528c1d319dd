# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a process stops answering
    interval: 1m
    input_series:
      - { series: 'up{job="sluice", instance="a"}', values: 1 0 1 0x5 }
      - { series: 'up{job="other", instance="b"}', values: 0x8 }
    alert_rule_test:
      - { eval_time: 4m, alertname: SluiceProcessDown }
      - eval_time: 5m
        alertname: SluiceProcessDown
        exp_alerts:
          - exp_labels: { severity: warning, job: sluice, instance: a }
            exp_annotations: { summary: "a does not answer." }

  - name: ingest and the escalator go away
    interval: 1m
    input_series:
      - { series: 'sluice_store_bytes', values: 0x2 stale }
      - { series: 'sluice_shards_owned{service="bundler", instance="a"}', values: 4x9 }
      - { series: 'sluice_shards_owned{service="dispatcher", instance="a"}', values: 4x9 }
      - { series: 'sluice_shards_owned{service="escalator", instance="a"}', values: 4x2 stale }
    alert_rule_test:
      - { eval_time: 2m, alertname: SluiceServiceMissing }
      - eval_time: 6m
        alertname: SluiceServiceMissing
        exp_alerts:
          - exp_labels: { severity: critical, service: ingest }
            exp_annotations: { summary: "No ingest is running." }
          - exp_labels: { severity: critical, service: escalator }
            exp_annotations: { summary: "No escalator is running." }

  - name: a hand-over is no fault, but a shard that nobody takes is
    interval: 1m
    input_series:
      - { series: 'sluice_shards_owned{service="bundler", instance="a"}', values: 4x9 }
      - { series: 'sluice_shards_owned{service="dispatcher", instance="a"}', values: 2 2 4 4 3x5 }
      - { series: 'sluice_shards_owned{service="dispatcher", instance="b"}', values: 2 stale }
    alert_rule_test:
      - { eval_time: 3m, alertname: SluiceShardsUnowned }
      - eval_time: 7m
        alertname: SluiceShardsUnowned
        exp_alerts:
          - exp_labels: { severity: critical, service: dispatcher }
            exp_annotations: { summary: "Some shards have no dispatcher." }

  - name: no shard is owned at all
    interval: 1m
    input_series:
      - { series: 'sluice_shards_owned{service="bundler", instance="a"}', values: 0x5 }
    alert_rule_test:
      - eval_time: 3m
        alertname: SluiceShardsUnowned
        exp_alerts:
          - exp_labels: { severity: critical, service: bundler }
            exp_annotations: { summary: "Some shards have no bundler." }

  - name: a halted shard is caught during a retry
    interval: 1m
    input_series:
      - { series: 'sluice_shards_halted{service="dispatcher"}', values: 0 1 0 1 1 }
    alert_rule_test:
      - { eval_time: 1m, alertname: SluiceShardHalted }
      - eval_time: 3m
        alertname: SluiceShardHalted
        exp_alerts:
          - exp_labels: { severity: critical, service: dispatcher }
            exp_annotations: { summary: "A shard's dispatcher cannot use its logs." }

  - name: a pack is set aside
    interval: 1m
    input_series:
      - { series: 'sluice_packs_set_aside_total{service="bundler"}', values: 0x4 1x80 }
    alert_rule_test:
      - { eval_time: 4m, alertname: SluicePackSetAside }
      - eval_time: 6m
        alertname: SluicePackSetAside
        exp_alerts:
          - exp_labels: { severity: critical, service: bundler }
            exp_annotations: { summary: "The bundler set aside a pack that it could not decode." }
      - { eval_time: 70m, alertname: SluicePackSetAside }

  - name: one service's commits are slow
    interval: 1m
    input_series:
      - { series: 'sluice_commit_seconds_bucket{service="bundler", le="0.3645"}', values: 0+90x20 }
      - { series: 'sluice_commit_seconds_bucket{service="bundler", le="1.0935"}', values: 0+100x20 }
      - { series: 'sluice_commit_seconds_bucket{service="bundler", le="+Inf"}', values: 0+100x20 }
      - { series: 'sluice_commit_seconds_bucket{service="escalator", le="0.3645"}', values: 0+100x20 }
      - { series: 'sluice_commit_seconds_bucket{service="escalator", le="+Inf"}', values: 0+100x20 }
    alert_rule_test:
      - eval_time: 15m
        alertname: SluiceCommitsSlow
        exp_alerts:
          - exp_labels: { severity: warning, service: bundler }
            exp_annotations: { summary: "The bundler waits over half a second for its slowest commits." }

  - name: a full store counts, but not bad input or a moment's overload
    interval: 1m
    input_series:
      - { series: 'sluice_refused_total{reason="store_full"}', values: 0+5x10 }
      - { series: 'sluice_refused_total{reason="invalid"}', values: 0+5x10 }
      - { series: 'sluice_refused_total{reason="busy"}', values: 0x4 9x5 }
    alert_rule_test:
      - eval_time: 7m
        alertname: SluiceRefusing
        exp_alerts:
          - exp_labels: { severity: critical, reason: store_full }
            exp_annotations: { summary: "Ingest refuses valid work: store_full." }

  - name: the store and the memory fill
    interval: 1m
    input_series:
      - { series: 'sluice_backlog_bytes{resource="store"}', values: 10x19 38x20 }
      - { series: 'sluice_backlog_limit_bytes{resource="store"}', values: 100x40 }
      - { series: 'sluice_backlog_bytes{resource="memory"}', values: 50x19 70x20 }
      - { series: 'sluice_backlog_limit_bytes{resource="memory"}', values: 100x40 }
    alert_rule_test:
      - { eval_time: 19m, alertname: SluiceStoreFilling }
      - eval_time: 36m
        alertname: SluiceStoreFilling
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "The backlog takes 38% of its room in the store." }
      - { eval_time: 19m, alertname: SluiceMemoryFilling }
      - eval_time: 36m
        alertname: SluiceMemoryFilling
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "The backlog takes 70% of its room in memory." }

  - name: a connector stays down over a hand-over
    interval: 1m
    input_series:
      - { series: 'sluice_connector_up{route="sms", connector="a", instance="a"}', values: 0x2 stale }
      - { series: 'sluice_connector_up{route="sms", connector="a", instance="b"}', values: _x3 0x5 }
      - { series: 'sluice_connector_up{route="sms", connector="b", instance="b"}', values: 1x8 }
    alert_rule_test:
      - eval_time: 6m
        alertname: SluiceConnectorDown
        exp_alerts:
          - exp_labels: { severity: warning, route: sms, connector: a }
            exp_annotations: { summary: "The connector a of the route sms is down." }

  - name: a stuck route counts, but not a slow or scheduled one
    interval: 1m
    input_series:
      - { series: 'sluice_messages_waiting{route="stuck"}', values: 9x40 }
      - { series: 'sluice_messages_delayed{route="stuck"}', values: 0x40 }
      - { series: 'sluice_messages_ended_total{route="stuck", state="delivered"}', values: 7x40 }
      - { series: 'sluice_messages_waiting{route="slow"}', values: 9x40 }
      - { series: 'sluice_messages_delayed{route="slow"}', values: 0x40 }
      - { series: 'sluice_messages_ended_total{route="slow", state="delivered"}', values: 0+1x40 }
      - { series: 'sluice_messages_waiting{route="scheduled"}', values: 9x40 }
      - { series: 'sluice_messages_delayed{route="scheduled"}', values: 9x40 }
      - { series: 'sluice_messages_ended_total{route="scheduled", state="delivered"}', values: 0x40 }
    alert_rule_test:
      - eval_time: 35m
        alertname: SluiceRouteStalled
        exp_alerts:
          - exp_labels: { severity: warning, route: stuck }
            exp_annotations: { summary: "The route stuck has messages ready and delivers none." }

  - name: new dead letters count, but not old ones that change hands
    interval: 1m
    input_series:
      - { series: 'sluice_messages_dead{shard="0", route="sms", instance="a"}', values: 3x2 stale }
      - { series: 'sluice_messages_dead{shard="0", route="sms", instance="b"}', values: _x3 3x3 4x80 }
    alert_rule_test:
      - { eval_time: 5m, alertname: SluiceDeadLetters }
      - eval_time: 8m
        alertname: SluiceDeadLetters
        exp_alerts:
          - exp_labels: { severity: warning, shard: "0", route: sms }
            exp_annotations: { summary: "The route sms has new dead letters." }
      - { eval_time: 75m, alertname: SluiceDeadLetters }

  - name: a route that had no series gains a dead letter
    interval: 1m
    input_series:
      - { series: 'sluice_messages_dead{shard="0", route="(other)"}', values: 0x200 }
      - { series: 'sluice_messages_dead{shard="0", route="cus399"}', values: _x70 1x130 }
    alert_rule_test:
      - eval_time: 72m
        alertname: SluiceDeadLetters
        exp_alerts:
          - exp_labels: { severity: warning, shard: "0", route: cus399 }
            exp_annotations: { summary: "The route cus399 has new dead letters." }
      - { eval_time: 135m, alertname: SluiceDeadLetters }

  - name: work is stuck for a moment, and then for good by damage
    interval: 1m
    input_series:
      - { series: 'sluice_work_stuck{part="store", instance="a"}', values: 0 1 0 0 2x5 }
      - { series: 'sluice_work_stuck{part="outbox", instance="a"}', values: 0x9 }
      - { series: 'sluice_work_damaged{instance="a"}', values: 0x3 1x5 }
    alert_rule_test:
      - { eval_time: 2m, alertname: SluiceWorkStuck }
      - { eval_time: 2m, alertname: SluiceStoreDamaged }
      - eval_time: 5m
        alertname: SluiceWorkStuck
        exp_alerts:
          - exp_labels: { severity: critical, part: store }
            exp_annotations: { summary: "Work waits and does not move: store." }
      - eval_time: 5m
        alertname: SluiceStoreDamaged
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "The store is damaged, and work may be lost." }

  - name: levels fire late
    interval: 1m
    input_series:
      - { series: 'sluice_due_lateness_seconds_bucket{le="30"}', values: 0+10x15 150x20 }
      - { series: 'sluice_due_lateness_seconds_bucket{le="300"}', values: 0+10x36 }
      - { series: 'sluice_due_lateness_seconds_bucket{le="+Inf"}', values: 0+10x36 }
    alert_rule_test:
      - { eval_time: 15m, alertname: SluiceLevelsLate }
      - eval_time: 30m
        alertname: SluiceLevelsLate
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "Tickets reach their levels over 30 s late." }

  - name: tickets tell nobody
    interval: 1m
    input_series:
      - { series: sluice_ticket_messages_skipped_total, values: 0x10 3x20 }
      - { series: sluice_due_events_dropped_total, values: 0x31 }
      - { series: sluice_nobody_on_call_total, values: 0x10 1x20 }
    alert_rule_test:
      - { eval_time: 5m, alertname: SluiceTicketMessagesLost }
      - eval_time: 12m
        alertname: SluiceTicketMessagesLost
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "Tickets' notices or due events were left out for want of room." }
      - eval_time: 12m
        alertname: SluiceNobodyOnCall
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "A level fired while its schedule had nobody on call." }
      - { eval_time: 30m, alertname: SluiceNobodyOnCall }

  - name: a subscriber is skipped
    interval: 1m
    input_series:
      - { series: 'sluice_skipped_copies_total{instance="a"}', values: 0 0 0 1x30 }
    alert_rule_test:
      - { eval_time: 2m, alertname: SluiceCopiesSkipped }
      - eval_time: 4m
        alertname: SluiceCopiesSkipped
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "A subscriber has no room, and misses events." }
      - { eval_time: 25m, alertname: SluiceCopiesSkipped }
