//! The guard for traffic that a cluster lives on.

use std::collections::{BTreeMap, BTreeSet};

use super::traffic_diff::{Filter, Loss, TrafficDiff, keeping_rule};
use super::{Case, Hold};
use crate::model::{
    Addresses, ClusterName, Code, Direction, GroupId, Interface, Peer, Permission, Traffic, text,
};
use crate::place::Situation;
use crate::plan::diff::removals::{Cause, Removal};
use crate::reach::{End, Packets, Party, Role, Surroundings, Whereabouts};

const HTTPS: Traffic = Traffic::tcp(443);
const KUBELET: Traffic = Traffic::tcp(10250);
const DNS: [Traffic; 2] = [Traffic::tcp(53), Traffic::udp(53)];
const EVERY_RULE: Filter<'static> = &|_, _| true;

pub(super) fn would_stop<'a>(case: &Case<'a, '_>, going: &[Removal<'a>]) -> Vec<Hold<'a>> {
    let situation @ Situation { snapshot, topology, .. } = case.situation;
    let vital: Vec<_> =
        TrafficDiff::in_turn(case, going, |it| covers_a_lifeline_port(situation, it)).collect();
    // Nobody named these rules, so nobody has thought about what relies on them.
    let [unnamed_ingress, unnamed_egress] = Direction::BOTH.map(|direction| {
        TrafficDiff::new(case, going, |it| {
            is_guarded(situation, it)
                && it.cause == Cause::Exclusive
                && it.live.permission.direction == direction
        })
    });

    let candidates =
        vital.iter().chain([&unnamed_ingress, &unnamed_egress]).flat_map(|it| &it.candidates);
    let mut cuts = Cuts { situation, by_group: BTreeMap::new() };
    for name in
        candidates.flat_map(|it| clusters_on(situation, &it.live.group)).collect::<BTreeSet<_>>()
    {
        let around = Surroundings::of(snapshot, topology, name);
        let is_public_only = snapshot.described(name).is_some_and(|it| it.is_public_only);
        for diff in &vital {
            cuts.lifelines(diff, &around, is_public_only);
        }
        cuts.among_machines(&unnamed_egress, &around);
        cuts.groups_that_admit_machines(&unnamed_egress, &around);
        cuts.load_balancers(&unnamed_ingress, &around);
    }
    cuts.by_group.into_values().map(Cut::hold).collect()
}

/// Whether the rule covers one of the ports that this guard, or the one for egress, looks after.
pub(super) fn covers_a_lifeline_port(situation: Situation<'_>, removal: &Removal<'_>) -> bool {
    is_guarded(situation, removal)
        && [HTTPS, KUBELET]
            .iter()
            .chain(&DNS)
            .any(|port| removal.live.permission.traffic.covers(*port))
}

fn is_guarded(situation: Situation<'_>, removal: &Removal<'_>) -> bool {
    match removal.live.permission.direction {
        Direction::Egress => situation.config.limits.protect_egress,
        Direction::Ingress => situation.config.limits.protect_lifelines,
    }
}

/// This cluster, and any other whose machines carry the group.
fn clusters_on<'a>(situation: Situation<'a>, group: &GroupId) -> Vec<&'a ClusterName> {
    let Situation { snapshot, topology, .. } = situation;
    let carriers = topology.carriers_of(group).map(|carrier| &carrier.cluster);
    // EKS is not asked about a cluster that is not selected. Its control plane still has interfaces.
    let interfaces = snapshot.seen_interfaces().filter(|it| it.groups.contains(group));
    let control_planes = interfaces
        .filter_map(Interface::control_plane_of)
        .filter_map(|name| snapshot.listed.iter().find(|it| it.as_str() == name));
    carriers.chain(control_planes).chain([&snapshot.cluster.name]).collect()
}

struct Cuts<'a> {
    situation: Situation<'a>,
    by_group: BTreeMap<&'a GroupId, Cut<'a>>,
}

/// What one group's removals would end.
#[derive(Default)]
struct Cut<'a> {
    causes: BTreeMap<&'a Permission, Removal<'a>>,
    /// For each sender and receiver.
    lost: BTreeMap<(String, String), Packets>,
    /// The same for the approval id: a line for each pair of ends and each port.
    effects: BTreeSet<String>,
    /// The rules that would keep that traffic.
    rules: BTreeSet<String>,
}

impl<'a> Cuts<'a> {
    fn lifelines(&mut self, diff: &TrafficDiff<'a>, around: &Surroundings, is_public_only: bool) {
        let (nodes, machines) = (around.with(Role::is_nodes), around.with(Role::is_a_machine));
        let control_plane = around.with(|it| *it == Role::ControlPlane);
        let clients = around.with(|it| it.is_a_machine() || *it == Role::Hybrid);
        let endpoint = is_public_only.then(|| Party {
            role: Role::ControlPlane,
            name: "the control plane's public endpoint".into(),
            end: End::network(Addresses::all().without(Addresses::private())),
        });
        // Closing a kubelet that is open to the internet must not need an approval.
        let not_public: Filter<'_> = &|_, it| {
            it.direction == Direction::Egress
                || !matches!(it.peer, Peer::Network(it) if it.is_public())
        };
        for (senders, receivers, traffic, counts) in [
            (&clients, &control_plane, &[HTTPS][..], EVERY_RULE),
            (&machines, &Vec::from_iter(&endpoint), &[HTTPS], EVERY_RULE),
            (&control_plane, &nodes, &[HTTPS, KUBELET], EVERY_RULE),
            (&machines, &nodes, &DNS, EVERY_RULE),
            (&nodes, &nodes, &[KUBELET], not_public),
        ] {
            let asked = traffic.iter().copied().collect();
            for (sender, receiver) in pairs(senders, receivers) {
                self.note(
                    sender,
                    receiver,
                    diff.between((&sender.end, &receiver.end), &around.families, &asked, counts),
                );
            }
        }
    }

    fn among_machines(&mut self, diff: &TrafficDiff<'a>, around: &Surroundings) {
        let (ours, all) = (around.with(Role::is_the_clusters), Traffic::ALL.into());
        for (sender, receiver) in
            pairs(&ours, &ours).filter(|it| it.0.role.is_a_machine() || it.1.role.is_a_machine())
        {
            self.note(
                sender,
                receiver,
                diff.between((&sender.end, &receiver.end), &around.families, &all, EVERY_RULE),
            );
        }
    }

    /// A group that admits nodes by their group was made for them. One that admits a private network
    /// may have been, if an AWS service carries it.
    fn groups_that_admit_machines(&mut self, diff: &TrafficDiff<'a>, around: &Surroundings) {
        if diff.is_empty() {
            return;
        }
        let (snapshot, machines) = (self.situation.snapshot, around.with(Role::is_a_machine));
        let carried: BTreeSet<_> = around.parties.iter().flat_map(|it| &it.end.groups).collect();
        let idle = snapshot.all_groups.values().filter(|group| {
            !carried.contains(&group.id)
                && !self.situation.topology.is_shared_or_on_a_pool(&group.id)
                && group
                    .references()
                    .any(|peer| machines.iter().any(|it| it.end.groups.contains(peer)))
        });
        let idle = idle.map(|group| Party {
            role: Role::Stranger,
            name: format!("{} ({})", group.id, group.name),
            end: End {
                groups: [group.id.clone()].into(),
                may_carry_more: false,
                whereabouts: around.typical.clone(),
            },
        });
        let idle: Vec<_> = idle.collect();
        let others = around
            .parties
            .iter()
            .filter(|it| !it.role.is_the_clusters() && it.role != Role::Hybrid);
        for (sender, receiver) in pairs(&machines, &others.chain(&idle).collect::<Vec<_>>()) {
            let admits = |_: &GroupId, it: &Permission| match it.peer {
                _ if it.direction == Direction::Egress => true,
                Peer::Group(_) => true,
                Peer::Network(network) => receiver.role != Role::Stranger && !network.is_public(),
                Peer::PrefixList(_) => receiver.role != Role::Stranger,
            };
            self.note(
                sender,
                receiver,
                diff.between(
                    (&sender.end, &receiver.end),
                    &around.families,
                    &Traffic::ALL.into(),
                    &admits,
                ),
            );
        }
    }

    fn load_balancers(&mut self, diff: &TrafficDiff<'a>, around: &Surroundings) {
        let (balancers, ours) =
            (around.with(|it| *it == Role::LoadBalancer), around.with(Role::is_the_clusters));
        for (sender, receiver) in pairs(&balancers, &ours) {
            let mut loss = diff.one_side(
                &receiver.end,
                Direction::Ingress,
                &sender.end,
                &around.families,
                &Traffic::ALL.into(),
            );
            loss.causes.retain(|it| it.live.permission.peer.group().is_some());
            loss.packets = loss
                .packets
                .and(&loss.causes.iter().map(|it| it.live.permission.traffic).collect());
            self.note(sender, receiver, loss);
        }
    }

    fn note(&mut self, sender: &Party, receiver: &Party, loss: Loss<'a>) {
        let Loss { packets, causes } = loss;
        for removal @ Removal { live, cause, .. } in causes {
            let Permission { direction, traffic, peer } = &live.permission;
            let ended = packets.and(&(*traffic).into());
            // Suggest a dropped rule as it was. For one that `exclusive` takes, suggest only the lost
            // ports and the narrowest peer.
            let other = if *direction == Direction::Egress { receiver } else { sender };
            let (traffic, peer) = match narrowly(&other.end) {
                Some(peer)
                    if cause == Cause::Exclusive && live.permission.peer.group().is_none() =>
                {
                    (ended.spelt(), peer)
                }
                _ if cause == Cause::Exclusive => (ended.spelt(), peer.clone()),
                _ => (vec![*traffic], peer.clone()),
            };
            let cut = self.by_group.entry(&live.group).or_default();
            cut.rules.extend(
                traffic
                    .iter()
                    .map(|it| keeping_rule(self.situation, &live.group, *direction, *it, &peer)),
            );
            cut.lost.entry((sender.name.clone(), receiver.name.clone())).or_default().add(&ended);
            cut.effects.extend(
                ended
                    .spelt()
                    .iter()
                    .map(|it| format!("{} to {} on {it}", sender.identity(), receiver.identity())),
            );
            cut.causes.insert(&live.permission, removal);
        }
    }
}

/// A peer that takes in the whole of an end, and little else.
fn narrowly(end: &End) -> Option<Peer> {
    let Whereabouts::At(addresses) = &end.whereabouts else {
        return end.groups.first().cloned().map(Peer::Group);
    };
    let only = addresses.networks().next().filter(|_| addresses.networks().nth(1).is_none());
    end.groups.first().cloned().map(Peer::Group).or(only.map(Peer::Network))
}

fn pairs<'p>(
    senders: &[&'p Party],
    receivers: &[&'p Party],
) -> impl Iterator<Item = (&'p Party, &'p Party)> {
    senders.iter().flat_map(|sender| receivers.iter().map(|receiver| (*sender, *receiver)))
}

impl<'a> Cut<'a> {
    fn hold(self) -> Hold<'a> {
        let mut by_sender: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for ((sender, receiver), packets) in &self.lost {
            by_sender.entry((sender, packets)).or_default().push(receiver);
        }
        let mut alike: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for ((sender, packets), receivers) in by_sender {
            alike.entry((receivers, packets)).or_default().push(sender);
        }
        let sentences = alike.iter().map(|((receivers, packets), senders)| {
            format!(
                "{} would no longer reach {} on {packets}",
                text::list(senders, 5),
                text::list(receivers, 5)
            )
        });
        let fix = format!("to keep that traffic, declare {}", text::list(&self.rules, 8));
        Hold::approvable(
            Code::LifelineLoss,
            self.causes.into_values().collect(),
            sentences.collect::<Vec<_>>().join("; "),
            fix,
        )
        .with_effects(self.effects)
    }
}
