//! However a file was saved, and whatever is in it.

use super::{assert_reports, import, messages, one_rule, rules};
use crate::harness::Nodegate;

#[test]
fn other_line_ends_and_encodings_import_alike() {
    for (name, text) in [
        ("a.tfvars", include_str!("samples/rules.tfvars")),
        ("a.yml", include_str!("samples/playbook.yml")),
        ("a.json", include_str!("samples/state.json")),
    ] {
        let nodegate = Nodegate::offline();
        let run = |bytes: &[u8]| {
            nodegate.write(name, bytes);
            nodegate.run(&["import", name]).success().stdout
        };
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let latin1 = text.chars().map(|c| u8::try_from(c).unwrap()).collect();
        let expected = run(text.as_bytes());
        for bytes in [windows.into_bytes(), utf16, latin1] {
            assert_eq!(run(&bytes), expected, "{name}");
        }
    }
}

#[test]
fn the_kind_of_a_file_without_a_telling_name_is_seen_from_its_text() {
    let output = Nodegate::offline().run_with_input(&["import", "-"], &one_rule("self = true"));
    assert_eq!(rules(&output.success()), ["it: ingress tcp 22 <> self @ all"]);
    let json = r#"{"node_security_group_additional_rules": {"a": {"protocol": -1, "self": true}}}"#;
    assert_eq!(
        rules(&import(&[("a.tfvars.json", json)], &[]).success()),
        ["a: ingress all traffic <> self @ all"]
    );
}

#[test]
fn text_from_the_source_stays_text() {
    let source = r#"additional_nodegroup_sg_rules = {
      "x:\n    y" = { node_group = "no", type = "egress", protocol = -1, self = true, description = "a: #b {c}" }
      null = { node_group = "007", type = "egress", protocol = 50, self = true, description = "it's\n\u001b[2J" }
      "\nexclusive: {ingress: true}\u2028\uffff" = 1
    }"#;
    let output = import(&[("a.tfvars", source)], &[]).exits(1);
    assert_eq!(
        rules(&output),
        ["null: egress protocol 50 <> self @ 007", "x-y: egress all traffic <> self @ no"]
    );
    assert!(output.stdout.contains(r#"description: "a: #b {c}""#));
    assert!(!output.stdout.contains("\nexclusive") && !output.to_string().contains('\u{1b}'));
}

#[test]
fn input_that_cannot_be_used_prints_no_configuration_and_says_why() {
    let chain = |line: fn(usize) -> String, last: usize| (1..=last).map(line).collect::<String>();
    let locals = |first: &str, rest: String, last: usize| {
        format!("locals {{\nv0 = {first}\n{rest}additional_nodegroup_sg_rules = local.v{last}\n}}")
    };
    let doubling = chain(|n| format!("v{n} = [local.v{0}, local.v{0}]\n", n - 1), 40);
    let text = chain(|n| format!("v{n} = \"${{local.v{0}}}${{local.v{0}}}\"\n", n - 1), 40);
    let passing = chain(|n| format!("v{n} = local.v{}\n", n - 1), 1000);
    let templates = chain(|n| format!("v{n}: '{{{{ v{0} }}}}{{{{ v{0} }}}}'\n", n - 1), 40);
    // Each ICMP type needs a rule of its own.
    let types = chain(|n| format!("{n},"), 255);
    let many =
        (0..80).map(|n| format!("- {{proto: icmp, ports: '{types}0', ip_prefix: pl-{n}}}\n"));
    let many: String = ["rules:\n".into()].into_iter().chain(many).collect();
    let wide = format!(
        "rules: [{{ports: [{types}], cidr_ip: [{}]}}]",
        chain(|n| format!("10.0.0.{n},"), 20)
    );
    let rules = "- {ports: 1, cidr_ip: 10.0.0.0/8}\n".repeat(500);
    let named = format!("name: {}\nrules:\n{rules}", "x".repeat(100_000));
    let count = "resource \"aws_security_group_rule\" \"a\" { count = 1000000000000 }";
    for (name, source, cause) in [
        ("a.tf", "x = {\n  a = ]".to_owned(), "a.tf:2: not valid HCL"),
        ("a.yml", "a: [".into(), "not valid YAML"),
        ("a.tf", String::new(), "there are no rules"),
        ("a.tf.json", "{}".into(), "JSON syntax is not read"),
        ("a.tf", locals("local.v0", String::new(), 0), "refers to itself"),
        ("a.tf", " ".repeat((8 << 20) + 1), "limit of 8 MiB"),
        ("a.tf", format!("x = {}", "[".repeat(100_000)), "at most 64 nested levels"),
        ("a.tf", format!("x = [{}]", "1,".repeat(2_000_000)), "operators and separators"),
        ("a.json", "[".repeat(100_000), "64 levels"),
        ("a.tf", locals("1", doubling, 40), "more than 8 MiB"),
        ("a.tf", locals("\"x\"", text, 40), "more than 8 MiB"),
        ("a.tf", locals("1", passing, 1000), "more than 256 deep"),
        ("a.tf", count.into(), "steps"),
        ("a.yml", format!("v0: {}\n{templates}", "x".repeat(4096)), "more than"),
        ("a.yml", many, "20000 rules"),
        ("a.yml", wide, "5000 permissions"),
        ("a.yml", named, "result would be larger"),
    ] {
        let output = import(&[(name, &source)], &["--output", "json"]).exits(1);
        assert!(messages(&output, "errors")[0].contains(cause), "{cause}\n{output}");
        assert!(output.json()["configuration"].is_null());
    }
}

#[test]
fn mistakes_on_the_command_line_are_named() {
    let nodegate = Nodegate::offline();
    nodegate.write("a.tfvars", one_rule("self = true"));
    nodegate.run(&["import", "absent.tf"]).exits(1).says("could not read absent.tf");
    nodegate.run(&["import", "a.tfvars", "--owner", "My Team"]).exits(1).says("an owner's name");
    nodegate.run(&["import", "a.tfvars", "--removed-blocks"]).exits(1).says("import the state");
    nodegate.run(&["import", "--live"]).exits(1).says("--cluster NAME");
}

#[test]
fn cloudformation_and_eksctl_files_point_to_a_live_import() {
    let yaml = "Resources:\n  Ssh:\n    Type: AWS::EC2::SecurityGroupIngress\n    Properties: {GroupId: !Ref Nodes}";
    let json = r#"{"AWSTemplateFormatVersion": "2010-09-09"}"#;
    let eksctl = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {name: prod}";
    for (name, text, words) in [
        ("stack.yaml", yaml, "is a CloudFormation template"),
        ("stack.template", json, "is a CloudFormation template"),
        ("cluster.yaml", eksctl, "is an eksctl configuration"),
    ] {
        let alone = import(&[(name, text)], &[]).exits(1);
        assert_reports(&alone, words);
        assert_reports(&alone, "nodegate import --live --cluster");
        assert!(!alone.stderr.contains("there are no rules"), "{alone}");

        let beside = import(&[(name, text), ("a.tfvars", &one_rule("self = true"))], &[]).success();
        assert_reports(&beside, words);
        assert_eq!(rules(&beside), ["it: ingress tcp 22 <> self @ all"]);
    }
}

#[test]
fn an_encrypted_variable_file_stops_the_import_with_a_next_step() {
    let sops = br#"{"data": "ENC[AES256_GCM,data:eA==,type:str]", "sops": {}}"#;
    for (name, bytes, words) in [
        ("terraform.tfvars", &b"\0GITCRYPT\0\x9f\xfe\x01"[..], "encrypted with git-crypt"),
        ("terraform.tfvars", sops, "encrypted with SOPS"),
        ("terraform.tfvars.json", sops, "encrypted with SOPS"),
        ("a.auto.tfvars", b"$ANSIBLE_VAULT;1.1;AES256\n6162", "encrypted with Ansible Vault"),
        ("terraform.tfvars", b"-----BEGIN PGP MESSAGE-----\n", "encrypted with PGP"),
        ("terraform.tfvars", b"\x85\x02\x0c\x03\xff", "not valid HCL"),
    ] {
        let nodegate = Nodegate::offline();
        nodegate.write("eks/main.tf", format!("locals {{\n{}}}", one_rule("self = true")));
        nodegate.write(&format!("eks/{name}"), bytes);
        let output = nodegate.run(&["import", "eks"]).exits(1);
        assert_reports(&output, words);
        assert_reports(&output, "name the others one by one");
        assert_eq!(output.stdout, "");
        nodegate.run(&["import", "eks/main.tf"]).success();
    }
}

#[test]
fn a_vault_beside_a_playbook_is_named_as_not_read() {
    let files = [
        ("site.yml", include_str!("samples/playbook.yml")),
        ("vault.yml", "$ANSIBLE_VAULT;1.1;AES256\n6162\n"),
    ];
    assert_reports(&import(&files, &[]).success(), "vault.yml is encrypted with Ansible Vault");
}
