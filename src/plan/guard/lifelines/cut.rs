//! The lifelines that one group's removals would end, and the hold that says so.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::profiles::Profile;
use super::table::{DNS, KUBELET, OVERLAY_PORTS};
use crate::model::{Code, Direction, GroupId, Peer, Permission, Traffic, text};
use crate::place::Situation;
use crate::plan::diff::removals::{Cause, Removal};
use crate::plan::guard::Hold;
use crate::plan::guard::suggest::{self, For};
use crate::reach::{Packets, Role, Whereabouts};

type Names = Arc<[String]>;
/// By the group that the removals are from.
pub type Cuts<'a> = BTreeMap<&'a GroupId, Cut<'a>>;

#[derive(Default)]
pub struct Cut<'a> {
    causes: BTreeMap<&'a Permission, Removal<'a>>,
    /// For each sender and receiver.
    lost: BTreeMap<(Names, Names), Packets>,
    /// The lost traffic as lines for the approval id: one for each pair of ends and port.
    effects: BTreeSet<String>,
    /// The rules that would keep that traffic.
    to_declare: BTreeSet<(Permission, For)>,
    /// For the first line of the hold: what each kind of sender would lose.
    losses: BTreeMap<&'static str, BTreeSet<&'static str>>,
    /// A sentence for each webhook that the traffic is for.
    webhooks: BTreeSet<String>,
}

impl<'a> Cut<'a> {
    /// `lost` is what would no longer pass from the sender to the receiver, and `removal` one of its causes.
    pub fn add(
        &mut self,
        situation: Situation<'a>,
        removal: Removal<'a>,
        sender: &Profile,
        receiver: &Profile,
        lost: &Packets,
    ) {
        let permission = &removal.live.permission;
        let ended = lost.and(&permission.traffic.into());
        let ports = ended.spelt();
        let (holder, other) = match permission.direction {
            Direction::Egress => (sender, receiver),
            Direction::Ingress => (receiver, sender),
        };
        let is_the_control_planes = holder.role == Role::ControlPlane && !other.role.is_a_machine();
        let whom = if is_the_control_planes { For::ControlPlane } else { For::Carriers };
        // Suggest a dropped rule as it was. For an unclaimed one, suggest only the lost ports,
        // and the narrowest peers.
        if removal.cause == Cause::Unclaimed {
            for peer in narrowest_peers(situation, &permission.peer, other) {
                let rule = |traffic| Permission { traffic, peer: peer.clone(), ..*permission };
                self.to_declare.extend(ports.iter().map(|traffic| (rule(*traffic), whom)));
            }
        } else {
            self.to_declare.insert((permission.clone(), whom));
        }
        let losses = self.losses.entry(in_general(&sender.role)).or_default();
        losses.extend(ports.iter().map(|traffic| service(&sender.role, &receiver.role, *traffic)));
        self.lost.entry((sender.names.clone(), receiver.names.clone())).or_default().add(&ended);
        self.effects.extend(
            ports.iter().map(|it| format!("{} to {} on {it}", sender.identity, receiver.identity)),
        );
        self.causes.insert(permission, removal);
    }

    /// `identity` is for the approval id, and stays the same while the webhook's pods come and go.
    pub fn add_webhook(&mut self, identity: &str, sentence: &str) {
        self.effects.insert(format!("webhook {identity}"));
        self.webhooks.insert(sentence.into());
    }

    pub fn hold(self, situation: Situation<'a>, group: &GroupId) -> Hold<'a> {
        let mut by_sender: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for ((senders, receivers), packets) in &self.lost {
            by_sender.entry((senders, packets)).or_default().extend(receivers.iter());
        }
        let mut alike: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for ((senders, packets), receivers) in by_sender {
            alike.entry((receivers, packets)).or_default().extend(senders.iter());
        }
        let sentences = alike.iter().map(|((receivers, packets), senders)| {
            format!(
                "{} would no longer reach {} on {packets}",
                text::list(senders, 5),
                text::list(receivers, 5)
            )
        });
        let rules = suggest::rules(
            situation,
            group,
            self.to_declare.iter().map(|(rule, whom)| (rule, *whom)),
        );
        let fix = "to keep that traffic, add the rules that are suggested for this cluster";
        let message = self.headline();
        let details = sentences.chain(self.webhooks).collect();
        let hold =
            Hold::approvable(Code::LifelineLoss, self.causes.into_values().collect(), message, fix);
        Hold { details, ..hold }
            .suggesting(rules)
            .with_effects(self.effects.iter().map(|effect| format!("{group}: {effect}")))
    }

    /// Such as "nodes and pods would lose access to DNS and the API server".
    fn headline(&self) -> String {
        let mut senders: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (sender, services) in &self.losses {
            senders.entry(services).or_default().push(sender);
        }
        let clauses = senders.into_iter().map(|(services, senders)| {
            format!("{} would lose access to {}", text::series(senders), text::series(services))
        });
        clauses.collect::<Vec<_>>().join("; ")
    }
}

/// What a sender uses when it sends this traffic to the receiver.
fn service(sender: &Role, receiver: &Role, traffic: Traffic) -> &'static str {
    match receiver {
        Role::ControlPlane | Role::PublicEndpoint => "the API server",
        Role::Nodes(_) | Role::Pods if DNS.contains(&traffic) => "DNS",
        Role::Nodes(_) | Role::HybridNodes if traffic == KUBELET => "the kubelets",
        Role::Nodes(_) if OVERLAY_PORTS.contains(&traffic) => "the pods' overlay network",
        Role::Nodes(_) | Role::Pods | Role::HybridPods if *sender == Role::ControlPlane => {
            "webhooks"
        }
        Role::Nodes(_) if sender.is_nodes() => "other nodes",
        other => in_general(other),
    }
}

fn in_general(role: &Role) -> &'static str {
    match role {
        Role::Nodes(_) => "nodes",
        Role::Pods => "pods",
        Role::ControlPlane | Role::PublicEndpoint => "the control plane",
        Role::HybridNodes => "hybrid nodes",
        Role::HybridPods => "hybrid pods",
        Role::OutsideWebhooks => "OIDC issuers and webhooks outside the cluster",
        Role::LoadBalancer | Role::LoadBalancerWithoutGroup => "load balancers",
        Role::Endpoint => "VPC endpoints",
        Role::Service => "databases or other AWS services in the VPC",
        Role::Stranger => "other machines in the VPC",
    }
}

/// The peers for a suggested rule: the narrowest that match all of `other`. Where none is known, it is `wide`,
/// the peer of the rule that goes.
fn narrowest_peers(situation: Situation<'_>, wide: &Peer, other: &Profile) -> Vec<Peer> {
    // A group that `attach` is yet to make has no id that a rule could name.
    let groups = other.end.groups.iter().filter(|group| matches!(group, GroupId::Ec2(_)));
    // Nodes often carry the cluster security group too, so the control plane's other groups admit less.
    let group = groups.min_by_key(|group| {
        other.role == Role::ControlPlane && situation.snapshot.cluster.is_cluster_group(group)
    });
    match (group, &other.end.whereabouts) {
        _ if wide.group().is_some() => vec![wide.clone()],
        (Some(group), _) => vec![Peer::Group(group.clone())],
        (None, Whereabouts::At(addresses)) if other.role.is_hybrid() => {
            addresses.networks().map(Peer::Network).collect()
        }
        (None, _) => vec![wide.clone()],
    }
}
