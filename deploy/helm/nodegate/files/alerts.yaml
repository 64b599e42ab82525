# Prometheus rules. docs/guides/monitoring.md has a runbook for each, under the alert's name.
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

      # An enforced policy removes such a rule within a pass, so this is about one that stays.
      - alert: NodegatePolicyViolated
        expr: |
          max by (job, namespace, account, region, cluster, policy) (
            nodegate_policy_violations{job="nodegate", severity="error"}
          ) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Someone else's rule in {{ $labels.cluster }} breaks the policy {{ $labels.policy }}.
          description: The rule is still open. `nodegate plan` names it, and says what keeps it.

      - alert: NodegatePolicyEnforced
        expr: |
          time() - max by (job, namespace, account, region, cluster, policy) (
            nodegate_last_enforced_timestamp_seconds{job="nodegate"}
          ) < 900
        labels:
          severity: info
        annotations:
          summary: nodegate removed a rule in {{ $labels.cluster }} that broke the policy {{ $labels.policy }}.
          description: The rule is closed. The log names it, and CloudTrail has who opened it.

      - alert: NodegateExpiredRuleOpen
        expr: |
          max by (job, namespace, account, region, cluster) (
            nodegate_rules_expired{job="nodegate"}
            or nodegate_warnings{job="nodegate", code="expired_still_open"}
          ) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A rule in {{ $labels.cluster }} is still open after its time.
          description: A grant or a rule with `expires` has not closed. `nodegate plan` says why.

      # Five is the default reserve, which is meant for grants. Teams get no more rules from there on.
      - alert: NodegateGroupNearlyFull
        expr: min by (job, namespace, account, region, cluster) (nodegate_rules_room{job="nodegate"}) <= 5
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: A security group in {{ $labels.cluster }} has room for {{ $value }} more rules.
          description: EC2 refuses rules and grants once it is full. `nodegate status` shows the group.

      - alert: NodegateNodesUnattached
        expr: max by (job, namespace, account, region, cluster) (nodegate_nodes_unattached{job="nodegate"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Nodes in {{ $labels.cluster }} lack their attached group.
          description: They do not have the rules that are on it. `nodegate plan` says why.

      - alert: NodegateWebhookBlocked
        expr: |
          max by (job, namespace, account, region, cluster) (
            nodegate_warnings{job="nodegate", code="webhook_blocked"}
          ) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The control plane of {{ $labels.cluster }} cannot reach a webhook.
          description: The API server may refuse or delay requests. `nodegate plan` prints the missing rule.
