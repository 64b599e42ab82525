//! An import leads with what matters most, on stderr and at the top of the file.

use serde_json::json;

use super::{assert_reports, import, messages, one_rule, rules, unwrapped};
use crate::harness::{Nodegate, Output};
use crate::sim::Sim;

const STACK: &str = r#"resource "aws_security_group" "bastion" {
  ingress {
    protocol    = "tcp"
    from_port   = 3389
    to_port     = 3389
    cidr_blocks = ["0.0.0.0/0"]
  }
}
module "vpn" { source = "./vpn" }
locals {
  node_security_group_additional_rules = {
    office = { from_port = 443, to_port = 443, cidr_blocks = var.office }
    ssh    = { from_port = 22, to_port = 22, cidr_blocks = ["0.0.0.0/0"] }
  }
}
"#;

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    let text = unwrapped(text);
    let mut rest = text.as_str();
    for part in parts {
        rest =
            rest.split_once(part).unwrap_or_else(|| panic!("no `{part}` in its place: {text}")).1;
    }
}

fn open_to_the_internet(output: &Output) -> Vec<String> {
    let warnings = messages(output, "warnings").into_iter();
    warnings.filter(|message| message.contains("to the internet")).collect()
}

#[test]
fn open_rules_come_first_then_what_is_missing_assumed_and_skipped() {
    let output = import(&[("main.tf", STACK)], &["--cluster", "prod"]).exits(1);
    let expected = [
        "opens RDP (tcp 3389)",
        "rule `ssh` opens SSH (tcp 22)",
        "rule `office` is left out",
        "`module.vpn` is not read",
        "Assumed `node_group: all`",
        "the rules of `aws_security_group.bastion.id`",
    ];
    assert_in_order(&output.stderr, &expected);
    let (top, _) = output.stdout.split_once("\nowner:").unwrap();
    assert_in_order(&top.replace('#', ""), &expected);
    assert_in_order(top, &["OPEN TO THE INTERNET", "INCOMPLETE", "NOT READ", "ASSUMED", "SKIPPED"]);
    assert_eq!(rules(&output), ["ssh: ingress tcp 22 <> 0.0.0.0/0 @ all"]);

    let json = import(&[("main.tf", STACK)], &["--cluster", "prod", "-o", "json"]).exits(1);
    assert_eq!(json.json()["configuration"], output.stdout);
    assert_eq!(json.codes("warnings"), ["not_imported"; 5]);
    assert_eq!(messages(&json, "warnings")[..2], open_to_the_internet(&json));
}

#[test]
fn only_remote_access_or_all_traffic_from_the_internet_counts_as_open() {
    let world = r#"cidr_blocks = ["0.0.0.0/0"]"#;
    for (keys, code, expected) in [
        (world.to_owned(), 0, Some("SSH (tcp 22) to the internet (0.0.0.0/0) on all node groups")),
        (r#"ipv6_cidr_blocks = ["::/0"]"#.into(), 0, Some("(::/0)")),
        (r#"cidr_blocks = ["0.0.0.0/1", "128.0.0.0/1"]"#.into(), 0, Some("It is imported")),
        (format!("{world}, to_port = 65535"), 0, Some("SSH (tcp 22) and RDP (tcp 3389)")),
        (format!("{world}, protocol = -1"), 0, Some("opens all traffic")),
        (r#"cidr_blocks = ["0.0.0.0/0", var.vpn]"#.into(), 1, Some("It is not imported")),
        (format!("{world}, colour = 1"), 1, Some("It is not imported")),
        (format!("{world}, from_port = 443, to_port = 443"), 0, None),
        (format!(r#"{world}, protocol = "udp""#), 0, None),
        (format!(r#"{world}, protocol = -1, type = "egress""#), 0, None),
        (
            r#"cidr_blocks = ["10.0.0.0/8", "192.0.2.0/24"], ipv6_cidr_blocks = ["fc00::/7"]"#
                .into(),
            0,
            None,
        ),
    ] {
        let output = import(&[("a.tfvars", &one_rule(&keys))], &["-o", "json"]).exits(code);
        let open = open_to_the_internet(&output);
        assert_eq!(open.len(), usize::from(expected.is_some()), "{keys}\n{output}");
        assert!(expected.is_none_or(|words| open[0].contains(words)), "{keys}\n{output}");
    }
}

#[test]
fn a_skipped_rule_that_a_state_lists_twice_is_reported_once() {
    let ssh = json!({"security_group_id": "sg-0b", "type": "ingress", "protocol": "tcp",
        "from_port": 22, "to_port": 22, "cidr_blocks": ["0.0.0.0/0"]});
    let state = json!({"format_version": "1.0", "values": {"root_module": {"resources": [
        {"address": "aws_eks_node_group.db", "type": "aws_eks_node_group", "values": {}},
        {"address": "aws_security_group_rule.ssh", "type": "aws_security_group_rule", "values": ssh},
        {"address": "aws_security_group.bastion", "type": "aws_security_group",
            "values": {"id": "sg-0b", "ingress": [ssh]}},
    ]}}});
    let output = import(&[("state.json", &state.to_string())], &["-o", "json"]).exits(1);
    assert_eq!(open_to_the_internet(&output).len(), 1, "{output}");
}

#[test]
fn a_live_import_leads_with_the_open_rules_that_it_leaves_to_others_too() {
    let sim = Sim::start();
    let (db, company) = sim.with(|aws| {
        aws.add_cluster("prod");
        let (db, company) =
            (aws.add_remote_access_node_group("prod", "db"), aws.add_group("company"));
        for rule in ["ingress tcp 22 0.0.0.0/0", "ingress tcp 22 ::/0"] {
            if !aws.rules(&db).contains(&rule.to_owned()) {
                aws.add_rule(&db, rule);
            }
        }
        aws.add_rule(&db, "ingress tcp 3389 0.0.0.0/0").describe("desktop");
        aws.add_rule(&company, "ingress all 0.0.0.0/0");
        let own = aws.add_pool_group("prod", "web");
        aws.add_template_node_group("prod", "web", &[&own, &company]);
        (db, company)
    });
    let output = Nodegate::new(&sim).run(&["import", "--live", "--cluster", "prod"]).success();
    for words in [
        format!(
            "{db} (the nodes of db) opens SSH (tcp 22) to the internet (0.0.0.0/0, ::/0). It is not imported, because it is managed by EKS"
        ),
        format!("{company} (the nodes of web) opens all traffic"),
        "rule `desktop` opens RDP (tcp 3389) to the internet (0.0.0.0/0) on the nodes of db".into(),
    ] {
        assert_reports(&output, &words);
    }
    assert_eq!(output.stdout.lines().nth(2), Some("# OPEN TO THE INTERNET:"));
}
