//! Keeps one expiry loop running for each account and region.

use std::collections::{BTreeMap, BTreeSet};

use futures::channel::oneshot;
use futures::stream::FuturesUnordered;

use crate::daemon::region_key::RegionKey;
use crate::model::Target;
use crate::reconcile::Closes;

pub struct ExpiryLoops<F> {
    /// The loops make progress only while the caller polls this.
    pub running: FuturesUnordered<F>,
    /// Dropping a sender stops its loop.
    stops: BTreeMap<(Target, Closes), oneshot::Sender<()>>,
}

impl<F> Default for ExpiryLoops<F> {
    fn default() -> Self {
        Self { running: FuturesUnordered::new(), stops: BTreeMap::new() }
    }
}

impl<F> ExpiryLoops<F> {
    /// Starts the missing loops for these targets, and stops all other loops. The loops of `listed`
    /// targets close every expired rule, and those of `for_grants` close only grants. An account
    /// and region that is in both lists counts as `listed`.
    pub fn run_only(
        &mut self,
        listed: &[Target],
        for_grants: &[Target],
        start: impl Fn(&Target, Closes, oneshot::Receiver<()>) -> F,
    ) {
        let listed = listed.iter().map(|target| (target.clone(), Closes::EveryExpiredRule));
        let for_grants = for_grants.iter().map(|target| (target.clone(), Closes::OnlyGrants));
        let mut seen = BTreeSet::new();
        let wanted: BTreeSet<_> = listed
            .chain(for_grants)
            .filter(|(target, _)| seen.insert(RegionKey::of(target)))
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

    /// Tells all loops to stop, and returns them. Await them, so that each can finish the writes
    /// that it has started.
    pub fn stop(self) -> FuturesUnordered<F> {
        self.running
    }
}
