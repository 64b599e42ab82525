//! EC2's listings, by page and for many clusters at once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::try_join_all;
use futures::try_join;
use tokio::sync::OnceCell;

use super::{Depth, Observer};
use crate::aws::{
    Api, Cloud, GroupFilter, ListFilter, MAX_FILTER_VALUES, Page, Reply, Token, all_pages,
};
use crate::config::{PeerSpec, Rule};
use crate::model::{GroupId, LiveRule, PrefixList, PrefixListId, Read, SecurityGroup, Snapshot};

/// Every page of a listing, for any number of filter values.
pub(super) async fn listing<V, T>(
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

/// The same, or with no values unfiltered.
pub(super) async fn listing_or_all<V, T>(
    api: Api,
    values: Option<&[V]>,
    page: impl AsyncFn(Option<&[V]>, Token) -> Reply<Page<T>>,
) -> Reply<Vec<T>> {
    match values {
        None => all_pages(api.action(), async |token| page(None, token).await).await,
        Some(values) => {
            listing(api, values, async |chunk, token| page(Some(chunk), token).await).await
        }
    }
}

pub(super) fn distinct<'a, T: Clone + Ord + 'a>(items: impl IntoIterator<Item = &'a T>) -> Vec<T> {
    items.into_iter().collect::<BTreeSet<_>>().into_iter().cloned().collect()
}

pub type RulesByGroup = BTreeMap<GroupId, Arc<Vec<LiveRule>>>;

/// One listing of every rule in a region, which a pass shares with the closing of expired rules.
#[derive(Default)]
pub struct AllRules(OnceCell<Reply<Arc<RulesByGroup>>>);

impl AllRules {
    pub(super) fn none() -> Self {
        Self(Ok(Arc::default()).into())
    }

    pub async fn get(&self, cloud: &impl Cloud) -> Reply<Arc<RulesByGroup>> {
        let list = async || rules_by_group(cloud, None).await.map(Arc::new);
        self.0.get_or_init(list).await.clone()
    }
}

/// The rules of these groups, with an entry for each. With `None`, every rule in the region.
pub async fn rules_by_group(cloud: &impl Cloud, groups: Option<&[GroupId]>) -> Reply<RulesByGroup> {
    let mut by_group: BTreeMap<_, _> =
        groups.into_iter().flatten().map(|id| (id.clone(), Vec::new())).collect();
    let page = async |ids: Option<&[GroupId]>, token| cloud.rules(ids, token).await;
    for rule in listing_or_all(Api::DescribeSecurityGroupRules, groups, page).await? {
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

impl<C: Cloud> Observer<'_, C> {
    pub(super) async fn groups(&self, filter: GroupFilter<'_>) -> Reply<Vec<SecurityGroup>> {
        all_pages(Api::DescribeSecurityGroups.action(), async |token| {
            self.cloud.groups(filter, token).await
        })
        .await
    }

    /// Rules can be added without them, so a failure is only a doubt.
    pub(super) async fn fill_prefix_lists(&self, snapshots: &mut [Snapshot]) {
        let peers = || self.config.possible_peers();
        let declared = distinct(peers().filter_map(|it| it.fixed()?.prefix_list()));
        let names = peers()
            .filter_map(PeerSpec::list_name)
            .flat_map(|it| PrefixList::names_for(it, &self.target.region));
        let names = distinct(&names.collect::<Vec<_>>());
        let used_by = |snapshot: &Snapshot| {
            let live = snapshot.rules.values().flat_map(|rules| rules.iter());
            distinct(live.filter_map(|rule| rule.permission.peer.prefix_list()).chain(&declared))
        };
        let used: Vec<_> = snapshots.iter().map(used_by).collect();
        let for_guards = snapshots.iter().any(|it| it.interfaces.was_asked());
        let lists = self.prefix_lists(&distinct(used.iter().flatten()), &names, for_guards).await;
        for (snapshot, _) in
            snapshots.iter_mut().zip(used).filter(|(_, used)| !used.is_empty() || !names.is_empty())
        {
            snapshot.prefix_lists = lists.clone().into();
        }
    }

    /// A list that cannot be read only makes an answer unknown, so a failure is not reported.
    pub(super) async fn add_other_ends_prefix_lists(&self, snapshot: &mut Snapshot) {
        let groups = snapshot.all_groups.values().filter(|group| snapshot.in_vpc(group));
        let used =
            groups.flat_map(|group| &group.permissions).filter_map(|it| it.peer.prefix_list());
        let unread = distinct(used.filter(|id| snapshot.prefix_lists.get(id).is_none()));
        if unread.is_empty() || snapshot.prefix_lists.failure().is_some() {
            return;
        }
        if let Ok(mut lists) = self.prefix_lists(&unread, &[], true).await {
            lists.extend(snapshot.prefix_lists.whole().cloned().unwrap_or_default());
            snapshot.prefix_lists = Read::Whole(lists);
        }
    }

    async fn prefix_lists(
        &self,
        ids: &[PrefixListId],
        names: &[String],
        for_guards: bool,
    ) -> Reply<BTreeMap<PrefixListId, Arc<PrefixList>>> {
        let api = Api::DescribeManagedPrefixLists;
        let (by_id, mut lists) = try_join!(
            listing(api, ids, async |ids, token| self
                .cloud
                .prefix_lists(ListFilter::Ids(ids), token)
                .await),
            listing(api, names, async |names, token| self
                .cloud
                .prefix_lists(ListFilter::Names(names), token)
                .await),
        )?;
        lists.retain(|list| !by_id.contains(list));
        lists.extend(by_id);
        let open = self.depth == Depth::Survey
            || self.config.policies.iter().any(|it| it.allow_only.is_some())
            || self.config.rules.iter().any(may_open_api_server_to_a_list)
            || self
                .config
                .teams
                .iter()
                .any(|it| it.bounds.allow_shared && !it.bounds.prefix_list_names.is_empty());
        let lists = lists.into_iter().map(async |mut list| {
            if open || for_guards {
                let page = async |token| self.cloud.prefix_list_entries(&list.id, token).await;
                let entries = all_pages(Api::GetManagedPrefixListEntries.action(), page).await;
                // The guards can do without: they do not count on a list that they cannot see into.
                list.entries = if open { Some(entries?) } else { entries.ok() };
            }
            Ok((list.id.clone(), Arc::new(list)))
        });
        Ok(try_join_all(lists).await?.into_iter().collect())
    }
}

/// Only a list's entries show whether it has public addresses.
fn may_open_api_server_to_a_list(rule: &Rule) -> bool {
    let is_a_list = |spec: &PeerSpec| {
        spec.list_name().is_some() || spec.fixed().is_some_and(|peer| peer.prefix_list().is_some())
    };
    rule.traffic.iter().any(|traffic| rule.may_open_api_server(*traffic))
        && rule.peers.iter().any(|peer| is_a_list(&peer.spec))
}
