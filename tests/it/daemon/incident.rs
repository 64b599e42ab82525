//! What the security team and the on-call engineer see of a daemon: enforcement, grants, and the alerts' metrics.

use serde_json::Value;

use super::{Daemon, NEVER, QUICK, config, world};
use crate::harness::Nodegate;
use crate::sim::events::{self, QUEUE};
use crate::sim::{Fault, Host};

const OPEN_SSH: &str = "ingress tcp 22 0.0.0.0/0";
const NO_SSH: &str =
    "policies: {no-ssh: {type: ingress, ports: 22, allow_only: 10.0.0.0/8, enforce: true}}";

#[test]
fn ssh_that_someone_opens_is_closed_at_its_event_and_logged_and_a_third_time_is_a_fight() {
    let (sim, group) = world();
    let nodegate = Nodegate::new(&sim).config(&config(&format!("{NEVER}\n{NO_SSH}"), &[22]));
    let daemon = Daemon::start(&nodegate, &["--events-queue", QUEUE]);
    daemon.wait_for_log("first pass done");
    for times in 1..=3 {
        assert_eq!(daemon.history("fight"), [""; 0]);
        let id = sim.with(|aws| aws.add_rule(&group, OPEN_SSH).id.clone());
        sim.send(&events::added_to(&group));
        daemon.wait_for_passes_to_reach(1 + times);
        assert!(!sim.has(&group, OPEN_SSH));
        daemon.wait_for_log(&id);
        let event = &daemon.events("rule_id", &id)[0];
        assert_eq!(
            [&event["action"], &event["policy"], &event["permission"]],
            ["revoke", "no-ssh", "ingress tcp 22 from 0.0.0.0/0"]
        );
    }
    daemon.wait_for_log("something else keeps adding what nodegate removes");
    daemon.wait_for_metric("nodegate_warnings code=\"fight\"", Some(1));
    let last = daemon.metric("nodegate_last_enforced_timestamp_seconds policy=\"no-ssh\"").unwrap();
    assert!(jiff::Timestamp::now().as_second().unsigned_abs() - last < 600);
    assert_eq!(daemon.metric("nodegate_policy_violations"), Some(0));
}

#[test]
fn a_rule_that_breaks_a_policy_is_counted_while_a_pause_or_a_dry_run_leaves_it_open() {
    for (settings, flags) in [("paused: prod", &[][..]), ("", &["--dry-run"])] {
        let (sim, group) = world();
        sim.with(|aws| _ = aws.add_rule(&group, OPEN_SSH));
        let settings = format!("{QUICK}\n{settings}\n{NO_SSH}");
        let nodegate = Nodegate::new(&sim).config(&config(&settings, &[22]));
        let daemon = Daemon::start(&nodegate, flags);
        let violations = "nodegate_policy_violations policy=\"no-ssh\" severity=\"error\"";
        daemon.wait_for_metric(violations, Some(1));
        assert_eq!(daemon.metric("nodegate_last_enforced_timestamp_seconds"), None);
        sim.with(|aws| aws.remove_rule(&group, OPEN_SSH));
        daemon.wait_for_metric(violations, Some(0));
    }
}

#[test]
fn kubectl_is_granted_for_an_hour_seen_in_status_and_ended_by_its_reason() {
    let (sim, _) = world();
    sim.with_world(|it| it.caller = Some("assumed-role/OnCall/Zoë O'Brien\n[2J".into()));
    let caller = "OnCall/Zoe O_Brien (2J";
    let kubectl_works = || {
        sim.with(|aws| {
            let mut interfaces = aws.interfaces.values();
            let control_plane = interfaces.find(|it| it.description == "Amazon EKS prod").unwrap();
            let control_plane = control_plane.hosts().next().unwrap();
            aws.passes(&Host::outside("10.60.192.7"), &control_plane, ("tcp", 443))
        })
    };
    let settings = format!("{QUICK}\n{NO_SSH}\nsets: {{vpn: [10.60.192.0/28]}}");
    let nodegate = Nodegate::new(&sim).config(&config(&settings, &[22]));
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_for_log("first pass done");
    let has_both = |event: &Value| event["caller"] == caller && event["grant_reason"] == "INC-1";
    let grant = |flags: &str, action: &str| {
        let line = format!("grant --yes --log-format json --reason INC-1 {flags}");
        let output = nodegate.run(&line.split(' ').collect::<Vec<_>>()).success();
        let events = output.stderr.lines().map(|line| serde_json::from_str(line).unwrap());
        let writes: Vec<Value> = events.filter(|it: &Value| it["message"] == "wrote").collect();
        assert!(matches!(&writes[..], [it] if it["action"] == action && has_both(it)), "{output}");
        output
    };
    assert!(!kubectl_works());

    grant("--security-group cluster --port 443 --peer $vpn --for 1h", "authorize");
    daemon.wait_for_log("a grant is open");
    daemon.wait_for_passes(2);
    assert!(kubectl_works());
    let listed = &nodegate.run_json(&["status"]).success().json()["grants"][0];
    assert_eq!([&listed["caller"], &listed["reason"]], [caller, "INC-1"]);
    nodegate.run(&["status"]).success().says("prod: cluster group").says("INC-1, by");

    grant("--end", "revoke").says("ended_by");
    assert!(!kubectl_works());
    daemon.wait_for_log("a grant has ended");
    let events = daemon.events("kind", "grant");
    assert_eq!(events.iter().map(|it| &it["state"]).collect::<Vec<_>>(), ["started", "ended"]);
    assert!(events.iter().all(has_both));
}

#[test]
fn an_expired_grant_is_counted_until_it_closes_even_while_no_pass_can_run() {
    let (sim, group) = world();
    sim.with(|aws| {
        aws.add_rule(&group, OPEN_SSH)
            .describe("INC-1 [granted by alice]")
            .tag("nodegate/platform/grant/prod", "grant:2020-01-01T00:00:00Z");
    });
    sim.inject(Fault::on("eks:ListClusters").hang());
    let denial = sim.inject(Fault::on_writes().error("UnauthorizedOperation"));
    let nodegate = Nodegate::new(&sim).config(&config(QUICK, &[22]));
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_for_metric("nodegate_rules_expired cluster=\"prod\"", Some(1));
    denial.lift();
    daemon.wait_for_metric("nodegate_rules_expired", None);
    daemon.wait_for_log("grant_reason");
    assert_eq!(daemon.events("grant_reason", "INC-1")[0]["caller"], "alice");
}

#[test]
fn the_room_that_is_left_counts_a_group_that_a_rule_names() {
    let (sim, _) = world();
    sim.with(|aws| {
        let database = aws.add_group("orders-db");
        aws.group(&database).tag("nodegate/allow/platform", "true");
        for port in 1..=56 {
            aws.add_rule(&database, &format!("ingress tcp {port} 10.0.0.0/8"));
        }
    });
    let rule = "  db: {security_group: orders-db, type: ingress, protocol: tcp, ports: 5432, source_node_group: default}";
    let nodegate = Nodegate::new(&sim).config(&(config(QUICK, &[22]) + rule));
    Daemon::start(&nodegate, &[]).wait_for_metric("nodegate_rules_room", Some(3));
}
