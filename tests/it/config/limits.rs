//! Input past the limits is refused, and input just within them is not.

use serde_json::json;

use super::{HEAD, understood, with_rule, with_settings};
use crate::harness::Nodegate;

fn repeated(times: usize, item: impl Fn(usize) -> String) -> String {
    (0..times).map(item).collect::<Vec<_>>().concat()
}

fn hosts(number: usize) -> String {
    repeated(number, |n| format!("10.0.{}.{},", n / 256, n % 256))
}

#[track_caller]
fn assert_past_limit(yaml: &str, limit: &str) {
    Nodegate::offline().config(yaml).run(&["validate"]).exits(1).says(limit);
}

#[test]
fn size_is_limited_over_all_files_and_with_aliases_expanded() {
    let nodegate = Nodegate::offline();
    for name in ["a.yaml", "b.yaml"] {
        nodegate.write(name, "#".repeat((4 << 20) + 1));
    }
    nodegate.run(&["validate", "-c", "."]).exits(1).says("limit of 8 MiB");

    let aliases = format!("x-a: &a {}\nx-b: [{}]", "a".repeat(10_000), "*a,".repeat(1000));
    assert_past_limit(&with_settings(&aliases), "limit of 8 MiB");
    assert_past_limit(&format!("x-a: &a 1.{}", "0".repeat(100)), "number is too long");
    assert_past_limit("%TAG !a! b\n---\na: b", "`%TAG` is not supported");
}

#[test]
fn the_number_of_values_is_limited() {
    let doubling = repeated(40, |n| format!("x-{}: &a{0} [*a{n}, *a{n}]\n", n + 1));
    assert_past_limit(&format!("x-0: &a0 []\n{doubling}"), "1000000 keys and values");
    assert_past_limit(&format!("[{}]", "a,".repeat(1_100_000)), "1000000 keys and values");
}

#[test]
fn nesting_is_limited_to_64_levels() {
    let nested =
        |levels| with_settings(&format!("x-a: {}{}", "[".repeat(levels), "]".repeat(levels)));
    understood(&nested(63));
    assert_past_limit(&nested(64), "64 levels");
    for opener in ["{a: ", "- ", "? ", "[\"]\", ", "[ #]\n"] {
        assert_past_limit(&opener.repeat(100_000), "64 levels");
    }
    let aliases = repeated(70, |n| format!("x-{}: &a{0} [*a{n}]\n", n + 1));
    assert_past_limit(&format!("x-0: &a0 []\n{aliases}"), "64 levels");
    let sets = repeated(5000, |n| format!("  s{n}: $s{}\n", n + 1));
    assert_past_limit(&with_settings(&format!("sets:\n{sets}  s5000: []")), "64 levels");
}

#[test]
fn the_numbers_of_rules_and_policies_are_limited() {
    let named = |number| repeated(number, |n| format!("  r{n}: {{}}\n"));
    assert_past_limit(&format!("{HEAD}rules:\n{}", named(20_001)), "limit of 20000");
    assert_past_limit(&with_settings(&format!("policies:\n{}", named(1001))), "limit of 1000");
}

#[test]
fn a_rule_is_limited_to_5000_permissions() {
    let rule = |peers| with_rule(&format!("ports: [1, 2]\ncidr_blocks: [{}]", hosts(peers)));
    understood(&rule(2500));
    assert_past_limit(&rule(2501), "limit of 5000 permissions");
    assert_past_limit(&rule(5001), "limit of 5000 permissions");
}

#[test]
fn sets_cannot_multiply_without_bound() {
    let sets = repeated(30, |n| format!("  a{n}: [$a{0}, $b{0}]\n  b{n}: [$a{0}, $b{0}]\n", n + 1));
    let yaml = with_rule("cidr_blocks: $a0") + &format!("sets:\n{sets}  a30: 10.0.0.1\n  b30: []");
    assert_eq!(understood(&yaml)["rules"][0]["peers"], json!(["10.0.0.1/32"]));

    let rule = "{node_group: all, type: egress, protocol: all, cidr_blocks: $s}";
    let rules = repeated(101, |n| format!("  r{n}: {rule}\n"));
    assert_past_limit(
        &format!("{HEAD}sets: {{s: [{}]}}\nrules:\n{rules}", hosts(5000)),
        "500000 peers",
    );
}
