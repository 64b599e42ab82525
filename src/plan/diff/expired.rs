//! Rules on which every claim has run out, and what it takes to close each.

use super::removals::{Cause, Leave, Removal};
use crate::config::{Config, PeerSpec, Rule};
use crate::model::{ClusterName, LiveRule, Permission, Snapshot, Source, Target};
use crate::place::Situation;
use crate::plan::guard;

/// How an expired rule may be closed. It follows from the rule and the configuration alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Closing {
    /// A grant, or a rule that no guard could hold.
    AtOnce,
    /// A pass gets a moment to keep it. It is a grant for a permission that the file may declare too, or a
    /// rule that a webhook may rely on or a team may declare.
    UnlessAPassKeepsIt,
    /// It could be a lifeline, or the file may have extended its time. Only the whole cluster can tell.
    ThroughTheGuards,
}

impl Closing {
    /// For a rule that has expired by `now`.
    pub fn of(
        config: &Config,
        (target, cluster): (&Target, &ClusterName),
        rule: &LiveRule,
        now: jiff::Timestamp,
    ) -> Self {
        let may_be_declared = config.current_rules(now).any(|declared| {
            declared.may_declare(&rule.permission)
                && declared.scope.selects_cluster(target, cluster)
        });
        let is_a_grant = rule.last_to_expire(now).is_some_and(crate::model::Claim::is_grant);
        // Only a pass knows whether a team has moved the time, or another team declares the same.
        let may_be_a_teams =
            config.teams_in(cluster).any(|team| team.bounds.has_traffic(rule.permission.traffic));
        let closing = match (is_a_grant, may_be_declared) {
            (true, true) => Self::UnlessAPassKeepsIt,
            (false, true) => Self::ThroughTheGuards,
            (false, false) if guard::could_hold(&config.limits, &rule.permission) => {
                Self::ThroughTheGuards
            }
            (false, false) if config.reads_kubernetes(cluster) => {
                Self::beside_webhooks(config, &rule.permission)
            }
            (_, false) => Self::AtOnce,
        };
        if may_be_a_teams { closing.max(Self::UnlessAPassKeepsIt) } else { closing }
    }

    /// Only Kubernetes knows the webhooks' ports, so any TCP rule may carry one. A rule that was written for the
    /// control plane most likely does, and opens nothing to anyone else while it waits.
    fn beside_webhooks(config: &Config, permission: &Permission) -> Self {
        let is_for_the_control_plane = |rule: &Rule| {
            rule.may_declare(permission)
                && rule.peers.iter().all(|peer| matches!(peer.spec, PeerSpec::ControlPlane))
        };
        if !guard::could_carry_a_webhook(config, permission) {
            Self::AtOnce
        } else if config.rules.iter().any(is_for_the_control_plane) {
            Self::ThroughTheGuards
        } else {
            Self::UnlessAPassKeepsIt
        }
    }
}

/// The removal of an expired rule, whoever's its claims are.
pub fn removal<'a>(situation: Situation<'a>, rule: &'a LiveRule) -> Removal<'a> {
    let Situation { config, snapshot, now, .. } = situation;
    let source =
        situation.claims(rule).ours().next().map_or(Source::NodeRules, |(source, _)| source);
    let closing = Closing::of(config, (&snapshot.target, &snapshot.cluster.name), rule, now);
    let needs_guards = closing == Closing::ThroughTheGuards;
    Removal::new(rule, source, Cause::Expired { needs_guards }, Leave::Revoke)
}

/// Whether this owner has claimed the rule only for other clusters, which are in its file or still exist. The
/// work on those knows whether the rule is still declared, and whether that cluster lives on it.
pub fn is_another_clusters(config: &Config, snapshot: &Snapshot, rule: &LiveRule) -> bool {
    let claimants = rule.tags.claims().map(|(claimant, _)| claimant);
    let ours: Vec<_> = claimants.filter(|it| it.owner == config.owner.as_str()).collect();
    !ours.iter().any(|it| it.is_for(&snapshot.cluster.name))
        && ours.iter().any(|it| {
            config.clusters.matches(it.cluster)
                || snapshot.listed.iter().any(|name| it.is_for(name))
        })
}
