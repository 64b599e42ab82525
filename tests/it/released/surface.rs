//! Commands, flags, keys, JSON fields, codes, exit codes, routes, metrics and chart values.

use nodegate::model::Code;
use serde_json::Value;

use super::{FIRST, RELEASES, lacks};
use crate::daemon::Daemon;
use crate::harness::Nodegate;

/// Whether the upgrade guide says that it has gone.
fn is_withdrawn(name: &str) -> bool {
    ["--pod-identity", "machines_unread"].contains(&name)
        && include_str!("../../../docs/upgrading.md").contains(&format!("`{name}`"))
}

/// One of the lists in `names.json`, of every release.
fn names(list: &str) -> Vec<String> {
    let lists = RELEASES.map(|release| release.json("names.json")[list].take());
    lists.iter().flat_map(texts).map(String::from).collect()
}

fn texts(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect()
}

#[test]
fn each_command_exits_as_it_did_and_its_json_has_all_that_it_had() {
    let commands = RELEASES.map(|release| (release, release.json("commands.json")));
    for (release, (line, then)) in commands
        .iter()
        .flat_map(|(release, all)| all.as_object().unwrap().iter().map(move |it| (release, it)))
    {
        let (_sim, nodegate) = release.fleet();
        let now = nodegate.run_json(&line.split(' ').collect::<Vec<_>>());
        if line.starts_with("import --live") {
            // A corrected result. The release spread the rules of `db` over its nodes and its pods,
            // and said nothing. No file gives that, so a pass with this one adds rules.
            let (then, json) = (then["json"].as_object().unwrap(), now.json());
            assert!(then.keys().all(|key| json.get(key).is_some()), "{now}");
            now.exits(1).says("a pass with the result would authorize ingress tcp 5432");
            continue;
        }
        let mut expected = then["json"].clone();
        // A corrected result. The release gave a declared rule's description as the reason of a grant on that rule.
        if let Some(reason) = expected.pointer_mut("/grants/1/reason").filter(|it| *it == "SSH") {
            *reason = Value::Null;
        }
        assert_eq!(now.code.map(i64::from), then["exit"].as_i64(), "{line}\n{now}");
        assert_eq!(lacks(&expected, &now.json()), None, "{line}\n{now}");
    }
}

#[test]
fn every_flag_and_variable_is_still_offered() {
    let nodegate = Nodegate::offline();
    let names = RELEASES.map(|release| release.json("names.json"));
    for (line, words) in names.iter().flat_map(|names| names["help"].as_object().unwrap()) {
        let help = nodegate.run(&line.split(' ').collect::<Vec<_>>()).success().stdout;
        let now: Vec<_> = help.split([' ', '\n', ',', '=']).collect();
        for word in texts(words) {
            assert!(now.contains(&word) || is_withdrawn(word), "`nodegate {line}` lacks {word}");
        }
    }
}

#[test]
fn every_key_of_the_configuration_is_still_known() {
    let schema = Nodegate::offline().run(&["schema"]).success().json();
    for key in &names("keys") {
        assert!(schema.pointer(key).is_some(), "{key}");
    }
}

#[test]
fn every_code_of_a_finding_still_exists() {
    for code in &names("codes") {
        assert!(Code::ALL.iter().any(|it| it.as_str() == code) || is_withdrawn(code), "{code}");
    }
}

#[test]
fn every_route_answers_and_every_metric_has_the_labels_that_it_had() {
    let (_sim, nodegate) = FIRST.fleet();
    let daemon = Daemon::start(&nodegate, &["--config=edited.yaml", "--dry-run"]);
    daemon.wait_until("it has judged the names", || daemon.metric("nodegate_errors").is_some());
    for route in &names("routes") {
        assert_eq!(daemon.request("GET", route).0, 200, "{route}");
    }
    // Without the labels' values: `nodegate_held{account=,region=,cluster=,code=}`.
    let shape = |line: &str| line.split(' ').next().unwrap().split('"').step_by(2).collect();
    let now: Vec<String> = daemon.request("GET", "/metrics").1.lines().map(shape).collect();
    for metric in &names("metrics") {
        assert!(now.iter().any(|it| it == metric), "{metric}");
    }
}

#[test]
fn the_charts_values_keep_their_names_and_defaults() {
    let read = |yaml: &str| serde_yaml::from_str::<Value>(yaml).unwrap();
    let now = read(include_str!("../../../deploy/helm/nodegate/values.yaml"));
    for release in RELEASES {
        assert_eq!(lacks(&read(&release.file("values.yaml")), &now), None);
    }
}
