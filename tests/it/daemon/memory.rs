//! What the daemon remembers from one pass to the next.

use super::{Daemon, QUICK, SSH, config, world};
use crate::harness::Nodegate;
use crate::sim::{Fault, Outcome, Sim};

fn refused(sim: &Sim) -> usize {
    sim.writes().iter().filter(|call| matches!(call.outcome, Outcome::Refused(_))).count()
}

fn add_pools(sim: &Sim, count: usize) -> Vec<String> {
    sim.with(|aws| {
        (0..count).map(|n| aws.add_own_group_node_group("prod", &format!("pool-{n}"))).collect()
    })
}

fn from_peer(peer: &str) -> String {
    let settings = format!("{QUICK}\nlimits: {{api_rate: 100}}");
    config(&settings, &[22])
        + &format!(
            "  peers: {{node_group: all, type: ingress, protocol: tcp, ports: 80, {peer}}}\n"
        )
}

#[test]
fn one_refusal_condemns_a_peer_until_it_appears() {
    let (sim, _) = world();
    let groups = add_pools(&sim, 100);
    let nodegate = Nodegate::new(&sim).config(&from_peer("source_security_group_id: sg-12345"));
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_for_metric(r#"nodegate_errors code="rule_refused""#, Some(101));
    daemon.wait_for_passes(5);
    // Four are under way at once, and a slow machine may reach the first retry.
    assert!(refused(&sim) <= 8, "{}", refused(&sim));
    assert!(groups.iter().all(|group| sim.rules(group) == [SSH]));
    daemon.assert_history("rule_refused", &["started"; 101]);

    sim.with(|aws| _ = aws.add_group_with_id("sg-12345", "bastion"));
    daemon.wait_for_metric("nodegate_errors", None);
    assert!(groups.iter().all(|group| sim.has(group, "ingress tcp 80 sg-12345")));
}

#[test]
fn one_full_group_shows_the_quota_of_all() {
    let (sim, _) = world();
    let groups = add_pools(&sim, 69);
    let yaml = from_peer("source_node_group: [default, pool-*]")
        .replace("node_group: all", "node_group: pool-*");
    let nodegate = Nodegate::new(&sim).config(&yaml);
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_for_metric(r#"nodegate_held code="group_full""#, Some(69));
    assert!(refused(&sim) <= 24, "{}", refused(&sim));
    assert!(groups.iter().all(|group| sim.rules(group).len() >= 60));

    sim.take_calls();
    daemon.wait_for_passes(3);
    assert!(refused(&sim) <= 12, "{}", refused(&sim));
    assert_eq!(daemon.metric(r#"nodegate_held code="group_full""#), Some(69));
}

#[test]
fn a_refused_rule_is_tried_again_at_once_when_its_group_changes() {
    let (sim, group) = world();
    let blocker = "ingress tcp 23 10.0.0.0/8";
    sim.with(|aws| {
        aws.rules_per_group = 1;
        aws.add_rule(&group, blocker);
    });
    let nodegate = Nodegate::new(&sim).config(&config(QUICK, &[22]));
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_for_metric(r#"nodegate_held code="group_full""#, Some(1));
    daemon.wait_for_passes(5);
    assert!(refused(&sim) <= 2);

    sim.with(|aws| aws.remove_rule(&group, blocker));
    daemon.wait_for_passes(2);
    assert_eq!(sim.rules(&group), [SSH]);
}

#[test]
fn a_revoked_rule_stays_revoked_whatever_a_lagging_read_shows() {
    let (sim, group) = world();
    let out_to = |network: &str| {
        config(QUICK, &[])
            + &format!(
                "  out: {{node_group: default, type: egress, protocol: tcp, ports: 9000, cidr_blocks: {network}}}\n"
            )
    };
    let nodegate = Nodegate::new(&sim).config(&out_to("10.1.0.0/16"));
    nodegate.run(&["--once"]).success();
    nodegate.set_config(&out_to("10.2.0.0/16"));
    let revoke = sim.inject(Fault::on("ec2:Revoke*").hang());
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_until("both rules are there", || revoke.hits() > 0);
    sim.inject(Fault::on("ec2:Describe*").stale());
    revoke.lift();
    daemon.wait_for_metric(r#"nodegate_changes_total action="revoke""#, Some(1));

    nodegate.set_config(&out_to("10.1.0.0/16"));
    daemon.signal("HUP");
    daemon.wait_for_metric(r#"nodegate_changes_total action="revoke""#, Some(2));
    assert_eq!(sim.rules(&group), ["egress tcp 9000 10.1.0.0/16"]);
}
