//! Finding files, and joining them.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use super::{HEAD, with_rule};
use crate::harness::Nodegate;

const RULE: &str = "{node_group: all, type: egress, protocol: all, cidr_blocks: $vpc}";

#[test]
fn a_folder_joins_its_yaml_and_json_files_and_no_others() {
    let nodegate = Nodegate::offline();
    nodegate.write("conf/a.yaml", format!("{HEAD}---\nrules: {{a: {RULE}}}"));
    nodegate.write("conf/b.YML", format!("additional_nodegroup_sg_rules: {{b: {RULE}}}"));
    nodegate.write("conf/c.json", "{\n\t\"sets\": {\"vpc\": [\"10.0.0.0\\/16\"]}\n}");
    for other in ["conf/.a.yaml", "conf/a.yaml~", "conf/README.md", "conf/old.yaml/a.yaml"] {
        nodegate.write(other, "not: [valid");
    }
    let result = nodegate.run_json(&["validate", "--config", "conf"]).success().json();
    assert_eq!(result["files"], json!(["conf/a.yaml", "conf/b.YML", "conf/c.json"]));
    let rules = &result["configuration"]["rules"];
    assert_eq!([&rules[0]["name"], &rules[1]["name"]], ["a", "b"]);
    assert_eq!(rules[1]["peers"], json!(["10.0.0.0/16"]));
}

#[test]
fn a_mounted_config_map_is_read_once_and_a_broken_link_is_an_error() {
    let nodegate = Nodegate::offline();
    let real = nodegate.write("conf/..2030_01_31/nodegate.yaml", with_rule("ports: 22"));
    let folder = nodegate.folder().join("conf");
    symlink("..2030_01_31", folder.join("..data")).unwrap();
    symlink("..data/nodegate.yaml", folder.join("nodegate.yaml")).unwrap();
    let result = nodegate.run_json(&["validate", "-c", "conf"]).success().json();
    assert_eq!(result["files"], json!(["conf/nodegate.yaml"]));

    fs::remove_file(real).unwrap();
    nodegate.run(&["validate", "-c", "conf"]).exits(1).says("could not read conf/nodegate.yaml");
}

#[test]
fn a_file_that_is_named_twice_counts_once() {
    let nodegate = Nodegate::offline().config(&with_rule("ports: 22"));
    let args = ["validate", "-c", "nodegate.yaml", "-c", "./nodegate.yaml", "-c", "."];
    assert_eq!(
        nodegate.run(&args).success().stdout,
        "Valid: 1 rule with 1 permission (nodegate.yaml)\n"
    );
}

#[test]
fn a_name_or_setting_in_two_files_is_an_error_that_shows_both() {
    let nodegate = Nodegate::offline().config(&with_rule("ports: 22"));
    nodegate.write("other.yaml", "owner: other\nrules:\n  r: {}");
    nodegate
        .run_json(&["validate", "-c", "."])
        .exits(1)
        .says("other.yaml:1: `owner` is given twice (also here: ./nodegate.yaml:1)")
        .says("other.yaml:3: rules: `r` is given twice (also here: ./nodegate.yaml:4)");
}

#[test]
fn a_missing_path_an_empty_folder_and_an_empty_file_are_errors() {
    let nodegate = Nodegate::offline().config(&with_rule("ports: 22"));
    nodegate.write("none/README.md", "");
    nodegate.write("empty.yaml", "");
    nodegate.write("slip/a.yaml", "sets: {}");
    nodegate.write("slip/b.yam", "sets: {}");
    for (path, words) in [
        ("nowhere.yaml", "could not read nowhere.yaml"),
        ("none", "has no .yaml, .yml or .json file"),
        ("empty.yaml", "empty.yaml: the file is empty"),
        ("slip", "slip/b.yam would be skipped"),
    ] {
        nodegate.run(&["validate", "-c", "nodegate.yaml", "-c", path]).exits(1).says(words);
    }
}

#[test]
fn a_syntax_error_ends_its_file_and_no_other() {
    let nodegate = Nodegate::offline();
    nodegate.write("a.yaml", format!("{HEAD}sets: {{vpc: ["));
    nodegate.write("b.yaml", format!("rules: {{b: {RULE}}}\nattach: maybe"));
    let output = nodegate.run_json(&["validate", "-c", "."]).exits(1);
    assert_eq!(output.says("not valid YAML").says("`maybe`").codes("errors").len(), 2);
}

#[test]
fn validate_warns_of_a_rule_that_can_never_be_in_place() {
    for (changes, words) in [
        ("expires: 2020-01-01", "expired at 2020-01-01T00:00:00Z"),
        ("cluster: prd", "names the cluster prd"),
        ("region: eu-*", "none of the regions in `regions`"),
    ] {
        let nodegate = Nodegate::offline().config(&(with_rule(changes) + "regions: us-east-1"));
        nodegate.run(&["validate"]).success().says(words).says("1 warning");
    }
}

#[test]
fn a_file_that_ends_after_a_key_is_refused_though_another_file_has_that_key() {
    let nodegate = Nodegate::offline().config(&with_rule("ports: 22"));
    for key in ["rules", "additional_nodegroup_sg_rules", "policies"] {
        nodegate.write("team.yaml", format!("{key}:\n"));
        nodegate.run(&["validate", "-c", "."]).exits(1).says("this is empty").says("team.yaml:1");
    }
}
