//! Replays VPC flow logs against a plan: which connections pass now, and would not?

mod files;
mod hosts;
mod judge;
mod keep;
mod record;
mod tally;

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

pub use files::{LogFile, find};

use crate::config::Config;
use crate::report::flows::{Counts, Replay};
use crate::report::{Report, Transition};
use hosts::Hosts;
use judge::Judge;
use tally::Tally;

/// `progress` hears of each further stretch of the files that is done, in bytes.
pub fn replay(
    config: &Config,
    plan: &Report,
    files: &[LogFile],
    progress: &(dyn Fn(u64) + Sync),
) -> Replay {
    let transitions = Transition::all(plan);
    let hosts = Hosts::of(config, &transitions);
    let (next, tally) = (AtomicUsize::new(0), Mutex::new(Tally::default()));
    let work = || {
        let (mut judge, mut counts, mut problems) =
            (Judge::new(&hosts, &tally), Counts::default(), Vec::new());
        while let Some(file) = files.get(next.fetch_add(1, Ordering::Relaxed)) {
            let trouble = file.read(progress, |line| judge.take(&line, &mut counts));
            counts.unreadable += trouble.as_ref().map_or(0, |it| it.count);
            problems.extend(trouble.map(|it| it.message));
        }
        (judge.finish(), counts, problems)
    };
    let threads = thread::available_parallelism().map_or(1, usize::from).min(files.len());
    let mut replay = Replay { files: files.len(), ..Replay::default() };
    thread::scope(|scope| {
        for worker in (0..threads).map(|_| scope.spawn(work)).collect::<Vec<_>>() {
            let (seen, counts, problems) =
                worker.join().expect("a reader of flow logs does not panic");
            replay.pools_seen.extend(seen.into_iter().filter_map(|class| hosts.pool_id(class)));
            replay.counts += counts;
            replay.problems.extend(problems);
        }
    });
    replay.problems.sort();
    (replay.blocked, replay.rules) =
        tally.into_inner().expect("nor does it poison the tally").finish(&hosts);
    replay
}
