//! The security groups that concern each cluster, and their rules.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Observer;
use super::ec2::{distinct, listing};
use crate::aws::{Api, Cloud, GroupFilter, Reply};
use crate::config::PeerSpec;
use crate::model::{ClaimKey, Cluster, GroupId, LiveRule, SecurityGroup, Snapshot, tag};

impl<C: Cloud> Observer<'_, C> {
    pub(super) async fn fill_groups(&self, snapshots: &mut [Snapshot]) -> Reply<()> {
        let index = self.index(snapshots).await?;
        let wanted: Vec<_> = snapshots.iter_mut().map(|it| self.pick_groups(it, &index)).collect();
        let rules = self.rules_by_group(&distinct(wanted.iter().flatten())).await?;
        for (snapshot, groups) in snapshots.iter_mut().zip(wanted) {
            snapshot.rules =
                groups.into_iter().map(|id| (id.clone(), rules[&id].clone())).collect();
        }
        Ok(())
    }

    /// The groups that EKS names for a cluster, or that a survey found our claims on.
    fn named<'c>(&'c self, cluster: &'c Cluster) -> impl Iterator<Item = &'c GroupId> {
        let carried = cluster.node_groups.iter().flat_map(|it| cluster.groups_named_for(it));
        carried.chain(&cluster.security_group).chain(self.claimed_in(cluster))
    }

    fn claimed_in(&self, cluster: &Cluster) -> impl Iterator<Item = &GroupId> {
        self.claimed.get(&ClaimKey::new(&self.config.owner, &cluster.name)).into_iter().flatten()
    }

    async fn index(&self, snapshots: &[Snapshot]) -> Reply<Index> {
        let clusters: Vec<_> = snapshots.iter().map(|it| &it.cluster).collect();
        let api = Api::DescribeSecurityGroups;
        let mut groups = if clusters.iter().any(|cluster| cluster.vpc.is_none()) {
            self.groups(GroupFilter::All).await?
        } else {
            let vpcs = distinct(clusters.iter().filter_map(|cluster| cluster.vpc.as_ref()));
            listing(api, &vpcs, async |vpcs, token| {
                self.cloud.groups(GroupFilter::Vpcs(vpcs), token).await
            })
            .await?
        };
        // A group of another VPC can be associated with this one.
        let shown: BTreeSet<_> = groups.iter().map(|group| &group.id).collect();
        let unseen = distinct(
            clusters.iter().flat_map(|it| self.named(it)).filter(|id| !shown.contains(id)),
        );
        groups.extend(
            listing(api, &unseen, async |ids, token| {
                self.cloud.groups(GroupFilter::Ids(ids), token).await
            })
            .await?,
        );
        Ok(Index::new(groups))
    }

    /// Puts in the groups that concern the cluster, and gives those whose rules do.
    fn pick_groups(&self, snapshot: &mut Snapshot, index: &Index) -> Vec<GroupId> {
        let cluster = snapshot.cluster.clone();
        let tagged = index.by_cluster_tag.get(cluster.name.as_str()).map_or(&[][..], Vec::as_slice);
        index.copy(self.named(&cluster).chain(tagged), snapshot);
        if cluster.security_group.is_none() && !cluster.node_groups.is_empty() {
            index.copy(index.by_id.keys(), snapshot);
        }
        for peer in self.config.rules.iter().flat_map(|rule| &rule.peers) {
            match &peer.spec {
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
        let made = tagged.iter().filter(|id| index.by_id[*id].made_for().is_some());
        let doomed =
            snapshot.known_neighbours().chain([&*cluster]).flat_map(Cluster::doomed_groups);
        let referrers = made.chain(doomed).filter_map(|id| index.referrers.get(id)).flatten();
        let named = self.named(&cluster).filter(|id| index.by_id.contains_key(*id));
        let read = distinct(named.chain(tagged).chain(by_tags).chain(referrers));
        let peers =
            read.iter().filter_map(|id| index.by_id.get(id)).flat_map(|group| &group.references);
        index.copy(read.iter().chain(peers), snapshot);
        read
    }

    /// An entry for each of the groups.
    async fn rules_by_group(
        &self,
        groups: &[GroupId],
    ) -> Reply<BTreeMap<GroupId, Arc<Vec<LiveRule>>>> {
        let mut by_group: BTreeMap<_, _> =
            groups.iter().map(|id| (id.clone(), Vec::new())).collect();
        for rule in self.rules(Some(groups)).await? {
            by_group.entry(rule.group.clone()).or_default().push(rule);
        }
        let tidy = |(group, mut rules): (GroupId, Vec<LiveRule>)| {
            // EC2's order is not stable, so a rule can show on two pages.
            rules.sort_by(|a, b| a.id.cmp(&b.id));
            rules.dedup_by(|a, b| a.id == b.id);
            (group, Arc::new(rules))
        };
        Ok(by_group.into_iter().map(tidy).collect())
    }
}

/// The groups of whole VPCs, arranged so that no cluster has to look through them all.
#[derive(Default)]
struct Index {
    by_id: BTreeMap<GroupId, Arc<SecurityGroup>>,
    by_name: BTreeMap<String, Vec<GroupId>>,
    by_cluster_tag: BTreeMap<String, Vec<GroupId>>,
    /// The groups whose rules name a group as their peer.
    referrers: BTreeMap<GroupId, Vec<GroupId>>,
}

impl Index {
    fn new(groups: Vec<SecurityGroup>) -> Self {
        let mut index = Self::default();
        for group in groups {
            let id = &group.id;
            index.by_name.entry(group.name.clone()).or_default().push(id.clone());
            if let Some(cluster) = group.tags.get(tag::CLUSTER) {
                index.by_cluster_tag.entry(cluster.into()).or_default().push(id.clone());
            }
            for peer in &group.references {
                index.referrers.entry(peer.clone()).or_default().push(id.clone());
            }
            index.by_id.insert(id.clone(), Arc::new(group));
        }
        index
    }

    fn copy<'a>(&self, ids: impl IntoIterator<Item = &'a GroupId>, snapshot: &mut Snapshot) {
        let groups = ids.into_iter().filter_map(|id| self.by_id.get(id));
        snapshot.groups.extend(groups.map(|group| (group.id.clone(), group.clone())));
    }
}
