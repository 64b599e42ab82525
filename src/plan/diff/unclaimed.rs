//! Rules that no owner has claimed: which of them exclusive mode or an enforced policy removes, and which
//! both must spare.

use std::collections::BTreeSet;
use std::fmt;

use super::removals::{Cause, Leave, Removal};
use super::{enforce, exclusive};
use crate::config::{Keep, Scope};
use crate::model::{Addresses, Cluster, Holder, LiveRule, Peer, Source};
use crate::place::{Declaration, Situation};
use crate::resolve::Unresolved;
use crate::topology::{Maintainer, Nodes, belongs_to_cluster, maintainer};

/// Why an unclaimed rule is never removed.
#[derive(Clone, Copy)]
pub enum Spared {
    MaintainedBy(Maintainer),
    /// By an entry of `exclusive.keep`.
    Kept,
    PeerIsTheClusters,
    DeclaredForANeighbour,
}

impl fmt::Display for Spared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MaintainedBy(maintainer) => {
                write!(f, "a controller or EKS manages it ({maintainer})")
            }
            Self::Kept => f.write_str("an entry of `exclusive.keep` matches it"),
            Self::PeerIsTheClusters => f.write_str("its peer is the cluster's own machines"),
            Self::DeclaredForANeighbour => {
                f.write_str("it is declared for another cluster that carries the group")
            }
        }
    }
}

/// The caller has checked that the rule has no claim, and that no source wants it.
pub fn removal<'a>(situation: Situation<'a>, rule: &'a LiveRule) -> Option<Removal<'a>> {
    let revoke = |source| Removal::new(rule, source, Cause::Unclaimed, Leave::Revoke);
    let is_exclusive = exclusive::removes(situation, rule);
    // If exclusive mode removes a wider rule anyway, it goes by that, since the policy would need an approval.
    let policy = enforce::removing_policy(situation, rule)
        .filter(|policy| !(is_exclusive && enforce::is_wider(rule, policy)));
    match policy {
        Some(_) => Some(Removal { policy, ..revoke(Source::Policies) }),
        None => is_exclusive.then(|| revoke(Source::NodeRules)),
    }
}

/// An unresolved entry in the `except` of the policy, or of `exclusive`, that looks like the name of a pool
/// which carries the rule's group.
pub fn misspelt_exception(situation: Situation<'_>, removal: &Removal<'_>) -> Option<Unresolved> {
    situation.names.unresolved_exception(scope_of(situation, removal)?, |entry| {
        situation.topology.carriers_of(&removal.live.group).any(|carrier| {
            matches!(&carrier.nodes, Nodes::Pool(name) if entry.is_similar_to(name.as_str()))
        })
    })
}

/// The selectors of the policy that makes a removal, or those of `exclusive`. `None` for a rule that is claimed.
pub fn scope_of<'a>(situation: Situation<'a>, removal: &Removal<'a>) -> Option<&'a Scope> {
    let scope = removal.policy.map_or(&situation.config.exclusive.scope, |policy| &policy.scope);
    (removal.cause == Cause::Unclaimed).then_some(scope)
}

/// What makes the removal, as a message names it.
pub fn cause_in_words(removal: &Removal<'_>) -> String {
    removal
        .policy
        .map_or_else(|| "`exclusive`".into(), |policy| format!("policy `{}`", policy.name))
}

pub fn why_spared(situation: Situation<'_>, rule: &LiveRule) -> Option<Spared> {
    let Situation { config, snapshot, topology, .. } = situation;
    let (here, permission) = (&snapshot.cluster, &rule.permission);
    let others =
        topology.groups.get(&rule.group).into_iter().flat_map(|it| it.other_clusters(&here.name));
    let others: Vec<_> = others
        .collect::<BTreeSet<_>>()
        .into_iter()
        .filter_map(|it| snapshot.described(it))
        .collect();
    if let Some(maintainer) = maintainer(snapshot, rule).filter(|it| *it != Maintainer::EksDefault)
    {
        Some(Spared::MaintainedBy(maintainer))
    } else if config.exclusive.keep.iter().any(|keep| spares(keep, rule)) {
        Some(Spared::Kept)
    } else if [&**here]
        .iter()
        .chain(&others)
        .any(|it| is_the_clusters_own(situation, it, &permission.peer))
    {
        Some(Spared::PeerIsTheClusters)
    } else {
        is_declared_for_a_neighbour(situation, rule).then_some(Spared::DeclaredForANeighbour)
    }
}

/// Another cluster's machines carry the group too, and may count this rule as their copy of a declared one.
fn is_declared_for_a_neighbour(situation: Situation<'_>, live: &LiveRule) -> bool {
    let Situation { config, snapshot, topology, now, .. } = situation;
    let mut neighbours = topology.carriers_of(&live.group).filter(|it| {
        it.cluster != snapshot.cluster.name && config.clusters.matches(it.cluster.as_str())
    });
    neighbours.any(|carrier| {
        let mut may_share = config
            .current_rules(now)
            .filter(|rule| rule.scope.is_for_all_nodes() || rule.allow_shared);
        may_share.any(|rule| {
            carrier.may_be_in(snapshot, config, &rule.scope)
                && Declaration::of(situation, rule).has(live)
        })
    })
}

/// Whether a peer is among a cluster's own machines.
fn is_the_clusters_own(situation: Situation<'_>, cluster: &Cluster, peer: &Peer) -> bool {
    let snapshot = situation.snapshot;
    match peer {
        Peer::Network(network) => {
            let hybrid = cluster.hybrid_nodes.iter().chain(&cluster.hybrid_pods);
            hybrid.copied().collect::<Addresses>().contains(*network)
        }
        Peer::PrefixList(_) => false,
        Peer::Group(id) => {
            // Pods of any cluster in the VPC count, since sparing a rule cannot cause an outage.
            let mut pods = snapshot.seen_interfaces().filter(|it| it.holder == Holder::Pod);
            situation.topology.is_shared_or_on_a_pool(id)
                || belongs_to_cluster(snapshot, cluster, id)
                || pods.any(|it| it.groups.contains(id))
        }
    }
}

/// An entry spares the rules that lie within it. Were overlap enough, any entry with a port
/// would spare the allow-all rules too.
fn spares(keep: &Keep, rule: &LiveRule) -> bool {
    let permission = &rule.permission;
    let holds = |kept: &Peer| match (kept, &permission.peer) {
        (Peer::Network(kept), Peer::Network(network)) => kept.get().contains(&network.get()),
        (kept, peer) => kept == peer,
    };
    keep.description
        .as_ref()
        .is_none_or(|it| it.matches(rule.description.as_deref().unwrap_or_default()))
        && keep.traffic.covers(permission.direction, permission.traffic)
        && (keep.peers.is_empty() || keep.peers.iter().any(holds))
}
