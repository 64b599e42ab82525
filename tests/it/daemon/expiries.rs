//! Grants close in the daemon whatever else is wrong. The trouble never ends, so a revoke that waited for
//! it would never come. `simulation::every_call` has the times.

use std::thread;

use jiff::{SignedDuration, Timestamp};

use super::{Daemon, NEVER, QUICK, config, world};
use crate::harness::Nodegate;
use crate::sim::{Fault, Sim};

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
fn a_grant_closes_in_a_daemon_that_starts_with_a_misspelt_unit() {
    let (sim, group) = world();
    grant(&sim, &group, 1);
    let policy = "policies: {no-telnet: {organizational_unit: Root/Prdo, ports: 23, deny: true}}";
    let nodegate = Nodegate::new(&sim).config(&config(&format!("{NEVER}\n{policy}"), &[22]));
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_until("the grant is closed", || !sim.has(&group, GRANT));
    assert_eq!(sim.writes().len(), 1);
}
