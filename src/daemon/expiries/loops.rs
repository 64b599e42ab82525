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
    /// Starts the loops that these targets lack, and stops all others.
    pub fn follow(
        &mut self,
        listed: &[Target],
        for_grants: &[Target],
        start: impl Fn(&Target, Closes, oneshot::Receiver<()>) -> F,
    ) {
        let is_unlisted = |target: &&Target| {
            listed.iter().all(|it| (&it.account, &it.region) != (&target.account, &target.region))
        };
        let unlisted = for_grants.iter().filter(is_unlisted);
        let wanted: BTreeSet<_> = listed
            .iter()
            .map(|target| (target.clone(), Closes::EveryExpiredRule))
            .chain(unlisted.map(|target| (target.clone(), Closes::OnlyGrants)))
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

    /// Gives the loops, each of which ends once its writes under way have.
    pub fn stop(self) -> FuturesUnordered<F> {
        self.running
    }
}
