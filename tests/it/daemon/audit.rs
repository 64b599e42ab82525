//! The log: what it says of each write, and that nothing can forge or stall it.

use std::process::Stdio;

use super::{Daemon, NEVER, QUICK, SSH, config, world};
use crate::harness::{Nodegate, wait_until};
use crate::sim::Fault;

#[test]
fn a_write_is_logged_with_its_rule_its_id_its_configuration_and_its_approval() {
    let (sim, group) = world();
    let ports: Vec<u16> = (1..=12).chain([22]).collect();
    let nodegate = Nodegate::new(&sim).config(&config(NEVER, &ports));
    let digest = || nodegate.run_json(&["validate"]).success().json()["digest"].clone();
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_for_log("first pass done");
    let added = &daemon.events("rules", "port-22")[0];
    assert_eq!(added["rule_id"], sim.with(|aws| aws.rule(&group, SSH).id.clone()));
    assert_eq!((&added["config"], added.get("approval")), (&digest(), None));

    let id = sim.with(|aws| aws.rule(&group, "ingress tcp 7 10.0.0.0/8").id.clone());
    nodegate.set_config(&config(NEVER, &[22]));
    daemon.signal("HUP");
    daemon.wait_for_log("mass_removal");
    let hold = &daemon.events("code", "mass_removal")[0];
    let (approval, fix) = (hold["approval"].as_str().unwrap(), hold["fix"].as_str().unwrap());
    assert!(hold["permissions"].as_str().unwrap().contains(&id), "{hold}");
    assert!(
        fix.contains(&format!("add `approve: [\"{approval}\"]`")) && !fix.contains("--approve"),
        "{fix}"
    );

    nodegate.set_config(&config(&format!("{NEVER}\napprove: ['{approval}']"), &[22]));
    daemon.signal("HUP");
    daemon.wait_until("the rule's end is logged", || daemon.events("rule_id", &id).len() == 2);
    let revoked = &daemon.events("rule_id", &id)[1];
    assert_eq!((revoked["approval"].as_str(), &revoked["config"]), (Some(approval), &digest()));
    assert_ne!(added["config"], revoked["config"]);
    assert!(sim.writes().iter().all(|call| call.agent.contains("app/nodegate-platform")));
}

const FORGERY: &str = "x\n2026-01-01 ERROR forged\r\u{9b}2J\u{85}\u{2028}\u{202e}\u{7f}";

fn assert_harmless(text: &str, what: &str) {
    let is_risky = |c: char| (c.is_control() && c != '\n') || matches!(c, '\u{2028}' | '\u{202e}');
    assert!(
        !text.contains(is_risky)
            && !text.lines().any(|it| it.trim_start().starts_with("2026-01-01")),
        "{what}:\n{text}"
    );
}

#[test]
fn text_from_aws_forges_no_line_and_moves_no_cursor_in_any_command() {
    let (sim, group) = world();
    sim.with(|aws| {
        aws.group(&group).name = FORGERY.into();
        aws.add_node("prod", "default");
        aws.add_karpenter_node("prod", FORGERY, &[&group]);
        aws.add_rule(&group, "ingress tcp 23 0.0.0.0/0").describe(FORGERY);
        aws.add_rule(&group, "ingress tcp 24 0.0.0.0/0")
            .tag(&format!("nodegate/{FORGERY}/prod"), "1");
        let peer = aws.add_group(FORGERY);
        aws.add_rule(&group, &format!("ingress tcp 25 {peer}"));
        let list = aws.add_prefix_list(FORGERY, 1, &["10.9.0.0/16"]);
        aws.add_rule(&group, &format!("ingress tcp 26 {list}"));
        aws.add_service_interface(crate::sim::VPC, FORGERY, &[&peer]);
    });
    sim.inject(Fault::on_writes().error_saying("InvalidParameterValue", FORGERY));
    let settings =
        format!("{QUICK}\nexclusive: {{ingress: true, shared: true}}\ndiscovery: {{nodes: all}}");
    let nodegate = Nodegate::new(&sim).config(&config(&settings, &[22]));
    let grant = "grant --node-group default --port 80 --peer 10.0.0.0/8 --for 1h --yes";
    let mut shown = 0;
    for command in [
        "plan",
        "--once",
        "status",
        "explain all",
        "explain all --port 25",
        "import --live",
        "release --yes",
        grant,
    ] {
        for format in ["text", "json", "markdown"] {
            let line = format!("{command} --output {format}");
            let output = nodegate.run(&line.split(' ').collect::<Vec<_>>());
            assert_harmless(&output.to_string(), &line);
            shown += usize::from(output.to_string().contains("forged"));
        }
    }
    assert!(shown >= 12, "only {shown} commands showed the text");
    for format in ["--log-format=text", "--log-format=json"] {
        let daemon = nodegate.spawn(&[format]);
        daemon.wait_for_log("first pass done");
        daemon.wait_for_log("forged");
        assert_harmless(&daemon.log(), format);
    }
}

#[test]
fn a_reader_who_stalls_stops_neither_repair_nor_the_exit() {
    let (sim, _) = world();
    let groups: Vec<_> = sim.with(|aws| {
        (0..30).map(|n| aws.add_own_group_node_group("prod", &format!("pool-{n}"))).collect()
    });
    // 1,500 lines, where a pipe holds some 200.
    let nodegate = Nodegate::new(&sim).config(&config(QUICK, &(1..=50).collect::<Vec<_>>()));
    let (_unread, pipe) = std::io::pipe().unwrap();
    let mut command = nodegate.command(&[]);
    let mut daemon = command
        .stdin(Stdio::null())
        .stdout(pipe.try_clone().unwrap())
        .stderr(pipe)
        .spawn()
        .unwrap();
    for _ in 0..2 {
        wait_until("every rule is there", || groups.iter().all(|it| sim.rules(it).len() == 50));
        sim.with(|aws| aws.remove_rule(&groups[0], SSH));
    }
    crate::harness::signal(daemon.id(), "TERM");
    wait_until("it has ended", || daemon.try_wait().unwrap().is_some());
    assert!(daemon.wait().unwrap().success());
}
