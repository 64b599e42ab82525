use serde_json::{Value, json};

use super::{import, messages, rules};
use crate::harness::Nodegate;

const STATE: &str = include_str!("samples/state.json");

fn resource(address: &str, values: &Value) -> Value {
    let (kind, name) = address.split('[').next().unwrap().split_once('.').unwrap();
    json!({"address": address, "mode": "managed", "type": kind, "name": name, "values": values})
}

fn rule(address: &str, group: &str, peer: &str) -> Value {
    let key = if peer.starts_with("sg-") { "source_security_group_id" } else { "cidr_blocks" };
    let values = json!({"security_group_id": group, "type": "ingress", "protocol": "tcp",
        "from_port": 22, "to_port": 22, key: peer});
    resource(&format!("aws_security_group_rule.{address}"), &values)
}

/// Cluster `prod` with the cluster security group `sg-0c`, and node groups with or without their own.
fn state(node_groups: &[(&str, &str)], mut resources: Vec<Value>) -> String {
    let cluster = json!({"name": "prod", "vpc_config": [{"cluster_security_group_id": "sg-0c"}]});
    resources.push(resource("aws_eks_cluster.prod", &cluster));
    resources.extend(node_groups.iter().map(|(name, group)| {
        let values = json!({"cluster_name": "prod", "node_group_name": name,
            "resources": [{"remote_access_security_group_id": group}]});
        resource(&format!("aws_eks_node_group.{name}"), &values)
    }));
    json!({"format_version": "1.0", "values": {"root_module": {"resources": resources}}})
        .to_string()
}

#[test]
fn a_state_gives_its_rules_once_and_the_blocks_that_forget_them() {
    let nodegate = Nodegate::offline();
    let output = nodegate.run_with_input(&["import", "-"], STATE).success().says("[prod]");
    assert_eq!(
        rules(&output),
        [
            "postgres: ingress tcp 5432 <> nodes:web @ db",
            "ssh: ingress tcp 22 <> 10.60.192.0/28 @ db web"
        ]
    );
    assert!(output.stdout.contains("#   from = module.access.aws_security_group_rule.ssh\n"));
    assert!(!output.to_string().contains("not-for-printing"));

    let block = |from| {
        format!("removed {{\n  from = {from}\n  lifecycle {{\n    destroy = false\n  }}\n}}\n")
    };
    let from = [
        "aws_vpc_security_group_ingress_rule.postgres",
        "module.access.aws_security_group_rule.ssh",
    ];
    let blocks = from.map(block).join("\n");
    assert_eq!(
        nodegate.run_with_input(&["import", "-", "--removed-blocks"], STATE).success().stdout,
        blocks
    );
    let json = nodegate.run_with_input(&["import", "-", "-o", "json"], STATE).success().json();
    assert_eq!(json["configuration"], output.stdout);
    assert_eq!((&json["removed_blocks"], &json["rules"]), (&json!(blocks), &json!(2)));
}

#[test]
fn a_resource_is_not_forgotten_unless_every_instance_is_taken_over() {
    let resources = vec![
        rule("mixed[0]", "sg-0a", "10.0.0.0/8"),
        rule("mixed[1]", "sg-0d", "10.0.0.0/8"),
        rule("broken", "sg-0a", "sg-nonsense"),
        resource("aws_security_group.database", &json!({"id": "sg-0d", "name": "database"})),
    ];
    let output =
        import(&[("s.json", &state(&[("db", "sg-0a")], resources))], &["-o", "json"]).exits(1);
    assert!(output.json()["removed_blocks"].is_null());
    let warnings = messages(&output, "warnings");
    assert!(
        warnings.iter().any(|it| it.contains("not take over aws_security_group_rule.mixed[1]"))
    );
}

#[test]
fn a_rule_on_the_cluster_group_is_for_all_only_if_that_leaves_it_where_it_is() {
    let resources = || vec![rule("ssh", "sg-0c", "sg-0c")];
    let output = import(&[("s.json", &state(&[("a", ""), ("b", "")], resources()))], &[]).success();
    assert_eq!(rules(&output), ["ssh: ingress tcp 22 <> self @ all"]);
    assert!(output.stdout.contains("removed {"));

    let output =
        import(&[("s.json", &state(&[("a", "sg-0a"), ("b", "")], resources()))], &[]).success();
    assert_eq!(rules(&output), ["ssh: ingress tcp 22 <> cluster @ group:cluster"]);
    assert!(output.stdout.contains("removed {"));
}

#[test]
fn a_plan_does_not_pass_for_complete_where_it_has_unknown_values() {
    let resources = [rule("known", "sg-0a", "10.0.0.0/8"), rule("later", "sg-0a", "10.1.0.0/16")];
    let change = |name, unknown| json!({"address": format!("aws_security_group_rule.{name}"), "change": {"after_unknown": unknown}});
    let changes =
        [change("known", json!({"id": true})), change("later", json!({"ipv6_cidr_blocks": true}))];
    let plan = json!({"format_version": "1.2", "resource_changes": changes,
        "planned_values": {"root_module": {"resources": resources}}});
    let output = import(&[("plan.json", &plan.to_string())], &[])
        .exits(1)
        .says("`ipv6_cidr_blocks` is not known");
    assert_eq!(rules(&output), ["known: ingress tcp 22 <> 10.0.0.0/8 @ all"]);
    assert!(!output.stdout.contains("removed {"));
}

#[test]
fn a_state_file_is_read_like_what_show_prints() {
    let attributes = &rule("ssh", "sg-0a", "10.0.0.0/8")["values"];
    let state = json!({"version": 4, "terraform_version": "1.15.5", "resources": [{
        "module": "module.workers", "mode": "managed", "type": "aws_security_group_rule", "name": "node",
        "instances": [{"index_key": "ssh", "attributes": attributes}]}]});
    let output = import(&[("terraform.tfstate", &state.to_string())], &[]).success();
    assert_eq!(rules(&output), ["ssh: ingress tcp 22 <> 10.0.0.0/8 @ all"]);
    output.says("from = module.workers.aws_security_group_rule.node\n");
}

#[test]
fn an_inline_block_with_a_peer_that_a_plan_does_not_know_yet_is_left_out() {
    let block = |port| json!({"protocol": "tcp", "from_port": port, "to_port": port, "cidr_blocks": ["10.0.0.0/8"]});
    let group = resource("aws_security_group.nodes", &json!({"ingress": [block(22), block(80)]}));
    let unknown =
        json!({"ingress": [{"cidr_blocks": [false]}, {"security_groups": true}], "egress": true});
    let changes =
        [json!({"address": "aws_security_group.nodes", "change": {"after_unknown": unknown}})];
    let plan = json!({"format_version": "1.2", "resource_changes": changes,
        "planned_values": {"root_module": {"resources": [group]}}});
    let output = import(&[("plan.json", &plan.to_string())], &[])
        .exits(1)
        .says("`security_groups` is not known");
    assert_eq!(rules(&output), ["ingress-tcp-22: ingress tcp 22 <> 10.0.0.0/8 @ all"]);
}

#[test]
fn a_rule_on_a_group_from_another_stack_is_neither_imported_nor_forgotten() {
    let state = state(&[("db", "sg-0a")], vec![rule("rds", "sg-0e", "10.0.0.0/8")]);
    let output =
        import(&[("s.json", &state)], &[]).exits(1).says("the rules of `sg-0e` are not imported");
    assert_eq!(output.stdout, "");
}

#[test]
fn asking_for_more_clusters_does_not_give_them_the_rules_of_the_inputs_own() {
    let state = state(&[("db", "sg-0a")], vec![rule("ssh", "sg-0a", "10.0.0.0/8")]);
    for (clusters, is_limited) in [("prod", false), ("*", true), ("prod,staging", true)] {
        let output = import(&[("s.json", &state)], &["--cluster", clusters]).success();
        assert_eq!(super::rules(&output)[0].ends_with("in prod"), is_limited, "{output}");
    }
}

#[test]
fn a_cluster_that_leaves_out_every_rule_is_an_error() {
    let other = resource("aws_eks_cluster.staging", &json!({"name": "staging"}));
    let state = state(&[("db", "sg-0a")], vec![rule("ssh", "sg-0a", "10.0.0.0/8"), other]);
    let output = import(&[("s.json", &state)], &["--cluster", "prd"]).exits(1);
    assert_eq!(output.says("leaves out every rule").stdout, "");
}
