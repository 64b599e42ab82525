//! Creates and deletes the scratch groups, and keeps a record of those that may exist.
//!
//! A signal can drop any of these futures, and any reply can be lost. So each call is recorded before it is
//! sent, and a group counts as existing until EC2 has shown that it is gone.

use std::cell::RefCell;
use std::slice::from_ref;

use super::lag::{read_until, retry_until};
use crate::aws::{Api, Cloud, GroupFilter, Regional, Reply, all_pages};
use crate::model::{
    Code, Failure, FailureKind, Finding, GroupId, NewGroup, SecurityGroup, Target, VpcId,
};

pub const TAG: &str = "nodegate/contract";

pub struct Scratch<'a> {
    pub(super) cloud: &'a Regional,
    target: &'a Target,
    vpc: &'a VpcId,
    /// Every scratch group's name starts with this. It is random, so that no other group's name does.
    pub name_prefix: String,
    /// The groups whose ids are known, oldest first.
    groups: RefCell<Vec<ScratchGroup>>,
    /// The names in create calls that got no definite reply. `CreateSecurityGroup` takes no idempotency token,
    /// so only a listing can give the ids of these groups.
    unconfirmed_names: RefCell<Vec<String>>,
}

#[derive(Clone)]
struct ScratchGroup {
    id: GroupId,
    name: String,
    is_deleted: bool,
    /// A delete call got no definite reply, so it may have succeeded.
    may_be_deleted: bool,
    /// Why the last delete call failed.
    failure: Option<Failure>,
}

impl<'a> Scratch<'a> {
    pub fn new(cloud: &'a Regional, target: &'a Target, vpc: &'a VpcId) -> Self {
        Self {
            cloud,
            target,
            vpc,
            name_prefix: format!("nodegate-contract-{:016x}-", fastrand::u64(..)),
            groups: RefCell::default(),
            unconfirmed_names: RefCell::default(),
        }
    }

    pub(super) async fn create(&self, name_suffix: &str) -> Reply<GroupId> {
        let name = format!("{}{name_suffix}", self.name_prefix);
        let group = NewGroup {
            vpc: self.vpc.clone(),
            name: name.clone(),
            description: "Scratch group of nodegate contract. Safe to delete.".into(),
            tags: [(TAG, "1")].into_iter().collect(),
        };
        self.unconfirmed_names.borrow_mut().push(name.clone());
        let reply = self.cloud.create_group(&group).await;
        match &reply {
            Ok(id) => self.record(id, &name),
            Err(failure) if self.may_have_created(&name, failure) => {}
            Err(_) => self.unconfirmed_names.borrow_mut().retain(|other| *other != name),
        }
        reply
    }

    fn may_have_created(&self, name: &str, failure: &Failure) -> bool {
        let is_name_taken = self.groups.borrow().iter().any(|group| group.name == name);
        if is_name_taken && failure.kind == FailureKind::Duplicate {
            return false; // EC2 refuses this name, so it refused any earlier attempt too.
        }
        // `Incomplete` means that EC2 reported success, and the reply had no id.
        failure.maybe_applied || failure.kind == FailureKind::Incomplete
    }

    fn record(&self, id: &GroupId, name: &str) {
        let mut groups = self.groups.borrow_mut();
        if groups.iter().any(|group| group.id == *id) {
            return;
        }
        groups.push(ScratchGroup {
            id: id.clone(),
            name: name.into(),
            is_deleted: false,
            may_be_deleted: false,
            failure: None,
        });
        self.unconfirmed_names.borrow_mut().retain(|other| other != name);
    }

    fn with_record<T>(&self, id: &GroupId, work: impl FnOnce(&mut ScratchGroup) -> T) -> T {
        let mut groups = self.groups.borrow_mut();
        let group = groups.iter_mut().find(|group| group.id == *id);
        work(group.expect("only recorded groups are deleted"))
    }

    pub(super) async fn list(&self, filter: GroupFilter<'_>) -> Reply<Vec<SecurityGroup>> {
        let page = async |token| self.cloud.groups(filter, token).await;
        all_pages(Api::DescribeSecurityGroups.action(), page).await
    }

    /// Lists the whole VPC, so that this does not depend on how EC2 treats a filter on a deleted id.
    pub(super) async fn is_listed(&self, id: &GroupId) -> Reply<bool> {
        let groups = self.list(GroupFilter::Vpcs(from_ref(self.vpc))).await?;
        Ok(groups.iter().any(|group| group.id == *id))
    }

    /// Makes one delete call, unless the group is known to be gone.
    pub(super) async fn delete_once(&self, id: &GroupId) -> Reply<()> {
        let before = self.with_record(id, |group| group.clone());
        if before.is_deleted {
            return Ok(());
        }
        self.with_record(id, |group| group.may_be_deleted = true);
        let mut reply = self.cloud.delete_group(id).await;
        if let Err(failure) = &reply {
            let may_be_deleted = before.may_be_deleted || failure.maybe_applied;
            self.with_record(id, |group| group.may_be_deleted = may_be_deleted);
            // EC2 also answers NotFound for a group that is too new, so that alone does not prove it gone.
            if failure.kind == FailureKind::NotFound
                && may_be_deleted
                && self.is_listed(id).await == Ok(false)
            {
                reply = Ok(());
            }
        }
        self.with_record(id, |group| {
            group.is_deleted = reply.is_ok();
            group.failure = reply.clone().err();
        });
        reply
    }

    /// Retries while EC2 has yet to see the group, or still sees a reference to it.
    pub(super) async fn delete(&self, id: &GroupId) -> Reply<()> {
        let is_final = |reply: &Reply<()>| match reply {
            Ok(()) => true,
            Err(failure) => !matches!(failure.kind, FailureKind::InUse | FailureKind::NotFound),
        };
        retry_until(async || self.delete_once(id).await, is_final).await
    }

    /// Deletes every group that it can. `leftover_errors` then reports the rest.
    pub async fn delete_all(&self) {
        let known_before = self.groups.borrow().len();
        self.delete_groups_from(0).await;
        let all_found = |(): &()| self.unconfirmed_names.borrow().is_empty();
        // If the listing fails, the unconfirmed names stay, and are reported.
        let _ = read_until(async || self.record_listed_groups().await, all_found).await;
        self.delete_groups_from(known_before).await;
    }

    /// Deletes the oldest first, because the first group has a rule that refers to the second.
    async fn delete_groups_from(&self, first: usize) {
        let groups = self.groups.borrow()[first..].to_vec();
        for group in groups {
            // A failure is kept in the group's record.
            let _ = self.delete(&group.id).await;
        }
    }

    async fn record_listed_groups(&self) -> Reply<()> {
        for group in self.list(GroupFilter::Vpcs(from_ref(self.vpc))).await? {
            if group.name.starts_with(&self.name_prefix) {
                self.record(&group.id, &group.name);
            }
        }
        Ok(())
    }

    /// The groups that may exist now: by id, or by name where the id is not known.
    pub fn leftovers(&self) -> Vec<String> {
        let groups = self.groups.borrow();
        let ids = groups.iter().filter(|group| !group.is_deleted).map(|group| group.id.to_string());
        ids.chain(self.unconfirmed_names.borrow().iter().cloned()).collect()
    }

    /// An error for each group that may exist now, with the command that deletes or finds it.
    pub(super) fn leftover_errors(&self) -> Vec<Finding> {
        let region = &self.target.region;
        let mut errors = Vec::new();
        for group in self.groups.borrow().iter().filter(|group| !group.is_deleted) {
            let ScratchGroup { id, name, .. } = group;
            let problem = format!("the scratch group {id} ({name}) may still exist");
            let error = match &group.failure {
                Some(failure) => failure.finding(&problem),
                None => Finding::new(
                    Code::AwsError,
                    format!("{problem}: the run was stopped before EC2 confirmed its deletion"),
                ),
            };
            let fix = format!("aws ec2 delete-security-group --group-id {id} --region {region}");
            errors.push(error.at(self.target).on(id).fix(fix));
        }
        for name in self.unconfirmed_names.borrow().iter() {
            let message = format!(
                "a scratch group named {name} may exist in {}: EC2 did not confirm the call that creates it, and no listing has shown it",
                self.vpc
            );
            let fix = format!(
                "in a few minutes, delete any group that this shows: aws ec2 describe-security-groups --filters Name=group-name,Values={name} --region {region}"
            );
            errors.push(Finding::new(Code::AwsError, message).at(self.target).fix(fix));
        }
        errors
    }
}
