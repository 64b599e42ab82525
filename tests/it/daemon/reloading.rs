//! Edits to the configuration of a running daemon.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::Duration;

use super::{Daemon, NEVER, QUICK, SSH, WEB, config, rule, world};
use crate::harness::Nodegate;
use crate::sim::Fault;

#[test]
fn a_config_map_is_reloaded_when_its_symlink_is_swapped() {
    let (sim, group) = world();
    let nodegate = Nodegate::new(&sim);
    let mount = nodegate.folder().join("mount");
    // As the kubelet does it.
    let project = |version: &str, ports| {
        nodegate.write(&format!("mount/{version}/nodegate.yaml"), config(NEVER, ports));
        symlink(version, mount.join("..data_tmp")).unwrap();
        fs::rename(mount.join("..data_tmp"), mount.join("..data")).unwrap();
    };
    project("..first", &[22]);
    symlink("..data/nodegate.yaml", mount.join("nodegate.yaml")).unwrap();
    let daemon = Daemon::start(&nodegate, &["--config=mount"]);
    daemon.wait_until("the first rule is there", || sim.has(&group, SSH));

    project("..second", &[443]);
    fs::remove_dir_all(mount.join("..first")).unwrap();
    daemon.wait_until("the second has replaced it", || sim.rules(&group) == [WEB]);
    assert_eq!(daemon.metric(r#"nodegate_config_reloads_total result="success""#), Some(1));
}

#[test]
fn an_edit_of_a_rule_wakes_only_the_clusters_that_it_touches() {
    let (sim, group) = world();
    let other = sim.with(|aws| {
        aws.add_cluster("prod-eu");
        aws.add_remote_access_node_group("prod-eu", "web")
    });
    let nodegate = Nodegate::new(&sim).config(&config(NEVER, &[22]));
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_for_log("first pass done");
    sim.take_calls();

    let in_prod = config(NEVER, &[22]) + &rule(443, "node_group: all, cluster: prod");
    nodegate.set_config(&in_prod);
    daemon.wait_until("the new rule is there", || sim.has(&group, WEB));
    nodegate.set_config(&config(NEVER, &[22]));
    daemon.wait_until("it has gone again", || !sim.has(&group, WEB));
    assert!(sim.calls().iter().all(|call| !call.mentions(&other)), "prod-eu's rules were read");
    assert_eq!(daemon.request("GET", "/readyz").0, 200);
    assert!(daemon.metric(r#"nodegate_node_groups cluster="prod-eu""#).is_some());

    nodegate.set_config(&config(NEVER, &[22, 443]));
    daemon.wait_until("both clusters have it", || sim.has(&group, WEB) && sim.has(&other, WEB));
}

#[test]
fn sighup_makes_a_pass_now() {
    let (sim, group) = world();
    let nodegate = Nodegate::new(&sim).config(&config(NEVER, &[22]));
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_for_metric("nodegate_passes_total", Some(1));
    sim.with(|aws| aws.remove_rule(&group, SSH));
    daemon.signal("HUP");
    daemon.wait_until("the rule is back", || sim.has(&group, SSH));
}

#[test]
fn a_pass_in_flight_does_not_write_under_a_replaced_configuration() {
    let (sim, group) = world();
    let hang = sim.inject(Fault::on("ec2:DescribeSecurityGroupRules").hang());
    let nodegate = Nodegate::new(&sim).config(&config(NEVER, &[22]));
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_until("the pass is under way", || hang.hits() > 0);
    nodegate.set_config(&config(NEVER, &[443]));
    daemon.signal("HUP");
    daemon.wait_for_log("configuration reloaded");
    hang.lift();

    daemon.wait_for_log("first pass done");
    assert_eq!((sim.rules(&group), sim.writes().len()), (vec![WEB.into()], 1));
    assert_eq!(daemon.metric(r#"nodegate_passes_total result="error""#), Some(0));
}

#[test]
fn under_a_bad_edit_the_last_good_rules_are_kept_up_and_only_expired_ones_go() {
    let (sim, group) = world();
    let nodegate = Nodegate::new(&sim).config(&config(QUICK, &[22, 443, 8080]));
    nodegate.run(&["--once"]).success();
    sim.with(|aws| {
        let rule = aws.rule(&group, "ingress tcp 8080 10.0.0.0/8");
        rule.tag("nodegate/platform/prod", "until:2020-01-01T00:00:00Z");
    });
    let expired = "node_group: all, expires: 2020-01-01";
    let good = config(QUICK, &[22]) + &rule(8080, expired);
    nodegate.set_config(&good);

    // The pass that would remove 443 is under way when the file breaks.
    let hang = sim.inject(Fault::on("ec2:DescribeSecurityGroupRules").hang());
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_until("the pass is under way", || hang.hits() > 0);
    nodegate.set_config("owner: platform\nclusters: [prod\n");
    daemon.wait_for_log("configuration refused");
    sim.with(|aws| aws.remove_rule(&group, SSH));
    hang.lift();

    daemon.wait_for_metric("nodegate_config_valid", Some(0));
    daemon.wait_for_passes(3);
    assert_eq!(sim.rules(&group), [SSH, WEB]);
    assert_eq!(daemon.request("GET", "/readyz").0, 200);
    assert_eq!(daemon.metric(r#"nodegate_config_reloads_total result="error""#), Some(1));

    nodegate.set_config(&good);
    daemon.wait_until("the removal goes ahead", || sim.rules(&group) == [SSH]);
    daemon.wait_for_metric("nodegate_config_valid", Some(1));
    daemon.assert_history("config_invalid", &["started", "ended"]);
}

#[test]
fn a_new_owner_and_a_missing_file_are_refused_like_any_bad_edit() {
    let (sim, group) = world();
    let nodegate = Nodegate::new(&sim).config(&config(QUICK, &[22]));
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_until("the rule is there", || sim.has(&group, SSH));

    nodegate.set_config(&config(QUICK, &[443]).replace("platform", "other"));
    daemon.signal("HUP");
    daemon.wait_for_log("from platform to other, which needs a restart");
    fs::remove_file(nodegate.folder().join("nodegate.yaml")).unwrap();
    daemon.signal("HUP");
    daemon.wait_for_metric(r#"nodegate_config_reloads_total result="error""#, Some(2));
    daemon.wait_for_passes(2);
    assert!(!daemon.log().contains("/etc/nodegate"), "it looked for another configuration");
    assert_eq!((sim.rules(&group), sim.writes().len()), (vec![SSH.into()], 1));
}

/// Every pass takes seconds, and `disturb` is called more often than that.
fn repairs_in_spite_of(disturb: impl Fn(&Nodegate, &Daemon, u16)) -> Daemon {
    let (sim, group) = world();
    sim.configure(|it| it.latency = Duration::from_millis(400));
    let nodegate = Nodegate::new(&sim).config(&config(NEVER, &[22]));
    let daemon = Daemon::start(&nodegate, &[]);
    let mut turns = 0..;
    daemon.wait_until("the rule is there", || {
        disturb(&nodegate, &daemon, turns.next().unwrap());
        std::thread::sleep(Duration::from_millis(700));
        sim.has(&group, SSH)
    });
    daemon
}

#[test]
fn a_reload_that_changes_nothing_stops_nothing() {
    let edited = repairs_in_spite_of(|files, _, turn| {
        files.set_config(&config(&format!("{NEVER}\n# {turn}\nx-built: {turn}"), &[22]));
    });
    let hung_up = repairs_in_spite_of(|_, daemon, _| daemon.signal("HUP"));
    assert!([edited, hung_up].iter().all(|daemon| !daemon.log().contains("changing")));
}

#[test]
fn no_rate_of_real_edits_starves_repair() {
    let daemon = repairs_in_spite_of(|files, daemon, turn| {
        files.set_config(&config(NEVER, &[22, 1000 + turn]));
        daemon.signal("HUP");
    });
    daemon.wait_for_log("keeps changing");
}

#[test]
fn a_write_is_counted_though_a_reload_ends_its_pass() {
    let (sim, _) = world();
    let slow = sim.with(|aws| aws.add_own_group_node_group("prod", "slow"));
    let hang = sim.inject(Fault::on("ec2:Authorize*").mentioning(&slow).times(1).hang());
    let nodegate = Nodegate::new(&sim).config(&config(NEVER, &[22, 443]));
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_for_metric("nodegate_changes_total", Some(2));
    daemon.wait_until("the other write hangs", || hang.hits() > 0);
    nodegate.set_config(&config("interval: 23h", &[22, 443]));
    daemon.signal("HUP");
    daemon.wait_for_log("first pass done");
    assert_eq!(daemon.metric("nodegate_changes_total"), Some(4));
}
