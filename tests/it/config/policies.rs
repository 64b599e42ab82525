//! The policy check of `validate`.

use jiff::Timestamp;
use nodegate::config::Sources;
use nodegate::policy;

use super::{HEAD, assert_refused, with_rule, with_settings};
use crate::harness::Nodegate;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Passes,
    Warns,
    Fails,
}
use Verdict::{Fails, Passes, Warns};

#[track_caller]
pub fn verdict(yaml: &str) -> Verdict {
    let (config, _) = Sources::from_text("a", yaml).parse().unwrap();
    let found =
        policy::check(&config, &config.rules, "2030-01-01T00:00:00Z".parse::<Timestamp>().unwrap());
    match (found.error_count(), found.warning_count()) {
        (0, 0) => Passes,
        (0, _) => Warns,
        _ => Fails,
    }
}

#[test]
fn a_platform_teams_file_judges_a_teams_rules_and_shows_the_chain() {
    let nodegate = Nodegate::offline();
    let rule = "{node_group: all, type: ingress, protocol: all, cidr_blocks: $admins}";
    nodegate.write("team/rules.yaml", format!("{HEAD}rules:\n  ssh: {rule}"));
    nodegate.write(
        "team/network.yaml",
        "sets:\n  admins: [10.0.0.0/24, $vpn]\n  vpn:\n  - 192.0.2.0/28",
    );
    nodegate.write("platform.yaml", "policies:\n  private: {ports: 22, allow_only: 10.0.0.0/8}");
    nodegate.run(&["validate", "-c", "team"]).success();

    let args = ["validate", "-c", "team", "-c", "platform.yaml"];
    let chain = "rules.ssh → $admins → $vpn (team/network.yaml:4)";
    nodegate.run(&args).exits(1).says("breaks the policy private (platform.yaml:2)").says(chain);
    assert_eq!(nodegate.run_json(&args).exits(1).says(chain).codes("errors"), ["policy_violation"]);
}

#[test]
fn each_check_judges_each_kind_of_peer() {
    for (rule, policy, expected) in [
        ("cidr_blocks: []\nsource_node_group: a", "allow_only: 192.0.2.0/24", Passes),
        ("cidr_blocks: []\nsource_node_group: a", "deny: true", Fails),
        ("prefix_list_ids: pl-1", "allow_only: 10.0.0.0/8", Warns),
        ("prefix_list_ids: pl-1", "allow_only: 10.0.0.0/9", Fails),
        (
            "cidr_blocks: []\nprefix_list_ids: pl-1",
            "allow_only: 10.0.0.0/8, require_description: true",
            Fails,
        ),
        ("ipv6_cidr_blocks: '::/0'", "allow_only: 0.0.0.0/0", Fails),
        ("description: ' '", "require_description: true", Fails),
        ("description: a", "require_description: true", Passes),
        ("description: a", "deny: true, severity: warn", Warns),
        ("expires: 2029-12-31", "deny: true", Passes),
    ] {
        let yaml = format!("{}policies: {{p: {{{policy}}}}}", with_rule(rule));
        assert_eq!(verdict(&yaml), expected, "{yaml}");
    }
}

#[test]
fn selectors_fail_a_rule_only_where_that_is_known_without_aws() {
    for (rule, policy, expected) in [
        ("node_group: all", "node_group: db", Fails),
        ("node_group: db-1", "node_group: db-*", Fails),
        ("node_group: db-a*", "node_group: db-*", Fails),
        ("node_group: all", "node_group: db-*", Warns),
        ("node_group: db-*", "node_group: '*-spot'", Warns),
        ("node_group: web-*", "node_group: db-*", Passes),
        ("node_group: web", "node_group: db", Passes),
        ("node_group: web\nallow_shared: true", "node_group: db", Warns),
        ("except: db", "node_group: db", Passes),
        ("node_group: all", "except: bastion", Fails),
        ("node_group: bastion-*", "except: bastion*", Passes),
        ("node_group: a*", "except: 'a?'", Warns),
        ("labels: {a: b}", "labels: {a: b}", Fails),
        ("labels: {a: c}", "labels: {a: b}", Passes),
        ("node_group: all", "labels: {a: b}", Warns),
        ("node_group: all", "cluster: pro*", Fails),
        ("node_group: all", "cluster: staging-*", Passes),
        ("node_group: all", "region: '*'", Fails),
        ("node_group: all", "region: eu-west-1", Warns),
        ("region: eu-west-1", "region: eu-*", Fails),
        ("region: us-east-1", "region: eu-*", Passes),
        ("node_group: all", "account: 111111111111", Warns),
        ("account: 111111111111", "account: 111111111111", Fails),
        ("account: 222222222222", "account: 111111111111", Passes),
        ("organizational_unit: Root/A", "organizational_unit: Root/A", Fails),
        ("organizational_unit: Root/A", "organizational_unit: ou-a-b", Warns),
    ] {
        let yaml = format!("{}policies: {{p: {{deny: true, {policy}}}}}", with_rule(rule));
        assert_eq!(verdict(&yaml), expected, "{yaml}");
    }
}

#[test]
fn a_blank_port_or_direction_never_makes_a_policy_or_a_keep_apply_to_everything() {
    for blank in ["ports: ", "ports: []", "type: "] {
        let policy = format!("policies: {{a: {{deny: true, enforce: true, {blank}}}}}");
        assert_refused(&with_settings(&policy), "this is empty");
        let keep = format!("exclusive: {{ingress: true, keep: {{protocol: tcp, {blank}}}}}");
        assert_refused(&with_settings(&keep), "this is empty");
    }
}
