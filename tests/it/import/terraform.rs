use super::{import, messages, one_rule, rules};
use crate::harness::Nodegate;

const JSON: [&str; 2] = ["--output", "json"];

#[test]
fn a_variable_file_becomes_a_tidy_configuration_that_validates() {
    let source = [("rules.tfvars", include_str!("samples/rules.tfvars"))];
    let output = import(&source, &["--owner", "platform", "--cluster", "prod"]).success();
    assert_eq!(output.stdout, include_str!("samples/rules.yaml"));
    Nodegate::offline().config(&output.stdout).run(&["validate"]).success();
}

#[test]
fn a_folder_is_evaluated_with_its_variables_locals_and_types() {
    let nodegate = Nodegate::offline();
    nodegate.write("eks/main.tf", include_str!("samples/module/main.tf"));
    nodegate.write("eks/terraform.tfvars", include_str!("samples/module/terraform.tfvars"));
    nodegate.write("eks/staging.tfvars", "environment = \"staging\"");
    let output = nodegate.run(&["import", "eks"]).success().says("clusters: [shop-prod]");
    assert_eq!(
        rules(&output),
        [
            "between_nodes: ingress all traffic <> self @ all",
            "from_balancer: ingress tcp 30000-32767 <> name:shop-prod-balancer @ all",
            "webhook_istio: ingress tcp 15017 <> 10.20.1.0/24 10.20.2.0/24 @ all",
        ]
    );
    assert!(output.stdout.contains("# Assumed `node_group: all`"));
    nodegate.run(&["import", "eks", "eks/staging.tfvars"]).success().says("[shop-staging]");
}

#[test]
fn resources_find_their_node_groups_and_other_groups_are_named_not_taken() {
    let output = import(&[("main.tf", include_str!("samples/resources.tf"))], &[]).success();
    assert_eq!(
        rules(&output),
        [
            "https: ingress tcp 443 <> 192.0.2.0/24 198.51.100.0/24 @ web",
            "ingress-tcp-6379: ingress tcp 6379, tcp 26379 <> cluster @ cache",
            "postgres: ingress tcp 5432 <> nodes:web @ db",
        ]
    );
    output.says("main.tf:58: the rules of `aws_security_group.balancer.id`");
}

#[test]
fn a_rule_on_an_unknown_group_is_assumed_for_all_or_for_the_flag() {
    let source = r#"resource "aws_vpc_security_group_egress_rule" "out" {
        security_group_id = var.group
        ip_protocol       = "-1"
        prefix_list_id    = "pl-0a"
    }"#;
    let output = import(&[("a.tf", source)], &[]).success().says("# Assumed `node_group: all`");
    assert_eq!(rules(&output), ["out: egress all traffic <> pl-0a @ all"]);
    let output = import(&[("a.tf", source)], &["--node-group", "db,web"]).success();
    assert_eq!(rules(&output), ["out: egress all traffic <> pl-0a @ db web"]);
}

#[test]
fn a_map_counts_once_however_it_is_passed_around() {
    let main = r#"
        variable "additional_nodegroup_sg_rules" {
          default = { old = { type = "egress", protocol = "all", cidr_blocks = ["0.0.0.0/0"] } }
        }
        locals { additional_nodegroup_sg_rules = var.additional_nodegroup_sg_rules }
        resource "aws_security_group_rule" "extra" {
          for_each          = local.additional_nodegroup_sg_rules
          security_group_id = data.aws_security_group.nodes[each.key].id
          type              = each.value.type
        }"#;
    let output = import(&[("main.tf", main)], &[]).success().says("so its default is used");
    assert_eq!(rules(&output), ["old: egress all traffic <> 0.0.0.0/0 @ all"]);

    let set = one_rule(r#"cidr_blocks = ["10.0.0.0/8"]"#);
    let output = import(&[("main.tf", main), ("prod.tfvars", &set)], &[]).success();
    assert_eq!(rules(&output), ["it: ingress tcp 22 <> 10.0.0.0/8 @ all"]);
    assert!(!output.stderr.contains("its default"));
}

#[test]
fn what_cannot_be_resolved_is_named_with_its_line_and_takes_its_whole_rule() {
    let source = r#"locals {
      node_security_group_additional_rules = {
        good = { from_port = 1, to_port = 1, self = true, description = "of ${var.team}" }
        half = { from_port = 2, to_port = 2, cidr_blocks = ["10.0.0.0/8",
          module.vpc.cidr] }
        tried = { from_port = 3, to_port = 3, cidr_blocks = try(var.vpn, ["0.0.0.0/0"]) }
        fetched = { from_port = 4, to_port = 4, cidr_blocks = jsondecode(file("x")) }
        typo = { from_port = 5, to_port = 5, self = true, cidr_block = "10.0.0.0/8" }
      }
    }"#;
    let output = import(&[("a.tf", source)], &[]).exits(1).says("# INCOMPLETE");
    assert_eq!(rules(&output), ["good: ingress tcp 1 <> self @ all"]);
    let errors = messages(&import(&[("a.tf", source)], &JSON).exits(1), "errors");
    let expected = [
        "a.tf:3: the description of rule `good` is left out: `var.team` has no value",
        "a.tf:5: rule `half` is left out: `module.vpc.cidr` is known only from Terraform's state",
        "a.tf:6: rule `tried` is left out: `var.vpn` has no value",
        "a.tf:7: rule `fetched` is left out: this call of `jsondecode` is not evaluated",
        "a.tf:8: rule `typo` is left out: ",
    ];
    assert_eq!(errors.len(), expected.len(), "{errors:#?}");
    for (error, start) in errors.iter().zip(expected) {
        assert!(error.starts_with(start), "{error}");
    }
}

#[test]
fn expressions_have_the_values_that_terraform_gives_them() {
    let cases = include_str!("samples/expressions.txt").lines();
    let cases: Vec<_> = cases.map(|line| line.split_once(" is ").unwrap()).collect();
    let entry = |(index, (expression, _)): (usize, &(&str, &str))| {
        format!("r{index} = {{ protocol = -1, self = true, description = \"${{{expression}}}\" }}")
    };
    let entries: Vec<_> = cases.iter().enumerate().map(entry).collect();
    let source = format!("node_security_group_additional_rules = {{\n{}\n}}", entries.join("\n"));
    let output = import(&[("a.tfvars", &source)], &[]).success();
    let found = output.stdout.lines().filter_map(|line| line.strip_prefix("    description: "));
    let found: Vec<_> = found.map(|text| text.trim_matches('"')).collect();
    assert_eq!(found, cases.iter().map(|(_, value)| *value).collect::<Vec<_>>());
}

#[test]
fn rules_that_mean_more_than_they_seem_to_get_a_comment() {
    let source = one_rule(r#"protocol = "-1", cidr_blocks = ["10.0.0.0/8"]"#);
    let output = import(&[("a.tfvars", &source)], &[]).success();
    assert_eq!(rules(&output), ["it: ingress all traffic <> 10.0.0.0/8 @ all"]);
    assert!(output.stdout.contains("# The input gives ports, but EC2 ignores"));

    let source = "node_security_group_additional_rules = {
        api = { from_port = 443, to_port = 443, source_cluster_security_group = true }
    }";
    import(&[("a.tfvars", source)], &[]).success().says("source_control_plane: true");
}

#[test]
fn a_rule_that_could_be_read_two_ways_or_none_is_refused() {
    for (keys, cause) in [
        (r#"cidr_blocks = ["010.0.0.0/8"]"#, "expected a network"),
        (r#"cidr_blocks = ["10.0.0.0/8", null]"#, "found null"),
        ("self = true, node_group = []", "empty list"),
        ("self = true, cluster = \"\"", "cluster"),
        ("self = true, to_port = null", "only one end"),
        ("self = true, to_port = 21", "the first port is above the last"),
        ("self = true, ports = [80]", "both `ports` and a range"),
        ("self = false", "peer"),
    ] {
        let output = import(&[("a.tfvars", &one_rule(keys))], &JSON).exits(1);
        assert!(messages(&output, "errors")[0].contains(cause), "{keys}\n{output}");
        assert!(output.json()["configuration"].is_null());
    }
}

#[test]
fn each_module_call_keeps_its_rules_to_its_own_cluster() {
    let source = r#"module "eks" {
      for_each     = { prod = 443, test = 8443 }
      cluster_name = each.key
      node_security_group_additional_rules = {
        api = { from_port = each.value, to_port = each.value, self = true }
      }
    }"#;
    let both = [
        "api: ingress tcp 443 <> self @ all in prod",
        "api-2: ingress tcp 8443 <> self @ all in test",
    ];
    assert_eq!(rules(&import(&[("a.tf", source)], &[]).success().says("[prod, test]")), both);
    let output = import(&[("a.tf", source)], &["--cluster", "prod"]).success().says("`test`");
    assert_eq!(rules(&output), both[..1]);

    let source = one_rule(r#"self = true, cluster = "test""#);
    let output = import(&[("a.tfvars", &source)], &[]).success();
    assert_eq!(rules(&output), ["it: ingress tcp 22 <> self @ all in test"]);
}
