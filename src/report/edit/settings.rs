//! The settings that an edit changes, where no write in today's plan shows the change.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use crate::config::{Config, DeclaredPeer, Rule};
use crate::model::text::count;
use crate::model::{HeldRule, LiveRule, Peer, Permission, Target};
use crate::report::{ClusterReport, Report};

#[derive(Serialize)]
pub struct Setting {
    /// Such as `limits.protect_egress` or `rules.vendor.expires`.
    pub setting: String,
    pub from: Value,
    pub to: Value,
    /// Why the change deserves a reviewer's attention.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// The rules that stay open with nothing to manage them, because their cluster is dropped or the owner changes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stranded: Vec<HeldRule>,
}

pub(super) fn changed(base: &Config, config: &Config, edit: &Report) -> Vec<Setting> {
    let mut paths = Vec::new();
    differences(&[], &by_name(base), &by_name(config), &mut paths);
    // If the plan's changes already show an edited rule, only its `expires`, `allow_shared` and `adopt` are listed.
    let is_shown = |name: &str| {
        let changed = || edit.changes().filter_map(|change| change.rule.as_ref());
        let mut versions =
            base.rules.iter().chain(&config.rules).filter(|rule| &*rule.name == name);
        versions.any(|rule| changed().any(|change| seems_to_declare(rule, &change.permission)))
    };
    let setting = |(path, from, to): (Vec<String>, Value, Value)| {
        let segments: Vec<_> = path.iter().map(String::as_str).collect();
        let note = match segments[..] {
            ["rules", _, "expires"] if to.is_null() => Some("it no longer expires"),
            ["rules", _, "expires"] => (!from.is_null() && from.as_str() < to.as_str())
                .then_some("it stays open for longer"),
            ["rules", _, "allow_shared" | "adopt"] => None,
            ["rules", name, ..] if is_shown(name) => return None,
            ["limits", "protect_egress" | "protect_lifelines"] => {
                (to == false).then_some("a guard is turned off")
            }
            ["limits", "max_revokes" | "max_revoke_share" | "max_grant_seconds"] => {
                (from.as_f64() < to.as_f64()).then_some("a guard is loosened")
            }
            ["kubernetes"] => to.is_null().then_some("webhooks are no longer guarded"),
            ["policies", _] => to.is_null().then_some("a policy is removed"),
            _ => None,
        };
        Some(Setting {
            setting: path.join("."),
            from,
            to,
            note: note.map(Into::into),
            stranded: Vec::new(),
        })
    };
    paths.into_iter().filter_map(setting).collect()
}

/// Whether the permission seems to come from the rule: it has one of the rule's ports and, if its peer is a
/// network, one of its networks. A wrong guess affects only what is printed.
fn seems_to_declare(rule: &Rule, permission: &Permission) -> bool {
    let is_a_network = matches!(permission.peer, Peer::Network(_));
    let is_its_peer = |peer: &DeclaredPeer| {
        peer.spec.fixed().map_or(!is_a_network, |fixed| *fixed == permission.peer)
    };
    rule.direction == permission.direction
        && rule.traffic.contains(&permission.traffic)
        && rule.peers.iter().any(is_its_peer)
}

pub(super) fn dropped(base: &Config, target: &Target, cluster: &ClusterReport) -> Setting {
    let (stranded, note) = stranded(base, cluster, "nodegate release");
    Setting {
        setting: "cluster".into(),
        from: format!("{} ({target})", cluster.name).into(),
        to: Value::Null,
        note: Some(note),
        stranded,
    }
}

/// Reports a change of `owner` in a cluster that both configurations select.
pub(super) fn new_owner(
    base: &Config,
    config: &Config,
    target: &Target,
    cluster: &ClusterReport,
) -> Setting {
    let command = format!("nodegate release --to {}", config.owner);
    let (stranded, note) = stranded(base, cluster, &command);
    Setting {
        setting: "owner".into(),
        from: base.owner.as_str().into(),
        to: config.owner.as_str().into(),
        note: Some(format!("the owner changes in cluster {} ({target}); {note}", cluster.name)),
        stranded,
    }
}

/// The rules that the base's owner has in the cluster, and a note on what happens to them. `command` is the one
/// that releases them.
fn stranded(base: &Config, cluster: &ClusterReport, command: &str) -> (Vec<HeldRule>, String) {
    let is_ours = |rule: &&LiveRule| {
        rule.tags.claims().any(|(claimant, _)| {
            claimant.owner == base.owner.as_str() && claimant.is_for(&cluster.name)
        })
    };
    let rules = cluster
        .state
        .iter()
        .flat_map(|state| state.snapshot.rules.values())
        .flat_map(|rules| rules.iter());
    let stranded: Vec<HeldRule> = rules.filter(is_ours).map(Into::into).collect();
    let note = match cluster.state {
        None => "the cluster could not be read; any rules in it stay open".into(),
        Some(_) if stranded.is_empty() => format!("`{}` has no rules in it", base.owner),
        Some(_) => format!(
            "this strands {} of `{}`, left open until `{command}` is run with the old file",
            count(stranded.len(), "rule"),
            base.owner
        ),
    };
    (stranded, note)
}

/// The configuration as JSON, with each list of named things turned into an object, so that they compare by name.
fn by_name(config: &Config) -> Value {
    let mut all = config.describe();
    for list in ["rules", "policies", "teams"] {
        let items = all[list].as_array().into_iter().flatten().cloned();
        let named: BTreeMap<_, _> = items
            .filter_map(|mut item| {
                Some((item.as_object_mut()?.shift_remove("name")?.as_str()?.to_owned(), item))
            })
            .collect();
        all[list] = named.into_iter().collect();
    }
    all
}

/// Adds the path, old value and new value of each difference to `found`.
fn differences(
    path: &[String],
    from: &Value,
    to: &Value,
    found: &mut Vec<(Vec<String>, Value, Value)>,
) {
    match (from.as_object(), to.as_object()) {
        (Some(old), Some(new)) => {
            for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                differences(
                    &[path, std::slice::from_ref(key)].concat(),
                    &from[key],
                    &to[key],
                    found,
                );
            }
        }
        _ if from != to => found.push((path.into(), from.clone(), to.clone())),
        _ => {}
    }
}
