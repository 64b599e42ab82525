//! What the rounds make of EC2's replies, and of those that they remember.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Batch, Response, Rounds, lag_pause};
use crate::model::{Failure, FailureKind, GroupId, Peer};
use crate::plan::memory::unseen_peer;
use crate::plan::{Setback, Step, Verb, Write};
use crate::topology::Usage;

impl Rounds {
    /// The batch as it is to be sent now, less what other calls have since shown EC2 to refuse.
    pub fn ready(&mut self, batch: Batch) -> Option<Batch> {
        let mut batch = batch.rest()?;
        while self.sift(batch.sent_mut()) {
            batch = batch.rest()?;
        }
        Some(batch)
    }

    /// Sets back the steps that EC2 is known to refuse. Says whether there were any.
    pub(super) fn sift(&mut self, steps: &mut Vec<Step>) -> bool {
        let Self { config, snapshot, memory, journal, now, .. } = self;
        let (before, mut usages) = (steps.len(), BTreeMap::new());
        let mut overflows = |step: &Step| {
            let Write::Authorize(rule, _) = &step.write else { return false };
            let usage = usages.entry(step.group.clone()).or_insert_with(|| {
                let mut usage = Usage::of(snapshot, config, &step.group);
                usage.limit = memory.quota(usage.limit, *now)?;
                Some(usage)
            });
            usage.as_mut().is_some_and(|usage| !usage.try_add(&rule.permission) && usage.is_exact())
        };
        steps.retain(|step| {
            let known = memory.refusal(snapshot, step, *now);
            let known = known.or_else(|| overflows(step).then_some(Setback::GroupFull));
            known.map(|setback| journal.history.set_back(step, setback)).is_none()
        });
        steps.len() < before
    }

    /// Takes the reply to a batch's call. What is left of the batch is still to be sent.
    pub fn answered(&mut self, batch: &mut Batch, reply: Result<Response, Failure>) {
        match reply {
            Ok(Response::InterfaceChanged) => self.interface_changed(batch),
            Ok(response) => self.confirmed(batch, &response),
            Err(failure) => self.failed(batch, failure),
        }
    }

    fn interface_changed(&mut self, batch: &mut Batch) {
        if !self.retry_after_a_read(batch) {
            batch
                .take_sent()
                .iter()
                .for_each(|step| self.journal.history.set_back(step, Setback::InterfaceChanged));
        }
    }

    /// For a reply which shows that the world has moved. Says whether the batch had a try left.
    fn retry_after_a_read(&mut self, batch: &mut Batch) -> bool {
        let misses = self.journal.misses(batch.sent());
        if misses < batch.retries() {
            self.journal.count_miss(&batch.take_sent());
            self.read_after(lag_pause(misses));
            return true;
        }
        false
    }

    fn read_after(&mut self, pause: Duration) {
        self.due = self.due.max(Some(pause));
    }

    fn confirmed(&mut self, batch: &mut Batch, response: &Response) {
        // Another owner may be changing the same claims, and a new group must be seen.
        if matches!(batch.verb(), Verb::Claim | Verb::ZeroClaim | Verb::CreateGroup) {
            self.read_after(Duration::ZERO);
        }
        for step in batch.take_sent() {
            if let Some(id) = step.write.revokes() {
                self.memory.note_revoked(id, self.now);
            }
            if let Write::Attach(interface) = &step.write {
                interface.instance().inspect(|node| self.memory.note_attached(node, self.now));
            }
            let (step, id) = response.complete(step);
            self.journal.confirm(step, id, &mut self.snapshot);
        }
    }

    fn failed(&mut self, batch: &mut Batch, failure: Failure) {
        if let Some(was_seen) = batch.finds_default_egress_gone(&failure) {
            for step in batch.take_sent() {
                // After a lost reply, it was most likely the first attempt that took it.
                if was_seen && failure.maybe_applied {
                    self.journal.confirm(step, None, &mut self.snapshot);
                } else {
                    self.journal.note_absent(step, &mut self.snapshot);
                }
            }
            return;
        }
        if failure.maybe_applied {
            self.read_after(Duration::ZERO);
            self.journal.mark_unsure(batch.sent(), &self.snapshot);
        }
        if let Some(peer) = self.missing_peer(batch.sent(), &failure) {
            // The next look at the batch takes out the steps that have this peer.
            return self.memory.note_refused_peer(
                &self.snapshot,
                &peer,
                Setback::Failed(failure),
                self.now,
            );
        }
        if failure.kind.means_moved() && self.retry_after_a_read(batch) {
            return;
        }
        if failure.kind.is_refusal() && batch.sent().len() > 1 {
            let place = self.expected_to_fit(batch).filter(|_| failure.kind == FailureKind::Full);
            batch.split(place.unwrap_or(batch.sent().len() / 2));
        } else {
            self.give_up(batch, failure);
        }
    }

    /// A peer that no read shows, and that EC2 does not find either. That is no lag.
    fn missing_peer(&self, steps: &[Step], failure: &Failure) -> Option<Peer> {
        let words = || failure.message.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
        let is_named = |peer: &&Peer| words().any(|word| word == peer.to_string());
        let mut unseen = steps.iter().filter_map(|step| unseen_peer(&self.snapshot, step));
        unseen.find(is_named).filter(|_| failure.kind == FailureKind::NotFound).cloned()
    }

    /// Where to split a batch that is too large, if the stated quota says: after the last add that
    /// fits, or else after the first, which finds out.
    fn expected_to_fit(&self, batch: &Batch) -> Option<usize> {
        let mut usage = self.usage(batch.group());
        let is_past_the_quota = usage.is_overfull();
        let mut permissions = batch.sent().iter().filter_map(Step::permission);
        let place = permissions.position(|permission| !usage.try_add(permission))?;
        (!is_past_the_quota).then_some(place.max(1))
    }

    fn usage(&self, group: &GroupId) -> Usage<'_> {
        Usage::of(&self.snapshot, &self.config, group)
    }

    fn give_up(&mut self, batch: &mut Batch, failure: Failure) {
        let (is_refusal, step) = (failure.kind.is_refusal(), &batch.sent()[0]);
        let is_about_the_peer = failure.code == "InvalidGroup.NotFound";
        let setback = Setback::of(batch.verb(), failure);
        if let (Setback::GroupFull, Some(permission)) = (&setback, step.permission()) {
            // A count below the stated quota more likely comes from a read that lags.
            let usage = self.usage(&step.group);
            if let Some(count) = usage.count_for(permission).filter(|it| *it >= usage.limit) {
                self.memory.note_quota(usage.limit, count, self.now);
            }
        } else if let Some(peer) = unseen_peer(&self.snapshot, step).filter(|_| is_about_the_peer) {
            self.memory.note_refused_peer(&self.snapshot, peer, setback.clone(), self.now);
        }
        for step in batch.take_failed(&setback) {
            if is_refusal {
                self.memory.note_refused(&self.snapshot, &step, setback.clone(), self.now);
            }
            self.journal.history.set_back(&step, setback.clone());
        }
    }
}
