//! Reading EC2, by page and for many clusters at once, into a snapshot for each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::try_join_all;

use super::Pass;
use crate::aws::{
    Api, Cloud, GroupFilter, InterfaceFilter, MAX_FILTER_VALUES, Page, Reply, Token, all_pages,
};
use crate::config::PeerSpec;
use crate::model::{
    ClaimKey, Cluster, GroupId, Interface, LiveRule, Neighbour, PrefixListId, PrefixLists,
    SecurityGroup, Snapshot, tag,
};
use crate::placement::Placement;

/// Every page of a listing, for any number of filter values.
async fn listing<V, T>(
    api: Api,
    values: &[V],
    page: impl AsyncFn(&[V], Token) -> Reply<Page<T>>,
) -> Reply<Vec<T>> {
    let page = &page;
    let chunks = values.chunks(MAX_FILTER_VALUES);
    let chunks =
        chunks.map(|chunk| all_pages(api.action(), async move |token| page(chunk, token).await));
    Ok(try_join_all(chunks).await?.into_iter().flatten().collect())
}

fn distinct<'a, T: Clone + Ord + 'a>(items: impl IntoIterator<Item = &'a T>) -> Vec<T> {
    items.into_iter().collect::<BTreeSet<_>>().into_iter().cloned().collect()
}

impl<C: Cloud> Pass<'_, C> {
    pub(super) async fn groups(&self, filter: GroupFilter<'_>) -> Reply<Vec<SecurityGroup>> {
        all_pages(Api::DescribeSecurityGroups.action(), async |token| {
            self.cloud.groups(filter, token).await
        })
        .await
    }

    pub(super) async fn rules(&self, groups: Option<&[GroupId]>) -> Reply<Vec<LiveRule>> {
        let api = Api::DescribeSecurityGroupRules;
        match groups {
            None => {
                all_pages(api.action(), async |token| self.cloud.rules(None, token).await).await
            }
            Some(groups) => {
                listing(api, groups, async |ids, token| self.cloud.rules(Some(ids), token).await)
                    .await
            }
        }
    }

    pub(super) async fn carriers(&self, groups: &[GroupId]) -> Reply<Vec<Interface>> {
        let page = async |ids: &[GroupId], token| {
            self.cloud.interfaces(InterfaceFilter::Carrying(ids), token).await
        };
        listing(Api::DescribeNetworkInterfaces, groups, page).await
    }

    /// A snapshot for each cluster, in their order.
    pub(super) async fn snapshots(
        &self,
        clusters: &[Arc<Cluster>],
        neighbours: Arc<[Neighbour]>,
        heard_all_neighbours: bool,
    ) -> Reply<Vec<Snapshot>> {
        let index = self.index(clusters).await?;
        let known = neighbours.iter().filter_map(|it| it.cluster.as_ref()).chain(clusters);
        let doomed = distinct(known.flat_map(|cluster| cluster.doomed_groups()));
        let mut snapshots = Vec::new();
        for cluster in clusters {
            let mut snapshot = Snapshot {
                target: self.target.clone(),
                cluster: cluster.clone(),
                groups: BTreeMap::new(),
                rules: BTreeMap::new(),
                prefix_lists: BTreeMap::new(),
                nodes: Vec::new(),
                carriers: None,
                listed: self.listed.clone(),
                neighbours: Arc::new([]),
                heard_all_neighbours: false,
                doubts: Vec::new(),
            };
            self.pick_groups(&mut snapshot, &index, &doomed);
            snapshots.push(Snapshot {
                neighbours: neighbours.clone(),
                heard_all_neighbours,
                ..snapshot
            });
        }
        self.fill_rules(&mut snapshots).await?;
        // Rules can be added without these two, so their failure is only a doubt.
        self.fill_prefix_lists(&mut snapshots).await;
        self.fill_nodes(&mut snapshots).await;
        Ok(snapshots)
    }

    /// The groups that EKS names for a cluster, or that a survey found our claims on.
    fn named<'c>(&'c self, cluster: &'c Cluster) -> impl Iterator<Item = &'c GroupId> {
        let carried = cluster.node_groups.iter().flat_map(|it| cluster.groups_named_for(it));
        carried.chain(&cluster.security_group).chain(self.claimed_in(cluster))
    }

    fn claimed_in(&self, cluster: &Cluster) -> impl Iterator<Item = &GroupId> {
        self.claimed.get(&ClaimKey::new(&self.config.owner, &cluster.name)).into_iter().flatten()
    }

    async fn index(&self, clusters: &[Arc<Cluster>]) -> Reply<Index> {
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

    /// Puts in the groups that concern the cluster, and an empty entry for each whose rules do.
    fn pick_groups(&self, snapshot: &mut Snapshot, index: &Index, doomed: &[GroupId]) {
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

        // Knowing its neighbours can only take groups from a cluster, so this misses none.
        let placement = Placement::of(snapshot, self.config);
        let made = tagged.iter().filter(|id| index.by_id[*id].made_for().is_some());
        let referrers =
            made.clone().chain(doomed).filter_map(|id| index.referrers.get(id)).flatten();
        let read = distinct(
            placement.groups.keys().chain(made).chain(referrers).chain(self.claimed_in(&cluster)),
        );
        let peers =
            read.iter().filter_map(|id| index.by_id.get(id)).flat_map(|group| &group.references);
        index.copy(read.iter().chain(peers), snapshot);
        snapshot.rules = read.into_iter().map(|id| (id, Arc::default())).collect();
    }

    async fn fill_rules(&self, snapshots: &mut [Snapshot]) -> Reply<()> {
        let groups = distinct(snapshots.iter().flat_map(|snapshot| snapshot.rules.keys()));
        let mut by_group: BTreeMap<GroupId, Vec<LiveRule>> = BTreeMap::new();
        for rule in self.rules(Some(&groups)).await? {
            by_group.entry(rule.group.clone()).or_default().push(rule);
        }
        let tidy = |(group, mut rules): (GroupId, Vec<LiveRule>)| {
            // EC2's order is not stable, so a rule can show on two pages.
            rules.sort_by(|a, b| a.id.cmp(&b.id));
            rules.dedup_by(|a, b| a.id == b.id);
            (group, Arc::new(rules))
        };
        let by_group: BTreeMap<_, _> = by_group.into_iter().map(tidy).collect();
        for (group, rules) in snapshots.iter_mut().flat_map(|snapshot| &mut snapshot.rules) {
            *rules = by_group.get(group).cloned().unwrap_or_default();
        }
        Ok(())
    }

    async fn fill_prefix_lists(&self, snapshots: &mut [Snapshot]) {
        let declared =
            distinct(self.config.rules.iter().flat_map(|rule| &rule.peers).filter_map(|it| {
                match &it.spec {
                    PeerSpec::Fixed { peer, .. } => peer.prefix_list(),
                    _ => None,
                }
            }));
        let used_by = |snapshot: &Snapshot| {
            let live = snapshot.rules.values().flat_map(|rules| rules.iter());
            distinct(live.filter_map(|rule| rule.permission.peer.prefix_list()).chain(&declared))
        };
        let used: Vec<_> = snapshots.iter().map(used_by).collect();
        let lists = self.prefix_lists(&distinct(used.iter().flatten())).await;
        for (snapshot, _) in snapshots.iter_mut().zip(used).filter(|(_, used)| !used.is_empty()) {
            match &lists {
                Ok(lists) => snapshot.prefix_lists.clone_from(lists),
                Err(failure) => snapshot.doubts.push(failure.clone()),
            }
        }
    }

    async fn prefix_lists(&self, ids: &[PrefixListId]) -> Reply<PrefixLists> {
        let lists = listing(Api::DescribeManagedPrefixLists, ids, async |ids, token| {
            self.cloud.prefix_lists(ids, token).await
        })
        .await?;
        let open =
            self.options.survey || self.config.policies.iter().any(|it| it.allow_only.is_some());
        let lists = lists.into_iter().map(async |mut list| {
            if open {
                let page = async |token| self.cloud.prefix_list_entries(&list.id, token).await;
                list.entries =
                    Some(all_pages(Api::GetManagedPrefixListEntries.action(), page).await?);
            }
            Ok((list.id.clone(), Arc::new(list)))
        });
        Ok(try_join_all(lists).await?.into_iter().collect())
    }

    async fn fill_nodes(&self, snapshots: &mut [Snapshot]) {
        let has_attached =
            |it: &Snapshot| it.groups.values().any(|group| group.made_for().is_some());
        let concerned = snapshots
            .iter_mut()
            .filter(|it| self.config.attach || (self.options.is_release() && has_attached(it)));
        let concerned: Vec<_> = concerned.collect();
        let names = distinct(concerned.iter().map(|snapshot| &snapshot.cluster.name));
        let nodes = listing(Api::DescribeInstances, &names, async |names, token| {
            self.cloud.nodes(names, token).await
        })
        .await;
        for snapshot in concerned {
            match &nodes {
                Ok(nodes) => {
                    let ours = nodes.iter().filter(|node| node.cluster == snapshot.cluster.name);
                    let ours: BTreeMap<_, _> = ours.map(|node| (&node.primary.id, node)).collect();
                    snapshot.nodes = ours.into_values().cloned().collect();
                }
                Err(failure) => snapshot.doubts.push(failure.clone()),
            }
        }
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
