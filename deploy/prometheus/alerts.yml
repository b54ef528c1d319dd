# docs/operations.md says what to do about each alert. The rules are for one deployment, scraped as the job "sluice".
groups:
  - name: sluice
    rules:
      - alert: SluiceProcessDown
        expr: up{job="sluice"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: SluiceServiceMissing
        expr: |
          label_replace(absent(sluice_store_bytes), "service", "ingest", "", "")
          or absent(sluice_shards_owned{service="bundler"})
          or absent(sluice_shards_owned{service="dispatcher"})
          or absent(sluice_shards_owned{service="escalator"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No {{ $labels.service }} is running."

      # Every service has the same number of shards, and at least one.
      - alert: SluiceShardsUnowned
        expr: |
          sum by (service) (sluice_shards_owned)
          < scalar(clamp_min(max(sum by (service) (sluice_shards_owned)), 1))
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Some shards have no {{ $labels.service }}."

      - alert: SluiceWorkStuck
        expr: sum by (part) (sluice_work_stuck) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Work waits and does not move: {{ $labels.part }}."

      - alert: SluiceStoreDamaged
        expr: sum(sluice_work_damaged) > 0
        labels: { severity: critical }
        annotations:
          summary: "The store is damaged, and work may be lost."

      # A halted shard is tried again every 15 s, and does not count as halted meanwhile.
      - alert: SluiceShardHalted
        expr: sum by (service) (max_over_time(sluice_shards_halted[1m])) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "A shard's {{ $labels.service }} cannot use its logs."

      - alert: SluicePackSetAside
        expr: sum by (service) (increase(sluice_packs_set_aside_total[1h])) > 0
        labels: { severity: critical }
        annotations:
          summary: "The {{ $labels.service }} set aside a pack that it could not decode."

      - alert: SluiceCommitsSlow
        expr: histogram_quantile(0.99, sum by (service, le) (rate(sluice_commit_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.service }} waits over half a second for its slowest commits."

      - alert: SluiceCopiesSkipped
        expr: sum(increase(sluice_skipped_copies_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "A subscriber has no room, and misses events."

      - alert: SluiceRefusing
        expr: |
          sum by (reason) (rate(sluice_refused_total{reason=~"route_full|store_full|memory_full|lagging|disk_low|busy|unavailable|unconfirmed"}[2m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Ingest refuses valid work: {{ $labels.reason }}."

      # One route alone is refused at a half.
      - alert: SluiceStoreFilling
        expr: max(sluice_backlog_bytes{resource="store"} / sluice_backlog_limit_bytes) > 0.35
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The backlog takes {{ $value | humanizePercentage }} of its room in the store."

      # One route alone is refused at seven eighths.
      - alert: SluiceMemoryFilling
        expr: max(sluice_backlog_bytes{resource="memory"} / sluice_backlog_limit_bytes) > 0.6
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The backlog takes {{ $value | humanizePercentage }} of its room in memory."

      - alert: SluiceConnectorDown
        expr: min by (route, connector) (sluice_connector_up) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The connector {{ $labels.connector }} of the route {{ $labels.route }} is down."

      - alert: SluiceRouteStalled
        expr: |
          max by (route) (sluice_messages_waiting - sluice_messages_delayed) > 0
          unless sum by (route) (rate(sluice_messages_ended_total{state="delivered"}[5m])) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The route {{ $labels.route }} has messages ready and delivers none."

      # The series are joined first, as a shard that changes hands starts new ones. A route that was counted
      # under "(other)" gets its series only with its first dead letter.
      - alert: SluiceDeadLetters
        expr: |
          max by (shard, route) (sluice_messages_dead)
          > min_over_time(max by (shard, route) (sluice_messages_dead)[1h:1m])
          or (
            max by (shard, route) (sluice_messages_dead) > 0
            unless max by (shard, route) (last_over_time(sluice_messages_dead[1d] offset 1h))
            and on (shard) max by (shard) (sluice_messages_dead{route="(other)"} offset 1h)
          )
        labels: { severity: warning }
        annotations:
          summary: "The route {{ $labels.route }} has new dead letters."

      - alert: SluiceLevelsLate
        expr: histogram_quantile(0.9, sum by (le) (rate(sluice_due_lateness_seconds_bucket[5m]))) > 30
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Tickets reach their levels over 30 s late."

      - alert: SluiceTicketMessagesLost
        expr: sum(increase(sluice_ticket_messages_skipped_total[10m])) + sum(increase(sluice_due_events_dropped_total[10m])) > 0
        labels: { severity: critical }
        annotations:
          summary: "Tickets' notices or due events were left out for want of room."

      - alert: SluiceNobodyOnCall
        expr: sum(increase(sluice_nobody_on_call_total[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "A level fired while its schedule had nobody on call."
