//! Replays VPC flow logs against a plan, to find the connections that pass now and would be blocked.
//!
//! 1. `files` finds and unpacks the logs, `reader` takes the records out of text, JSON or CSV, and `format`
//!    parses each into a `record`.
//! 2. `judge` looks up the machines at a record's two ends in `hosts`.
//! 3. `link` compares what their rules allow before and after the plan, which `rule_index` has precomputed.
//! 4. `tally` counts the affected connections, and `entries` turns the counts into the report.

mod by_address;
mod connection;
mod entries;
mod files;
mod format;
mod hosts;
mod judge;
mod link;
mod reader;
mod record;
mod rule_index;
mod tally;
mod values;

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use jiff::Timestamp;

pub use files::{LogFile, find};
pub use format::Format;

use crate::config::Config;
use crate::report::flows::{Counts, Replay};
use crate::report::inventory::Inventory;
use entries::Entries;
use hosts::Hosts;
use judge::Judge;
use tally::Tally;

pub struct Logs {
    pub files: Vec<LogFile>,
    /// The format of the records that have no header.
    pub format: Format,
}

/// Reads the files in parallel. `progress` is called with the number of bytes of each read from disk.
pub fn replay(
    config: &Config,
    inventory: &Inventory<'_>,
    Logs { files, format }: &Logs,
    progress: &(dyn Fn(u64) + Sync),
) -> Replay {
    let hosts = Hosts::of(inventory);
    let next_file = AtomicUsize::new(0);
    let tally = Mutex::new(Tally::default());
    let work = || {
        let mut judge = Judge::new(&hosts, &tally);
        let mut counts = Counts::default();
        let mut outcomes = Vec::new();
        while let Some(file) = files.get(next_file.fetch_add(1, Ordering::Relaxed)) {
            outcomes.push(file.read(format, progress, &mut |line| judge.add(&line, &mut counts)));
        }
        (judge.finish(), counts, outcomes)
    };
    let threads = thread::available_parallelism().map_or(1, usize::from).min(files.len());
    let mut replay = Replay { files: files.len(), ..Replay::default() };
    thread::scope(|scope| {
        for worker in (0..threads).map(|_| scope.spawn(work)).collect::<Vec<_>>() {
            let (classes_seen, counts, outcomes) = worker.join().expect("no reader has panicked");
            replay.pools_seen.extend(
                classes_seen.into_iter().filter_map(|class| entries::pool_id(inventory, class)),
            );
            replay.counts += counts;
            for file in outcomes {
                replay.counts.unreadable += file.unreadable;
                replay.problems.extend(file.problem);
                replay.cut_short.extend(file.cut_short);
            }
        }
    });
    replay.problems.sort();
    replay.cut_short.sort();
    let counters = std::mem::take(&mut *tally.lock().expect("no reader has panicked")).finish();
    let Entries { blocked, unclear, needs } = entries::of(inventory, &counters);
    (replay.blocked, replay.unclear) = (blocked, unclear);
    replay.rules = inventory.suggest(config, Timestamp::now(), "keep", None, needs);
    replay.unread = hosts.unread_clusters();
    replay
}
