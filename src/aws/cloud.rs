//! The seam through which a pass reaches one region of one account.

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
/// Where a listing goes on; `None` for its first page.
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
    /// Tagged as made by nodegate.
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
    /// With `None`, those of the whole region.
    Vpcs(Option<&'a [VpcId]>),
}

/// One method for each AWS call, the clock, and a thread to plan on. Pacing, timeouts and retries happen below this
/// seam; paging and all judgement above it, where the seeded simulation reaches them.
#[expect(async_fn_in_trait, reason = "a pass runs on one thread, so its futures need not be Send")]
pub trait Cloud {
    fn now(&self) -> Timestamp;
    async fn sleep(&self, time: Duration);
    /// Does long work where it delays no call, timer or signal.
    async fn compute<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T;

    async fn clusters(&self, token: Token) -> Reply<Page<ClusterName>>;
    async fn cluster(&self, name: &ClusterName) -> Reply<Cluster>;
    async fn node_groups(&self, cluster: &ClusterName, token: Token) -> Reply<Page<NodeGroupName>>;
    async fn node_group(&self, cluster: &ClusterName, name: &NodeGroupName) -> Reply<NodeGroup>;

    /// The groups on each interface that has any in the pinned version, the primary one first.
    async fn template_groups(&self, template: &LaunchTemplate) -> Reply<Vec<BTreeSet<GroupId>>>;
    async fn groups(&self, filter: GroupFilter<'_>, token: Token) -> Reply<Page<SecurityGroup>>;
    /// The rules of these groups, or with `None` of the whole region. A rule of a kind that this
    /// release cannot read is left out, which the group's `rule_count` then gives away.
    async fn rules(&self, groups: Option<&[GroupId]>, token: Token) -> Reply<Page<LiveRule>>;
    async fn prefix_lists(&self, filter: ListFilter<'_>, token: Token) -> Reply<Page<PrefixList>>;
    async fn prefix_list_entries(&self, id: &PrefixListId, token: Token) -> Reply<Page<Network>>;
    /// Those that carry no group, as a NAT gateway's, are left out, unless they are a load balancer's.
    async fn interfaces(&self, filter: InterfaceFilter<'_>, token: Token)
    -> Reply<Page<Interface>>;
    /// Those in these VPCs, or with `None` in the whole region.
    async fn instances(&self, vpcs: Option<&[VpcId]>, token: Token) -> Reply<Page<Instance>>;

    /// Adds the rules, each with the claims. The reply may leave out some that it made.
    async fn authorize(
        &self,
        group: &GroupId,
        direction: Direction,
        rules: &[NewRule],
        claims: &[(ClaimKey, Claim)],
    ) -> Reply<Vec<LiveRule>>;
    async fn revoke(&self, group: &GroupId, direction: Direction, rules: &[RuleId]) -> Reply<()>;
    /// Revokes a rule whose id may not be known.
    async fn revoke_egress(&self, group: &GroupId, permission: &Permission) -> Reply<()>;
    /// Each rule is as it stands, but for its description.
    async fn set_descriptions(&self, group: &GroupId, rules: &[(RuleId, NewRule)]) -> Reply<()>;
    async fn set_claim(&self, rules: &[RuleId], key: &ClaimKey, claim: Claim) -> Reply<()>;
    async fn delete_claim(&self, rules: &[RuleId], claim: &ClaimKey) -> Reply<()>;

    async fn create_group(&self, group: &NewGroup) -> Reply<GroupId>;
    async fn delete_group(&self, group: &GroupId) -> Reply<()>;
    /// Replaces the interface's whole list of groups.
    async fn set_groups(&self, interface: &InterfaceId, groups: &BTreeSet<GroupId>) -> Reply<()>;
}

/// Follows a listing to its end, through empty pages too. The SDK's paginators stop without a
/// word when a token repeats, which makes a cut list look whole; here that is an error.
pub async fn all_pages<T>(
    action: &'static str,
    mut page: impl AsyncFnMut(Token) -> Reply<Page<T>>,
) -> Reply<Vec<T>> {
    // Far beyond any listing that AWS's quotas allow. It ends one that invents tokens for ever.
    const MAX_PAGES: usize = 10_000;
    let (mut items, mut seen, mut token) = (Vec::new(), BTreeSet::new(), None);
    while seen.len() < MAX_PAGES {
        let page = page(token).await?;
        items.extend(page.items);
        match page.next.filter(|next| !next.is_empty()) {
            None => return Ok(items),
            Some(next) if seen.insert(next.clone()) => token = Some(next),
            Some(_) => return Err(Failure::incomplete(action, "a page token came twice")),
        }
    }
    Err(Failure::incomplete(action, format!("the listing did not end within {MAX_PAGES} pages")))
}
