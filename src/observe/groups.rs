//! The security groups that concern each cluster, and their rules.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::ec2::{distinct, listing, listing_or_all, rules_by_group};
use super::{AllRules, Observer, machines};
use crate::aws::{Api, Cloud, GroupFilter, Reply};
use crate::config::PeerSpec;
use crate::model::{
    Cluster, GroupId, KubernetesState, Machine, SecurityGroup, Snapshot, VpcId, tag,
};
use crate::topology::{Deletion, is_left_behind, named};

impl<C: Cloud> Observer<'_, C> {
    pub(super) async fn fill_groups(
        &self,
        snapshots: &mut [Snapshot],
        mut index: Index,
        all_rules: Option<&AllRules>,
    ) -> Reply<()> {
        // A group of another VPC can be associated with this one.
        let named = snapshots.iter().flat_map(|snapshot| self.carried_or_claimed(snapshot));
        let unseen = distinct(named.filter(|id| !index.by_id.contains_key(*id)));
        let page =
            async |ids: &[GroupId], token| self.cloud.groups(GroupFilter::Ids(ids), token).await;
        index.extend(listing(Api::DescribeSecurityGroups, &unseen, page).await?);

        let all = Arc::new(index.by_id.clone());
        for snapshot in &mut *snapshots {
            snapshot.all_groups = all.clone();
        }

        let wanted: Vec<_> = snapshots.iter_mut().map(|it| self.pick_groups(it, &index)).collect();
        let rules = match all_rules {
            Some(listing) => listing.get(self.cloud).await?,
            None => Arc::new(
                rules_by_group(self.cloud, Some(&distinct(wanted.iter().flatten()))).await?,
            ),
        };
        for (snapshot, groups) in snapshots.iter_mut().zip(wanted) {
            snapshot.rules = groups
                .into_iter()
                .map(|id| (id.clone(), rules.get(&id).cloned().unwrap_or_default()))
                .collect();
        }
        Ok(())
    }

    pub(super) async fn index(&self, clusters: &[&Cluster]) -> Reply<Index> {
        let page = async |vpcs: Option<&[VpcId]>, token| {
            self.cloud.groups(vpcs.map_or(GroupFilter::All, GroupFilter::Vpcs), token).await
        };
        let (mut index, vpcs) = (Index::default(), machines::vpcs(clusters));
        index.extend(listing_or_all(Api::DescribeSecurityGroups, vpcs.as_deref(), page).await?);
        Ok(index)
    }

    /// The groups that EKS names for a cluster, that its nodes carry or will, or that have our claims.
    fn carried_or_claimed<'s>(
        &'s self,
        snapshot: &'s Snapshot,
    ) -> impl Iterator<Item = &'s GroupId> {
        let cluster = &snapshot.cluster;
        let nodes = snapshot.seen_machines().filter(|it| it.pool_in(&cluster.name).is_some());
        let claimed = self.claimed.get(&cluster.name);
        cluster
            .groups_named_by_eks()
            .chain(nodes.flat_map(Machine::groups))
            .chain(snapshot.own_kubernetes().into_iter().flat_map(KubernetesState::groups))
            .chain(claimed.into_iter().flatten())
    }

    fn asked_about<'s>(&self, snapshot: &'s Snapshot) -> BTreeSet<&'s GroupId> {
        let asked = self.asked_group.into_iter().flat_map(|name| named::matching(snapshot, name));
        let mut asked: BTreeSet<_> =
            asked.filter(|it| snapshot.in_vpc(it)).map(|it| &it.id).collect();
        let carriers =
            snapshot.seen_interfaces().filter(|it| asked.iter().any(|id| it.groups.contains(*id)));
        let beside: Vec<_> = carriers.flat_map(|it| &it.groups).collect();
        asked.extend(beside);
        asked
    }

    /// Puts in the groups that concern the cluster, and gives those whose rules do.
    fn pick_groups(&self, snapshot: &mut Snapshot, index: &Index) -> Vec<GroupId> {
        let cluster = snapshot.cluster.clone();
        let tagged = index.by_cluster_tag.get(cluster.name.as_str()).into_iter().flatten();
        // Of a cluster that is gone, only what nodegate made is still of concern.
        let is_made = |id: &&GroupId| index.by_id[*id].made_for().is_some();
        let tagged = tagged.filter(|id| cluster.is_described() || is_made(id));
        let known = self.carried_or_claimed(snapshot).filter(|id| index.by_id.contains_key(*id));
        let outside = index.consenting.iter().filter(|id| {
            let group = &index.by_id[*id];
            cluster.is_described()
                && named::has_consent(&self.config.owner, group)
                && snapshot.in_vpc(group)
        });
        let own = distinct(known.chain(tagged).chain(outside));
        if cluster.security_group.is_none() && !cluster.node_groups.is_empty() {
            index.copy(index.by_id.keys(), snapshot);
        }
        for peer in self.config.possible_peers() {
            match peer {
                PeerSpec::Fixed { peer, .. } => index.copy(peer.group(), snapshot),
                PeerSpec::GroupName(name) => {
                    index.copy(index.by_name.get(name).into_iter().flatten(), snapshot);
                }
                _ => {}
            }
        }

        let names_a_node_group = |group: &SecurityGroup| {
            let mut names = self.config.discovery_tags.iter().filter_map(|key| group.tags.get(key));
            cluster.security_group.is_none() && names.any(|it| cluster.node_group(it).is_some())
        };
        let by_tags = snapshot.groups.values().filter(|it| names_a_node_group(it)).map(|it| &it.id);
        let made = own.iter().filter(is_made);
        let referred = index.referrers.keys().filter_map(|id| index.by_id.get(id));
        let going_away = referred.filter(|it| {
            is_left_behind(snapshot, self.config, it) || Deletion::of(snapshot, it).is_some()
        });
        let referrers = made.chain(going_away.map(|it| &it.id));
        let referrers = referrers.filter_map(|id| index.referrers.get(id)).flatten();
        let asked = self.asked_about(snapshot);
        // A connection's end that may not be written to is checked.
        let ends =
            self.config.possible_group_ends(&cluster.name).filter(|_| cluster.is_described());
        let ends: BTreeSet<_> = ends.collect();
        let ends = ends.into_iter().flat_map(|name| named::matching(snapshot, name));
        let ends = ends.filter(|group| snapshot.in_vpc(group)).map(|group| &group.id);
        let read = distinct(own.iter().chain(by_tags).chain(referrers).chain(asked).chain(ends));
        let peers =
            read.iter().filter_map(|id| index.by_id.get(id)).flat_map(|group| group.references());
        index.copy(read.iter().chain(peers), snapshot);
        read
    }
}

/// The groups of whole VPCs, arranged so that no cluster has to look through them all.
#[derive(Default)]
pub(super) struct Index {
    by_id: BTreeMap<GroupId, Arc<SecurityGroup>>,
    by_name: BTreeMap<String, Vec<GroupId>>,
    by_cluster_tag: BTreeMap<String, Vec<GroupId>>,
    /// The groups whose rules name a group as their peer.
    referrers: BTreeMap<GroupId, Vec<GroupId>>,
    /// Those with a tag of consent, for whichever owner.
    consenting: Vec<GroupId>,
}

impl Index {
    fn extend(&mut self, groups: Vec<SecurityGroup>) {
        for group in groups {
            let id = &group.id;
            self.by_name.entry(group.name.clone()).or_default().push(id.clone());
            for cluster in group.tags.clusters().chain(group.tags.get(tag::KARPENTER_DISCOVERY)) {
                self.by_cluster_tag.entry(cluster.into()).or_default().push(id.clone());
            }
            if group.tags.iter().any(|(key, _)| key.starts_with(tag::ALLOW)) {
                self.consenting.push(id.clone());
            }
            for peer in group.references() {
                self.referrers.entry(peer.clone()).or_default().push(id.clone());
            }
            self.by_id.insert(id.clone(), Arc::new(group));
        }
    }

    fn copy<'a>(&self, ids: impl IntoIterator<Item = &'a GroupId>, snapshot: &mut Snapshot) {
        let groups = ids.into_iter().filter_map(|id| self.by_id.get(id));
        snapshot.groups.extend(groups.map(|group| (group.id.clone(), group.clone())));
    }
}
