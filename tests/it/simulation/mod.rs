//! The seeded simulation: the real pass, in process and on a virtual clock, through thousands of
//! histories of faults and edits, with every write judged by an oracle. See `docs/testing.md`.
//!
//! `NODEGATE_SIM_COUNT` sets how many histories run, and `NODEGATE_SIM_SEED` the first seed. A
//! seed without a count runs that history alone and prints its trace.

mod cloud;
mod daemon;
mod declared;
mod events;
mod history;
mod idle;
mod job;
mod line;
mod oracle;
mod packets;
mod pass;
mod stage;
mod timeline;
mod trace;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{self, AssertUnwindSafe};
use std::{env, thread};

pub use cloud::model_permission;
use fastrand::Rng;
use history::History;
use jiff::Timestamp;

const HISTORIES: u64 = 2000;

/// Each must occur in at least one history in 400, or the simulation has gone soft. Those with
/// underscores are the codes of holds.
const CASES: &[&str] = &[
    "a read fails",
    "a read is stale",
    "a pass starts on stale reads",
    "reads lag behind a write",
    "a listing is short or empty",
    "a page token is repeated",
    "an add fails",
    "a reply is lost for good",
    "a reply is lost, and the call is sent again",
    "a crash after a write",
    "an event leads to a look",
    "a daemon's memory is wiped",
    "a pass for expiries revokes a rule",
    "a rule goes on an own group",
    "a rule goes on a shared group",
    "a rule goes on an attached group",
    "a rule goes on an outside group",
    "a grant is made",
    "a grant stands beside a declared rule",
    "no_consent",
    "a second owner claims a rule",
    "a rule is adopted",
    "a claim is given up",
    "a description is changed",
    "an unwanted rule is revoked",
    "a rule that all have given up is revoked",
    "an expired rule is revoked",
    "another owner's lapsed rule is revoked",
    "a lifeline ends with approval",
    "a reference to a dying group is revoked",
    "exclusive mode revokes a rule",
    "a mass removal is approved",
    "a loss of egress is approved",
    "a removal from a full group is approved",
    "a group is created",
    "a group is attached",
    "a group is detached",
    "a group is deleted",
    "a write rests on a truth that has changed",
    "all is in place at the end",
    "mass_removal",
    "egress_loss",
    "lifeline_loss",
    "selects_nothing",
    "group_full",
    "replacement_missing",
    "node_group_updating",
    "no_group",
    "peer_unresolved",
    "interface_full",
    "paused",
];

struct Outcome {
    violation: Option<String>,
    reached: BTreeSet<&'static str>,
    trace: Vec<String>,
}

fn run(seed: u64, traced: bool) -> Outcome {
    let mut history = History::new(seed, traced);
    let panicked = panic::catch_unwind(AssertUnwindSafe(|| history.play())).is_err();
    let stage = &mut *history.stage.borrow_mut();
    Outcome {
        violation: stage.violation.take().or(panicked.then(|| "a panic".into())),
        reached: std::mem::take(&mut stage.reached),
        trace: stage.trace.take().unwrap_or_default(),
    }
}

#[test]
fn the_promises_hold_in_every_history() {
    let setting = |name| env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let seed = setting("NODEGATE_SIM_SEED");
    let count = setting("NODEGATE_SIM_COUNT").unwrap_or(if seed.is_some() { 1 } else { HISTORIES });
    let seeds = seed.unwrap_or(0)..seed.unwrap_or(0) + count;

    let threads = thread::available_parallelism().map_or(1, usize::from);
    let outcomes: BTreeMap<u64, Outcome> = thread::scope(|scope| {
        let share = |first| {
            seeds.clone().skip(first).step_by(threads).map(|seed| (seed, run(seed, count == 1)))
        };
        let workers: Vec<_> =
            (0..threads).map(share).map(|it| scope.spawn(|| it.collect::<Vec<_>>())).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });

    let broken: Vec<_> =
        outcomes.iter().filter_map(|(seed, it)| Some((*seed, it.violation.as_ref()?))).collect();
    for (seed, violation) in broken.iter().take(200) {
        println!("seed {seed}: {violation}");
    }
    // Of many failures, the one with the shortest story is the easiest to understand.
    let traced = broken.iter().take(20).map(|(seed, _)| (*seed, run(*seed, true)));
    if let Some((seed, outcome)) = traced.min_by_key(|(_, outcome)| outcome.trace.len()) {
        println!("\n{}\n", outcome.trace.join("\n"));
        panic!(
            "{} of {count} histories break a promise. Above is that of seed {seed}:\n{}\n\
             To see it again: NODEGATE_SIM_SEED={seed} cargo test --test it promises_hold -- --nocapture",
            broken.len(),
            outcome.violation.unwrap(),
        );
    }

    let mut reached = BTreeMap::<&str, u64>::new();
    for outcome in outcomes.values() {
        outcome.trace.iter().for_each(|line| println!("{line}"));
        outcome.reached.iter().for_each(|case| *reached.entry(case).or_default() += 1);
    }
    println!("{count} histories; how many reached each case: {reached:#?}");
    let is_rare = |case: &&&str| reached.get(*case).is_none_or(|times| times * 400 < count);
    let rare: Vec<_> = CASES.iter().filter(is_rare).collect();
    assert!(count < HISTORIES || rare.is_empty(), "too few histories reach {rare:?}");
}

/// Each once showed a fault that the first 2,000 histories do not.
#[test]
fn histories_that_once_broke_a_promise_keep_them() {
    for seed in [4430, 12442, 21366, 28651, 43742, 92536] {
        assert_eq!(run(seed, false).violation, None, "seed {seed}");
    }
}

#[test]
fn a_seed_always_tells_the_same_story() {
    for seed in 0..10 {
        let (first, second) = (run(seed, true), run(seed, true));
        assert!(first.trace.len() > 50 && first.trace == second.trace, "seed {seed} differs");
        assert_eq!(first.reached, run(seed, false).reached, "tracing changes seed {seed}");
    }
}

fn chance(rng: &mut Rng, percent: u8) -> bool {
    rng.u8(..100) < percent
}

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

/// The simulation's clock as a date.
fn time(milliseconds: u64) -> Timestamp {
    const START: i64 = 4_000_000_000_000;
    Timestamp::from_millisecond(START + i64::try_from(milliseconds).unwrap()).unwrap()
}

/// Whether a claim's value has a time that has passed on the simulation's clock.
fn has_lapsed(claim: &str, now: u64) -> bool {
    claim
        .split_once(':')
        .and_then(|(_, it)| it.parse::<Timestamp>().ok())
        .is_some_and(|it| it <= time(now))
}
