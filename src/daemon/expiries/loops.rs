//! Keeps one loop for expired rules running in each account and region.

use std::collections::{BTreeMap, BTreeSet};

use futures::channel::oneshot;
use futures::stream::FuturesUnordered;

use crate::model::Target;
use crate::reconcile::Closes;

pub struct Loops<F> {
    /// They make progress only while this is polled.
    pub running: FuturesUnordered<F>,
    /// Dropping a sender stops its loop.
    stops: BTreeMap<(Target, Closes), oneshot::Sender<()>>,
}

impl<F> Default for Loops<F> {
    fn default() -> Self {
        Self { running: FuturesUnordered::new(), stops: BTreeMap::new() }
    }
}

impl<F> Loops<F> {
    /// Starts a loop for each of these accounts and regions that lacks one, and stops all others. One that is
    /// in both lists counts as `listed`.
    pub fn run_only(
        &mut self,
        listed: &[Target],
        for_grants: &[Target],
        start: impl Fn(&Target, Closes, oneshot::Receiver<()>) -> F,
    ) {
        let listed = listed.iter().map(|target| (target.clone(), Closes::EveryExpiredRule));
        let for_grants = for_grants.iter().map(|target| (target.clone(), Closes::OnlyGrants));
        let mut places = BTreeSet::new();
        let wanted: BTreeSet<_> = listed
            .chain(for_grants)
            .filter(|(target, _)| places.insert((target.account.clone(), target.region.clone())))
            .collect();
        self.stops.retain(|key, _| wanted.contains(key));
        for key in wanted {
            self.stops.entry(key).or_insert_with_key(|(target, closes)| {
                let (sender, stop) = oneshot::channel();
                self.running.push(start(target, *closes, stop));
                sender
            });
        }
    }

    /// Stops all loops, and gives them to be awaited: each first finishes the writes that it has begun.
    pub fn stop(self) -> FuturesUnordered<F> {
        self.running
    }
}
