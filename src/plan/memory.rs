//! What EC2's answers to earlier writes in one account and region have shown.
//!
//! No promise rests on it: with an empty memory a pass only asks EC2 more, and trusts its reads.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use jiff::{SignedDuration, Timestamp};

use super::notes::Notes;
use super::{Key, Setback, Step, Write};
use crate::model::{InstanceId, LiveRule, Peer, Permission, RuleId, Snapshot, VpcId};

/// EC2 never gives out a rule's id again, and its reads lag by minutes at the most.
const REVOKED_FOR: SignedDuration = SignedDuration::from_hours(1);
/// The VPC CNI copies a node's groups to its other interfaces every 30 s. This allows for two rounds.
const CNI_DELAY: SignedDuration = SignedDuration::from_mins(1);
const LONGEST_PAUSE: Duration = Duration::from_mins(10);
/// Between tries of a write that EC2 keeps refusing.
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(15))
    .with_max_delay(LONGEST_PAUSE)
    .without_max_times();

#[derive(Debug, Default)]
pub struct Memory {
    pub notes: Notes,
    revoked: Mutex<BTreeMap<RuleId, Timestamp>>,
    /// When each node was given an attached group.
    attached: Mutex<BTreeMap<InstanceId, Timestamp>>,
    steps: Refusals<Key, RefusedStep>,
    /// Peers that no group in the VPC may refer to.
    peers: Refusals<(Option<VpcId>, Peer), Setback>,
    /// For the quota that groups are said to have, the count at which EC2 refused one more.
    quotas: Refusals<usize, usize>,
}

#[derive(Clone, Debug)]
struct RefusedStep {
    write: Write,
    /// What its group held then.
    beside: Vec<Permission>,
    setback: Setback,
}

impl Memory {
    /// Makes the next pass try every refused write again, and judge every expired rule anew.
    pub fn forget_refusals(&self) {
        lock(&self.steps.0).clear();
        lock(&self.peers.0).clear();
        lock(&self.quotas.0).clear();
        self.notes.forget_what_was_left_open();
    }

    /// Keeps it from growing with rules and clusters that come and go.
    pub fn tidy(&self, now: Timestamp) {
        lock(&self.revoked).retain(|_, time| now.duration_since(*time) < REVOKED_FOR);
        lock(&self.attached).retain(|_, time| now.duration_since(*time) < CNI_DELAY);
        self.steps.tidy(now);
        self.peers.tidy(now);
        self.quotas.tidy(now);
    }

    pub(super) fn note_revoked(&self, rule: &RuleId, now: Timestamp) {
        lock(&self.revoked).insert(rule.clone(), now);
    }

    pub(super) fn note_attached(&self, node: &InstanceId, now: Timestamp) {
        lock(&self.attached).insert(node.clone(), now);
    }

    pub fn is_revoked(&self, rule: &LiveRule) -> bool {
        rule.id.as_ref().is_some_and(|id| lock(&self.revoked).contains_key(id))
    }

    /// Brings a read up to date with our own writes: marks the nodes that have just got a group, and
    /// takes out the rules that were revoked.
    pub(super) fn correct(&self, snapshot: &mut Snapshot) {
        snapshot.just_attached.extend(lock(&self.attached).keys().cloned());
        let revoked = lock(&self.revoked);
        let is_gone = |id: &RuleId| revoked.contains_key(id);
        for rules in snapshot.rules.values_mut() {
            if rules.iter().filter_map(|rule| rule.id.as_ref()).any(is_gone) {
                Arc::make_mut(rules).retain(|rule| !rule.id.as_ref().is_some_and(is_gone));
            }
        }
    }

    pub(super) fn note_refused(
        &self,
        snapshot: &Snapshot,
        step: &Step,
        setback: Setback,
        now: Timestamp,
    ) {
        // A port is open meanwhile, so an expired rule is tried again at every chance.
        if matches!(&step.write, Write::Remove(cleared) if cleared.has_expired()) {
            return;
        }
        let refused =
            RefusedStep { write: step.write.clone(), beside: beside(snapshot, step), setback };
        self.steps.note(step.key(), refused, now);
    }

    pub(super) fn note_refused_peer(
        &self,
        snapshot: &Snapshot,
        peer: &Peer,
        setback: Setback,
        now: Timestamp,
    ) {
        self.peers.note((snapshot.cluster.vpc.clone(), peer.clone()), setback, now);
    }

    pub(super) fn note_quota(&self, stated: usize, found: usize, now: Timestamp) {
        self.quotas.note(stated, found, now);
    }

    pub(super) fn quota(&self, stated: usize, now: Timestamp) -> Option<usize> {
        self.quotas.get(&stated, now)
    }

    /// What EC2 said to this step or to its peer, unless it is time to ask again.
    pub(super) fn refusal(
        &self,
        snapshot: &Snapshot,
        step: &Step,
        now: Timestamp,
    ) -> Option<Setback> {
        let of_peer = unseen_peer(snapshot, step)
            .and_then(|peer| self.peers.get(&(snapshot.cluster.vpc.clone(), peer.clone()), now));
        of_peer.or_else(|| {
            let refused = self.steps.get(&step.key(), now)?;
            (refused.write == step.write && refused.beside == beside(snapshot, step))
                .then_some(refused.setback)
        })
    }
}

/// Clusters are planned on several threads. No update here can be left half done.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The group or prefix list that an add refers to, if the reads do not show it in the VPC.
pub(super) fn unseen_peer<'a>(snapshot: &Snapshot, step: &'a Step) -> Option<&'a Peer> {
    let Write::Authorize(rule, _) = &step.write else { return None };
    let is_seen = match &rule.permission.peer {
        Peer::Network(_) => true,
        Peer::Group(id) => snapshot.groups.get(id).is_some_and(|it| snapshot.in_vpc(it)),
        Peer::PrefixList(id) => snapshot.prefix_lists.whole().is_some_and(|it| it.contains_key(id)),
    };
    (!is_seen).then_some(&rule.permission.peer)
}

fn beside(snapshot: &Snapshot, step: &Step) -> Vec<Permission> {
    let rules = snapshot.rules_of(&step.group).into_iter().flatten();
    let mut permissions: Vec<_> = rules.map(|rule| rule.permission.clone()).collect();
    permissions.sort();
    permissions
}

/// Each stands for a pause, which doubles whenever EC2 says the same after it.
#[derive(Debug)]
struct Refusals<K, V>(Mutex<BTreeMap<K, Refusal<V>>>);

#[derive(Debug)]
struct Refusal<V> {
    what: V,
    since: Timestamp,
    pause: Duration,
    later_pauses: ExponentialBackoff,
}

impl<V> Refusal<V> {
    fn stands(&self, now: Timestamp) -> bool {
        // Each cluster's pass looks at the clock by itself, so `now` can be the earlier.
        now.duration_since(self.since).unsigned_abs() < self.pause
    }
}

impl<K, V> Default for Refusals<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Ord, V: Clone> Refusals<K, V> {
    fn note(&self, key: K, what: V, now: Timestamp) {
        let mut all = lock(&self.0);
        let refusal = match all.remove(&key) {
            Some(earlier) if earlier.stands(now) => Refusal { what, ..earlier },
            earlier => {
                let mut later_pauses = earlier.map_or_else(|| PAUSES.build(), |it| it.later_pauses);
                Refusal {
                    what,
                    since: now,
                    pause: later_pauses.next().unwrap_or(LONGEST_PAUSE),
                    later_pauses,
                }
            }
        };
        all.insert(key, refusal);
    }

    fn get(&self, key: &K, now: Timestamp) -> Option<V> {
        lock(&self.0).get(key).filter(|it| it.stands(now)).map(|it| it.what.clone())
    }

    fn tidy(&self, now: Timestamp) {
        lock(&self.0)
            .retain(|_, it| now.duration_since(it.since).unsigned_abs() < LONGEST_PAUSE * 2);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_up_to_ten_minutes() {
        let (refusals, mut tries) = (Refusals::default(), Vec::new());
        for second in 0..2200 {
            let now = Timestamp::from_second(second).unwrap();
            refusals.tidy(now);
            if refusals.get(&"peer", now).is_none() {
                // Several calls that were under way together are one try.
                (0..3).for_each(|_| refusals.note("peer", (), now));
                tries.push(second);
            }
        }
        assert_eq!(tries, [0, 15, 45, 105, 225, 465, 945, 1545, 2145]);
    }
}
