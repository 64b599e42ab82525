//! `--events-queue`. The interval is a day, so whatever happens is an event's doing.

use serde_json::json;

use super::{Daemon, NEVER, QUICK, SSH, config, rule, world};
use crate::harness::Nodegate;
use crate::sim::events::{self, QUEUE};
use crate::sim::{Fault, Sim};

fn listening(sim: &Sim, yaml: &str) -> (Daemon, Nodegate) {
    let nodegate = Nodegate::new(sim).config(yaml);
    let daemon = Daemon::start(&nodegate, &["--events-queue", QUEUE]);
    daemon.wait_for_log("first pass done");
    (daemon, nodegate)
}

fn wait_for_an_empty_queue(daemon: &Daemon, sim: &Sim) {
    daemon.wait_until("the queue is empty", || sim.with_world(|world| world.queue.is_empty()));
}

#[test]
fn an_event_of_any_shape_leads_to_a_look_at_its_cluster_alone() {
    let (sim, group) = world();
    sim.with(|aws| {
        aws.add_cluster("prod-eu");
        aws.add_own_group_node_group("prod-eu", "default");
    });
    let (daemon, _files) = listening(&sim, &config(NEVER, &[22]));
    sim.take_calls();
    for shape in 0..3 {
        let id = sim.with(|aws| aws.rule(&group, SSH).id.clone());
        sim.with(|aws| aws.remove_rule(&group, SSH));
        sim.send(&match shape {
            0 => events::revoked_from(&group),
            1 => events::api_call(
                "ec2:ModifySecurityGroupRules",
                &json!({"ModifySecurityGroupRulesRequest": {"GroupId": group}}),
            ),
            _ => events::api_call(
                "ec2:DeleteTags",
                &json!({"resourcesSet": {"items": [{"resourceId": id}]}}),
            ),
        });
        daemon.wait_for_passes_to_reach(2 + shape);
        assert!(sim.has(&group, SSH));
    }
    assert!(!sim.calls().iter().any(|call| call.mentions("prod-eu")));
    wait_for_an_empty_queue(&daemon, &sim);
}

#[test]
fn a_new_node_a_new_node_group_and_a_new_cluster_are_covered() {
    let (sim, _) = world();
    sim.with(|aws| {
        aws.add_node_group("prod", "db");
        aws.add_node("prod", "db");
    });
    let yaml = config(&format!("{NEVER}\nattach: true"), &[22]) + &rule(5432, "node_group: db");
    let (daemon, _files) = listening(&sim, &yaml);

    let node = sim.with(|aws| aws.add_node("prod", "db"));
    sim.send(&events::started(&node));
    daemon.wait_until("it has its group", || sim.with(|aws| aws.primary(&node).groups.len() == 2));

    let group = sim.with(|aws| aws.add_own_group_node_group("prod", "later"));
    sim.send(&events::api_call(
        "eks:CreateNodegroup",
        &json!({"name": "prod", "nodegroupName": "later"}),
    ));
    daemon.wait_until("the node group has the rule", || sim.has(&group, SSH));

    let group = sim.with(|aws| {
        aws.add_cluster("prod-eu");
        aws.add_own_group_node_group("prod-eu", "default")
    });
    sim.send(&events::api_call("eks:CreateCluster", &json!({"name": "prod-eu"})));
    daemon.wait_until("the cluster has the rule", || sim.has(&group, SSH));
}

#[test]
fn foreign_refused_and_garbled_messages_are_deleted_and_cost_no_read() {
    let (sim, group) = world();
    let (daemon, _files) = listening(&sim, &config(NEVER, &[22]));
    sim.take_calls();
    for (pointer, value) in [
        ("/account", "222222222222"),
        ("/region", "eu-west-1"),
        ("/detail/requestParameters/groupId", "sg-1"),
    ] {
        let mut event = events::revoked_from(&group);
        *event.pointer_mut(pointer).unwrap() = json!(value);
        sim.send(&event);
    }
    let mut refused = events::revoked_from(&group);
    refused["detail"]["errorCode"] = json!("Client.UnauthorizedOperation");
    sim.send(&refused);
    for garbled in
        ["", "{", "[1]", "\u{1b}[2J", r#"{"detail": 7, "account": 1}"#, &"[".repeat(10_000)]
    {
        sim.send(&garbled);
    }
    daemon.wait_for_metric(r#"nodegate_events_total result="ignored""#, Some(4));
    daemon.wait_for_metric(r#"nodegate_events_total result="unreadable""#, Some(6));
    wait_for_an_empty_queue(&daemon, &sim);
    assert_eq!(sim.count("e*:*"), 0);
}

#[test]
fn a_storm_and_its_own_writes_cost_few_reads_and_no_write() {
    let (sim, group) = world();
    sim.inject(
        Fault::on_writes()
            .after(|world, call| world.queue.waiting.push_back(events::echo(call).to_string())),
    );
    let (daemon, _files) = listening(&sim, &config(NEVER, &[22]));
    sim.take_calls();
    let start = std::time::Instant::now();
    for n in 0..5000 {
        sim.send(&events::revoked_from(&group));
        sim.send(&events::started(&format!("i-{n:017x}")));
    }
    daemon.wait_for_metric("nodegate_events_total", Some(10_001));
    // The limits: 6 passes and one in 10 s for the cluster, 2 and one in 30 s for its region.
    let (passes, seconds) = (sim.count("eks:ListClusters") as u64, start.elapsed().as_secs());
    assert!((1..=9 + seconds / 10 + seconds / 30).contains(&passes), "{passes} in {seconds} s");
    assert!(sim.writes().is_empty());
}

#[test]
fn a_failing_queue_is_a_warning_and_the_timer_goes_on() {
    for action in ["sqs:ReceiveMessage", "sqs:DeleteMessage"] {
        let (sim, group) = world();
        let denial = sim.inject(Fault::on(action).error("AccessDenied"));
        sim.inject(
            Fault::on("eks:ListClusters")
                .after(|world, _| world.queue.waiting.push_back("{}".into())),
        );
        let (daemon, _files) = listening(&sim, &config(QUICK, &[22]));
        daemon.wait_for_metric(r#"nodegate_warnings code="events_queue""#, Some(1));
        assert!(
            daemon.events("code", "events_queue")[0]["message"].as_str().unwrap().contains(action)
        );
        sim.with(|aws| aws.remove_rule(&group, SSH));
        daemon.wait_until("the rule is back", || sim.has(&group, SSH));
        denial.lift();
        daemon.assert_history("events_queue", &["started", "ended"]);
    }
}

#[test]
fn a_dry_run_takes_no_message() {
    let (sim, _) = world();
    let nodegate =
        Nodegate::new(&sim).config(&config(QUICK, &[22])).env("NODEGATE_EVENTS_QUEUE", QUEUE);
    let daemon = Daemon::start(&nodegate, &["--dry-run"]);
    daemon.wait_for_passes(2);
    assert_eq!(
        (sim.count("sqs:*"), daemon.metric("nodegate_last_event_timestamp_seconds")),
        (0, None)
    );
    nodegate.run(&["--events-queue", "nodegate"]).exits(1).says("expected a queue's URL");
}

#[test]
fn the_printed_policy_allows_the_queue() {
    let (sim, group) = world();
    let nodegate = Nodegate::new(&sim).config(&config(NEVER, &[22]));
    let policy = nodegate.run(&["iam-policy", "--events-queue", QUEUE]).success().json();
    let denied = crate::iam::enforce(&sim, &policy);
    let (daemon, _files) = listening(&sim, &config(NEVER, &[22]));
    sim.send(&events::revoked_from(&group));
    wait_for_an_empty_queue(&daemon, &sim);
    assert_eq!(*denied.lock().unwrap(), [""; 0]);
}

#[test]
fn a_keepers_consent_leads_to_a_look_at_the_cluster_whose_rule_names_the_group() {
    let (sim, _) = world();
    let database = sim.with(|aws| aws.add_group("orders-db"));
    let rule = format!(
        "  db: {{security_group: {database}, type: ingress, protocol: tcp, ports: 5432, source_node_group: all}}\n"
    );
    let (daemon, _files) = listening(&sim, &(config(NEVER, &[]) + &rule));
    daemon.assert_history("no_consent", &["started"]);
    sim.with(|aws| _ = aws.group(&database).tag("nodegate/allow/platform", "true"));
    sim.send(&events::api_call(
        "ec2:CreateTags",
        &json!({"resourcesSet": {"items": [{"resourceId": database}]}}),
    ));
    daemon.wait_until("the rule is there", || !sim.rules(&database).is_empty());
}
