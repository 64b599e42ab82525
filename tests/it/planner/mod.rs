//! The planner by itself: each file in `scenes/` is a snapshot and a configuration, and its plan
//! lies beside it. `INSTA_UPDATE=always cargo test planner` rewrites the plans.

mod effect;
mod reach;
mod scene;

use std::fmt::Write;
use std::sync::Arc;

use jiff::Timestamp;
use nodegate::config::Sources;
use nodegate::plan::planners::Expire;
use nodegate::plan::{Finished, Intent, Memory, Next, Rounds};

const NOW: &str = "2030-01-01T12:00:00Z";

#[test]
fn each_scene_has_the_plan_that_lies_beside_it() {
    insta::glob!("scenes/*.txt", |path| {
        let text = std::fs::read_to_string(path).unwrap();
        let (world, yaml) = text.split_once("\n---\n").expect("a line of --- before the rules");
        let finished = dry_run(world, yaml, &Intent::default());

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
fn a_pass_for_expiries_leaves_a_rule_that_is_declared_for_a_node_group_which_its_cache_lacks() {
    let world = "layout console
        group sg-cluster
          ingress tcp 22 10.1.0.0/16 us/grant=grant:2030-01-01T11:00:00Z
          ingress tcp 23 10.1.0.0/16 us/grant=grant:2030-01-01T11:00:00Z";
    let rules = "rules: {ssh: {node_group: all, type: ingress, protocol: tcp, ports: 22, cidr_blocks: 10.1.0.0/16}}\n";
    let finished =
        dry_run(world, rules, &Intent { planner: Arc::new(Expire), ..Intent::default() });
    let closed: Vec<_> = finished
        .changes
        .iter()
        .map(|change| change.rule.as_ref().unwrap().permission.to_string())
        .collect();
    assert_eq!(closed, ["ingress tcp 23 from 10.1.0.0/16"]);
}

fn dry_run(world: &str, yaml: &str, intent: &Intent) -> Finished {
    let yaml = format!("{yaml}owner: us\nclusters: prod\n");
    let config = match Sources::from_text("nodegate.yaml", &yaml).parse() {
        Ok((config, _)) => config,
        Err(errors) => panic!("{}", errors.render()),
    };
    let memory = Memory::default();
    let mut rounds = Rounds::new(&config, intent, &memory, scene::snapshot(world), true);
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
        let fix = finding.fix.iter().map(|fix| format!("fix: {fix}"));
        for text in [head].into_iter().chain(rules.chain(fix).map(|it| format!("  {it}"))) {
            let options = textwrap::Options::new(100).subsequent_indent("    ");
            let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
            writeln!(out, "{}", textwrap::fill(&text, options)).unwrap();
        }
    }
    out
}
