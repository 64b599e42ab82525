//! Passes over every target, each on its own schedule, for as long as the gate is open.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::future::{AbortHandle, abortable};
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use tokio::time::{sleep_until, timeout_at};

use super::TICK;
use super::gate::Gate;
use super::ledger::Ledger;
use super::reload::LoadedConfig;
use super::schedule::{PassHealth, Schedule};
use crate::model::Target;
use crate::observe::EksCache;
use crate::reconcile::Fleet;
use crate::report::RegionReport;

/// Time for a write that was already sent to be answered and logged. No further one gets through.
const GRACE: Duration = Duration::from_secs(3);

struct Slot {
    schedule: Schedule,
    /// When a rule of the files expires, or a claim that the last pass saw lapses.
    expiries: BTreeSet<Timestamp>,
    cache: Rc<EksCache>,
    pass: Option<AbortHandle>,
}

impl Drop for Slot {
    /// A target that is no longer selected is no longer written to.
    fn drop(&mut self) {
        if let Some(pass) = &self.pass {
            pass.abort();
        }
    }
}

pub async fn run(fleet: &Fleet, gate: &Gate, loaded: &LoadedConfig, ledger: &mut Ledger) {
    let (config, options) = (&*loaded.config, &ledger.options());
    let expiries: BTreeSet<_> = config.rules.iter().filter_map(|rule| rule.expires).collect();
    let mut listing_schedule = Schedule::new(config.interval);
    let mut slots = BTreeMap::<Target, Slot>::new();
    let (mut listings, mut passes) = (FuturesUnordered::new(), FuturesUnordered::new());

    while gate.is_open() {
        if listing_schedule.start(&expiries) {
            listings.push(fleet.targets(config, options));
        }
        for (target, slot) in &mut slots {
            if slot.schedule.start(&slot.expiries) {
                let (target, cache, start) = (target.clone(), slot.cache.clone(), Instant::now());
                let (pass, handle) = abortable(async move {
                    let report = fleet.region(config, &target, options, &cache).await;
                    (report, start.elapsed())
                });
                slot.pass = Some(handle);
                passes.push(pass);
            }
        }
        ledger.publish();

        let schedules = slots.values().map(|slot| &slot.schedule).chain([&listing_schedule]);
        let wake = schedules.filter_map(Schedule::due).fold(Instant::now() + TICK, Instant::min);
        tokio::select! {
                    biased;
                    Some(listing) = listings.next() => {
                        let targets = listing.as_ref().map_or(&[][..], |(targets, _)| targets);
                        keep_slots_for(targets, &mut slots, config.interval);
                        listing_schedule.finish(if listing.is_ok() { PassHealth::Worked } else { PassHealth::Failed });
                        ledger.listed(listing);
                    }
                    Some(pass) = passes.next() => {
                        let Ok((report, took)) = pass else { continue };
                        if let Some(slot) = slots.get_mut(&report.target) {
                            slot.schedule.finish(outcome(&report));
        slot.expiries = report.claim_ends().chain(expiries.iter().copied()).collect();
                        }
                        if gate.is_open() { ledger.passed(report, took) } else { ledger.cut_short(&report) }
                    }
                    () = sleep_until(wake.into()) => {}
                }
    }

    let deadline = (Instant::now() + GRACE).into();
    while let Ok(Some(pass)) = timeout_at(deadline, passes.next()).await {
        if let Ok((report, _)) = pass {
            ledger.cut_short(&report);
        }
    }
}

fn keep_slots_for(targets: &[Target], slots: &mut BTreeMap<Target, Slot>, interval: Duration) {
    let new = || Slot {
        schedule: Schedule::new(interval),
        expiries: BTreeSet::new(),
        cache: Rc::default(),
        pass: None,
    };
    let slot = |target: &Target| (target.clone(), slots.remove(target).unwrap_or_else(new));
    *slots = targets.iter().map(slot).collect();
}

fn outcome(report: &RegionReport) -> PassHealth {
    if super::ledger::findings_of(report).all(|findings| findings.errors.is_empty()) {
        PassHealth::Worked
    } else if report.clusters.iter().any(|cluster| cluster.state.is_some()) {
        PassHealth::PartlyFailed
    } else {
        PassHealth::Failed
    }
}
