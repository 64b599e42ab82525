//! YAML's own features and traps.

use serde_json::json;

use super::{HEAD, assert_refused, understood, with_rule, with_settings};

#[test]
fn merges_chain_with_own_keys_first_and_then_the_earlier_map() {
    let yaml = format!(
        "{HEAD}x-a: &a {{node_group: all, type: egress, ports: 1}}\n\
         x-b: &b {{<<: *a, protocol: udp, ports: 2}}\nx-c: &c {{protocol: tcp, self: true}}\n\
         rules: {{r: {{type: ingress, <<: [*b, *c]}}}}"
    );
    let rule = &understood(&yaml)["rules"][0];
    assert_eq!([&rule["type"], &rule["traffic"]], [&json!("ingress"), &json!(["udp 2"])]);
}

/// The parser alone would make `*a` stand for 0.0.0.0/0 here.
#[test]
fn an_anchor_defined_twice_is_refused_in_any_position() {
    for second in [
        "x-2: &a 10.1.0.0/16",
        "x-2: [it's, &a b]",
        "x-2: {\"k\":&a b}",
        "x-2:\n- text: |\n    it's\n  k: &a b",
        "x-2:\n  text: |\n  k: &a b",
        "x-2: a\n  \"b\n&a x-3: c",
        "x-2: !!str &a b",
    ] {
        let anchors = format!("x-1: &a 10.0.0.0/8\n{second}\nx-4: &b 0.0.0.0/0\n");
        assert_refused(&(anchors + &with_rule("cidr_blocks: *a")), "`&a` is defined twice");
    }
}

#[test]
fn what_only_looks_like_an_anchor_or_a_bracket_is_text() {
    let brackets = "[".repeat(100);
    for text in [
        "# &a %",
        "x-2: R &a %",
        "x-2: R\n  &a %",
        "x-2: 'it''s &a %'",
        "x-2: \"\\\" &a %\"",
        "x-2: |\n  &a %\n\n   &a",
        "x-2:\n- >-\n &a %",
        "x-2: |1\n   b\n &a %",
        "---\nx-2: &a b",
    ] {
        understood(&with_settings(&format!("x-1: &a b\n{}", text.replace('%', &brackets))));
    }
}

#[test]
fn syntax_errors_name_their_cause() {
    assert_refused(&with_settings("paused: *-eu"), "glob that starts with `*` in quotes");
    assert_refused(&with_settings("limits:\n\tmax_revokes: 1"), "not tabs");
    assert_refused(&with_settings("paused: [a\n---\nb"), "not valid YAML");
    assert_refused(&with_settings("x-a: {<<: text}"), "only maps can be merged");
    assert_refused(&with_settings("x-a: &a [*a]"), "64 levels");
    assert_refused(&with_rule("ports: 22\n'ports': 23"), "`ports` is given twice");
}

#[test]
fn a_line_separator_cannot_hide_a_key_in_a_comment() {
    for separator in ['\u{85}', '\u{2028}', '\u{2029}'] {
        let yaml = with_rule(&format!("# harmless{separator}    cidr_blocks: 0.0.0.0/0"));
        assert_refused(&yaml, "invisible character");
    }
}
