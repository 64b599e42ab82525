//! What keeps a replay from giving an all-clear.

use serde_json::{Value, json};

use super::flows::{FIELDS, Site, blocked};
use crate::harness::Output;
use crate::sim::Fault;

const ALL_CLEAR: &str = "blocks none of their connections";

fn unclear(output: &Output) -> Vec<String> {
    let line = |it: &Value| {
        ["doubt", "type", "port", "peer"].map(|key| it[key].to_string()).join(" ").replace('"', "")
    };
    let json = output.json();
    assert_eq!(json["flows"]["all_clear"], false, "{output}");
    json["flows"]["unclear"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn a_lockdown_that_is_held_or_paused_is_replayed_as_if_it_went_ahead() {
    let site = Site::new();
    let lockdown = site.config();
    let held =
        "owner: platform\nclusters: prod\nrules: {}\nexclusive: {egress: true, shared: true}\n";
    for config in [held, &format!("{lockdown}paused: prod\n")] {
        site.nodegate.set_config(config);
        let output =
            site.replay(&format!("{FIELDS}\nENI WEB 198.51.100.1 40001 587 6 ACCEPT")).exits(1);
        assert_eq!(blocked(&output), ["web egress tcp 587 198.51.100.1 1 likely"]);
        assert_eq!(output.json()["flows"]["blocked"][0]["held"], true);
        let text = site
            .nodegate
            .run(&["plan", "--flows", "flows.log"])
            .says("once the holds and pauses are lifted");
        assert!(!text.stdout.contains(ALL_CLEAR), "{text}");
    }
}

#[test]
fn traffic_that_a_removed_rule_for_a_group_may_have_admitted_is_in_doubt() {
    let site = Site::new();
    site.sim.with(|aws| {
        let balancer = aws.add_group("balancer");
        aws.add_rule(&site.web, &format!("ingress tcp 8443 {balancer}"))
            .tag("nodegate/platform/prod", "1");
    });
    site.nodegate.set_config("owner: platform\nclusters: prod\nrules: {}\n");
    for peer in ["172.16.0.5", "198.51.100.7"] {
        let output = site
            .replay(&format!("{FIELDS} tcp-flags\nENI {peer} WEB 40001 8443 6 ACCEPT 2"))
            .exits(1);
        assert_eq!(unclear(&output), [format!("unknown_peer ingress 8443 {peer}")]);
        assert_eq!(
            (output.codes("errors"), &output.json()["flows"]["unexplained"]),
            (vec!["flows_unclear".into()], &json!(1))
        );
    }
    // No rule that the plan removes could have allowed this one.
    let other = site
        .replay(&format!("{FIELDS} tcp-flags\nENI 172.16.0.5 WEB 40001 9000 6 ACCEPT 2"))
        .success();
    assert_eq!(
        json!([other.json()["flows"]["all_clear"], other.json()["flows"]["unexplained"]]),
        json!([true, 1])
    );
}

#[test]
fn a_connection_between_two_high_ports_is_in_doubt_until_something_shows_its_server() {
    let site = Site::new();
    site.sim.with(|aws| {
        for ports in ["9100-9200", "40000"] {
            aws.add_rule(&site.web, &format!("ingress tcp {ports} 198.51.100.0/24"));
        }
    });
    for (ours, theirs) in [(40000, 50051), (9120, 27017)] {
        let record = format!("ENI WEB 198.51.100.1 {ours} {theirs} 6 ACCEPT");
        let output = site.replay(&format!("{FIELDS}\n{record}")).exits(1);
        assert_eq!(unclear(&output), [format!("direction egress {theirs} 198.51.100.1")]);
        assert_eq!(output.json()["flows"]["unclear"][0]["other_port"], ours);
        site.replay(&format!("{FIELDS} tcp-flags\n{record} 0\n{record} 18")).success();
    }
    let clients: Vec<_> =
        (0..60).map(|n| format!("ENI WEB 198.51.100.1 9120 {} 6 ACCEPT\n", 41000 + n)).collect();
    site.replay(&format!("{FIELDS}\n{}", clients.concat())).success();
}

#[test]
fn a_machine_that_has_gone_counts_if_it_did_what_the_plan_closes() {
    let site = Site::new();
    let log = |port| {
        format!(
            "{FIELDS}\nENI WEB 192.0.2.1 40001 443 6 ACCEPT\neni-0gone 10.0.0.99 198.51.100.1 40001 {port} 6 ACCEPT"
        )
    };
    assert_eq!(unclear(&site.replay(&log(25)).exits(1)), ["machine_gone egress 25 198.51.100.1"]);
    site.replay(&log(443)).success();
}

#[test]
fn without_the_vpcs_interfaces_there_is_no_all_clear_and_the_effect_says_so() {
    let site = Site::new();
    site.nodegate.set_config(&format!(
        "owner: platform\nclusters: prod\nrules:\n{}",
        super::rule("http", "web", 80, "")
    ));
    site.sim.inject(Fault::on("ec2:DescribeNetworkInterfaces").error("UnauthorizedOperation"));
    site.nodegate.run(&["plan"]).success().says("opens").says("this may be incomplete");
    let output = site.replay(&format!("{FIELDS}\nENI WEB 192.0.2.1 40001 443 6 ACCEPT")).exits(1);
    assert_eq!(
        (unclear(&output), output.codes("errors")),
        (Vec::new(), vec!["flows_unclear".into()])
    );
}

#[test]
fn icmp_of_any_type_and_active_ftp_count_against_the_removal_of_their_rules() {
    let site = Site::new();
    site.sim.with(|aws| {
        for rule in ["ingress icmp 3/4 198.51.100.0/24", "ingress tcp 50000-50100 198.51.100.0/24"]
        {
            aws.add_rule(&site.web, rule).tag("nodegate/platform/prod", "1");
        }
    });
    site.nodegate.set_config("owner: platform\nclusters: prod\nrules: {}\n");
    for record in ["ENI 198.51.100.1 WEB 0 0 1 ACCEPT", "ENI 198.51.100.1 WEB 20 50000 6 ACCEPT"] {
        assert_eq!(
            site.replay(&format!("{FIELDS}\n{record}")).exits(1).json()["flows"]["all_clear"],
            false
        );
    }
}

#[test]
fn a_record_counts_though_its_interface_has_lost_the_address_or_its_client_has_a_low_port() {
    let site = Site::new();
    for pod in ["10.0.128.5", "100.64.0.5"] {
        let output = site.replay(&format!("{FIELDS}\nENI {pod} 203.0.113.9 40000 25 6 ACCEPT"));
        assert_eq!(blocked(&output), ["web egress tcp 25 203.0.113.9 1 likely"]);
    }
    // No rule admits that peer, so the node began it.
    let output = site.replay(&format!("{FIELDS}\nENI WEB 203.0.113.9 700 45000 6 ACCEPT"));
    assert_eq!(unclear(&output), ["direction egress 45000 203.0.113.9"]);
}
