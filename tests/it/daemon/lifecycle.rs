//! Starting, running and stopping.

use std::net::TcpListener;
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use super::{Daemon, NEVER, QUICK, SSH, WEB, config, world};
use crate::harness::Nodegate;
use crate::sim::Fault;

#[test]
fn it_repairs_drift_covers_a_new_node_group_and_stops_on_sigint() {
    let (sim, group) = world();
    let nodegate = Nodegate::new(&sim).config(&config(QUICK, &[22]));
    let daemon = nodegate.spawn(&[]);
    daemon.wait_until("the rule is there", || sim.has(&group, SSH));
    sim.with(|aws| aws.remove_rule(&group, SSH));
    daemon.wait_until("it is back", || sim.has(&group, SSH));
    let new = sim.with(|aws| aws.add_own_group_node_group("prod", "later"));
    daemon.wait_until("the new node group has it", || sim.has(&new, SSH));

    daemon.signal("INT");
    let output = daemon.wait().success();
    assert!(output.stdout.is_empty() && !output.stderr.contains("listening"), "{output}");
}

#[test]
fn it_stops_without_waiting_for_a_call_that_hangs() {
    let (sim, _) = world();
    let hang = sim.inject(Fault::on("eks:ListClusters").hang());
    let nodegate = Nodegate::new(&sim).config(&config(QUICK, &[22]));
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_until("the call hangs", || hang.hits() > 0);
    assert_eq!(daemon.request("GET", "/healthz").0, 200);
    assert_eq!(daemon.request("GET", "/readyz").0, 200);
    daemon.stop();
    assert_eq!(hang.hits(), 1, "it stayed for the timeout and the retry");
}

#[test]
fn once_told_to_stop_it_starts_no_further_write() {
    let (sim, group) = world();
    let nodegate = Nodegate::new(&sim).config(&config(NEVER, &[22]));
    nodegate.run(&["--once"]).success();
    nodegate.set_config(&config(NEVER, &[443]));
    let hang = sim.inject(Fault::on("ec2:Authorize*").hang_after());
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_until("the add awaits its reply", || hang.hits() > 0);
    daemon.signal("TERM");
    daemon.wait_for_log("stopping");
    hang.lift();
    daemon.process.wait().success();
    assert_eq!(sim.rules(&group), [SSH, WEB]);
}

#[test]
fn a_dry_run_announces_each_change_once_and_writes_nothing() {
    let (sim, group) = world();
    let nodegate = Nodegate::new(&sim).config(&config(QUICK, &[22]));
    // There is no kubeconfig: an observer has no business with the lease.
    let daemon = Daemon::start(&nodegate, &["--dry-run", "--leader-elect"]);
    daemon.wait_for_metric("nodegate_changes_pending", Some(1));
    daemon.wait_for_passes(8);
    assert_eq!(daemon.metric("nodegate_rules_missing"), Some(1));
    assert_eq!(daemon.metric("nodegate_changes_total"), Some(0));
    daemon.wait_for_log("would authorize");
    assert_eq!(daemon.log().matches("would authorize").count(), 1, "{}", daemon.log());

    sim.with(|aws| _ = aws.add_rule(&group, SSH));
    daemon.wait_for_log("would no longer authorize");
    assert!(sim.writes().is_empty() && daemon.history("fight").is_empty());
}

#[test]
fn it_does_not_start_on_a_bad_configuration_a_taken_port_or_no_kubernetes() {
    let nodegate = Nodegate::offline().config("owner: platform\nclusters: prod\nrule: {}\n");
    nodegate.run(&[]).exits(1).says("nodegate.yaml:3");
    nodegate.run(&["--log-format=json"]).exits(1).says(r#""code":"config_invalid""#);

    nodegate.set_config(&config(QUICK, &[22]));
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    nodegate.run(&["--listen", &address]).exits(1).says(&format!("cannot listen on {address}"));
    nodegate.run(&["--listen", "9464"]).exits(1).says("an IP address and a port");
    nodegate.run(&["--leader-elect"]).exits(1).says("kubeconfig");
    nodegate.run(&["--lease-name", "a"]).exits(1).says("--leader-elect");
}

#[test]
fn flags_can_be_variables() {
    let (sim, _) = world();
    let nodegate = Nodegate::new(&sim)
        .config(&config(QUICK, &[22]))
        .env("NODEGATE_LISTEN", "localhost:0")
        .env("NODEGATE_LEADER_ELECT", "false")
        .env("NODEGATE_DRY_RUN", "true");
    let daemon = nodegate.spawn(&[]);
    daemon.wait_for_log("listening address=127.0.0.1:");
    daemon.wait_for_log("would authorize");
    assert!(sim.writes().is_empty());
}

#[test]
fn systemd_hears_of_readiness_life_reloads_and_the_stop() {
    let (sim, _) = world();
    let nodegate = Nodegate::new(&sim).config(&config(NEVER, &[22]));
    let path = nodegate.folder().join("notify");
    let socket = UnixDatagram::bind(&path).unwrap();
    socket.set_read_timeout(Some(Duration::from_mins(3))).unwrap();
    let next = || {
        let mut message = [0; 256];
        let length = socket.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..length]).into_owned()
    };
    let next_news = || std::iter::repeat_with(next).find(|it| it != "WATCHDOG=1\n").unwrap();

    let daemon = nodegate.env("NOTIFY_SOCKET", path).env("WATCHDOG_USEC", "600000");
    let running = daemon.spawn(&[]);
    assert_eq!([next(), next(), next()], ["READY=1\n", "WATCHDOG=1\n", "WATCHDOG=1\n"]);
    running.signal("HUP");
    assert!(next_news().starts_with("RELOADING=1\nMONOTONIC_USEC="));
    assert_eq!(next_news(), "READY=1\n");
    running.signal("TERM");
    assert_eq!(next_news(), "STOPPING=1\n");
    running.wait().success();
}

#[test]
fn completions_know_the_commands_and_flags() {
    let nodegate = Nodegate::offline();
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        nodegate.run(&["completions", shell]).success().says("iam-policy").says("leader-elect");
    }
    nodegate.run(&["completions", "csh"]).exits(1).says("bash");
    nodegate.run(&["--version"]).success().says(env!("CARGO_PKG_VERSION"));
}
