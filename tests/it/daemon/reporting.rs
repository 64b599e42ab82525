//! The log and the metrics, over many passes.

use super::{Daemon, QUICK, SSH, WEB, config, rule, world};
use crate::harness::Nodegate;
use crate::sim::Fault;

const NO_GROUP: &str = r#"nodegate_held code="no_group" cluster="prod""#;

#[test]
fn a_hold_is_logged_when_it_starts_and_ends_and_stands_through_an_outage() {
    let (sim, _) = world();
    sim.with(|aws| _ = aws.add_node_group("prod", "db"));
    let yaml = config(QUICK, &[22]) + &rule(5432, "node_group: db*");
    let nodegate = Nodegate::new(&sim).config(&yaml);
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_for_metric(NO_GROUP, Some(1));
    daemon.wait_for_log("first pass done");
    daemon.assert_history("no_group", &["started"]);
    let log = daemon.log();
    daemon.wait_for_passes(10);
    assert_eq!(daemon.log(), log, "a quiet fleet has a quiet log");
    assert_eq!(daemon.metric("nodegate_rules_missing"), Some(1));
    assert_eq!(daemon.metric(r#"nodegate_passes_total result="success""#), Some(0));

    for action in ["eks:ListClusters", "eks:ListNodegroups"] {
        let outage = sim.inject(Fault::on(action).error("AccessDeniedException"));
        daemon.wait_for_metric(r#"nodegate_errors code="access_denied""#, Some(1));
        assert_eq!(daemon.metric(NO_GROUP), Some(1));
        outage.lift();
        daemon.wait_for_metric("nodegate_errors", None);
    }

    sim.with(|aws| aws.delete_node_group("prod", "db")).unwrap();
    daemon.wait_for_metric(NO_GROUP, None);
    daemon.assert_history("no_group", &["started", "ended"]);
}

#[test]
fn a_name_that_matches_nothing_is_not_news_again_after_a_reload_or_in_an_outage() {
    let (sim, _) = world();
    let yaml = config(QUICK, &[22]) + &rule(443, "node_group: defualt");
    let nodegate = Nodegate::new(&sim).config(&yaml);
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_for_metric(r#"nodegate_errors code="unknown_node_group""#, Some(1));

    let slow = sim.inject(Fault::on("eks:ListClusters").hang());
    nodegate.set_config(&yaml.replace("100ms", "1s"));
    daemon.wait_for_metric("nodegate_interval_seconds", Some(1));
    slow.lift();
    daemon.wait_until("it has passed again", || daemon.log().matches("first pass").count() == 2);
    sim.inject(Fault::on("eks:ListClusters").error("AccessDeniedException"));
    daemon.wait_for_metric(r#"nodegate_errors code="access_denied""#, Some(1));
    daemon.assert_history("unknown_node_group", &["started"]);
}

#[test]
fn a_narrowed_daemon_reports_no_name_as_unknown_before_it_has_looked() {
    let (sim, _) = world();
    let nodegate = Nodegate::new(&sim).config(&config(QUICK, &[22]));
    let daemon = Daemon::start(&nodegate, &["--cluster=prod", "--account=111111111111"]);
    daemon.wait_for_log("first pass done");
    assert!(daemon.events("level", "ERROR").is_empty(), "{}", daemon.log());
}

#[test]
fn a_rule_that_keeps_vanishing_is_restored_and_reported_as_a_fight() {
    let (sim, group) = world();
    let nodegate = Nodegate::new(&sim).config(&config(QUICK, &[22]));
    let daemon = Daemon::start(&nodegate, &[]);
    for round in 1..=4 {
        daemon.wait_for_metric(r#"nodegate_changes_total action="authorize""#, Some(round));
        assert!(round >= 3 || daemon.history("fight").is_empty());
        sim.with(|aws| aws.remove_rule(&group, SSH));
    }
    daemon.wait_for_metric(r#"nodegate_warnings code="fight" cluster="prod""#, Some(1));
    daemon.wait_until("it is restored once more", || sim.has(&group, SSH));
    daemon.assert_history("fight", &["started"]);
    let event = &daemon.events("code", "fight")[0];
    assert_eq!(event["security_group_id"], *group);
    assert!(event["message"].as_str().unwrap().contains("keeps removing"), "{event}");
}

#[test]
fn a_rule_that_keeps_coming_back_is_a_fight_until_the_configuration_gives_in() {
    let (sim, group) = world();
    let exclusive = format!("{QUICK}\nexclusive: {{ingress: true}}");
    let nodegate = Nodegate::new(&sim).config(&config(&exclusive, &[22]));
    let daemon = Daemon::start(&nodegate, &[]);
    for round in 1..=3 {
        sim.with(|aws| _ = aws.add_rule(&group, WEB));
        daemon.wait_for_metric(r#"nodegate_changes_total action="revoke""#, Some(round));
    }
    daemon.wait_for_log("keeps adding");
    nodegate.set_config(&config(&exclusive, &[22, 443]));
    daemon.assert_history("fight", &["started", "ended"]);
}

#[test]
fn metrics_follow_the_clusters_and_go_with_them() {
    let (sim, _) = world();
    sim.with(|aws| {
        aws.add_cluster("prod-eu");
        aws.add_own_group_node_group("prod-eu", "a");
        let group = aws.add_own_group_node_group("prod-eu", "b");
        aws.add_rule(&group, "ingress tcp 23 0.0.0.0/0");
    });
    sim.inject(Fault::on("eks:ListClusters").times(1).throttle());
    let settings = format!(
        "{QUICK}\npolicies: {{no-telnet: {{type: ingress, ports: 23, allow_only: 10.0.0.0/8}}}}"
    );
    let nodegate = Nodegate::new(&sim).config(&config(&settings, &[22, 443]));
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_for_metric("nodegate_rules_in_place", Some(6));
    for (query, value) in [
        (r#"nodegate_node_groups cluster="prod-eu" account="111111111111" region="us-east-1""#, 2),
        (r#"nodegate_rules_room cluster="prod""#, 58),
        (r#"nodegate_rules_room cluster="prod-eu""#, 57),
        (r#"nodegate_warnings code="foreign_policy_violation" cluster="prod-eu""#, 1),
        (r#"nodegate_changes_total action="authorize""#, 6),
        (r#"nodegate_aws_calls_total action="ec2:AuthorizeSecurityGroupIngress""#, 3),
        (r#"nodegate_aws_calls_total result="throttled""#, 1),
        (r#"nodegate_build_info owner="platform""#, 1),
        ("nodegate_rules_missing", 0),
        ("nodegate_leader", 1),
    ] {
        assert_eq!(daemon.metric(query), Some(value), "{query}");
    }

    sim.with(|aws| aws.clusters.remove("prod-eu"));
    daemon.wait_until("its series are gone", || {
        !daemon.request("GET", "/metrics").1.contains("prod-eu")
    });
    assert_eq!(daemon.metric("nodegate_rules_in_place"), Some(2));
}

#[test]
fn metrics_count_the_nodes_that_lack_an_attached_group() {
    let (sim, _) = world();
    sim.with(|aws| {
        aws.add_node_group("prod", "db");
        aws.add_node("prod", "db");
        let crowded = aws.add_node("prod", "db");
        for n in 1..aws.groups_per_interface {
            let other = aws.add_group(&format!("other-{n}"));
            aws.primary(&crowded).groups.insert(other);
        }
    });
    let yaml = config(&format!("{QUICK}\nattach: true"), &[]) + &rule(5432, "node_group: db");
    let nodegate = Nodegate::new(&sim).config(&yaml);
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_for_metric("nodegate_nodes_attached", Some(1));
    assert_eq!(daemon.metric("nodegate_nodes_unattached"), Some(1));
}

#[test]
fn the_manual_lists_exactly_the_metrics_that_are_served() {
    let (sim, _) = world();
    let nodegate = Nodegate::new(&sim).config(&config(QUICK, &[22]));
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_for_passes(1);
    let page = daemon.request("GET", "/metrics").1;
    let served = page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    let manual = include_str!("../../../docs/reference/metrics.md").lines();
    let rows = manual.filter(|line| line.starts_with("| `nodegate_"));
    let listed = rows.filter_map(|row| row.split('`').nth(1));
    assert_eq!(served.collect::<Vec<_>>(), listed.collect::<Vec<_>>());
}
