//! Making a plan's writes, in as few calls as AWS takes. Nothing here decides what to write.

use std::cell::RefCell;
use std::collections::BTreeMap;

use futures::future::join_all;
use futures::{StreamExt, join, stream};

use super::Pass;
use super::journal::{Journal, log};
use crate::aws::{Api, Cloud, InterfaceFilter, Reply, all_pages};
use crate::model::{
    Claim, ClaimKey, Direction, Failure, FailureKind, GroupId, Interface, LiveRule, Peer,
};
use crate::plan::{Step, Verb, Write};

/// A duplicate or not-found reply that outlasts this many tries, with a fresh read before each,
/// is not lag any more.
const TRIES: u32 = 4;
/// After this many such replies a batch is split, so that one bad rule does not keep out the rest.
const TRIES_AS_A_WHOLE: u32 = 2;
/// An interface's groups are read just before they are replaced. With many under way at once, the
/// writes would queue at the pacer while their reads grew old.
const INTERFACES_AT_ONCE: usize = 4;

#[derive(Default)]
pub(super) struct Outcome {
    pub read_again: bool,
    /// Some write met a world that had moved, as it had this many times before.
    pub moved: Option<u32>,
}

#[derive(Default)]
struct Made {
    rules: Vec<LiveRule>,
    group: Option<GroupId>,
}

impl<C: Cloud> Pass<'_, C> {
    pub(super) async fn write(&self, steps: Vec<Step>, journal: &mut Journal) -> Outcome {
        let mut batches: BTreeMap<_, Vec<Step>> = BTreeMap::new();
        for step in steps {
            let direction = step.permission().map(|permission| permission.direction);
            let key = (
                step.change.network_interface_id.clone(),
                step.change.group.clone(),
                step.write.verb(),
                direction,
            );
            batches.entry(key).or_default().push(step);
        }
        let (on_interfaces, on_groups): (Vec<_>, Vec<_>) =
            batches.into_iter().partition(|(key, _)| key.0.is_some());

        let claim = journal.claim.clone();
        let state = RefCell::new((journal, Outcome::default()));
        let send = |(_, batch)| self.send(batch, &claim, &state);
        join!(
            join_all(on_groups.into_iter().map(send)),
            stream::iter(on_interfaces).for_each_concurrent(INTERFACES_AT_ONCE, send),
        );
        state.into_inner().1
    }

    /// Sends one batch. EC2 takes all of a batch or none, so a refused one is halved until the
    /// rules that it refuses stand alone.
    async fn send(
        &self,
        batch: Vec<Step>,
        claim: &ClaimKey,
        state: &RefCell<(&mut Journal, Outcome)>,
    ) {
        let mut queue = vec![batch];
        while let Some(mut batch) = queue.pop() {
            let reply = self.call(&batch, claim).await;
            let (journal, outcome) = &mut *state.borrow_mut();
            let failure = match reply {
                Ok(made) => {
                    // Another owner may be changing the same claims, and a new group must be seen.
                    outcome.read_again |= matches!(
                        batch[0].write.verb(),
                        Verb::Claim | Verb::Release | Verb::CreateGroup
                    );
                    confirm(batch, &made, journal);
                    continue;
                }
                Err(failure) => failure,
            };
            if failure.maybe_applied {
                outcome.read_again = true;
                for step in &batch {
                    journal.mark_unsure(step);
                }
            }

            let strikes = batch.iter().map(|step| journal.strikes(step)).max().unwrap_or(0);
            let tries = if batch.len() == 1 { TRIES - 1 } else { TRIES_AS_A_WHOLE };
            if failure.kind.means_moved() && strikes < tries {
                for step in &batch {
                    journal.strike(step);
                }
                outcome.read_again = true;
                outcome.moved = outcome.moved.max(Some(strikes));
            } else if failure.kind.is_refusal() && batch.len() > 1 {
                let second_half = batch.split_off(batch.len() / 2);
                queue.extend([second_half, batch]);
            } else {
                if failure.kind == FailureKind::Full {
                    let refused = batch[0].clone();
                    batch.extend(
                        queue
                            .iter_mut()
                            .flat_map(|it| it.extract_if(.., |step| same_pool(step, &refused))),
                    );
                    queue.retain(|batch| !batch.is_empty());
                }
                for step in &batch {
                    journal.history.fail(step, &failure);
                }
            }
        }
    }

    /// The steps of a batch have the same group, verb and direction.
    async fn call(&self, batch: &[Step], claim: &ClaimKey) -> Reply<Made> {
        let (cloud, first) = (self.cloud, &batch[0]);
        let group = &first.change.group;
        let ids: Vec<_> = batch.iter().filter_map(|step| step.write.rule_id().cloned()).collect();
        let new_rules = || {
            batch.iter().filter_map(|step| match &step.write {
                Write::Authorize(rule) | Write::Describe(_, rule) => Some(rule.clone()),
                _ => None,
            })
        };
        match &first.write {
            Write::Authorize(rule) => {
                let new_rules: Vec<_> = new_rules().collect();
                let rules =
                    cloud.authorize(group, rule.permission.direction, &new_rules, claim).await?;
                return Ok(Made { rules, group: None });
            }
            Write::CreateGroup(new) => {
                return Ok(Made { rules: Vec::new(), group: Some(cloud.create_group(new).await?) });
            }
            Write::Describe(..) => {
                cloud.modify(group, &ids.into_iter().zip(new_rules()).collect::<Vec<_>>()).await
            }
            Write::Claim(_) => cloud.set_claim(&ids, claim, Claim::WANTED).await,
            Write::Remove(it) if it.verb() == Verb::Release => {
                cloud.set_claim(&ids, claim, Claim::RELEASED).await
            }
            Write::Remove(it) if it.verb() == Verb::Unclaim => {
                cloud.delete_claim(&ids, claim).await
            }
            Write::Remove(it) => cloud.revoke(group, it.rule().permission.direction, &ids).await,
            Write::Strip(_) => cloud.revoke(group, Direction::Egress, &ids).await,
            Write::Attach(interface) => self.set_carried(interface, group, true).await,
            Write::Detach(interface) => self.set_carried(interface, group, false).await,
            Write::DeleteGroup => cloud.delete_group(group).await,
        }?;
        Ok(Made::default())
    }

    /// The call replaces the interface's whole list, and a stale list would cost it a group. So
    /// the write goes ahead only if a read made just now agrees with the one that was planned on.
    async fn set_carried(&self, planned: &Interface, group: &GroupId, carried: bool) -> Reply<()> {
        let action = Api::DescribeNetworkInterfaces.action();
        let page =
            async |token| self.cloud.interfaces(InterfaceFilter::Id(&planned.id), token).await;
        let now = all_pages(action, page).await?.into_iter().find(|it| it.id == planned.id);
        let Some(mut now) = now.filter(|now| now.groups == planned.groups) else {
            return Err(Failure::from_reply(
                action,
                "InvalidNetworkInterfaceID.NotFound",
                "it has changed or gone",
            ));
        };
        if carried {
            now.groups.insert(group.clone());
        } else {
            now.groups.remove(group);
        }
        self.cloud.set_groups(&now.id, &now.groups).await
    }
}

fn confirm(batch: Vec<Step>, made: &Made, journal: &mut Journal) {
    for mut step in batch {
        if let Some(group) = &made.group {
            step.change.group = group.clone();
        }
        let rule = made.rules.iter().find(|rule| Some(&rule.permission) == step.permission());
        log(&step.change);
        journal.confirm(step, rule.map(|rule| rule.id.clone()));
    }
}

/// Where one network does not fit, no other of its family will, and asking costs a call each.
fn same_pool(a: &Step, b: &Step) -> bool {
    match [a, b].map(|step| step.permission().map(|permission| &permission.peer)) {
        [Some(Peer::Network(a)), Some(Peer::Network(b))] => a.is_ipv6() == b.is_ipv6(),
        _ => false,
    }
}
