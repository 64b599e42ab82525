use super::{assert_reports, import, messages, rules};

#[test]
fn a_playbook_gives_every_kind_of_port_and_peer() {
    let output = import(&[("site.yml", include_str!("samples/playbook.yml"))], &[]).success();
    assert_eq!(
        rules(&output),
        [
            "admins: ingress tcp 22, tcp 8000-8099 <> 10.60.192.0/28 10.60.193.0/28 192.0.2.7/32 @ db",
            "egress-all-traffic: egress all traffic <> 10.137.0.0/16 @ db",
            "egress-udp-53: egress udp 53 <> 012345678901/sg-0abc 2001:db8::/32 pl-0123abcd @ db",
            "ingress-all-traffic: ingress all traffic <> self @ db",
            "ingress-icmp-type-3-code-4: ingress icmp type 3 code 4 <> 0.0.0.0/0 @ db",
            "ingress-tcp-5666: ingress tcp 5666 <> name:1-admin @ db",
        ]
    );
}

const VARIABLES: &str = "
common: [{proto: tcp, ports: 22, cidr_ip: 10.0.0.1/8}]
groups:
  - name: web
    tags: {eks: web}
    rules: '{{ common + [] }}'
  - name: db
    tags: {eks: db}
    rules: '{{ common }}'
    rules_egress: [{proto: udp, ports: '53,123', group_id: sg-0a}]
title: '{{ groups[0].name }}'
spare_egress: [{proto: tcp, ports: 25, cidr_ip: 0.0.0.0/0}]
";

#[test]
fn a_variable_file_is_imported_alone_or_as_its_tasks_use_it() {
    let used = [
        "egress-udp-53: egress udp 53, udp 123 <> sg-0a @ db",
        "ingress-tcp-22: ingress tcp 22 <> 10.0.0.0/8 @ db web",
    ];
    let output =
        import(&[("group_vars/all", VARIABLES)], &[]).success().says("# 10.0.0.1/8 has host bits");
    assert_eq!(rules(&output), used);
    output.says("the rules of `spare_egress` are not imported");
    let output =
        import(&[("group_vars/all", VARIABLES)], &["--node-security-group", "spare*"]).success();
    assert_eq!(
        rules(&output),
        ["egress-tcp-25: egress tcp 25 <> 0.0.0.0/0 @ all", used[0], used[1]]
    );

    let tasks = "
- ec2_group:
    name: '{{ item.name }}'
    tags: '{{ item.tags }}'
    rules: '{{ item.rules }}'
    rules_egress: '{{ item.rules_egress | default(omit) }}'
  with_items: '{{ groups }}'
";
    let output = import(&[("tasks.yml", tasks), ("vars.yml", VARIABLES)], &[]).success();
    assert_eq!(rules(&output), used);
    output.says("vars.yml:12: the rules in `spare_egress` are not imported");
}

#[test]
fn what_only_ansible_could_decide_is_named_and_left_out() {
    let tasks = "\
- ec2_group:
    name: a
    rules:
      - {ports: 1, cidr_ip: 10.0.0.0/8}
      - {ports: 2, cidr_ip: \"{{ office | default('0.0.0.0/0') }}\"}
      - {ports: 3, cidr_ip: \"{{ lookup('env', 'NET') }}\"}
      - {ports: 4, cidr_ip: !vault secret}
- when: env == 'test'
  block:
    - ec2_group: {name: b, rules: [{ports: 5, cidr_ip: 0.0.0.0/0}]}
- ec2_group: {name: c, state: absent, rules: [{ports: 6, cidr_ip: 0.0.0.0/0}]}
- ec2_group: name=d
- include_tasks: more.yml
";
    let output = import(&[("t.yml", tasks)], &["--node-security-group", "?"])
        .exits(1)
        .says("t.yml:11:")
        .says("t.yml:13:");
    assert_eq!(rules(&output), ["ingress-tcp-1: ingress tcp 1 <> 10.0.0.0/8 @ all"]);
    let errors = messages(
        &import(&[("t.yml", tasks)], &["--node-security-group", "?", "-o", "json"]),
        "errors",
    );
    let mut lines: Vec<u8> =
        errors.iter().map(|it| it.split(':').nth(1).unwrap().parse().unwrap()).collect();
    lines.sort_unstable();
    assert_eq!(lines, [5, 6, 7, 8, 12], "{errors:#?}");
}

#[test]
fn sorting_counts_and_a_variable_named_like_a_states_key_makes_no_state() {
    let variables = "\
terraform_version: 1.9.0
networks: [10.2.0.0/16, 10.1.0.0/16, 10.1.0.0/16, 10.3.0.0/16]
rules: [{proto: tcp, ports: 22, cidr_ip: '{{ (networks | unique | sort)[2] }}'}]
";
    let output = import(&[("vars.yml", variables)], &[]).success();
    assert_eq!(rules(&output), ["ingress-tcp-22: ingress tcp 22 <> 10.3.0.0/16 @ all"]);
}

#[test]
fn an_icmp_type_is_never_read_as_a_port() {
    for (keys, cause) in [
        (
            "proto: tcp, icmp_type: 3, icmp_code: 4",
            "`icmp_type` needs `proto: icmp` or `icmpv6`, not tcp",
        ),
        ("icmp_type: 8, icmp_code: 8", "not tcp"),
        ("proto: all, icmp_type: 8", "`icmp_type` needs"),
        ("proto: udp, from_port: 3, icmp_code: 4", "`icmp_code` needs"),
        ("proto: icmp, icmp_type: 3, to_port: 4", "both `icmp_type` and `to_port`"),
        ("proto: icmp, from_port: 3, icmp_code: 4", "both `icmp_code` and `from_port`"),
    ] {
        let variables = format!("rules: [{{{keys}, cidr_ip: 10.0.0.0/8}}]");
        let output = import(&[("vars.yml", &variables)], &[]).exits(1);
        assert_reports(&output, cause);
        assert_eq!(output.stdout, "");
    }
}

#[test]
fn a_task_that_may_not_run_is_an_error_only_if_nodes_may_carry_its_group() {
    let nodes =
        "- ec2_group: {name: web, tags: {eks: web}, rules: [{ports: 80, cidr_ip: 10.0.0.0/8}]}\n";
    for (arguments, flags, code) in [
        ("name: bastion", &[][..], 0),
        ("name: bastion", &["--node-security-group", "bastion"], 1),
        ("name: db, tags: {eks: '{{ pool }}'}", &[], 1),
        ("name: db, tags: '{{ db_tags }}'", &[], 1),
        ("name: '{{ group }}'", &[], 1),
    ] {
        let task = format!(
            "- {{when: later, ec2_group: {{{arguments}, rules: [{{ports: 22, cidr_ip: 0.0.0.0/0}}]}}}}"
        );
        let output = import(&[("site.yml", &format!("{nodes}{task}"))], flags).exits(code);
        assert_eq!(rules(&output), ["ingress-tcp-80: ingress tcp 80 <> 10.0.0.0/8 @ web"]);
        assert_reports(&output, "opens SSH");
        assert_reports(&output, if code == 0 { "the rules of `bastion`" } else { "is left out" });
    }
}

#[test]
fn a_later_task_purges_egress_only_if_it_lists_egress_and_purging_is_on() {
    let first = "- ec2_group: {name: a, rules_egress: [{ports: 25, cidr_ip: 10.0.0.0/8}]}\n";
    let https = "rules_egress: [{ports: 443, cidr_ip: 10.0.0.0/8}]";
    for (arguments, keeps_the_first) in [
        ("rules: [{ports: 22, cidr_ip: 10.0.0.0/8}]".to_owned(), true),
        (format!("{https}, purge_egress_rules: false"), true),
        (https.to_owned(), false),
    ] {
        let tasks = format!("{first}- ec2_group: {{name: a, {arguments}}}");
        let output = import(&[("site.yml", &tasks)], &[]).success();
        assert_eq!(output.stdout.contains("ports: [25]"), keeps_the_first, "{output}");
    }
}
