//! Sends the calls that a plan's batches stand for. Nothing here decides what to write.

use std::cell::RefCell;
use std::collections::BTreeSet;

use futures::future::join_all;
use futures::{StreamExt, join, stream};

use super::Pass;
use super::cluster::log;
use crate::aws::{Api, Cloud, InterfaceFilter, Reply, all_pages};
use crate::model::{ClaimKey, Failure, GroupId, Interface};
use crate::plan::{Batch, Call, Made, Rounds};

/// An interface's groups are read just before they are replaced. With many under way at once, the
/// writes would queue at the pacer while their reads grew old.
const INTERFACES_AT_ONCE: usize = 4;

impl<C: Cloud> Pass<'_, C> {
    pub(super) async fn execute(&self, batches: Vec<Batch>, rounds: &mut Rounds<'_>) {
        let rounds = RefCell::new(rounds);
        let send = async |batch| {
            let mut next: Option<Batch> = Some(batch);
            while let Some(batch) = next {
                let reply = self.call(batch.group(), batch.call(), batch.claim()).await;
                let rounds = &mut **rounds.borrow_mut();
                next = rounds.answered(batch, reply);
                log(rounds);
            }
        };
        let (on_interfaces, on_groups): (Vec<_>, Vec<_>) =
            batches.into_iter().partition(Batch::is_on_an_interface);
        join!(
            join_all(on_groups.into_iter().map(&send)),
            stream::iter(on_interfaces).for_each_concurrent(INTERFACES_AT_ONCE, &send),
        );
    }

    async fn call(&self, group: &GroupId, call: Call, claim: &ClaimKey) -> Reply<Made> {
        let cloud = self.cloud;
        match call {
            Call::Authorize(direction, rules, value) => {
                return cloud
                    .authorize(group, direction, &rules, (claim, value))
                    .await
                    .map(Made::Rules);
            }
            Call::CreateGroup(new) => return cloud.create_group(&new).await.map(Made::Group),
            Call::Describe(rules) => cloud.modify(group, &rules).await,
            Call::SetClaim(rules, value) => cloud.set_claim(&rules, claim, value).await,
            Call::DeleteClaim(rules) => cloud.delete_claim(&rules, claim).await,
            Call::Revoke(direction, rules) => cloud.revoke(group, direction, &rules).await,
            Call::RevokeEgress(permission) => cloud.revoke_egress(group, &permission).await,
            Call::SetGroups { planned_on, groups } => self.set_groups(&planned_on, &groups).await,
            Call::DeleteGroup => cloud.delete_group(group).await,
        }
        .map(|()| Made::Nothing)
    }

    /// The call replaces the interface's whole list, and a stale list would cost it a group. So
    /// the write goes ahead only if a read made just now agrees with the one that was planned on.
    async fn set_groups(&self, planned_on: &Interface, groups: &BTreeSet<GroupId>) -> Reply<()> {
        let (id, action) = (&planned_on.id, Api::DescribeNetworkInterfaces.action());
        let page = async |token| self.cloud.interfaces(InterfaceFilter::Id(id), token).await;
        let now = all_pages(action, page).await?;
        if !now.iter().any(|it| it.id == *id && it.groups == planned_on.groups) {
            let code = "InvalidNetworkInterfaceID.NotFound";
            return Err(Failure::from_reply(action, code, "it has changed or gone"));
        }
        self.cloud.set_groups(id, groups).await
    }
}
