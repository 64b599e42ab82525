//! Rules that no owner has claimed: which of them must stay.

use std::collections::BTreeSet;

use crate::config::{Keep, Scope};
use crate::model::{Addresses, Cluster, GroupId, Holder, LiveRule, Peer};
use crate::place::{Declaration, Situation};
use crate::resolve::Unresolved;
use crate::topology::{Maintainer, Nodes, belongs_to_cluster, maintainer};

/// An unresolved entry of the scope's `except` that looks like the name of a pool which carries the group.
pub fn misspelt_exception(
    situation: Situation<'_>,
    scope: &Scope,
    group: &GroupId,
) -> Option<Unresolved> {
    situation.names.unresolved_exception(scope, |entry| {
        situation.topology.carriers_of(group).any(|carrier| {
            matches!(&carrier.nodes, Nodes::Pool(name) if entry.is_similar_to(name.as_str()))
        })
    })
}

pub fn is_spared(situation: Situation<'_>, rule: &LiveRule) -> bool {
    let Situation { config, snapshot, topology, .. } = situation;
    let (here, permission) = (&snapshot.cluster, &rule.permission);
    let others =
        topology.groups.get(&rule.group).into_iter().flat_map(|it| it.other_clusters(&here.name));
    let others: Vec<_> = others
        .collect::<BTreeSet<_>>()
        .into_iter()
        .filter_map(|it| snapshot.described(it))
        .collect();
    maintainer(snapshot, rule).is_some_and(|it| it != Maintainer::EksDefault)
        || config.exclusive.keep.iter().any(|keep| spares(keep, rule))
        || [&**here]
            .iter()
            .chain(&others)
            .any(|cluster| is_of(situation, cluster, &permission.peer))
        || is_declared_for_a_neighbour(situation, rule)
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
fn is_of(situation: Situation<'_>, cluster: &Cluster, peer: &Peer) -> bool {
    let snapshot = situation.snapshot;
    match peer {
        Peer::Network(network) => {
            let hybrid = cluster.hybrid_nodes.iter().chain(&cluster.hybrid_pods);
            hybrid.copied().collect::<Addresses>().contains(*network)
        }
        Peer::PrefixList(_) => false,
        Peer::Group(id) => {
            // Of any cluster in the VPC: sparing too much cuts nothing.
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
