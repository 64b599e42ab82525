//! The planner by itself: each file in `scenes/` is a snapshot and a configuration, and its plan
//! lies beside it. `INSTA_UPDATE=always cargo test planner` rewrites the plans.

mod effect;
mod reach;
mod replay;
mod scene;

use std::fmt::Write;
use std::sync::Arc;

use jiff::Timestamp;
use nodegate::config::{Config, Sources};

use nodegate::plan::{Closing, Finished, Intent, Next, Rounds};

const NOW: &str = "2030-01-01T12:00:00Z";

#[test]
fn each_scene_has_the_plan_that_lies_beside_it() {
    insta::glob!("scenes/*.txt", |path| {
        let text = std::fs::read_to_string(path).unwrap();
        let (world, yaml) = text.split_once("\n---\n").expect("a line of --- before the rules");
        let finished = dry_run(world, yaml);

        let mut settings = insta::Settings::clone_current();
        settings.set_snapshot_path("scenes");
        settings.set_prepend_module_to_snapshot(false);
        settings.set_omit_expression(true);
        settings.remove_snapshot_suffix();
        settings.remove_input_file();
        let name = path.file_stem().unwrap().to_str().unwrap();
        settings.bind(|| insta::assert_snapshot!(name, draw(&finished)));
    });
}

#[test]
fn an_expired_rule_waits_for_the_guards_only_if_they_could_hold_it_or_the_file_could_renew_it() {
    let config = config(
        "rules: {ssh: {node_group: all, type: ingress, protocol: tcp, ports: 22, cidr_blocks: 10.1.0.0/16}}\n",
    );
    for (rule, claim, expected) in [
        ("ingress tcp 23", "us/grant=grant", Closing::AtOnce),
        ("ingress tcp 10250", "us/grant=grant", Closing::AtOnce),
        ("egress tcp 443", "us/grant=grant", Closing::AtOnce),
        ("ingress tcp 22", "us/grant=grant", Closing::UnlessAPassKeepsIt),
        ("ingress tcp 23", "us=until", Closing::AtOnce),
        ("ingress tcp 22", "us=until", Closing::ThroughTheGuards),
        ("ingress tcp 10250", "us=until", Closing::ThroughTheGuards),
        ("egress tcp 443", "us=until", Closing::ThroughTheGuards),
    ] {
        let snapshot = scene::snapshot(&format!(
            "layout console\ngroup sg-cluster\n  {rule} 10.1.0.0/16 {claim}:2030-01-01T11:00:00Z"
        ));
        let now = NOW.parse().unwrap();
        let mut rules = snapshot.rules.values().flat_map(|rules| rules.iter());
        let expired = rules.find(|it| it.has_expired(now)).unwrap();
        let closing =
            Closing::of(&config, (&snapshot.target, &snapshot.cluster.name), expired, now);
        assert_eq!(closing, expected, "{rule} {claim}");
    }
}

fn config(yaml: &str) -> Config {
    let yaml = format!("{yaml}owner: us\nclusters: prod\n");
    match Sources::from_text("nodegate.yaml", &yaml).parse() {
        Ok((config, _)) => config,
        Err(errors) => panic!("{}", errors.render()),
    }
}

fn dry_run(world: &str, yaml: &str) -> Finished {
    let (config, snapshot) = (Arc::new(config(yaml)), scene::snapshot(world));
    let mut rounds = Rounds::new(config, Intent::default(), Arc::default(), snapshot, true);
    assert!(matches!(rounds.next(NOW.parse::<Timestamp>().unwrap()), Next::Done));
    rounds.finish(None)
}

fn draw(Finished { changes, findings, .. }: &Finished) -> String {
    let mut out = String::from(if changes.is_empty() { "no changes\n" } else { "" });
    for change in changes {
        writeln!(out, "{change}: {}", change.reason).unwrap();
    }
    for (weight, finding) in findings.weighed() {
        let head = format!("{}[{}]: {}", weight.as_str(), finding.code, finding.message);
        let rules = finding.permissions.iter().map(|it| format!("keeps {}", it.permission));
        let fix = finding
            .fix
            .iter()
            .map(|fix| format!("fix: {fix}"))
            .chain(finding.suggested_rules.clone());
        for text in [head].into_iter().chain(rules.chain(fix).map(|it| format!("  {it}"))) {
            let options = textwrap::Options::new(100).subsequent_indent("    ");
            let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
            writeln!(out, "{}", textwrap::fill(&text, options)).unwrap();
        }
    }
    out
}
