# Each alert fires when it should, and not before.
rule_files: [../deploy/helm/nodegate/files/alerts.yaml]
tests:
  - name: a healthy leader and its standby raise nothing
    interval: 1m
    input_series:
      - {series: 'nodegate_leader{job="nodegate", pod="a"}', values: 1+0x60}
      - {series: 'nodegate_leader{job="nodegate", pod="b"}', values: 0+0x60}
      - {series: 'nodegate_interval_seconds{job="nodegate", pod="a"}', values: 30+0x60}
      - {series: 'nodegate_config_valid{job="nodegate", pod="a"}', values: 1+0x60}
      - {series: 'nodegate_last_success_timestamp_seconds{job="nodegate", pod="a"}', values: 0+60x60}
      - {series: 'nodegate_last_success_timestamp_seconds{job="nodegate", pod="b"}', values: 0+0x60}
      - {series: 'nodegate_held{job="nodegate", code="paused"}', values: 1+0x60}
      - {series: 'nodegate_held{job="nodegate", code="node_group_updating"}', values: 1+0x60}
      - {series: 'nodegate_warnings{job="nodegate", code="quota"}', values: 1+0x60}
      - {series: 'nodegate_policy_violations{job="nodegate", severity="error"}', values: 0+0x60}
      - {series: 'nodegate_policy_violations{job="nodegate", severity="warn"}', values: 3+0x60}
      - {series: 'nodegate_rules_room{job="nodegate"}', values: 6+0x60}
      - {series: 'nodegate_nodes_unattached{job="nodegate"}', values: 0+0x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 60m, exp_samples: []}

  - name: nobody leads, which is one alert and not two
    interval: 1m
    input_series:
      - {series: 'nodegate_leader{job="nodegate"}', values: 1+0x10 0+0x50}
      - {series: 'nodegate_interval_seconds{job="nodegate"}', values: 30+0x60}
      - {series: 'nodegate_last_success_timestamp_seconds{job="nodegate"}', values: 0+60x10 0+0x50}
    promql_expr_test:
      - {expr: &firing 'count by (alertname, cluster) (ALERTS{alertstate="firing"})', eval_time: 20m}
      - expr: *firing
        eval_time: 40m
        exp_samples: [{labels: '{alertname="NodegateDown"}', value: 1}]

  - name: nothing is scraped
    interval: 1m
    promql_expr_test:
      - expr: *firing
        eval_time: 11m
        exp_samples: [{labels: '{alertname="NodegateDown"}', value: 1}]

  - name: passes stop succeeding at 10m, and succeed again at 41m
    interval: 1m
    input_series:
      - &leader {series: 'nodegate_leader{job="nodegate"}', values: 1+0x60}
      - {series: 'nodegate_interval_seconds{job="nodegate"}', values: 30+0x60}
      - {series: 'nodegate_last_success_timestamp_seconds{job="nodegate"}', values: 0+60x9 600+0x30 2460+60x19}
    promql_expr_test:
      - {expr: *firing, eval_time: 25m}
      - expr: *firing
        eval_time: 28m
        exp_samples: [{labels: '{alertname="NodegateNoSuccessfulPass"}', value: 1}]
      - {expr: *firing, eval_time: 42m}

  - name: a long interval is no failure
    interval: 1m
    input_series:
      - *leader
      - {series: 'nodegate_interval_seconds{job="nodegate"}', values: 3600+0x60}
      - {series: 'nodegate_last_success_timestamp_seconds{job="nodegate"}', values: 1+0x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 60m}

  - name: a hold that lasts, across a change of leader
    interval: 1m
    input_series:
      - *leader
      - {series: 'nodegate_held{job="nodegate", pod="a", cluster="prod", code="mass_removal"}', values: 1+0x8 stale}
      - {series: 'nodegate_held{job="nodegate", pod="b", cluster="prod", code="mass_removal"}', values: _x9 1+0x20}
      - {series: 'nodegate_held{job="nodegate", cluster="brief", code="no_group"}', values: 1+0x5 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m}
      - expr: *firing
        eval_time: 16m
        exp_samples: [{labels: '{alertname="NodegateHeld", cluster="prod"}', value: 1}]

  - name: a fight
    interval: 1m
    input_series:
      - *leader
      - {series: 'nodegate_warnings{job="nodegate", cluster="prod", code="fight"}', values: _x5 2+0x5 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="NodegateFighting", cluster="prod"}', value: 1}]
      - {expr: *firing, eval_time: 12m}

  - name: a bad edit
    interval: 1m
    input_series:
      - *leader
      - {series: 'nodegate_config_valid{job="nodegate"}', values: 1+0x4 0+0x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 9m}
      - expr: *firing
        eval_time: 11m
        exp_samples: [{labels: '{alertname="NodegateConfigRefused"}', value: 1}]

  - name: a name that exists nowhere
    interval: 1m
    input_series:
      - *leader
      - {series: 'nodegate_errors{job="nodegate", code="unknown_node_group"}', values: 1+0x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 29m}
      - expr: *firing
        eval_time: 31m
        exp_samples: [{labels: '{alertname="NodegateUnknownName"}', value: 1}]

  - name: the heartbeat stops at 30m, and from 70m the queue fails too, which is one alert
    interval: 1m
    input_series:
      - {series: 'nodegate_leader{job="nodegate"}', values: 1+0x90}
      - {series: 'nodegate_last_event_timestamp_seconds{job="nodegate"}', values: 0+60x30 1800+0x60}
      - {series: 'nodegate_warnings{job="nodegate", code="events_queue"}', values: _x70 1+0x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 50m}
      - expr: *firing
        eval_time: 60m
        exp_samples: [{labels: '{alertname="NodegateQueueSilent"}', value: 1}]
      - expr: *firing
        eval_time: 85m
        exp_samples: [{labels: '{alertname="NodegateQueueFailing"}', value: 1}]

  - name: someone opens SSH at 5m, and closes it at 16m
    interval: 1m
    input_series:
      - *leader
      - {series: 'nodegate_policy_violations{job="nodegate", cluster="prod", policy="ssh", severity="error"}', values: 0+0x4 1+0x10 0+0x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 6m}
      - expr: *firing
        eval_time: 8m
        exp_samples: [{labels: '{alertname="NodegatePolicyViolated", cluster="prod"}', value: 1}]
      - {expr: *firing, eval_time: 17m}

  - name: an enforced policy removes a rule at 5m
    interval: 1m
    input_series:
      - *leader
      - {series: 'nodegate_last_enforced_timestamp_seconds{job="nodegate", cluster="prod", policy="ssh"}', values: _x5 300+0x55}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m}
      - expr: *firing
        eval_time: 5m
        exp_samples: [{labels: '{alertname="NodegatePolicyEnforced", cluster="prod"}', value: 1}]
      - {expr: *firing, eval_time: 21m}

  - name: a grant does not close, someone keeps an expired rule open, and another closes a moment late
    interval: 1m
    input_series:
      - *leader
      - {series: 'nodegate_rules_expired{job="nodegate", cluster="prod"}', values: 1+0x10 stale}
      - {series: 'nodegate_warnings{job="nodegate", cluster="staging", code="expired_still_open"}', values: 1+0x10 stale}
      - {series: 'nodegate_rules_expired{job="nodegate", cluster="brief"}', values: 1 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m}
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="NodegateExpiredRuleOpen", cluster="prod"}', value: 1}
          - {labels: '{alertname="NodegateExpiredRuleOpen", cluster="staging"}', value: 1}
      - {expr: *firing, eval_time: 12m}

  - name: a group is down to its reserve from 10m, and full from 45m
    interval: 1m
    input_series:
      - *leader
      - {series: 'nodegate_rules_room{job="nodegate", cluster="prod"}', values: 20+0x9 5+0x34 0+0x15}
    promql_expr_test:
      - {expr: *firing, eval_time: 39m}
      - expr: *firing
        eval_time: 50m
        exp_samples: [{labels: '{alertname="NodegateGroupNearlyFull", cluster="prod"}', value: 1}]

  - name: nodes stay without their group, and others get theirs
    interval: 1m
    input_series:
      - *leader
      - {series: 'nodegate_nodes_unattached{job="nodegate", cluster="prod"}', values: 2+0x20 0+0x10}
      - {series: 'nodegate_nodes_unattached{job="nodegate", cluster="scaling"}', values: 3+0x9 0 3+0x9 0+0x10}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m}
      - expr: *firing
        eval_time: 16m
        exp_samples: [{labels: '{alertname="NodegateNodesUnattached", cluster="prod"}', value: 1}]
      - {expr: *firing, eval_time: 22m}

  - name: a blocked webhook
    interval: 1m
    input_series:
      - *leader
      - {series: 'nodegate_warnings{job="nodegate", cluster="prod", code="webhook_blocked"}', values: 1+0x10 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m}
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="NodegateWebhookBlocked", cluster="prod"}', value: 1}]
      - {expr: *firing, eval_time: 12m}
