//! Checks the end of a connection that nodegate may not write to: a security group without its keeper's consent, or
//! addresses in the VPC. The other end is always node groups.

use std::collections::BTreeSet;

use super::connections::Problem;
use crate::config::{Connection, NamedGroup};
use crate::model::{
    Code, Direction, Finding, GroupId, GroupKind, Network, NodeGroupName, Peer, tag, text,
};
use crate::place::{Need, Situation};
use crate::reach::{End, Neighbourhood, Packets, Party, Role, Rules, Whereabouts};

pub struct Check<'a, 'c> {
    pub situation: Situation<'a>,
    pub connection: &'c Connection,
    /// Of the rule that the end would have.
    pub direction: Direction,
}

impl<'a> Check<'a, '_> {
    pub fn problems(
        &self,
        without_consent: &[(&NamedGroup, &GroupId)],
    ) -> Result<Vec<Problem>, Need> {
        let (end, _) = self.connection.holder_and_peer(self.direction);
        let networks = end.addresses().iter().filter_map(|peer| match peer.spec.fixed()? {
            Peer::Network(network) => Some(*network).filter(|it| self.may_be_in_the_vpc(*it)),
            _ => None,
        });
        let of_networks = networks.map(|network| self.of_network(network));
        let of_groups = without_consent.iter().map(|(named, id)| self.of_group(named, id));
        of_groups.chain(of_networks).filter_map(Result::transpose).collect()
    }

    /// Every machine that carries the group must allow the traffic, by that group or by another.
    fn of_group(&self, named: &NamedGroup, id: &GroupId) -> Result<Option<Problem>, Need> {
        if self.allows_the_traffic(&End::carrying(id)) {
            return Ok(None);
        }
        let Some(parties) = self.parties()? else { return Ok(Some(unchecked())) };
        let carriers: Vec<_> = parties.iter().filter(|it| it.end.groups.contains(id)).collect();
        if !carriers.is_empty() && carriers.iter().all(|it| self.allows_the_traffic(&it.end)) {
            return Ok(None);
        }
        let owner = &self.situation.config.owner;
        let fix = format!(
            "ask whoever manages that group to add the rule, or to let nodegate write there: `aws ec2 create-tags --resources {id} --tags Key={}{owner},Value=true`",
            tag::ALLOW
        );
        let what = format!("the security group `{named}`, which nodegate may not write to, does");
        Ok(Some(Problem::held(self.blocked(&what).fix(fix).on(id))))
    }

    /// A subnet has other machines beside the one that is meant, so one that allows the traffic is enough. The
    /// cluster's own usually admit each other, and count only if there is no other.
    fn of_network(&self, network: Network) -> Result<Option<Problem>, Need> {
        let Some(parties) = self.parties()? else { return Ok(Some(unchecked())) };
        let addresses = End::network([network].into_iter().collect());
        let inside = parties.iter().filter_map(|it| Some((&it.role, it.end.within(&addresses)?)));
        let (of_the_cluster, others): (Vec<_>, Vec<_>) =
            inside.partition(|(role, _)| role.is_the_clusters());
        let meant = if others.is_empty() { of_the_cluster } else { others };
        if meant.is_empty() || meant.iter().any(|(_, end)| self.allows_the_traffic(end)) {
            return Ok(None);
        }
        let fix = "name their security group in place of the network, or ask whoever manages that group to add the rule";
        Ok(Some(Problem::held(self.blocked(&format!("the machines in {network} do")).fix(fix))))
    }

    /// A whole VPC, or a wider network, may be meant for machines that cannot be seen from here.
    fn may_be_in_the_vpc(&self, network: Network) -> bool {
        let is_near = || match &self.situation.surroundings().typical {
            Whereabouts::At(nodes) => Neighbourhood::around(nodes).possible.overlaps(network),
            _ => false,
        };
        Neighbourhood::is_narrower_than_a_vpc(network) && is_near()
    }

    /// All the machines in the VPC. `None` if they could not be read.
    fn parties(&self) -> Result<Option<&'a [Party]>, Need> {
        let interfaces = &self.situation.snapshot.interfaces;
        if !interfaces.was_asked() {
            return Err(Need::Surroundings);
        }
        Ok(interfaces.whole().map(|_| &self.situation.surroundings().parties[..]))
    }

    /// The nodes at the other end, running or about to start.
    fn nodes(&self) -> impl Iterator<Item = (&'a NodeGroupName, &'a End)> {
        let (_, pools) = self.connection.holder_and_peer(self.direction);
        let is_named = move |name: &NodeGroupName| {
            self.situation.config.manages(name.kind())
                && pools.pools().any(|entry| entry.is_all() || entry.matches(name.as_str()))
        };
        self.situation.surroundings().parties.iter().filter_map(move |party| match &party.role {
            Role::Nodes(Some(name)) if is_named(name) => Some((name, &party.end)),
            _ => None,
        })
    }

    /// Whether the groups of `end` allow every port of the connection with all of the nodes.
    fn allows_the_traffic(&self, end: &End) -> bool {
        let Situation { snapshot, topology, .. } = self.situation;
        let packets: Packets = self.connection.traffic.iter().copied().collect();
        self.nodes().all(|(pool, nodes)| {
            // A new node gets its attached group a moment after it starts.
            let mut nodes = nodes.clone();
            nodes.groups.extend(topology.attached(pool).cloned());
            let families = self.situation.surroundings().families.iter();
            families.filter(|family| end.has(**family) && nodes.has(**family)).any(|&family| {
                let asked = packets.and(&Packets::of_family(family));
                let side = Rules::of(snapshot).side(end, self.direction, &nodes, family, &asked);
                side.slices().all(|(_, allowed)| *allowed == asked)
            })
        })
    }

    /// `what` ends in its verb, "does" or "do".
    fn blocked(&self, what: &str) -> Finding {
        let Self { connection, direction, situation } = self;
        let pools: BTreeSet<_> = self.nodes().map(|(name, _)| name).collect();
        let own_groups = pools.iter().flat_map(|pool| {
            [GroupKind::Own, GroupKind::Attached]
                .map(|it| situation.topology.groups_of(pool, it))
                .concat()
        });
        let ids = Some(text::list(own_groups, 5)).filter(|it| !it.is_empty());
        let message = format!(
            "connection `{}` ({}) is blocked: {what} not allow {direction} {} {} {}{}",
            connection.name,
            connection.origin,
            text::list(&connection.traffic, 5),
            direction.preposition(),
            text::list(&pools, 5),
            ids.map(|ids| format!(" ({ids})")).unwrap_or_default(),
        );
        Finding::new(Code::OtherEndBlocks, message).of(pools)
    }
}

/// The failed read is an error of its own.
fn unchecked() -> Problem {
    Problem::pending(
        "its other end cannot be checked, since the VPC's interfaces could not be listed",
    )
}
