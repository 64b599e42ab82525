//! Grants close in the daemon whatever else is wrong. The trouble never ends, so a revoke that waited for
//! it would never come. `simulation::every_call` has the times.

use std::thread;

use jiff::{SignedDuration, Timestamp};

use super::{Daemon, NEVER, QUICK, config, world};
use crate::harness::Nodegate;
use crate::sim::{ACCOUNT, Fault, Outcome, Sim};

const GRANT: &str = "ingress tcp 443 192.0.2.7/32";

fn grant(sim: &Sim, group: &str, seconds: i64) {
    let end = Timestamp::from_second(Timestamp::now().as_second()).unwrap()
        + SignedDuration::from_secs(seconds);
    let claim = format!("grant:{end}");
    sim.with(|aws| _ = aws.add_rule(group, GRANT).tag("nodegate/platform/grant/prod", &claim));
}

#[test]
fn a_grant_that_is_made_during_an_outage_is_found_and_closed() {
    let closes_in_spite_of = |fault: Fault| {
        let (sim, group) = world();
        let nodegate = Nodegate::new(&sim).config(&config(QUICK, &[22]));
        let daemon = Daemon::start(&nodegate, &[]);
        daemon.wait_for_log("first pass done");
        let trouble = sim.inject(fault);
        daemon.wait_until("a pass has met the trouble", || trouble.hits() > 0);
        grant(&sim, &group, 1);
        daemon.wait_until("the grant is closed", || !sim.has(&group, GRANT));
        assert!(!daemon.log().contains("no reply within"), "it waited for a call to time out");
    };
    thread::scope(|scope| {
        for action in ["eks:*", "ec2:DescribeSecurityGroups", "ec2:DescribeInstances"] {
            scope.spawn(move || closes_in_spite_of(Fault::on(action).hang()));
            scope.spawn(move || {
                closes_in_spite_of(Fault::on(action).error("UnauthorizedOperation"));
            });
        }
    });
}

#[test]
fn a_grant_closes_in_a_daemon_that_has_never_reached_eks_and_a_failed_revoke_is_tried_again() {
    let (sim, group) = world();
    grant(&sim, &group, 1);
    sim.inject(Fault::on("eks:*").hang());
    let refusals = sim.inject(Fault::on("ec2:Revoke*").times(2).error("UnauthorizedOperation"));
    let nodegate = Nodegate::new(&sim).config(&config(NEVER, &[22]));
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_until("the grant is closed", || !sim.has(&group, GRANT));
    assert_eq!(refusals.hits(), 2);
    daemon.wait_for_log("\"revoke\"");
}

#[test]
fn a_paused_cluster_keeps_its_grant_also_while_eks_hangs() {
    let (sim, group) = world();
    grant(&sim, &group, -60);
    sim.inject(Fault::on("eks:*").hang());
    let nodegate = Nodegate::new(&sim).config(&config(&format!("{NEVER}\npaused: prod"), &[22]));
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_until("it says why", || !daemon.history("paused").is_empty());
    assert_eq!(sim.writes().len(), 0);
}

#[test]
fn a_grant_closes_in_a_daemon_that_cannot_read_the_organizations_tree() {
    let (sim, group) = world();
    grant(&sim, &group, 1);
    let policy = "policies: {no-telnet: {organizational_unit: Root/Prod, ports: 23, deny: true}}";
    let nodegate = Nodegate::new(&sim).config(&config(&format!("{NEVER}\n{policy}"), &[22]));
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_until("the grant is closed", || !sim.has(&group, GRANT));
    assert_eq!(sim.writes().len(), 1);
}

#[test]
fn after_an_edit_that_needs_an_unreadable_tree_only_grants_close_and_only_where_the_file_still_reaches()
 {
    let (sim, group) = world();
    let far = sim.with_at(ACCOUNT, "eu-west-1", |aws| aws.add_cluster("prod"));
    let in_regions = |regions: &str, more: &str| {
        config(&format!("{QUICK}\nregions: [{regions}]\n{more}"), &[22])
    };
    let nodegate = Nodegate::new(&sim).config(&in_regions("us-east-1, eu-west-1", ""));
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_for_log("first pass done");
    let policy = "policies: {no-telnet: {organizational_unit: Root/Prod, ports: 23, deny: true}}";
    nodegate.set_config(&in_regions("us-east-1", policy));
    daemon.wait_for_log("could not read the organization's tree");

    let timed = "ingress tcp 8443 192.0.2.7/32";
    sim.with(|aws| {
        _ = aws.add_rule(&group, timed).tag("nodegate/platform/prod", "until:2020-01-01T00:00:00Z");
    });
    sim.with_at(ACCOUNT, "eu-west-1", |aws| {
        aws.add_rule(&far, GRANT).tag("nodegate/platform/grant/prod", "grant:2020-01-01T00:00:00Z");
    });
    // By the second time, the daemon has had a whole turn to close the other two.
    for _ in 0..2 {
        grant(&sim, &group, -60);
        daemon.wait_until("the grant is closed", || !sim.has(&group, GRANT));
    }
    assert_eq!([sim.has(&group, timed), sim.has(&far, GRANT)], [true; 2]);
}

#[test]
fn a_group_without_rules_is_still_watched_after_a_listing_of_the_whole_region() {
    let (sim, group) = world();
    sim.with(|aws| aws.group(&group).rules.clear());
    let whole_region =
        Fault::on("ec2:DescribeSecurityGroupRules").when(|call| !call.mentions("group-id"));
    let slow = sim.inject(whole_region.hang());
    let nodegate =
        Nodegate::new(&sim).config("{owner: platform, clusters: prod, interval: 100ms, rules: {}}");
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_for_log("first pass done");
    let outage = sim.inject(Fault::on("eks:*").hang());
    daemon.wait_until("the passes are stuck", || outage.hits() > 0 && slow.hits() > 0);
    slow.lift();
    daemon.wait_until("the region is listed", || {
        sim.calls().iter().all(|call| call.service() != "ec2" || call.outcome != Outcome::Pending)
    });

    grant(&sim, &group, -60);
    daemon.wait_until("the grant is closed", || !sim.has(&group, GRANT));
}
