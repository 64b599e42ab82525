//! The groups that the tests of the assumptions work on, and the helpers that those tests share.

use std::cell::Cell;
use std::slice::from_ref;

use super::lag::read_until;
use super::{Observation, Scratch};
use crate::aws::{Api, Cloud, GroupFilter, Regional, Reply, all_pages};
use crate::model::{
    Claim, ClaimKey, ClusterName, Direction, GroupId, LiveRule, Network, NewRule, Owner, Peer,
    Permission, RuleId, Source, Traffic,
};

/// The peer of the test rules. This network is reserved for documentation.
pub const NETWORK: &str = "192.0.2.0/24";
/// The end of the main group's name.
pub const MAIN: &str = "main";

/// No interface ever carries one of these groups, so their rules affect no traffic.
pub struct Fixture<'a> {
    pub cloud: &'a Regional,
    pub scratch: &'a Scratch<'a>,
    /// Most tests put their rules on this group.
    pub main: GroupId,
    pub other: GroupId,
    /// See [`Self::deleted_group`].
    to_delete: GroupId,
    last_port: Cell<u16>,
}

pub fn claim_key(source: Source) -> ClaimKey {
    ClaimKey::new(&Owner::new("contract"), source, &ClusterName::new("scratch"))
}

impl<'a> Fixture<'a> {
    /// Creates the groups, and waits for EC2 to list them.
    pub async fn create(scratch: &'a Scratch<'a>) -> Reply<Self> {
        let ids = [
            scratch.create(MAIN).await?,
            scratch.create("other").await?,
            scratch.create("deleted").await?,
        ];
        let list = async || scratch.list(GroupFilter::Ids(&ids)).await;
        read_until(list, |groups| groups.len() == ids.len()).await?;
        let [main, other, to_delete] = ids;
        Ok(Self { cloud: scratch.cloud, scratch, main, other, to_delete, last_port: 1000.into() })
    }

    /// The id of a group that no longer exists. A made-up id will not do: EC2 answers `InvalidGroupId.Malformed`
    /// for some ids that have the right length and digits.
    pub async fn deleted_group(&self) -> Result<&GroupId, Observation> {
        let id = &self.to_delete;
        self.scratch.delete(id).await?;
        if read_until(async || self.scratch.is_listed(id).await, |is_listed| !is_listed).await? {
            return Err(Observation::NotTried("a group that was deleted is still listed".into()));
        }
        Ok(id)
    }

    /// An ingress rule on a port that no test has used yet.
    pub fn new_rule(&self) -> NewRule {
        self.new_rule_from(Peer::Network(Network::new(NETWORK.parse().expect("a network"))))
    }

    pub fn new_rule_from(&self, peer: Peer) -> NewRule {
        self.last_port.set(self.last_port.get() + 1);
        let traffic = Traffic::tcp(self.last_port.get());
        let permission = Permission { direction: Direction::Ingress, traffic, peer };
        NewRule { permission, description: None, peer_account: None }
    }

    pub async fn authorize(&self, group: &GroupId, rules: &[NewRule]) -> Reply<Vec<LiveRule>> {
        let claims = [(claim_key(Source::NodeRules), Claim::Permanent)];
        self.cloud.authorize(group, Direction::Ingress, rules, &claims).await
    }

    /// Adds a rule to `main`, and returns its id once a read shows it.
    pub async fn add(&self, rule: &NewRule) -> Result<RuleId, Observation> {
        self.authorize(&self.main, from_ref(rule)).await?;
        let listed = self.wait_for_rule(rule, |listed| listed.is_some()).await?;
        listed
            .and_then(|listed| listed.id)
            .ok_or(Observation::NotTried("a rule that was added is not listed".into()))
    }

    /// Adds a rule and waits until it is listed. Reads then show the earlier writes too.
    pub async fn let_reads_catch_up(&self) -> Result<(), Observation> {
        self.add(&self.new_rule()).await.map(drop)
    }

    pub async fn rules(&self, group: &GroupId) -> Reply<Vec<LiveRule>> {
        let page = async |token| self.cloud.rules(Some(from_ref(group)), token).await;
        all_pages(Api::DescribeSecurityGroupRules.action(), page).await
    }

    async fn find_rule(&self, rule: &NewRule) -> Reply<Option<LiveRule>> {
        let rules = self.rules(&self.main).await?;
        Ok(rules.into_iter().find(|listed| listed.permission == rule.permission))
    }

    /// Reads a rule of `main` until it is as expected or the time is up, and returns it as it was last seen.
    pub async fn wait_for_rule(
        &self,
        rule: &NewRule,
        is_expected: impl Fn(Option<&LiveRule>) -> bool,
    ) -> Reply<Option<LiveRule>> {
        read_until(async || self.find_rule(rule).await, |listed| is_expected(listed.as_ref())).await
    }

    /// Whether `main` has the rule, once reads have caught up.
    pub async fn has(&self, rule: &NewRule) -> Result<bool, Observation> {
        self.let_reads_catch_up().await?;
        Ok(self.find_rule(rule).await?.is_some())
    }
}
