//! Replays VPC flow logs against a plan: which connections pass now, and would not?
//!
//! `files` finds and unpacks the logs, `forms` takes the records out of whatever wraps them, and `record`
//! reads one. `hosts` says whose an interface or an address is, and `gates` what its groups allow. `judge`
//! gives each record a verdict, and `tally` counts the connections.

mod by_address;
mod connection;
mod entries;
mod files;
mod forms;
mod gates;
mod hosts;
mod judge;
mod link;
mod record;
mod tally;
mod values;

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use jiff::Timestamp;

pub use files::{LogFile, find};
pub use record::Format;

use crate::config::Config;
use crate::report::flows::{Counts, Replay};
use crate::report::inventory::Inventory;
use entries::Entries;
use hosts::Hosts;
use judge::Judge;
use tally::Tally;

pub struct Logs {
    pub files: Vec<LogFile>,
    /// Of the records that have no header.
    pub format: Format,
}

/// `progress` hears of each further stretch of the files that is done, in bytes.
pub fn replay(
    config: &Config,
    inventory: &Inventory<'_>,
    Logs { files, format }: &Logs,
    progress: &(dyn Fn(u64) + Sync),
) -> Replay {
    let hosts = Hosts::of(inventory);
    let (next, tally) = (AtomicUsize::new(0), Mutex::new(Tally::default()));
    let work = || {
        let (mut judge, mut counts, mut read) =
            (Judge::new(&hosts, &tally), Counts::default(), Vec::new());
        while let Some(file) = files.get(next.fetch_add(1, Ordering::Relaxed)) {
            read.push(file.read(format, progress, &mut |line| judge.take(&line, &mut counts)));
        }
        (judge.finish(), counts, read)
    };
    let threads = thread::available_parallelism().map_or(1, usize::from).min(files.len());
    let mut replay = Replay { files: files.len(), ..Replay::default() };
    thread::scope(|scope| {
        for worker in (0..threads).map(|_| scope.spawn(work)).collect::<Vec<_>>() {
            let (seen, counts, read) = worker.join().expect("a reader of flow logs does not panic");
            replay
                .pools_seen
                .extend(seen.into_iter().filter_map(|class| entries::pool_id(inventory, class)));
            replay.counts += counts;
            for file in read {
                replay.counts.unreadable += file.unreadable;
                replay.problems.extend(file.problem);
                replay.cut_short.extend(file.cut_short);
            }
        }
    });
    replay.problems.sort();
    replay.cut_short.sort();
    let counters =
        std::mem::take(&mut *tally.lock().expect("nor does it poison the tally")).finish();
    let Entries { blocked, unclear, needs } = entries::of(inventory, &counters);
    (replay.blocked, replay.unclear) = (blocked, unclear);
    replay.rules = inventory.suggest(config, Timestamp::now(), ("keep", None), needs);
    replay.unread = hosts.unread_clusters();
    replay
}
