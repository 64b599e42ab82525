//! `nodegate import`, through the real binary.

mod ansible;
mod built_in;
mod evidence;
mod input;
mod live;
mod order;
mod state;
mod terraform;

use nodegate::config::{PeerSpec, Rule, Sources};

use crate::harness::{Nodegate, Output};

/// Writes the files, and imports them in that order.
fn import(files: &[(&str, &str)], flags: &[&str]) -> Output {
    let nodegate = Nodegate::offline();
    let mut args = vec!["import"];
    for (name, text) in files {
        nodegate.write(name, text);
        args.push(name);
    }
    nodegate.run(&[&args, flags].concat())
}

/// What the printed configuration means, a line for each rule in the order of their names:
/// `ssh: ingress tcp 22 <> 10.0.0.0/8 @ all`.
#[track_caller]
fn rules(output: &Output) -> Vec<String> {
    let (config, _) = Sources::from_text("stdout", &output.stdout).parse().unwrap();
    config.rules.iter().map(meaning).collect()
}

fn meaning(rule: &Rule) -> String {
    let peer = |peer: &PeerSpec| match peer {
        PeerSpec::Fixed { peer, account: None } => peer.to_string(),
        PeerSpec::Fixed { peer, account: Some(account) } => format!("{account}/{peer}"),
        PeerSpec::GroupName(name) => format!("name:{name}"),
        PeerSpec::NodeGroup { pattern: name, .. } => format!("nodes:{name}"),
        spec @ (PeerSpec::ControlPlane | PeerSpec::PrefixListName(_)) => spec.to_string(),
        PeerSpec::SelfGroup => "self".into(),
        PeerSpec::ClusterGroup => "cluster".into(),
    };
    let mut peers: Vec<_> = rule.peers.iter().map(|it| peer(&it.spec)).collect();
    peers.sort();
    let traffic: Vec<_> = rule.traffic.iter().map(ToString::to_string).collect();
    let scope = &rule.scope;
    let mut place: Vec<_> = scope.node_groups.iter().map(ToString::to_string).collect();
    place.extend(scope.groups.iter().map(|name| format!("group:{name}")));
    place.extend(place.is_empty().then(|| "all".into()));
    place.extend(scope.except.iter().map(|name| format!("-{name}")));
    place.extend(scope.clusters.iter().map(|name| format!("in {name}")));
    place.extend(scope.regions.iter().map(|name| format!("in {name}")));
    place.extend(rule.allow_shared.then(|| "shared".into()));
    let Rule { name, direction, .. } = rule;
    format!(
        "{name}: {direction} {} <> {} @ {}",
        traffic.join(", "),
        peers.join(" "),
        place.join(" ")
    )
}

/// The messages in a JSON result's `errors` or `warnings`.
fn messages(output: &Output, list: &str) -> Vec<String> {
    let json = output.json();
    json[list].as_array().unwrap().iter().map(|it| it["message"].as_str().unwrap().into()).collect()
}

/// The text with its line breaks and indentation as single spaces, so that wrapping does not matter.
fn unwrapped(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_reports(output: &Output, words: &str) {
    assert!(unwrapped(&output.stderr).contains(words), "expected `{words}`\n{output}");
}

/// A variable file with one rule for all node groups, TCP 22 unless `keys` says otherwise.
fn one_rule(keys: &str) -> String {
    let usual =
        r#"node_group = "all", type = "ingress", protocol = "tcp", from_port = 22, to_port = 22"#;
    format!("additional_nodegroup_sg_rules = {{ it = merge({{ {usual} }}, {{ {keys} }}) }}\n")
}
