//! The keys `connections` and `teams`. What a team's own files may hold is in `pass/teams.rs`.

use std::fs;

use super::{HEAD, assert_refused, repository_file, understood};
use crate::harness::Nodegate;

/// A configuration with the one connection `c`. `changes` are lines that replace or add keys.
fn with_connection(changes: &str) -> String {
    let base = "{from: {node_group: web}, to: {security_group: db}, ports: 5432}";
    format!("{HEAD}connections:\n  c:\n    <<: {base}\n    {}\n", changes.replace('\n', "\n    "))
}

fn with_teams(teams: &str) -> String {
    format!("{HEAD}kubernetes: {{}}\nteams: {{{teams}}}\n")
}

#[test]
fn a_connection_that_could_be_read_two_ways_is_refused() {
    for (changes, words) in [
        ("to: {security_group: db, cidr_blocks: 10.0.0.0/8}", "exactly one key"),
        ("to: {node_group: []}", "this is empty"),
        ("to: {node_group: [all, db]}", "`all` alone"),
        ("to: {cidr_blocks: sg-12345}", "is not a network"),
        ("to: {cidr_blocks: $nobody}", "no set named"),
        ("from: {cidr_blocks: 10.0.0.0/8}", "neither end is a node group"),
        ("ports: null", "need ports"),
        ("protocol: all", "has no ports"),
        ("cluster: []", "this is empty"),
        ("expires:", "this is empty"),
        ("type: ingress", "unknown key"),
        ("description: a & b", "&"),
    ] {
        assert_refused(&with_connection(changes), words);
    }
}

#[test]
fn a_rule_may_not_take_the_name_of_a_connections_rule() {
    let rule = "{node_group: all, type: ingress, protocol: all, self: true}";
    let rules = format!("rules: {{connections/c/egress: {rule}}}");
    assert_refused(&format!("{}{rules}", with_connection("")), "names its own rules");
}

#[test]
fn a_team_needs_its_clusters_and_a_namespace_has_one_team_in_each() {
    let team = |name, clusters| format!("{name}: {{clusters: {clusters}, namespaces: shop}}");
    assert_refused(&with_teams("a: {namespaces: shop}"), "`clusters` is missing");
    assert_refused(&with_teams(&team("A", "prod")), "a team's name");
    assert_refused(&with_teams("a: {clusters: prod, namespaces: shop-*}"), "no globs");
    assert_refused(&format!("{HEAD}teams: {{{}}}", team("a", "prod")), "`kubernetes` key");
    let both = |second| with_teams(&format!("{}, {}", team("a", "prod"), team("b", second)));
    assert_refused(&both("pro*"), "their `clusters` overlap");
    assert_eq!(understood(&both("staging"))["teams"].as_array().unwrap().len(), 2);
}

#[test]
fn the_examples_in_the_two_guides_fit_together() {
    let blocks = |page| -> Vec<String> {
        let text = repository_file(page);
        text.split("```yaml\n").skip(1).map(|it| it.split("```").next().unwrap().into()).collect()
    };
    let config = format!(
        "{}kubernetes: {{}}\ndiscovery: {{nodes: all}}\n",
        blocks("docs/guides/teams.md").concat()
    );
    let nodegate = Nodegate::offline().config(&config);
    nodegate.write("teams/payments/connections.yaml", &blocks("docs/guides/connections.md")[1]);
    nodegate.run(&["validate", "--team", "payments"]).success();
}

#[test]
fn the_charts_definition_is_the_one_that_crd_prints() {
    let path =
        concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/helm/nodegate/files/connection-crd.yaml");
    let printed = Nodegate::offline().run(&["crd"]).success().stdout;
    assert!(printed == fs::read_to_string(path).unwrap(), "stale: run `nodegate crd >{path}`");
}
