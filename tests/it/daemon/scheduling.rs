//! When passes happen.

use jiff::{SignedDuration, Timestamp};

use super::{Daemon, NEVER, QUICK, SSH, WEB, config, rule, world};
use crate::harness::Nodegate;
use crate::sim::{Fault, REGION, ROOT};

const MEMBER: &str = "222222222222";

#[test]
fn a_rule_goes_when_it_expires_whatever_the_interval() {
    let (sim, group) = world();
    let nodegate = Nodegate::new(&sim).config(&config(NEVER, &[22, 443]));
    nodegate.run(&["--once"]).success();
    let time = Timestamp::now() + SignedDuration::from_secs(3);
    let expiring = rule(443, &format!("node_group: all, expires: {time}"));
    nodegate.set_config(&(config(NEVER, &[22]) + &expiring));

    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_until("the rule is gone", || !sim.has(&group, WEB));
    assert!(Timestamp::now() >= time && sim.has(&group, SSH));
}

#[test]
fn another_owners_grant_goes_when_it_ends_whatever_the_interval() {
    let (sim, group) = world();
    let end = Timestamp::from_second(Timestamp::now().as_second() + 3).unwrap();
    let claim = format!("grant:{end}");
    sim.with(|aws| _ = aws.add_rule(&group, WEB).tag("nodegate/oncall/grant/prod", &claim));

    let nodegate = Nodegate::new(&sim).config(&config(NEVER, &[22]));
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_until("the grant is gone", || !sim.has(&group, WEB));
    assert!(Timestamp::now() >= end);
}

#[test]
fn it_backs_off_while_aws_fails_logs_that_once_and_recovers() {
    let (sim, group) = world();
    let outage = sim.inject(Fault::on("eks:ListClusters").error("AccessDeniedException"));
    let nodegate = Nodegate::new(&sim).config(&config(QUICK, &[22]));
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_until("it has tried five times", || outage.hits() >= 5);
    daemon.wait_for_metric(r#"nodegate_errors code="access_denied""#, Some(1));
    assert_eq!(daemon.metric("nodegate_last_success_timestamp_seconds"), Some(0));
    let tries: Vec<_> = sim.calls().into_iter().filter(|it| it.service() == "eks").collect();
    assert!((tries[4].at - tries[3].at).as_millis() >= 800);

    outage.lift();
    daemon.wait_for_metric("nodegate_errors", None);
    daemon.wait_until("the rule is there", || sim.has(&group, SSH));
    daemon.wait_until("it counts a success", || {
        daemon.metric("nodegate_last_success_timestamp_seconds") > Some(0)
    });
    daemon.assert_history("access_denied", &["started", "ended"]);
}

#[test]
fn it_outlasts_a_failure_to_sign_in() {
    let (sim, group) = world();
    sim.inject(Fault::on("sts:GetCallerIdentity").times(2).error("InvalidClientTokenId"));
    let nodegate = Nodegate::new(&sim).config(&config(QUICK, &[22]));
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_until("the rule is there", || sim.has(&group, SSH));
    assert_eq!(daemon.metric(r#"nodegate_passes_total result="error""#), Some(2));
}

#[test]
fn an_account_that_hangs_delays_no_other() {
    let (sim, group) = world();
    let far = sim.with_world(|world| {
        world.add_member(ROOT, MEMBER, "shop");
        let aws = world.at(MEMBER, REGION);
        aws.add_cluster("prod");
        aws.add_own_group_node_group("prod", "default")
    });
    let hang = sim.inject(Fault::on("eks:ListClusters").account(MEMBER).hang());
    let settings = format!("{QUICK}\naccounts: {{role: nodegate, organizational_units: Root}}");
    let nodegate = Nodegate::new(&sim).config(&config(&settings, &[22]));
    let daemon = Daemon::start(&nodegate, &[]);
    for _ in 0..2 {
        daemon.wait_until("the near account has the rule", || sim.has(&group, SSH));
        sim.with(|aws| aws.remove_rule(&group, SSH));
    }
    daemon.wait_for_passes(3);
    assert_eq!(daemon.metric(r#"nodegate_passes_total result="error""#), Some(0));
    assert_eq!(daemon.metric("nodegate_last_success_timestamp_seconds"), Some(0));

    hang.lift();
    daemon.wait_until("the far account has it", || sim.has(&far, SSH));
}

#[test]
fn an_idle_pass_describes_no_cluster_or_node_group() {
    let (sim, _) = world();
    let nodegate = Nodegate::new(&sim).config(&config(QUICK, &[22]));
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_for_passes(2);
    sim.take_calls();
    daemon.wait_for_passes(4);
    assert_eq!((sim.count("eks:Describe*"), sim.count("sts:*"), sim.writes().len()), (0, 0, 0));
    assert!(sim.count("eks:ListNodegroups") >= 3);
}
