//! Invalid configurations. Each gives one error that names the cause or the fix.

use super::{HEAD, assert_refused, with_rule, with_settings};
use crate::harness::Nodegate;

#[track_caller]
fn assert_rules_refused(cases: &[(&str, &str)]) {
    for (changes, words) in cases {
        assert_refused(&with_rule(changes), words);
    }
}

#[test]
fn an_empty_selector_is_never_read_as_everywhere() {
    let keys = ["node_group", "except", "labels", "cluster", "region", "account"];
    for key in keys.into_iter().chain(["organizational_unit", "expires"]) {
        for empty in ["", "[]", "{}", "''", "' '", "[[]]", "\n#  - prod"] {
            assert_refused(
                &with_rule(&format!("{key}: {empty}")),
                &format!("r.{key}: this is empty"),
            );
        }
    }
    assert_refused(&with_settings("exclusive: {egress: true, cluster: []}"), "this is empty");
    assert_refused(&with_settings("regions:"), "this is empty");
    assert_rules_refused(&[
        ("node_group: null", "`node_group` is missing"),
        ("node_group: [all, db]", "`all` alone"),
        ("cluster: [null]", "found nothing"),
        ("labels: {role: null}", "found nothing"),
        ("labels: {role: web-*}", "no globs"),
        ("labels: role=web", "expected a map"),
        ("except: db, cache", "as a list"),
        ("except: !db web", "tag `!db`"),
        ("except: “db”", "typographic"),
        ("account: 12345678901", "all 12 digits"),
        ("region: us-east-1a", "not a region"),
    ]);
}

#[test]
fn traffic_that_could_be_read_two_ways_is_refused() {
    for port in
        ["022", "0x16", "0o26", "1e3", "22.0", "+22", "1_000", "22:30", "65536", "ssh", "-2"]
    {
        assert_refused(&with_rule(&format!("ports: {port}")), "is not a port");
    }
    assert_rules_refused(&[
        ("ports: 80,443", "as a list"),
        ("ports: 90-80", "lower port first"),
        ("ports: -1", "ports: all"),
        ("ports: null", "TCP and UDP need ports"),
        ("ports: []", "TCP and UDP need ports"),
        ("ports: ~\nfrom_port: 22", "needs `to_port`"),
        ("ports: ~\nfrom_port: 22\nto_port: all", "ports: all"),
        ("from_port: 22\nto_port: 22", "one of the two forms"),
        ("protocol: all", "has no ports"),
        ("protocol: 132", "has no ports"),
        ("protocol: [tcp, 50]", "has no ports"),
        ("protocol: 017", "not a protocol"),
        ("protocol: icmp\nports: 8", "type as `from_port`"),
        ("protocol: [tcp, icmp]\nports: ~\nfrom_port: 3\nto_port: 4", "rule of its own"),
        ("protocol: [icmp, icmpv6]\nports: ~\nfrom_port: 8\nto_port: 0", "rule of its own"),
        ("protocol: icmp\nports: ~\nfrom_port: -1\nto_port: 3", "needs a type"),
        ("protocol: icmp\nports: ~\nfrom_port:\nto_port: -1", "this is empty"),
        ("type: inbound", "`ingress` or `egress`"),
    ]);
}

#[test]
fn an_ambiguous_or_malformed_peer_is_refused() {
    assert_rules_refused(&[
        ("cidr_blocks: 10.0.0.1/8", "`10.0.0.1/32` for the host, or `10.0.0.0/8` for the network"),
        ("cidr_blocks: 0.0.0.0", "`0.0.0.0/0`"),
        ("ipv6_cidr_blocks: '::'", "`::/0`"),
        ("cidr_blocks: 010.0.0.0/8", "no zeros in front"),
        ("cidr_blocks: 10.1/16", "not a network"),
        ("cidr_blocks: 10.0.0.0/", "from 0 to 32"),
        ("cidr_blocks: 10.0.0.0/33", "from 0 to 32"),
        ("cidr_blocks: '::/0'", "move it to `ipv6_cidr_blocks`"),
        ("ipv6_cidr_blocks: 10.0.0.0/8", "move it to `cidr_blocks`"),
        ("cidr_blocks: sg-1", "move it to `source_security_group_id`"),
        ("cidr_blocks: false", "`false` is not a network"),
        ("cidr_blocks: []\nself: false", "no peer"),
        ("source_security_group_id: admin", "`source_security_group_name`"),
        ("source_security_group_id: sg-xyz", "hex digits"),
        ("source_security_group_name: sg-1", "`source_security_group_id`"),
        ("self: sg-1", "not true or false"),
    ]);
    for (sets, words) in [
        ("{b: 10.0.0.0/8}", "did you mean `$b`?"),
        ("{a: []}", "no peer"),
        ("{a: $b, b: $a}", "$a → $b → $a"),
        ("{a: [10.0.0.0/8, '::/0']}", "under `ipv6_cidr_blocks` too"),
        ("{a: 10.0.0.0/8, unused: 10.0.0.256}", "not a network"),
    ] {
        assert_refused(&format!("{}sets: {sets}", with_rule("cidr_blocks: $a")), words);
    }
}

#[test]
fn a_description_that_ec2_would_reject_is_refused() {
    assert_rules_refused(&[
        ("description: café", "`é`"),
        ("description: it's", "`'`"),
        ("description: R&D\nself: true", "`&`"),
        ("description: R&D\nsource_security_group_id: sg-1", "`&`"),
        (&format!("description: {}", "x".repeat(256)), "256 characters"),
    ]);
    super::understood(&with_rule("description: R&D"));
}

#[test]
fn an_unknown_key_gets_the_right_one_suggested() {
    assert_rules_refused(&[
        ("cidr_block: 10.0.0.0/8", "`cidr_blocks`?"),
        ("cidr_ip: 10.0.0.0/8", "`cidr_blocks`?"),
        ("CidrIpv6: '::/0'", "`ipv6_cidr_blocks`?"),
        ("protocol: ~\nIpProtocol: tcp", "`protocol`?"),
        ("ports: ~\nport: 22", "`ports`?"),
        ("rule_desc: a", "`description`?"),
        ("node_group: ~\nnodeGroups: a", "`node_group`?"),
        ("x-note: a", "the keys here are"),
    ]);
}

#[test]
fn bad_settings_are_refused() {
    for (settings, words) in [
        ("interval: 0s", "above zero"),
        ("interval: -5s", "above zero"),
        ("interval: 30", "with a unit"),
        ("approve: abc", "12 hex digits"),
        ("approve: true", "12 hex digits"),
        ("limits: {max_revokes: -1}", "whole number"),
        ("limits: {rules_per_group: 0}", "1 or more"),
        ("limits: {api_rate: 0}", "factor"),
        ("limits: {api_rate: .nan}", "factor"),
        ("exclusive: true", "each direction"),
        ("exclusive: {keep: [{cidr_blocks: []}]}", "keep every rule"),
        ("accounts: {role: a}", "selects no account"),
        ("accounts: {ids: 111111111111}", "`role` is missing"),
        ("accounts: {ids: 111111111111, role: 'arn:aws:iam::1:role/a'}", "not the ARN"),
        ("accounts: {ids: 111111111111, role: a, exclude: 11111111111}", "all 12 digits"),
        ("policies: {p: {ports: 22, deny: false}}", "checks nothing"),
        ("policies: {p: {allow_only: [], require_description: true}}", "this is empty"),
        ("policies: {p: {allow_only: pl-1}}", "not a network"),
        ("policies: {p: {allow_only: 10.0.0.0/8, deny: true}}", "one of the two"),
    ] {
        assert_refused(&with_settings(settings), words);
    }
}

#[test]
fn a_file_that_was_cut_short_is_not_read_as_having_no_rules() {
    assert_refused("", "empty");
    assert_refused("# nothing\n---\n", "empty");
    assert_refused(HEAD, "`rules: {}`");
    assert_refused(&format!("{HEAD}rules:\n"), "`rules: {}`");
    assert_refused(&format!("{HEAD}rules: []"), "expected a map");
    assert_refused(&format!("{HEAD}rules:\n  ssh:\n"), "`ssh` is empty");
}

#[test]
fn errors_come_all_at_once_with_line_caret_and_fix() {
    let nodegate =
        Nodegate::offline().config(&(with_rule("cidr_blocks: 10.0.0.1/8") + "intervall: 5s\n"));
    let output = nodegate.run(&["validate"]).exits(1);
    assert_eq!(output.stdout, "Not valid: 2 errors (nodegate.yaml)\n");
    assert_eq!(
        output.stderr,
        "\
error: rules.r.cidr_blocks: `10.0.0.1/8` has host bits set
 --> nodegate.yaml:6:18
  |
6 |     cidr_blocks: 10.0.0.1/8
  |                  ^^^^^^^^^^
  |
  = help: write `10.0.0.1/32` for the host, or `10.0.0.0/8` for the network

error: unknown key `intervall`
 --> nodegate.yaml:7:1
  |
7 | intervall: 5s
  | ^^^^^^^^^
  |
  = help: did you mean `interval`?

"
    );
    let output = nodegate.run_json(&["validate"]).exits(1);
    assert_eq!(output.codes("errors"), ["config_invalid"; 2]);
    assert_eq!(output.json()["errors"][1]["message"], "nodegate.yaml:7: unknown key `intervall`");
}

#[test]
fn a_files_text_cannot_move_the_cursor_or_flood_the_terminal() {
    let keys: Vec<_> =
        (0..500).map(|n| format!("\"k{n}\\e[2J\u{202e}{}\": 1", "x".repeat(500))).collect();
    let nodegate = Nodegate::offline().config(&format!("{{{}}}", keys.join(", ")));
    let output = nodegate.run(&["validate"]).exits(1).says("and 453 more errors");
    assert!(output.stderr.contains(r"k0\u{1b}[2J\u{202e}"));
    assert!(!output.stderr.contains(['\x1b', '\u{202e}']) && output.stderr.len() < 60_000);
}

#[test]
fn a_blank_or_malformed_kubernetes_section_is_refused() {
    for (settings, words) in [
        ("kubernetes:", "`kubernetes: {}`"),
        ("kubernetes: true", "expected a map"),
        ("kubernetes: {clusters: []}", "this is empty"),
        ("kubernetes: {webhooks: }", "this is empty"),
        ("kubernetes: {webhooks: true}", "`guard` or `open`"),
        ("kubernetes: {webhook: open}", "`webhooks`"),
    ] {
        assert_refused(&with_settings(settings), words);
    }
}
