//! The files in `config/`, and the examples in the reference.

use std::fs;

use serde_json::json;

use super::{HEAD, repository_file, understood, with_rule};
use crate::harness::Nodegate;

/// The name and text of each file in `config/`.
pub fn all() -> Vec<(String, String)> {
    let entries = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/config")).unwrap();
    let entries = entries.filter(|it| it.as_ref().unwrap().path().is_file());
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let files: Vec<_> =
        names.map(|name| (name.clone(), repository_file(&format!("config/{name}")))).collect();
    assert!(files.len() >= 6);
    files
}

fn with_starter_policies(yaml: &str) -> Nodegate {
    let nodegate = Nodegate::offline().config(yaml);
    nodegate.write("policies.yaml", repository_file("config/policies.yaml"));
    nodegate.write("teams/shop.yaml", repository_file("config/teams/shop.yaml"));
    nodegate
}

#[test]
fn every_example_is_valid_and_passes_the_starter_policies() {
    for (name, text) in all().iter().filter(|(name, _)| name != "policies.yaml") {
        let output = with_starter_policies(text).run_json(&["validate", "-c", "."]).success();
        assert!(!output.codes("warnings").contains(&"policy_violation".into()), "{name}: {output}");
    }
}

#[test]
fn the_starter_policies_refuse_ssh_from_anywhere() {
    let nodegate = with_starter_policies(&with_rule("ipv6_cidr_blocks: '::/0'"));
    nodegate.run(&["validate", "-c", "."]).exits(1).says("admin-ports-stay-private");
}

#[test]
fn a_file_of_policies_by_itself_asks_for_a_configuration_to_join() {
    with_starter_policies("")
        .run(&["validate", "-c", "policies.yaml"])
        .exits(1)
        .says("a second `--config`");
}

#[test]
fn the_first_example_means_what_it_says() {
    let read = understood(&repository_file("config/nodegate.yaml"));
    let rules = read["rules"].as_array().unwrap().iter();
    let rules: Vec<_> =
        rules.map(|it| json!([it["selectors"], it["traffic"], it["peers"]])).collect();
    assert_eq!(
        rules,
        [
            json!([{"node_group": ["default"]}, ["tcp 5432"], ["sg-12345"]]),
            json!([{}, ["tcp 22"], ["10.60.192.0/28"]]),
        ]
    );
}

#[test]
fn the_examples_in_the_manual_are_valid() {
    let pages = [
        "reference/configuration",
        "reference/policies",
        "guides/blue-green",
        "guides/one-node-group",
        "guides/lock-down-egress",
        "guides/many-accounts",
        "guides/handle-a-hold",
        "guides/read-kubernetes",
    ];
    let text = pages.map(|page| repository_file(&format!("docs/{page}.md"))).concat();
    assert!(text.contains("```yaml\n"));
    for block in text.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap()) {
        let head = if block.contains("owner:") { "" } else { HEAD };
        understood(&format!("{head}{block}---\nrules: {{}}"));
    }
}
