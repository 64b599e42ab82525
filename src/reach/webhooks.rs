//! Whether the control plane reaches a webhook's pods.
//!
//! A pod can move to any node, so a webhook counts as running on all of them. The exception is one whose pods
//! all have interfaces of their own, as on Fargate, or are hybrid.

use super::{Answer, End, Neighbourhood, Party, Role, Rules, Surroundings, Whereabouts};
use crate::model::{Addresses, Family, Network, Snapshot, Traffic, Webhook};
use crate::topology::{PoolState, Topology};

/// Where one webhook's pods are.
pub struct Hosts<'a> {
    webhook: &'a Webhook,
    includes_nodes: bool,
}

/// Machines that the control plane does not surely reach on a port.
pub struct Gap<'a> {
    pub party: &'a Party,
    pub port: u16,
    /// The answer depends on something that has not been read. Otherwise the port is blocked.
    pub is_unknown: bool,
    /// Which end lacks a rule. Both may.
    pub lacks_ingress: bool,
    pub lacks_egress: bool,
}

impl<'a> Hosts<'a> {
    pub fn of(webhook: &'a Webhook, around: &Surroundings) -> Self {
        let is_apart = |pod: &Network| {
            around
                .parties
                .iter()
                .any(|party| is_apart_from_nodes(&party.role) && has(&party.end, *pod))
        };
        Self {
            webhook,
            includes_nodes: webhook.pods.is_empty() || !webhook.pods.iter().all(is_apart),
        }
    }

    pub fn include(&self, role: &Role, end: &End) -> bool {
        if role.is_nodes() {
            return self.includes_nodes;
        }
        is_apart_from_nodes(role) && self.webhook.pods.iter().any(|pod| has(end, *pod))
    }
}

fn is_apart_from_nodes(role: &Role) -> bool {
    *role == Role::Pods || role.is_hybrid()
}

fn has(end: &End, address: Network) -> bool {
    matches!(&end.whereabouts, Whereabouts::At(addresses) if addresses.contains(address))
}

/// The family in which the control plane dials a pod.
pub fn family(snapshot: &Snapshot, receiver: &End) -> Family {
    if snapshot.cluster.is_ipv6 && receiver.has(Family::V6) { Family::V6 } else { Family::V4 }
}

/// Whether a webhook has a pod in the VPC that no known machine has. Only the VPC's interfaces show its groups.
pub fn has_unlocated_pods(webhook: &Webhook, around: &Surroundings) -> bool {
    let Whereabouts::At(known) = &around.typical else { return !webhook.pods.is_empty() };
    let vpc: Addresses = Neighbourhood::around(known).possible;
    webhook.pods.iter().any(|pod| vpc.contains(*pod) && !known.contains(*pod))
}

/// For a webhook of the snapshot's own cluster. There are none if all its ports are open, or unknown.
pub fn gaps<'a>(
    snapshot: &Snapshot,
    topology: &Topology,
    around: &'a Surroundings,
    webhook: &Webhook,
) -> Vec<Gap<'a>> {
    let mut senders: Vec<_> = around
        .parties
        .iter()
        .filter(|it| it.role == Role::ControlPlane)
        .map(|it| it.end.clone())
        .collect();
    if snapshot.interfaces.whole().is_none() {
        // A control plane often has subnets of its own, so the nodes' addresses do not tell its addresses.
        for sender in &mut senders {
            sender.whereabouts = Whereabouts::Unknown;
        }
    }
    let hosts = Hosts::of(webhook, around);
    let receivers = around
        .parties
        .iter()
        .filter(|it| hosts.include(&it.role, &it.end) && can_run_pods(topology, it));
    let mut gaps = Vec::new();
    for party in receivers {
        for (sender, port) in
            senders.iter().flat_map(|it| webhook.known_ports().map(move |port| (it, port)))
        {
            let asked = Traffic::tcp(port).into();
            let passage = Rules::of(snapshot).between(
                sender,
                &party.end,
                family(snapshot, &party.end),
                &asked,
            );
            let answer = passage.answer();
            gaps.extend((answer != Answer::Yes).then(|| Gap {
                party,
                port,
                is_unknown: answer == Answer::Unknown,
                lacks_ingress: passage.into.answer() != Answer::Yes,
                lacks_egress: passage.out.answer() != Answer::Yes,
            }));
        }
    }
    gaps
}

/// A pool that is being created or deleted does not count. Nor does a group that is linked to a pool only by its tags,
/// since the pool's nodes will most likely carry others too.
fn can_run_pods(topology: &Topology, party: &Party) -> bool {
    let Role::Nodes(Some(name)) = &party.role else { return true };
    topology.pools.get(name).is_none_or(|pool| {
        matches!(pool.state, PoolState::Ready | PoolState::InDoubt { .. })
            && !pool.profiles.iter().any(|it| it.is_by_tags && it.groups == party.end.groups)
    })
}
