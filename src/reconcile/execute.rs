//! Sends the calls that a plan's batches stand for. Nothing here decides what to write.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};

use super::Run;
use crate::aws::{Api, Cloud, InterfaceFilter, Reply, all_pages};
use crate::model::{Change, ClaimKey, GrantNote, GroupId, Interface, InterfaceId, RuleId, text};
use crate::plan::{Batch, Call, Response, Rounds, Written};

/// Calls of one kind that a cluster has under way. With more, a cluster that is throttled or has
/// much to do would keep its siblings waiting, every group would meet a refusal before the first
/// had taught anything, and the read before an interface's write would grow old in the queue.
const AT_ONCE: usize = 4;

impl<C: Cloud> Run<'_, C> {
    pub(super) async fn execute(&self, batches: Vec<Batch>, rounds: &mut Rounds) {
        let rounds = RefCell::new(rounds);
        let send = async |mut left: Batch| loop {
            let Some(mut batch) = rounds.borrow_mut().ready(left) else { return };
            let reply = self.call(batch.group(), batch.call(), batch.claim()).await;
            let rounds = &mut **rounds.borrow_mut();
            rounds.answered(&mut batch, reply);
            self.record(rounds);
            left = batch;
        };
        let mut kinds = BTreeMap::<_, Vec<_>>::new();
        for batch in batches {
            kinds.entry(batch.kind()).or_default().push(batch);
        }
        join_all(
            kinds.into_values().map(|it| stream::iter(it).for_each_concurrent(AT_ONCE, &send)),
        )
        .await;
    }

    pub(super) async fn pause(&self, time: Duration) {
        if !time.is_zero() {
            self.cloud.sleep(time).await;
        }
    }

    /// The audit trail: one event for each write, as soon as it is confirmed.
    pub(super) fn record(&self, rounds: &mut Rounds) {
        for Written { change, rule_id, approval } in rounds.newly_confirmed() {
            let change = &mut change.clone();
            self.context.memory.notes.fill_in_group(change);
            let Change { account, region, cluster, rule, .. } = &*change;
            let rule = rule.as_ref();
            let grant = GrantNote::read(change.grant_note.as_deref());
            tracing::info!(
                account = account.as_str(),
                region = region.as_str(),
                cluster = cluster.as_str(),
                node_groups = text::list(change.node_groups.iter(), 10),
                security_group_id = change.group.to_string(),
                permission = rule.map(|rule| rule.permission.to_string()),
                rules = rule.filter(|rule| !rule.rules.is_empty()).map(|rule| rule.rules.join(",")),
                rule_id = rule_id.map(RuleId::as_str),
                network_interface_id =
                    change.network_interface_id.as_ref().map(InterfaceId::as_str),
                action = change.action.as_str(),
                reason = change.reason,
                policy = change.policy.as_deref(),
                caller = grant.caller,
                grant_reason = grant.reason,
                approval,
                config = self.config.digest,
                "wrote",
            );
            self.context.follower.wrote(change);
        }
    }

    async fn call(&self, group: &GroupId, call: Call, claim: &ClaimKey) -> Reply<Response> {
        let cloud = self.cloud;
        match call {
            Call::Authorize(direction, rules, claims) => {
                return cloud
                    .authorize(group, direction, &rules, &claims)
                    .await
                    .map(Response::Rules);
            }
            Call::CreateGroup(new) => return cloud.create_group(&new).await.map(Response::Group),
            Call::Describe(rules) => cloud.set_descriptions(group, &rules).await,
            Call::SetClaim(rules, value) => cloud.set_claim(&rules, claim, value).await,
            Call::DeleteClaim(rules) => cloud.delete_claim(&rules, claim).await,
            Call::Revoke(direction, rules) => cloud.revoke(group, direction, &rules).await,
            Call::RevokeEgress(permission) => cloud.revoke_egress(group, &permission).await,
            Call::SetGroups { planned_on, groups } => {
                return self.set_groups(&planned_on, &groups).await;
            }
            Call::DeleteGroup => cloud.delete_group(group).await,
        }
        .map(|()| Response::Nothing)
    }

    /// The call replaces the interface's whole list, and a stale list would cost it a group. So
    /// the write goes ahead only if a read made just now agrees with the one that was planned on.
    async fn set_groups(
        &self,
        planned_on: &Interface,
        groups: &BTreeSet<GroupId>,
    ) -> Reply<Response> {
        let (id, action) = (&planned_on.id, Api::DescribeNetworkInterfaces.action());
        let page = async |token| self.cloud.interfaces(InterfaceFilter::Id(id), token).await;
        let now = all_pages(action, page).await?;
        if !now.iter().any(|it| it.id == *id && it.groups == planned_on.groups) {
            return Ok(Response::InterfaceChanged);
        }
        self.cloud.set_groups(id, groups).await.map(|()| Response::Nothing)
    }
}
