//! A configuration as normalised JSON, with sets expanded and defaults filled in. `validate` prints
//! it, and the daemon compares it on a reload.

use std::collections::BTreeSet;
use std::fmt::Display;

use serde_json::{Value, json};

use super::{Accounts, Config, Keep, Policy, Rule, Scope, Team, TrafficFilter};
use crate::model::Traffic;

impl Config {
    /// The result has no file names or line numbers, so two ways of writing the same configuration
    /// compare equal.
    pub fn describe(&self) -> Value {
        let Self { exclusive, limits, .. } = self;
        json!({
            "owner": self.owner,
            "clusters": sorted_texts(self.clusters.iter()),
            "regions": self.regions,
            "interval_seconds": self.interval.as_secs_f64(),
            "paused": sorted_texts(self.paused.iter()),
            "attach": self.attach,
            "discovery": {"nodes": self.managed_kinds().collect::<Vec<_>>(), "tags": self.discovery_tags},
            "kubernetes": self.kubernetes.as_ref().map(|kubernetes| json!({
                "clusters": sorted_texts(kubernetes.clusters.iter()),
                "webhooks": if kubernetes.opens_webhooks.is_some() { "open" } else { "guard" },
            })),
            "exclusive": {
                "ingress": exclusive.ingress,
                "egress": exclusive.egress,
                "shared": exclusive.shared,
                "selectors": selectors(&exclusive.scope),
                "keep": exclusive.keep.iter().map(keep).collect::<Value>(),
            },
            "limits": {
                "max_revokes": limits.max_revokes,
                "max_revoke_share": limits.max_revoke_share,
                "protect_egress": limits.protect_egress,
                "protect_lifelines": limits.protect_lifelines,
                "max_grant_seconds": limits.max_grant.as_secs_f64(),
                "rules_per_group": limits.rules_per_group,
                "reserve": limits.reserve,
                "api_rate": limits.api_rate,
            },
            "approve": self.approve,
            "accounts": self.accounts.as_ref().map(accounts),
            "policies": self.policies.iter().map(policy).collect::<Value>(),
            "teams": self.teams.iter().map(team).collect::<Value>(),
            "rules": self.rules.iter().map(rule).collect::<Value>(),
        })
    }

    /// The rules that were added, removed or edited between the two configurations. An edited rule
    /// is listed in both versions. Returns `None` if anything other than rules differs.
    pub fn rules_that_differ<'a>(&'a self, other: &'a Self) -> Option<Vec<&'a Rule>> {
        let settings = |config: &'a Self| {
            let mut described = config.describe();
            described["rules"].take();
            // `describe` leaves out the external id and the sets, and does not show whether
            // `discovery.nodes` was set. The sets matter because a team's connections may use any.
            let external_id = config.accounts.as_ref().map(|accounts| &accounts.external_id);
            let sets = if config.teams.is_empty() { None } else { Some(&config.sets) };
            (described, &config.discovery_nodes, external_id, sets)
        };
        if settings(self) != settings(other) {
            return None;
        }
        let as_text = |declared: &Rule| rule(declared).to_string();
        let only_in = |first: &'a Self, second: &'a Self| {
            let in_second: BTreeSet<_> = second.rules.iter().map(as_text).collect();
            first.rules.iter().filter(move |rule| !in_second.contains(&as_text(rule)))
        };
        Some(only_in(self, other).chain(only_in(other, self)).collect())
    }
}

fn sorted_texts(items: impl IntoIterator<Item = impl Display>) -> Vec<String> {
    let mut texts: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    texts.sort();
    texts
}

fn traffic(traffic: &[Traffic]) -> Value {
    traffic.iter().map(Traffic::to_string).collect()
}

/// Lists only the selectors that are set. An empty object means every node group in every cluster.
fn selectors(scope: &Scope) -> Value {
    let lists = [
        ("node_group", sorted_texts(scope.node_groups.iter())),
        ("security_group", sorted_texts(&scope.groups)),
        ("except", sorted_texts(scope.except.iter())),
        ("labels", sorted_texts(scope.labels.iter().map(|(key, value)| format!("{key}={value}")))),
        ("cluster", sorted_texts(scope.clusters.iter())),
        ("region", sorted_texts(scope.regions.iter())),
        ("account", sorted_texts(&scope.accounts)),
        ("organizational_unit", sorted_texts(scope.units.iter())),
    ];
    lists.into_iter().filter(|(_, list)| !list.is_empty()).collect()
}

fn rule(rule: &Rule) -> Value {
    json!({
        "name": rule.name,
        "selectors": selectors(&rule.scope),
        "type": rule.direction.to_string(),
        "traffic": traffic(&rule.traffic),
        "peers": sorted_texts(rule.peers.iter().map(|peer| &peer.spec)),
        "description": rule.description,
        "allow_shared": rule.allow_shared,
        "adopt": rule.adopt,
        "expires": rule.expires.map(|time| time.to_string()),
    })
}

/// The team's connections are left out, because they are not part of the configuration.
fn team(team: &Team) -> Value {
    let bounds = &team.bounds;
    json!({
        "name": team.name,
        "clusters": sorted_texts(team.clusters.iter()),
        "has_files": team.path.is_some(),
        "namespaces": team.namespaces,
        "node_groups": sorted_texts(bounds.node_groups.iter()),
        "security_groups": sorted_texts(&bounds.security_groups),
        "networks": sorted_texts(bounds.networks.networks()),
        "prefix_list_names": sorted_texts(&bounds.prefix_list_names),
        "ports": bounds.ports_as_text().collect::<Value>(),
        "max_rules": bounds.max_rules,
        "allow_shared": bounds.allow_shared,
    })
}

fn filter(filter: &TrafficFilter) -> (Option<String>, Option<Value>) {
    (
        filter.direction.map(|direction| direction.to_string()),
        filter.traffic.as_deref().map(traffic),
    )
}

fn keep(keep: &Keep) -> Value {
    let (direction, traffic) = filter(&keep.traffic);
    json!({
        "type": direction,
        "traffic": traffic,
        "peers": sorted_texts(&keep.peers),
        "description": keep.description.as_ref().map(ToString::to_string),
    })
}

fn policy(policy: &Policy) -> Value {
    let (direction, traffic) = filter(&policy.traffic);
    json!({
        "name": policy.name,
        "selectors": selectors(&policy.scope),
        "type": direction,
        "traffic": traffic,
        "deny": policy.deny,
        "allow_only": policy.allow_only.as_ref().map(|allowed| sorted_texts(&allowed.networks)),
        "require_description": policy.require_description,
        "severity": policy.severity.as_str(),
        "enforce": policy.enforce,
    })
}

/// The external id is left out, because this output ends up in CI logs.
fn accounts(accounts: &Accounts) -> Value {
    json!({
        "role": accounts.role,
        "has_external_id": accounts.external_id.is_some(),
        "ids": accounts.ids,
        "organizational_units": sorted_texts(accounts.units.iter()),
        "exclude_ids": accounts.exclude_ids,
        "exclude_organizational_units": sorted_texts(accounts.exclude_units.iter()),
    })
}
