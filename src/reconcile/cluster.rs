//! Drives one cluster's rounds: makes each read and write that they ask for.

use std::sync::Arc;

use futures::join;

use super::Pass;
use crate::aws::{Cloud, Reply};
use crate::config::Config;
use crate::model::{Change, InterfaceId, Snapshot, text};
use crate::plan::{Fetched, Intent, Need, Next, Rounds};
use crate::report::ClusterReport;

impl<C: Cloud> Pass<'_, C> {
    pub(super) async fn cluster(&self, snapshot: Snapshot) -> ClusterReport {
        let mut report = self.rounds(self.config, &self.options.intent, snapshot).await;
        if let (Some(base), Some(state)) = (&self.options.base, &report.state) {
            let snapshot = Snapshot::clone(&state.snapshot);
            report.base = Some(self.rounds(base, &Intent::default(), snapshot).await.into());
        }
        report
    }

    async fn rounds(&self, config: &Config, intent: &Intent, snapshot: Snapshot) -> ClusterReport {
        let name = snapshot.cluster.name.clone();
        let mut rounds = Rounds::new(config, intent, snapshot, self.options.dry_run);
        let ended = self.drive(&mut rounds).await;
        if self.options.with_effect && rounds.lacks_surroundings() {
            rounds.add_surroundings(&self.observer.with_surroundings(rounds.snapshot()).await);
        }
        ClusterReport::of(name, rounds.finish(ended.err().as_ref()))
    }

    async fn drive(&self, rounds: &mut Rounds<'_>) -> Reply<()> {
        loop {
            match rounds.next(self.cloud.now()) {
                Next::Done => return Ok(()),
                Next::Read { after } => {
                    if !after.is_zero() {
                        self.cloud.sleep(after).await;
                    }
                    rounds.read(self.observer.again(rounds.snapshot()).await?);
                    log(rounds);
                }
                Next::Fetch(Need::Neighbours) => {
                    rounds.fetched(&Fetched::Neighbours(self.reads.all().await));
                }
                Next::Fetch(Need::Surroundings) => {
                    let more = self.observer.with_surroundings(rounds.snapshot()).await;
                    rounds.fetched(&Fetched::Surroundings(Box::new(more)));
                }
                Next::Fetch(Need::Census) => {
                    let take = async || {
                        let parts = join!(self.observer.census(&self.reads), (self.elsewhere)());
                        Arc::new(<[_; 2]>::from(parts).into_iter().collect())
                    };
                    rounds.fetched(&Fetched::Census(self.census.get_or_init(take).await.clone()));
                }
                Next::Write(batches) => self.execute(batches, rounds).await,
            }
        }
    }
}

/// The one event for each write, as soon as it is confirmed.
pub(super) fn log(rounds: &mut Rounds<'_>) {
    for change in rounds.newly_confirmed() {
        let Change { account, region, cluster, rule, .. } = change;
        let rule = rule.as_ref();
        tracing::info!(
            account = account.as_str(),
            region = region.as_str(),
            cluster = cluster.as_str(),
            node_groups = text::list(change.node_groups.iter(), 10),
            security_group_id = change.group.to_string(),
            permission = rule.map(|rule| rule.permission.to_string()),
            rules = rule.filter(|rule| !rule.rules.is_empty()).map(|rule| rule.rules.join(",")),
            network_interface_id = change.network_interface_id.as_ref().map(InterfaceId::as_str),
            action = change.action.as_str(),
            reason = change.reason,
            "wrote",
        );
    }
}
