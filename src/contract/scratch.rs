//! The scratch groups: making them, using them and removing them. No interface ever carries one.

use std::cell::Cell;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use super::Observation;
use crate::aws::{Api, Cloud, GroupFilter, Regional, Reply, all_pages};
use crate::model::{
    Claim, ClaimKey, ClusterName, Direction, Failure, FailureKind, Finding, GroupId, LiveRule,
    Network, NewGroup, NewRule, Owner, Peer, Permission, RuleId, SecurityGroup, Source, Traffic,
    VpcId,
};

pub const TAG: &str = "nodegate/contract";
/// Reserved for documentation.
pub const NETWORK: &str = "192.0.2.0/24";
/// EC2's reads lag behind its writes. With each pause twice the last, these wait for 13 s.
const PAUSES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_times(7);

pub struct Scratch<'a> {
    cloud: &'a Regional,
    vpc: &'a VpcId,
    /// Random, so that no other group can have it.
    prefix: String,
    made: Vec<GroupId>,
}

pub struct Groups<'a> {
    pub cloud: &'a Regional,
    /// What `main` was made from.
    pub made_as: NewGroup,
    pub main: GroupId,
    pub other: GroupId,
    last_port: Cell<u16>,
}

impl<'a> Scratch<'a> {
    pub fn new(cloud: &'a Regional, vpc: &'a VpcId) -> Self {
        Self {
            cloud,
            vpc,
            prefix: format!("nodegate-contract-{:016x}-", fastrand::u64(..)),
            made: Vec::new(),
        }
    }

    pub async fn create(&mut self) -> Reply<Groups<'a>> {
        let new = ["main", "other"].map(|name| NewGroup {
            vpc: self.vpc.clone(),
            name: format!("{}{name}", self.prefix),
            description: "Scratch group of nodegate contract. Safe to delete.".into(),
            tags: [(TAG, "1")].into_iter().collect(),
        });
        for group in &new {
            self.made.push(self.cloud.create_group(group).await?);
        }
        let (main, other, [made_as, _]) = (self.made[0].clone(), self.made[1].clone(), new);
        let groups = Groups { cloud: self.cloud, made_as, main, other, last_port: 1000.into() };
        let is_listed = async || Ok(listed(self.cloud, GroupFilter::Ids(&self.made)).await?.len());
        eventually(is_listed, |it| *it == Ok(2)).await?;
        Ok(groups)
    }

    /// Gives an error for each group that is left.
    pub async fn remove(mut self) -> Vec<Finding> {
        // A reply may have been lost, or EC2 may have taken one name twice.
        let in_vpc = listed(self.cloud, GroupFilter::Vpcs(std::slice::from_ref(self.vpc))).await;
        for group in in_vpc.into_iter().flatten().filter(|it| it.name.starts_with(&self.prefix)) {
            if !self.made.contains(&group.id) {
                self.made.push(group.id);
            }
        }
        let mut errors = Vec::new();
        // `main` goes first, as it refers to `other`.
        for id in &self.made {
            let is_final =
                |it: &Reply<()>| !it.as_ref().is_err_and(|it| it.kind == FailureKind::InUse);
            match eventually(async || self.cloud.delete_group(id).await, is_final).await {
                Err(failure) if failure.kind != FailureKind::NotFound => {
                    let error = failure.finding(&format!("the scratch group {id} is left"));
                    errors.push(
                        error.on(id).fix(format!("aws ec2 delete-security-group --group-id {id}")),
                    );
                }
                _ => {}
            }
        }
        errors
    }
}

pub fn finding(failure: &Failure, context: &str) -> Finding {
    let finding = failure.finding(context);
    match failure.kind {
        FailureKind::Denied => finding.fix(
            "sign in as someone who may create, edit, tag and delete security groups in this VPC",
        ),
        FailureKind::NotFound => finding.fix("check the VPC's id, and AWS_REGION"),
        _ => finding,
    }
}

pub fn claim_key(source: Source) -> ClaimKey {
    ClaimKey::new(&Owner::new("contract"), source, &ClusterName::new("scratch"))
}

impl Groups<'_> {
    /// An ingress rule on a port that has not been used yet.
    pub fn fresh(&self) -> NewRule {
        self.last_port.set(self.last_port.get() + 1);
        let peer = Peer::Network(Network::new(NETWORK.parse().expect("a network")));
        let permission = Permission {
            direction: Direction::Ingress,
            traffic: Traffic::tcp(self.last_port.get()),
            peer,
        };
        NewRule { permission, description: None, peer_account: None }
    }

    pub async fn authorize(&self, group: &GroupId, rules: &[NewRule]) -> Reply<Vec<LiveRule>> {
        self.cloud
            .authorize(
                group,
                Direction::Ingress,
                rules,
                &[(claim_key(Source::NodeRules), Claim::Permanent)],
            )
            .await
    }

    /// Adds a rule to `main`, and gives its id once a read shows it.
    pub async fn add(&self, rule: &NewRule) -> Result<RuleId, Observation> {
        self.authorize(&self.main, std::slice::from_ref(rule)).await?;
        let seen = self.look_for(rule, |it| it.is_some()).await?;
        seen.and_then(|it| it.id)
            .ok_or(Observation::NotTried("a rule that was added is not listed".into()))
    }

    pub async fn rules(&self, group: &GroupId) -> Reply<Vec<LiveRule>> {
        let page = async |token| self.cloud.rules(Some(std::slice::from_ref(group)), token).await;
        all_pages(Api::DescribeSecurityGroupRules.action(), page).await
    }

    /// A rule of `main`, as soon as it is as expected, or else as it was last seen.
    pub async fn look_for(
        &self,
        rule: &NewRule,
        is_expected: impl Fn(Option<&LiveRule>) -> bool,
    ) -> Reply<Option<LiveRule>> {
        let read = async || {
            Ok(self
                .rules(&self.main)
                .await?
                .into_iter()
                .find(|it| it.permission == rule.permission))
        };
        eventually(read, |it| it.as_ref().is_ok_and(|it| is_expected(it.as_ref()))).await
    }

    /// Whether `main` has a rule, once a later write shows that the reads have caught up.
    pub async fn has(&self, rule: &NewRule) -> Result<bool, Observation> {
        self.add(&self.fresh()).await?;
        Ok(self.look_for(rule, |_| true).await?.is_some())
    }
}

pub async fn listed(cloud: &Regional, filter: GroupFilter<'_>) -> Reply<Vec<SecurityGroup>> {
    all_pages(Api::DescribeSecurityGroups.action(), async |token| cloud.groups(filter, token).await)
        .await
}

pub async fn eventually<T>(
    attempt: impl AsyncFn() -> Reply<T>,
    is_final: impl Fn(&Reply<T>) -> bool,
) -> Reply<T> {
    for pause in PAUSES.build() {
        let reply = attempt().await;
        if is_final(&reply) || reply.as_ref().is_err_and(|it| it.kind == FailureKind::Denied) {
            return reply;
        }
        tokio::time::sleep(pause).await;
    }
    attempt().await
}
