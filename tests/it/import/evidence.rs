//! An import never invents a rule, and never drops one in silence.

use super::{assert_reports, import, messages, rules};
use crate::harness::{Nodegate, Output};

fn terraform(source: &str, flags: &[&str]) -> Output {
    import(&[("main.tf", source)], flags)
}

fn group(name: &str, port: u16, peer: &str) -> String {
    format!(
        "resource \"aws_security_group\" \"{name}\" {{\n name = \"{name}-sg\"\n ingress {{\n \
         protocol = \"tcp\"\n from_port = {port}\n to_port = {port}\n {peer}\n }}\n}}\n"
    )
}

fn rule(name: &str, group: &str, more: &str) -> String {
    format!(
        "resource \"aws_vpc_security_group_ingress_rule\" \"{name}\" {{\n security_group_id = {group}\n \
         ip_protocol = \"tcp\"\n from_port = 81\n to_port = 81\n {more}\n}}\n"
    )
}

fn eks(arguments: &str) -> String {
    format!(
        "module \"eks\" {{\n source = \"terraform-aws-modules/eks/aws\"\n name = \"shop\"\n{arguments}\n}}\n"
    )
}

const VPN: &str = r#"cidr_blocks = ["10.4.0.0/16"]"#;
const WORLD: &str = r#"cidr_blocks = ["0.0.0.0/0"]"#;
const HOOK: &str = "node_security_group_additional_rules = { hook = { from_port = 8443, to_port = 8443, self = true } }";
const HOOKED: &str = "hook: ingress tcp 8443 <> self @ all";

#[test]
fn of_several_groups_only_those_that_the_flag_names_are_taken() {
    let (workers, bastion) = (group("workers", 22, VPN), group("bastion", 22, WORLD));
    let expected = ["ingress-tcp-22: ingress tcp 22 <> 10.4.0.0/16 @ all"];
    assert_eq!(
        rules(&terraform(&workers, &[]).success().says("Assumed `node_group: all`")),
        expected
    );

    let both = workers + &bastion;
    for flags in [&[][..], &["--node-group", "web"]] {
        let output = terraform(&both, flags)
            .exits(1)
            .says("--node-security-group 'aws_security_group.workers.id'");
        assert_eq!(output.stdout, "");
    }
    for name in
        ["workers-sg", "aws_security_group.workers", "aws_security_group.workers.id", "work*"]
    {
        let output = terraform(&both, &["--node-security-group", name]).success();
        assert_eq!(rules(&output), expected);
        output.says("the rules of `aws_security_group.bastion.id` are not imported");
    }
    terraform(&both, &["--node-security-group", "wrokers-sg"]).exits(1).says("names no group");
}

#[test]
fn a_lone_group_is_not_the_nodes_if_the_input_shows_nodes_or_gives_it_to_the_control_plane() {
    let cluster = "resource \"aws_eks_cluster\" \"it\" {\n vpc_config {\n security_group_ids = [aws_security_group.api.id]\n }\n}";
    let unread = rule("other", "var.nodes", "count = var.enabled\n cidr_ipv4 = \"10.0.0.0/8\"");
    for rest in [cluster, &eks(""), "resource \"aws_eks_node_group\" \"it\" {}", &unread] {
        let output = terraform(&(group("api", 443, WORLD) + rest), &[]).exits(1);
        assert_reports(&output, "nothing shows that nodes carry it");
        assert_eq!(output.stdout, "", "{rest}");
    }
}

#[test]
fn a_call_of_the_eks_module_shows_which_groups_nodes_carry() {
    let source = [
        eks("eks_managed_node_groups = {
          api = { vpc_security_group_ids = [aws_security_group.admin.id] }
          api-old = {}
          off = { create = false, vpc_security_group_ids = [aws_security_group.bastion.id] }
        }"),
        group("admin", 22, VPN),
        group("bastion", 22, WORLD),
        rule(
            "hook",
            "module.eks.node_security_group_id",
            "referenced_security_group_id = module.eks.cluster_security_group_id",
        ),
        rule("vpn", "module.eks.cluster_primary_security_group_id", "cidr_ipv4 = \"10.4.0.0/16\""),
        rule("api", "module.eks.cluster_security_group_id", "cidr_ipv4 = \"10.5.0.0/16\""),
    ];
    let output = terraform(&source.concat(), &[]).success();
    assert_eq!(
        rules(&output),
        [
            "hook: ingress tcp 81 <> the control plane @ all",
            "ingress-tcp-22: ingress tcp 22 <> 10.4.0.0/16 @ api-20*",
            "vpn: ingress tcp 81 <> 10.4.0.0/16 @ group:cluster",
        ]
    );
    output
        .says("`aws_security_group.bastion.id` are not")
        .says("`module.eks.cluster_security_group_id` are not");
}

#[test]
fn a_rule_that_admits_the_nodes_is_offered_in_a_form_that_works_uncommented() {
    let source = eks(HOOK)
        + &group(
            "orders",
            5432,
            &format!("{VPN}\n security_groups = [module.eks.node_security_group_id]"),
        );
    let mut output = terraform(&source, &["--owner", "team"]).success().says("nodegate/allow/team");
    assert_eq!(rules(&output), [HOOKED]);
    let (_messages, yaml) = output.stdout.split_once("\n\n").unwrap();
    output.stdout = yaml.replace("\n#   ", "\n  ");
    assert_eq!(
        rules(&output),
        [HOOKED, "ingress-tcp-5432: ingress tcp 5432 <> nodes:* @ group:orders-sg"]
    );

    let tasks = "
- ec2_group: {name: web-nodes, tags: {eks: web}, rules: [{ports: 22, cidr_ip: 10.0.0.0/8}]}
- ec2_group: {name: orders, rules: [{ports: 5432, group_name: web-nodes}]}";
    let output = import(&[("site.yml", tasks)], &[]).success();
    assert_eq!(rules(&output).len(), 1);
    output.says("security_group: orders").says("source_node_group: web");
}

#[test]
fn what_terraform_switches_off_makes_no_rule() {
    let by_local = format!("locals {{\n{HOOK}\n}}\n");
    let passed =
        "node_security_group_additional_rules = local.node_security_group_additional_rules";
    for (switch, words) in [
        ("create = false", "`create` is false"),
        ("create_node_security_group = false", "`create_node_security_group` is false"),
        ("count = 0", "there are no rules"),
        ("create = var.on", "`var.on` has no value"),
        ("count = var.on", "`var.on` has no value"),
    ] {
        for source in [
            eks(&format!("{switch}\n{HOOK}")),
            by_local.clone() + &eks(&format!("{switch}\n{passed}")),
        ] {
            let output = terraform(&source, &[]).exits(1);
            assert_reports(&output, words);
            assert_eq!(output.stdout, "", "{source}");
        }
    }
}

#[test]
fn what_is_not_understood_is_named_with_its_true_cause() {
    let errors =
        |source: &str| messages(&terraform(source, &["-o", "json"]).exits(1), "errors").join("\n");
    let compared =
        rule("open", "var.nodes", "count = var.allowed == [] ? 1 : 0\n cidr_ipv4 = \"0.0.0.0/0\"");
    let typed = "variable \"allowed\" {\n type = list(string)\n default = []\n}\n";
    assert!(errors(&(compared + typed)).contains("depends on their types"));

    let peer = "resource \"aws_security_group\" \"lb\" {\n name = \"${var.stage}-lb\"\n}\n";
    let from_peer =
        rule("in", "var.nodes", "referenced_security_group_id = aws_security_group.lb.id");
    assert!(errors(&(from_peer + peer)).contains("`var.stage` has no value"));

    let per_node_group = errors(&eks("eks_managed_node_groups = {
      a = { security_group_ingress_rules = { x = { from_port = 91 } } }
      b = { security_group_rules = { y = { from_port = 92 } } }
    }"));
    for words in ["`x` (port 91) of node group `a`", "`y` (port 92) of node group `b`"] {
        assert!(per_node_group.contains(words), "{per_node_group}");
    }

    let others = eks(&format!(
        "{HOOK}\n eks_managed_node_groups = var.pools\n security_group_additional_rules = {{}}"
    )) + "resource \"aws_cloudformation_stack\" \"nodes\" {}\n";
    let warnings = messages(&terraform(&others, &["-o", "json"]).success(), "warnings").join("\n");
    for words in [
        "only the arguments of `module.eks` are read",
        "`eks_managed_node_groups` is not read",
        "for the control plane's group",
        "`aws_cloudformation_stack.nodes`",
    ] {
        assert!(warnings.contains(words), "{warnings}");
    }
}

#[test]
fn terragrunts_inputs_are_read_from_the_file_or_its_folder() {
    let nodegate = Nodegate::offline();
    nodegate.write("live/terragrunt.hcl", format!("include {{\n path = find_in_parent_folders()\n}}\ninputs = {{\n cluster_name = \"shop\"\n {HOOK}\n}}\n"));
    for path in ["live", "live/terragrunt.hcl"] {
        assert_eq!(rules(&nodegate.run(&["import", path]).success().says("[shop]")), [HOOKED]);
    }
}

#[test]
fn ansible_leaves_what_its_last_task_that_runs_leaves() {
    let task = |port: u16, arguments: &str, keys: &str| {
        format!(
            "- {{ec2_group: {{name: a, tags: {{eks: a}}, rules: [{{ports: {port}, cidr_ip: 10.0.0.0/8}}], {arguments}}}, {keys}}}\n"
        )
    };
    let nested = |section: &str, keys: &str| {
        format!("- {{{keys} {section}: [{}]}}\n", &task(2, "", "")[2..].trim())
    };
    for (later, code, ports) in [
        (task(2, "", ""), 0, "2"),
        (task(2, "purge_rules: no", ""), 0, "1 2"),
        (task(2, "region: eu-west-1", ""), 0, "1 2"),
        (task(2, "", "check_mode: yes"), 0, "1"),
        (nested("block", "check_mode: true,"), 0, "1"),
        (task(2, "", "when: false"), 0, "1"),
        (task(2, "purge_rules: false", "when: later"), 1, "1"),
        (task(2, "purge_rules: '{{ strict }}'", ""), 1, "2"),
        (task(2, "", "when: later"), 1, ""),
        (nested("handlers", ""), 1, ""),
        (task(2, "state: absent", ""), 1, ""),
    ] {
        let output = import(&[("site.yml", &(task(1, "", "") + &later))], &[]).exits(code);
        let found = output
            .stdout
            .lines()
            .filter_map(|it| it.strip_prefix("    ports: [")?.strip_suffix(']'));
        assert_eq!(found.collect::<Vec<_>>().join(" "), ports, "{later}{output}");
    }
}

#[test]
fn a_resource_that_cannot_be_expanded_is_an_error_only_if_nodes_may_carry_its_group() {
    let counted =
        |group| rule("extra", group, "count = var.on ? 1 : 0\n cidr_ipv4 = \"10.0.0.0/8\"");
    let inline = |more: &str| {
        group("db", 5432, VPN)
            .replace(" ingress {", &format!(" count = var.on\n {more}\n ingress {{"))
    };
    let carried = eks(&format!(
        "{HOOK}\n eks_managed_node_groups = {{ a = {{ vpc_security_group_ids = [aws_security_group.db[0].id] }} }}"
    ));
    for (source, flags, code) in [
        (eks(HOOK) + &counted("aws_security_group.db.id"), &[][..], 0),
        (eks(HOOK) + &inline(""), &[], 0),
        (eks(HOOK) + &counted("aws_security_group.db.id"), &["--node-security-group", "*db*"], 1),
        (eks(HOOK) + &counted("module.eks.node_security_group_id"), &[], 1),
        (eks(HOOK) + &counted("var.group"), &[], 1),
        (eks(HOOK) + &inline("tags = { eks = var.pools[count.index] }"), &[], 1),
        (carried + &inline(""), &[], 1),
    ] {
        let output = terraform(&source, flags).exits(code);
        assert_eq!(rules(&output), [HOOKED]);
        assert_reports(
            &output,
            if code == 0 { "nothing shows that nodes carry it" } else { "`var.on` has no value" },
        );
    }
}

#[test]
fn nodes_carry_every_group_of_their_launch_template() {
    let template = |tags: &str| {
        format!(
            "resource \"aws_security_group\" \"first\" {{\n tags = {{ {tags} }}\n}}\n\
             resource \"aws_launch_template\" \"nodes\" {{\n \
             vpc_security_group_ids = [aws_security_group.first.id, aws_security_group.second.id]\n}}\n{}{}",
            group("second", 22, VPN),
            group("bastion", 23, VPN),
        )
    };
    let node_group = |name: &str| {
        format!(
            "resource \"aws_eks_node_group\" \"it\" {{\n node_group_name = {name}\n launch_template {{\n id = aws_launch_template.nodes.id\n }}\n}}\n"
        )
    };
    let module = eks("eks_managed_node_groups = {
      web = { create_launch_template = false, launch_template_id = aws_launch_template.nodes.id }
    }");
    for (source, nodes) in [
        (template("") + &node_group("\"web\""), "web"),
        (template("eks = \"web\""), "web"),
        (template("eks = \"web\"") + &node_group("var.name"), "web"),
        (template("") + &node_group("var.name"), "all"),
        (template("") + &module, "web-*"),
    ] {
        let output = terraform(&source, &[]).success();
        assert_eq!(
            rules(&output),
            [format!("ingress-tcp-22: ingress tcp 22 <> 10.4.0.0/16 @ {nodes}")],
            "{source}"
        );
    }
    // Nothing says that this template is for nodes.
    assert_eq!(terraform(&template(""), &[]).exits(1).stdout, "");
}
