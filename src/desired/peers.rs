//! Turns the peers that a rule names into the peers of one cluster.

use std::collections::BTreeSet;

use super::Situation;
use crate::config::{DeclaredPeer, Pattern, PeerSpec, Rule};
use crate::model::{
    AccountId, Cluster, Code, Existence, Finding, GroupId, GroupKind, NodeGroupName, Peer,
    Permission, Traffic, tag,
};
use crate::placement::PoolState;

#[derive(Default)]
pub struct Peers<'a> {
    pub found: Vec<Resolved<'a>>,
    pub holds: Vec<Finding>,
    /// Peers that are unresolved, or will exist soon.
    pub missing: usize,
    /// Node groups that are peers through a group from nodegate.
    pub attached: Vec<&'a NodeGroupName>,
    /// Node groups whose groups do not exist yet.
    pub creating: Vec<&'a NodeGroupName>,
}

pub struct Resolved<'a> {
    /// `None` for the group that holds the rule.
    peer: Option<Peer>,
    pub account: Option<&'a AccountId>,
    pub declared: &'a DeclaredPeer,
}

impl Resolved<'_> {
    pub fn permission_on(&self, holder: &GroupId, rule: &Rule, traffic: Traffic) -> Permission {
        let peer = self.peer.clone().unwrap_or_else(|| Peer::Group(holder.clone()));
        Permission { direction: rule.direction, traffic, peer }
    }

    pub fn group(&self) -> Option<&GroupId> {
        self.peer.as_ref()?.group()
    }
}

impl<'a> Peers<'a> {
    pub fn of(situation: Situation<'a>, rule: &'a Rule) -> Self {
        let mut peers = Self::default();
        for declared in &rule.peers {
            if let Err((cause, fix)) = peers.resolve(situation, declared) {
                let message = format!("rule `{}` ({}) {cause}", rule.name, declared.origin);
                peers.holds.push(Finding::new(Code::PeerUnresolved, message).fix(fix));
                peers.missing += 1;
            }
        }
        peers
    }

    fn add_group(&mut self, declared: &'a DeclaredPeer, group: &GroupId) {
        self.found.push(Resolved {
            peer: Some(Peer::Group(group.clone())),
            account: None,
            declared,
        });
    }

    /// The error is a cause and a fix.
    fn resolve(
        &mut self,
        situation: Situation<'a>,
        declared: &'a DeclaredPeer,
    ) -> Result<(), (String, String)> {
        let snapshot = situation.snapshot;
        match &declared.spec {
            PeerSpec::Fixed { peer, account } => {
                self.found.push(Resolved {
                    peer: Some(peer.clone()),
                    account: account.as_ref(),
                    declared,
                });
            }
            PeerSpec::Holder => self.found.push(Resolved { peer: None, account: None, declared }),
            PeerSpec::ClusterGroup => {
                let group = snapshot.cluster.security_group.as_ref().ok_or((
                    "needs the cluster security group, and EKS names none".to_owned(),
                    "name the group with `source_security_group_id`".to_owned(),
                ))?;
                self.add_group(declared, group);
            }
            PeerSpec::GroupName(name) => {
                let groups = snapshot.groups.values();
                let named: Vec<_> =
                    groups.filter(|it| it.name == *name && snapshot.in_vpc(it)).collect();
                let [group] = named[..] else {
                    let how_many = if named.is_empty() { "none" } else { "several" };
                    return Err((
                        format!(
                            "names the security group `{name}`, and the cluster's VPC has {how_many} of that name"
                        ),
                        "check the name and its letter case, or use `source_security_group_id`"
                            .into(),
                    ));
                };
                self.add_group(declared, &group.id);
            }
            PeerSpec::NodeGroup(pattern) => return self.node_groups(situation, declared, pattern),
        }
        Ok(())
    }

    fn node_groups(
        &mut self,
        situation: Situation<'a>,
        declared: &'a DeclaredPeer,
        pattern: &Pattern,
    ) -> Result<(), (String, String)> {
        let Situation { config, placement, .. } = situation;
        if !pattern.is_glob() && !placement.pools.contains_key(pattern.as_str()) {
            return Err((
                format!(
                    "has the node group `{pattern}` as a peer, and this cluster has none of that name"
                ),
                "correct the name, or limit the rule with `cluster`".into(),
            ));
        }
        let mut result = Ok(());
        for (name, pool) in
            placement.pools.iter().filter(|(name, _)| pattern.matches(name.as_str()))
        {
            let mut groups = placement.groups_of(name, GroupKind::Own);
            let has_own = !groups.is_empty();
            let attached = match pool.state {
                _ if has_own || !config.attach => None,
                PoolState::Ready => placement.attachable(name),
                PoolState::Leaving => placement.attached(name),
                PoolState::Creating | PoolState::InDoubt { .. } => None,
            };
            if let Some(group) = attached {
                groups.push(group);
                self.attached.push(name);
            }
            for group in &groups {
                self.add_group(declared, group);
            }
            match &pool.state {
                PoolState::Ready if !has_own && !config.attach => {
                    result = Err((
                        format!(
                            "has the node group `{name}` as a peer, which has no security group of its own"
                        ),
                        format!(
                            "tag a group that only `{name}` carries with {}={name}, or set `attach: true`",
                            tag::NODE_GROUP
                        ),
                    ));
                }
                PoolState::InDoubt { cause, fix } => {
                    result = Err((
                        format!("has the node group `{name}` as a peer, and {cause}"),
                        fix.clone(),
                    ));
                }
                PoolState::Creating => {
                    self.creating.push(name);
                    self.missing += 1;
                }
                PoolState::Ready | PoolState::Leaving => {}
            }
        }
        result
    }
}

/// Groups whose deletion a reference would block: those that EKS is deleting in any known cluster,
/// and, if `attach`, those that nodegate made for a node group that is gone.
pub fn doomed(situation: Situation<'_>, attach: bool) -> BTreeSet<GroupId> {
    let snapshot = situation.snapshot;
    let clusters = snapshot.known_neighbours().chain([&*snapshot.cluster]);
    let mut doomed: BTreeSet<_> = clusters.flat_map(Cluster::doomed_groups).cloned().collect();
    // Of a cluster that is not selected, EKS was not asked, so no node group is known to be gone.
    let selected = snapshot.cluster.existence != Existence::Unselected;
    for group in snapshot.groups.values().filter(|_| attach && selected) {
        // EC2's list of instances is a second witness, should EKS's list of node groups be short.
        if let Some((cluster, name)) = group.made_for()
            && cluster == snapshot.cluster.name
            && !situation.placement.groups.contains_key(&group.id)
            && snapshot.nodes_of(&name).is_some_and(|nodes| nodes.is_empty())
        {
            doomed.insert(group.id.clone());
        }
    }
    doomed
}
