//! A configuration as it was understood: sets opened, spellings made one, defaults filled in.

use std::collections::BTreeSet;
use std::fmt::Display;

use serde_json::{Value, json};

use super::{Accounts, Config, Keep, Policy, Rule, Scope, Team, TrafficFilter};
use crate::model::Traffic;

impl Config {
    /// Holds no file names or lines, so that two ways of writing one configuration compare equal.
    pub fn describe(&self) -> Value {
        let Self { exclusive, limits, .. } = self;
        json!({
            "owner": self.owner,
            "clusters": texts(self.clusters.iter()),
            "regions": self.regions,
            "interval_seconds": self.interval.as_secs_f64(),
            "paused": texts(self.paused.iter()),
            "attach": self.attach,
            "discovery": {"nodes": self.managed_kinds().collect::<Vec<_>>(), "tags": self.discovery_tags},
            "kubernetes": self.kubernetes.as_ref().map(|it| json!({
                "clusters": texts(it.clusters.iter()),
                "webhooks": if it.opens_webhooks.is_some() { "open" } else { "guard" },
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

    /// The rules that only one of the two has in just that form. `None` if they differ in anything else.
    pub fn rules_that_differ<'a>(&'a self, other: &'a Self) -> Option<Vec<&'a Rule>> {
        let settings = |config: &'a Self| {
            let mut described = config.describe();
            described["rules"].take();
            // A team's connections may use any set.
            let sets = config.teams.first().map(|_| &config.sets);
            (
                described,
                &config.discovery_nodes,
                config.accounts.as_ref().map(|it| &it.external_id),
                sets,
            )
        };
        let only_in = |one: &'a Self, another: &'a Self| {
            let theirs: BTreeSet<_> = another.rules.iter().map(|it| rule(it).to_string()).collect();
            one.rules.iter().filter(move |it| !theirs.contains(&rule(it).to_string()))
        };
        (settings(self) == settings(other))
            .then(|| only_in(self, other).chain(only_in(other, self)).collect())
    }
}

fn texts(items: impl IntoIterator<Item = impl Display>) -> Vec<String> {
    let mut texts: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    texts.sort();
    texts
}

fn traffic(traffic: &[Traffic]) -> Value {
    traffic.iter().map(Traffic::to_string).collect()
}

/// Only those that narrow: none at all is every node group, everywhere.
fn selectors(scope: &Scope) -> Value {
    let lists = [
        ("node_group", texts(scope.node_groups.iter())),
        ("security_group", texts(&scope.groups)),
        ("except", texts(scope.except.iter())),
        ("labels", texts(scope.labels.iter().map(|(key, value)| format!("{key}={value}")))),
        ("cluster", texts(scope.clusters.iter())),
        ("region", texts(scope.regions.iter())),
        ("account", texts(&scope.accounts)),
        ("organizational_unit", texts(scope.units.iter())),
    ];
    lists.into_iter().filter(|(_, list)| !list.is_empty()).collect()
}

fn rule(rule: &Rule) -> Value {
    json!({
        "name": rule.name,
        "selectors": selectors(&rule.scope),
        "type": rule.direction.to_string(),
        "traffic": traffic(&rule.traffic),
        "peers": texts(rule.peers.iter().map(|peer| &peer.spec)),
        "description": rule.description,
        "allow_shared": rule.allow_shared,
        "adopt": rule.adopt,
        "expires": rule.expires.map(|time| time.to_string()),
    })
}

/// Without its connections, which are the team's own.
fn team(team: &Team) -> Value {
    let bounds = &team.bounds;
    json!({
        "name": team.name,
        "clusters": texts(team.clusters.iter()),
        "has_files": team.path.is_some(),
        "namespaces": team.namespaces,
        "node_groups": texts(bounds.node_groups.iter()),
        "security_groups": texts(&bounds.security_groups),
        "networks": texts(bounds.networks.networks()),
        "prefix_list_names": texts(&bounds.prefix_list_names),
        "ports": bounds.ports_as_text().collect::<Value>(),
        "max_rules": bounds.max_rules,
        "allow_shared": bounds.allow_shared,
    })
}

fn filter(filter: &TrafficFilter) -> (Option<String>, Option<Value>) {
    (filter.direction.map(|it| it.to_string()), filter.traffic.as_deref().map(traffic))
}

fn keep(keep: &Keep) -> Value {
    let (direction, traffic) = filter(&keep.traffic);
    json!({
        "type": direction,
        "traffic": traffic,
        "peers": texts(&keep.peers),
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
        "allow_only": policy.allow_only.as_ref().map(|it| texts(&it.networks)),
        "require_description": policy.require_description,
        "severity": policy.severity.as_str(),
        "enforce": policy.enforce,
    })
}

/// The external id stays out, as this output ends up in the logs of pipelines.
fn accounts(accounts: &Accounts) -> Value {
    json!({
        "role": accounts.role,
        "has_external_id": accounts.external_id.is_some(),
        "ids": accounts.ids,
        "organizational_units": texts(accounts.units.iter()),
        "exclude_ids": accounts.exclude_ids,
        "exclude_organizational_units": texts(accounts.exclude_units.iter()),
    })
}
