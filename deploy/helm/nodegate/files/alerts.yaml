# Prometheus rules. docs/monitoring.md has a runbook for each, under the alert's name.
# They expect the job to be called nodegate; the chart puts in the release's own.
groups:
  - name: nodegate
    rules:
      - alert: NodegateDown
        expr: absent(nodegate_leader{job="nodegate"} == 1)
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: No nodegate is making passes.
          description: None is running, none can hold the lease, or none can be scraped.

      - alert: NodegateNoSuccessfulPass
        expr: |
          time() - max by (job, namespace) (nodegate_last_success_timestamp_seconds{job="nodegate"})
            > 300 + 2 * max by (job, namespace) (nodegate_interval_seconds{job="nodegate"})
          and max by (job, namespace) (nodegate_leader{job="nodegate"}) == 1
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: nodegate keeps failing in at least one account and region.
          description: Drift there may not be repaired. nodegate_errors says where, and the log why.

      # A pause is asked for, and a node group's update ends by itself.
      - alert: NodegateHeld
        expr: |
          max by (job, namespace, account, region, cluster, code) (
            nodegate_held{job="nodegate", code!~"paused|node_group_updating"}
          ) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: nodegate is holding a change in {{ $labels.cluster }} ({{ $labels.code }}).
          description: It waits for a person. `nodegate plan` shows what is held and how to go on.

      - alert: NodegateFighting
        expr: |
          max by (job, namespace, account, region, cluster) (
            nodegate_warnings{job="nodegate", code="fight"}
          ) > 0
        labels:
          severity: warning
        annotations:
          summary: Another tool keeps undoing nodegate's changes in {{ $labels.cluster }}.
          description: Each time, the rule is wrong until the next pass. The log names the rule.

      - alert: NodegateConfigRefused
        expr: min by (job, namespace) (nodegate_config_valid{job="nodegate"}) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: nodegate refused its new configuration, and runs on the last good one.
          description: The edit is not in force, and a restart may fail. The log gives the line.

      - alert: NodegateUnknownName
        expr: |
          max by (job, namespace, code) (
            nodegate_errors{job="nodegate", code=~"unknown_cluster|unknown_node_group"}
          ) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: nodegate's configuration names something that does not exist ({{ $labels.code }}).
          description: The rules for it apply nowhere. The log gives the name, and the nearest one.

      - alert: NodegateQueueFailing
        expr: max by (job, namespace) (nodegate_warnings{job="nodegate", code="events_queue"}) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: nodegate cannot take events from its queue.
          description: Drift waits for the timer. The log's events_queue event gives the cause.

      # The template sends a heartbeat every 5 minutes.
      - alert: NodegateQueueSilent
        expr: |
          time() - max by (job, namespace) (nodegate_last_event_timestamp_seconds{job="nodegate"}) > 1200
          unless max by (job, namespace) (nodegate_warnings{job="nodegate", code="events_queue"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No event has reached nodegate for 20 minutes.
          description: Drift waits for the timer. A rule is off, or something else reads the queue.
