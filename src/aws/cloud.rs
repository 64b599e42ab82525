//! The [`Cloud`] trait, through which a pass reaches one region of one account.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use crate::model::{
    Claim, ClaimKey, Cluster, ClusterName, Direction, Failure, GroupId, Instance, Interface,
    InterfaceId, LaunchTemplate, LiveRule, Network, NewGroup, NewRule, NodeGroup, NodeGroupName,
    Permission, PrefixList, PrefixListId, RuleId, SecurityGroup, VpcId,
};

/// The most values that EC2 takes in the filters of one call. Callers split longer lists.
pub const MAX_FILTER_VALUES: usize = 200;

pub type Reply<T> = Result<T, Failure>;
/// A pagination token, or `None` for the first page.
pub type Token = Option<String>;

#[derive(Clone, Debug)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub next: Token,
}

#[derive(Clone, Copy, Debug)]
pub enum GroupFilter<'a> {
    All,
    Vpcs(&'a [VpcId]),
    Ids(&'a [GroupId]),
    /// The groups that nodegate created for `attach`, found by their tag.
    Attached,
}

#[derive(Clone, Copy, Debug)]
pub enum ListFilter<'a> {
    Ids(&'a [PrefixListId]),
    Names(&'a [String]),
}

#[derive(Clone, Copy, Debug)]
pub enum InterfaceFilter<'a> {
    Id(&'a InterfaceId),
    /// The interfaces in these VPCs, or in the whole region for `None`.
    Vpcs(Option<&'a [VpcId]>),
}

/// Everything that a pass needs from outside: one method for each AWS call, a clock, and a thread
/// to plan on.
///
/// An implementation handles only rate limits, timeouts and retries. Paging and all decisions are
/// left to the callers, so that the simulation tests, which replace this trait, exercise them.
#[expect(async_fn_in_trait, reason = "a pass runs on one thread, so its futures need not be Send")]
pub trait Cloud {
    fn now(&self) -> Timestamp;
    async fn sleep(&self, time: Duration);
    /// Runs CPU-heavy work on another thread, so that it does not delay calls, timers or signals.
    async fn compute<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T;

    async fn clusters(&self, token: Token) -> Reply<Page<ClusterName>>;
    async fn cluster(&self, name: &ClusterName) -> Reply<Cluster>;
    async fn node_groups(&self, cluster: &ClusterName, token: Token) -> Reply<Page<NodeGroupName>>;
    async fn node_group(&self, cluster: &ClusterName, name: &NodeGroupName) -> Reply<NodeGroup>;

    /// The security groups in the launch template's pinned version: one set for each network
    /// interface that has any, with the primary interface first.
    async fn template_groups(&self, template: &LaunchTemplate) -> Reply<Vec<BTreeSet<GroupId>>>;
    async fn groups(&self, filter: GroupFilter<'_>, token: Token) -> Reply<Page<SecurityGroup>>;
    /// The rules of these groups, or of the whole region for `None`. A rule that cannot be decoded
    /// is left out. Callers notice that by comparing with the group's `rule_count`.
    async fn rules(&self, groups: Option<&[GroupId]>, token: Token) -> Reply<Page<LiveRule>>;
    async fn prefix_lists(&self, filter: ListFilter<'_>, token: Token) -> Reply<Page<PrefixList>>;
    async fn prefix_list_entries(&self, id: &PrefixListId, token: Token) -> Reply<Page<Network>>;
    /// Leaves out interfaces that have no security group, such as a NAT gateway's, unless they
    /// belong to a load balancer.
    async fn interfaces(&self, filter: InterfaceFilter<'_>, token: Token)
    -> Reply<Page<Interface>>;
    /// The instances in these VPCs, or in the whole region for `None`.
    async fn instances(&self, vpcs: Option<&[VpcId]>, token: Token) -> Reply<Page<Instance>>;

    /// Adds the rules, each tagged with the claims. EC2's response may omit some of the rules that
    /// it created.
    async fn authorize(
        &self,
        group: &GroupId,
        direction: Direction,
        rules: &[NewRule],
        claims: &[(ClaimKey, Claim)],
    ) -> Reply<Vec<LiveRule>>;
    async fn revoke(&self, group: &GroupId, direction: Direction, rules: &[RuleId]) -> Reply<()>;
    /// Revokes an egress rule by its permission, for when its id is not known.
    async fn revoke_egress(&self, group: &GroupId, permission: &Permission) -> Reply<()>;
    /// Changes only the descriptions. The rest of each `NewRule` must match the existing rule.
    async fn set_descriptions(&self, group: &GroupId, rules: &[(RuleId, NewRule)]) -> Reply<()>;
    async fn set_claim(&self, rules: &[RuleId], key: &ClaimKey, claim: Claim) -> Reply<()>;
    async fn delete_claim(&self, rules: &[RuleId], claim: &ClaimKey) -> Reply<()>;

    async fn create_group(&self, group: &NewGroup) -> Reply<GroupId>;
    async fn delete_group(&self, group: &GroupId) -> Reply<()>;
    /// Replaces the interface's whole list of groups.
    async fn set_groups(&self, interface: &InterfaceId, groups: &BTreeSet<GroupId>) -> Reply<()>;
}

/// Fetches every page of a listing, and continues past empty pages. A repeated token is an error.
/// The SDK's own paginators stop silently at one, which makes a truncated list look complete.
pub async fn all_pages<T>(
    action: &'static str,
    mut page: impl AsyncFnMut(Token) -> Reply<Page<T>>,
) -> Reply<Vec<T>> {
    // No listing within AWS's quotas is nearly this long. It stops an endpoint that returns new
    // tokens for ever.
    const MAX_PAGES: usize = 10_000;
    let (mut items, mut seen, mut token) = (Vec::new(), BTreeSet::new(), None);
    while seen.len() < MAX_PAGES {
        let page = page(token).await?;
        items.extend(page.items);
        match page.next.filter(|next| !next.is_empty()) {
            None => return Ok(items),
            Some(next) if seen.insert(next.clone()) => token = Some(next),
            Some(_) => {
                return Err(Failure::incomplete(
                    action,
                    "the same page token came twice, so the list may be incomplete",
                ));
            }
        }
    }
    Err(Failure::incomplete(action, format!("the listing did not end within {MAX_PAGES} pages")))
}
