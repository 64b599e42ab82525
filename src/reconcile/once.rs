//! One region's work for a command that ends by itself: a pass, and closing expired rules.

use super::{HEAD_START, Run};
use crate::aws::Cloud;
use crate::observe::AllRules;
use crate::plan::Closing;
use crate::report::RegionReport;
use futures::future::{join_all, select};
use futures::{FutureExt, join};
use std::pin::pin;

impl<C: Cloud> Run<'_, C> {
    /// All the work of a command that ends by itself. The daemon has a loop for each of the two parts.
    pub async fn once(&self) -> RegionReport {
        if self.options.intent.planner.closes_expired_rules() {
            Box::pin(self.pass_and_expiries()).await
        } else {
            Box::pin(self.pass()).await
        }
    }

    /// A pass, and beside it the closing of the region's expired rules. One listing of rules serves both.
    async fn pass_and_expiries(&self) -> RegionReport {
        let listing = AllRules::default();
        let pass = self.pass_with(Some(&listing), None).boxed_local().shared();
        let expiries = async {
            // The pass reports a listing that fails.
            let Ok(listed) = listing.get(self.cloud).await else { return Vec::new() };
            let open_tasks = |needs_guards: bool| {
                let rules = listed.values().flat_map(|rules| rules.iter());
                let mut tasks = self.tasks(rules);
                tasks.retain(|task, _| (task.closing == Closing::ThroughTheGuards) == needs_guards);
                tasks
                    .into_iter()
                    .map(|(task, rules)| async move { self.close(&task, &rules).await })
            };
            if self.options.dry_run || open_tasks(false).len() == 0 {
                pass.clone().await;
            } else {
                select(pass.clone(), pin!(self.cloud.sleep(HEAD_START))).await;
            }
            let mut reports = join_all(open_tasks(false)).await;
            pass.clone().await;
            reports.extend(join_all(open_tasks(true)).await);
            reports
        };
        let (mut report, mut expiries) = join!(pass.clone(), expiries);
        for change in expiries.iter_mut().flat_map(|report| &mut report.changes) {
            self.context.memory.notes.fill_in_group(change);
        }
        report.expiries = expiries;
        report
    }
}
