use insta::assert_snapshot;
use serde_json::json;

use super::{Prod, RULES, rule};
use crate::sim::Fault;

impl Prod {
    /// The verdicts on ingress: for TCP and UDP, or without a port for any traffic.
    #[track_caller]
    fn verdicts(&self, question: &str) -> String {
        let json = self.show(&format!("explain {question} --output json")).json();
        let answers = json["node_groups"][0]["answers"].as_array().unwrap().iter();
        let ingress = answers.filter(|answer| answer["type"] == "ingress");
        ingress.map(|answer| answer["verdict"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    /// Gives `db` these ingress rules and no others, so that no group peer blurs a "no".
    fn with_only_rule(rules: &[&str]) -> Self {
        let prod = Self::new();
        prod.sim.with(|aws| {
            aws.group(&prod.cluster).rules.clear();
            for rule in rules {
                aws.add_rule(&prod.db, &format!("ingress {rule}"));
            }
        });
        prod
    }
}

#[test]
fn every_rule_of_every_carried_group_is_shown_with_its_owner() {
    let prod = Prod::applied("");
    prod.sim.with(|aws| {
        let offices = aws.add_prefix_list("offices", 5, &["192.0.2.0/24", "198.51.100.0/24"]);
        aws.add_rule(&prod.db, &format!("ingress tcp 443 {offices}")).describe("by hand");
        aws.add_rule(&prod.db, "ingress tcp 9100 10.2.0.0/16").tag("nodegate/monitoring/prod", "1");
        aws.add_rule(&prod.db, "ingress tcp 8000 10.3.0.0/16").tag("nodegate/platform/prod", "1");
        aws.rule(&prod.db, "ingress tcp 22 10.60.192.0/28")
            .tag("nodegate/security/prod", "1")
            .tag("nodegate/former/prod", "0");
        aws.add_rule(&prod.cluster, "ingress tcp 30000-32767 10.0.0.0/16")
            .describe("elbv2.k8s.aws/targetGroupBinding=shared");
    });
    assert_snapshot!("explain_everything", prod.show("explain db").success().stdout);
}

#[test]
fn an_address_gets_an_answer_and_the_rule_behind_it() {
    let prod = Prod::applied("");
    let question = "explain default --port 22 --peer 10.60.192.5";
    assert_snapshot!("explain_address", prod.show(question).success().stdout);

    // Made here, as the ids of a pass's rules depend on which of its calls arrives first.
    let prod = Prod::new();
    prod.sim.with(|aws| {
        let rule = aws.add_rule(&prod.cluster, "ingress tcp 22 10.60.192.0/28");
        rule.describe("SSH").tag("nodegate/platform/prod", "1");
    });
    let json = prod.show("explain web --port 22 --peer 10.60.192.5 --output json").success();
    assert_snapshot!("explain_json", json.stdout);
}

#[test]
fn a_group_that_nodegate_may_not_write_to_counts_too() {
    let prod = Prod::new();
    prod.sim.with(|aws| {
        let base = aws.add_group("company-base");
        aws.add_rule(&base, "ingress udp 161 10.0.0.0/8");
        aws.add_template_node_group("prod", "batch", &[&base]);
    });
    assert_eq!(prod.verdicts("batch --port 161 --peer 10.9.9.9"), "no yes");
}

#[test]
fn a_network_gets_a_yes_only_if_all_of_it_gets_through() {
    let prod = Prod::with_only_rule(&[
        "tcp 80 10.5.0.0/25",
        "tcp 70-90 10.5.0.128/25",
        "tcp 443 10.1.0.0/25",
        "udp 443 10.1.0.128/25",
        "tcp 22 2001:db8::/32",
    ]);
    for (question, expected) in [
        ("--port 80 --peer 10.5.0.0/24", "yes no"),
        ("--port 81 --peer 10.5.0.0/24", "partly no"),
        ("--port 80 --peer 10.5.0.0/23", "partly no"),
        ("--port 80 --peer 10.5.1.0", "no no"),
        ("--port 91 --peer 10.5.0.200", "no no"),
        ("--port 443 --peer 10.1.0.0/24", "partly partly"),
        ("--peer 10.5.0.0/24", "yes"),
        ("--peer 10.1.0.0/24", "partly"),
        ("--port 22 --peer 2001:DB8::1", "yes no"),
        ("--port 22 --peer 0.0.0.0/0", "no no"),
    ] {
        assert_eq!(prod.verdicts(&format!("db {question}")), expected, "{question}");
    }
    prod.show("explain db --port 81 --peer 10.5.0.0/24").says("partly  for 10.5.0.128/25;");
}

#[test]
fn an_icmp_type_is_no_port_and_icmp_does_not_reach_ipv6() {
    let prod = Prod::with_only_rule(&["icmp 8/-1 10.0.0.0/8", "icmp -1/-1 ::/0"]);
    assert_eq!(prod.verdicts("db --port 8 --peer 10.5.0.1"), "no no");
    assert_eq!(prod.verdicts("db --peer 2001:db8::1"), "no");
    prod.show("explain db --peer 10.5.0.1")
        .says("yes  on icmp type 8: because of an unclaimed rule");
}

#[test]
fn addresses_are_never_assumed_to_be_inside_or_outside_a_group() {
    let prod = Prod::with_only_rule(&[
        "tcp 1 sg-12345",
        "tcp 2 10.0.0.0/8",
        "tcp 3 0.0.0.0/0",
        "tcp 4 ::/0",
    ]);
    prod.sim.with(|aws| aws.open_egress("sg-12345"));
    for (question, expected) in [
        ("--port 1 --peer 10.5.0.1", "unknown no"),
        ("--port 1 --peer sg-12345", "yes no"),
        ("--port 1 --peer sg-abcde", "unknown no"),
        ("--port 2 --peer sg-12345", "unknown no"),
        ("--port 3 --peer sg-12345", "yes no"),
        // The nodes have no IPv6 address.
        ("--port 4 --peer sg-12345", "no no"),
    ] {
        assert_eq!(prod.verdicts(&format!("db {question}")), expected, "{question}");
    }
    prod.show("explain db --port 1 --peer 10.5.0.1")
        .says("only if  it belongs to a machine that carries sg-12345");
}

#[test]
fn a_prefix_list_is_opened_and_one_that_cannot_be_leaves_the_answer_unknown() {
    let prod = Prod::with_only_rule(&[]);
    prod.sim.with(|aws| {
        let offices = aws.add_prefix_list("offices", 5, &["192.0.2.0/24"]);
        aws.add_rule(&prod.db, &format!("ingress tcp 443 {offices}"));
    });
    assert_eq!(prod.verdicts("db --port 443 --peer 192.0.2.7"), "yes no");
    assert_eq!(prod.verdicts("db --port 443 --peer 203.0.113.7"), "no no");

    prod.sim.inject(Fault::on("ec2:GetManagedPrefixListEntries").error("UnauthorizedOperation"));
    assert_eq!(prod.verdicts("db --port 443 --peer 203.0.113.7"), "unknown no");
    let output = prod.show("explain db --port 443 --peer 192.0.2.7").exits(1);
    output.says("could not be opened").says("allow ec2:GetManagedPrefixListEntries");
}

#[test]
fn attaching_gives_one_node_group_exactly_its_rule_and_another_nothing() {
    let prod = Prod::applied("");
    prod.sim.with(|aws| {
        aws.add_node_group("prod", "queue");
        aws.add_node("prod", "queue");
        aws.add_node("prod", "web");
    });
    let rules = |name| {
        let json = prod.show(&format!("explain {name} --output json")).success().json();
        json["node_groups"][0]["rules"].as_array().unwrap().clone()
    };
    let (queue, web) = (rules("queue"), rules("web"));
    prod.configure(&format!("{}attach: true\n", rule("amqp", "queue", 5672, "")));
    prod.nodegate.run(&["--once"]).success();

    let after = rules("queue");
    assert_eq!(after[1..], queue);
    assert_eq!(
        (&after[0]["from_port"], &after[0]["declared"][0]["rule"]),
        (&json!(5672), &json!("amqp"))
    );
    assert_eq!(rules("web"), web);
}

#[test]
fn a_rule_on_an_attached_group_counts_only_for_the_nodes_that_carry_it() {
    let prod = Prod::with_one_node_lacking_the_attached_group();
    let question = "web --port 8080 --peer 10.1.0.1";
    prod.show(&format!("explain {question}")).says("partly   on 7 of 8 nodes; because of `http`");
    prod.sim.with(|aws| {
        aws.group(&prod.cluster).rules.clear();
        for node in aws.nodes("prod", "web") {
            aws.primary(&node).groups.retain(|group| *group == prod.cluster);
        }
    });
    assert_eq!(prod.verdicts(question), "no no");
    prod.configure("");
    assert_eq!(prod.verdicts(question), "no no");
}

#[test]
fn where_the_nodes_may_carry_other_groups_there_is_no_firm_answer() {
    let prod = Prod::with_only_rule(&["tcp 80 10.0.0.0/8"]);
    let question = "db --port 80 --peer 10.5.0.1";
    prod.sim.with(|aws| aws.node_group("prod", "db").status = "UPDATING".into());
    assert_eq!(prod.verdicts(question), "yes no");
    let denial = prod.sim.inject(Fault::on("ec2:DescribeInstances").error("UnauthorizedOperation"));
    assert_eq!(prod.verdicts(question), "unknown unknown");
    denial.lift();

    prod.sim.with(|aws| {
        aws.node_group("prod", "db").status("ACTIVE");
        let node = aws.add_node("prod", "db");
        aws.primary(&node).groups.insert("sg-12345".into());
        aws.add_rule("sg-12345", "ingress udp 80 10.0.0.0/8");
    });
    assert_eq!(prod.verdicts(question), "yes partly");
    prod.show("explain db").says("carries app (sg-12345): other, on its nodes");

    prod.sim.with(|aws| (aws.templates.clear(), aws.instances.clear(), aws.interfaces.clear()));
    assert_eq!(prod.verdicts(question), "unknown unknown");
}

#[test]
fn a_rule_that_is_only_declared_allows_nothing_and_is_named() {
    let prod = Prod::with_only_rule(&[]);
    prod.configure(&rule("http", "web", 8080, ""));
    assert_eq!(prod.verdicts("db --port 22 --peer 10.60.192.5"), "no no");
    let output = prod.show("explain db --port 22 --peer 10.60.192.5").success();
    assert!(!output.stdout.contains("database"), "{output}");
    output.says("declared, but not in place: ssh (nodegate.yaml:4)");
    prod.show("explain web --port 8080").success().says("not in place: http (nodegate.yaml:17)");
}

#[test]
fn node_groups_of_one_name_are_explained_cluster_by_cluster() {
    let prod = Prod::applied("");
    prod.nodegate.set_config(&RULES.replace("[prod]", "[prod, staging]"));
    let other = prod.sim.with(|aws| {
        aws.add_cluster("staging");
        aws.add_remote_access_node_group("staging", "default")
    });
    let both = prod.show("explain default --output json").success().json();
    let first_group = |n: usize| both["node_groups"][n]["security_groups"][0]["id"].clone();
    assert_eq!([first_group(0), first_group(1)], [json!(prod.default), json!(other)]);
    let one = prod.show("explain default --cluster staging").success().says("cluster staging");
    assert!(!one.stdout.contains(&prod.default), "{one}");
}

#[test]
fn an_unknown_name_gets_the_nearest() {
    let prod = Prod::new();
    prod.sim.with(|aws| aws.add_remote_access_node_group("prod", "spot-20260102030405"));
    prod.show("explain defualt").exits(1).says("did you mean `default`?");
    prod.show("explain spot").exits(1).says("did you mean `spot-20260102030405`?");
    assert_eq!(
        prod.show("explain nothing --output json").exits(1).codes("errors"),
        ["unknown_node_group"]
    );
}

#[test]
fn a_peer_that_could_be_misread_is_refused() {
    let nodegate = crate::harness::Nodegate::offline();
    for peer in ["example.com", "010.0.0.1", "010.0.0.0/8", "10.0.0.0/33", "sg-", "pl-123", ""] {
        nodegate.run(&["explain", "db", "--peer", peer]).exits(1).says("give an address");
    }
    nodegate
        .run(&["explain", "db", "--peer", "10.0.0.1/8"])
        .exits(1)
        .says("or 10.0.0.0/8 for the network");
}

#[test]
fn text_from_aws_cannot_move_the_cursor_or_start_a_line() {
    let prod = Prod::new();
    prod.sim.with(|aws| {
        aws.group(&prod.db).name = "nodes\nyes \u{9b}2J".into();
        aws.add_rule(&prod.db, "ingress tcp 1 2001:db8:1111:2222:3333:4444:5555:6666/128")
            .describe(&"long words ".repeat(23))
            .tag("nodegate/a\nb/prod", "1");
    });
    prod.show("explain db").success().says(r"nodes\nyes \u{9b}2J").says(r"a\nb");
}
