//! The seeded simulation: the real pass, in process and on a virtual clock, through thousands of
//! histories of faults and edits, with every write checked. See `docs/testing.md`.
//!
//! `NODEGATE_SIM_COUNT` sets how many random histories run, and `NODEGATE_SIM_SEED` the first seed.
//! `NODEGATE_SIM_FILE` names one stored history to play and trace.

mod checks;
mod cloud;
mod connections;
mod daemon;
mod declared;
mod events;
mod every_call;
mod generate;
mod history;
mod idle;
mod job;
mod kubernetes;
mod line;
mod pass;
mod player;
mod shrink;
mod stage;
mod timeline;
mod trace;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{self, AssertUnwindSafe};
use std::{env, fs, thread};

pub use cloud::model_permission;
use history::History;
use jiff::Timestamp;
use player::Player;
use serde_json::Value;

const HISTORIES: u64 = 1200;

/// Each must occur in at least one history in 400, or the simulation has gone soft. Those with
/// underscores are the codes of findings.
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
    "a crash",
    "a typo in `node_group`",
    "a typo in `except`",
    "a typo in `labels`",
    "a typo in `cluster`",
    "a typo in `region` or `account`",
    "a typo in a peer",
    "a typo in `paused`",
    "a typo in `exclusive`",
    "a typo in a policy",
    "a typo in an enforced policy",
    "an event leads to a look",
    "a rule is added for node groups",
    "a rule is added to a named group",
    "a grant is made",
    "a grant is ended",
    "a rule is handed over",
    "a second claim goes on a rule",
    "a rule is adopted",
    "a claim is shortened",
    "a claim is given up",
    "a description is changed",
    "an unwanted rule is revoked",
    "an expired rule is revoked",
    "the loop for expiries revokes a rule",
    "exclusive mode revokes a rule",
    "a policy revokes a rule",
    "a rule that is wider than its policy goes with approval",
    "a lifeline ends with approval",
    "a mass removal is approved",
    "a group is created",
    "a group is attached",
    "a group is detached",
    "a group is deleted",
    "a write rests on a truth that has changed",
    "an API server fails",
    "a webhook's port is opened",
    "a webhook's port is closed",
    "a webhook is cut off with approval",
    "a rule is added for a pool that only Kubernetes knows",
    "a team's rule is added",
    "a team's rule is closed",
    "tighter bounds close a team's rule",
    "a connection is ready at the end",
    "all is in place at the end",
    "egress_loss",
    "extra_copy",
    "group_full",
    "interface_full",
    "lifeline_loss",
    "mass_removal",
    "no_consent",
    "no_group",
    "node_group_updating",
    "opens_api_server",
    "other_end_blocks",
    "out_of_bounds",
    "paused",
    "peer_unresolved",
    "policy_violation",
    "replacement_missing",
    "selects_nothing",
    "stranded",
    "others_rely_on_it",
    "webhook_blocked",
    "webhook_port_unknown",
    "wider_than_policy",
];

struct Outcome {
    violation: Option<String>,
    reached: BTreeSet<&'static str>,
    trace: Vec<String>,
}

fn play(history: &History, traced: bool) -> Outcome {
    let mut player = Player::new(history, traced);
    let panicked = panic::catch_unwind(AssertUnwindSafe(|| player.play(history))).is_err();
    let stage = &mut *player.stage.borrow_mut();
    Outcome {
        violation: stage.violation.take().or(panicked.then(|| "panic: see above".into())),
        reached: std::mem::take(&mut stage.reached),
        trace: stage.trace.take().unwrap_or_default(),
    }
}

/// The shortest history found that fails the same check, with its trace.
fn explain_failure(history: History, violation: &str) -> String {
    let check = |violation: &str| violation.split(':').next().map(String::from);
    let fails = |history: &History| {
        play(history, false).violation.is_some_and(|it| check(&it) == check(violation))
    };
    let history = shrink::shrink(history, fails);
    let Outcome { violation, trace, .. } = play(&history, true);
    format!("{}\n\n{}\n{}", trace.join("\n"), history.to_yaml(), violation.unwrap())
}

#[test]
fn the_promises_hold_in_every_random_history() {
    let setting = |name| env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let seed = setting("NODEGATE_SIM_SEED");
    let count = setting("NODEGATE_SIM_COUNT").unwrap_or(if seed.is_some() { 1 } else { HISTORIES });
    let seeds = seed.unwrap_or(0)..seed.unwrap_or(0) + count;

    let threads = thread::available_parallelism().map_or(1, usize::from);
    let outcomes: BTreeMap<u64, Outcome> = thread::scope(|scope| {
        let share = |first| {
            seeds
                .clone()
                .skip(first)
                .step_by(threads)
                .map(|seed| (seed, play(&generate::history(seed), false)))
        };
        let workers: Vec<_> =
            (0..threads).map(share).map(|it| scope.spawn(|| it.collect::<Vec<_>>())).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });

    let failures: Vec<_> =
        outcomes.iter().filter_map(|(seed, it)| Some((*seed, it.violation.as_ref()?))).collect();
    for (seed, violation) in failures.iter().take(200) {
        println!("seed {seed}: {violation}");
    }
    if let Some(&(seed, violation)) = failures.first() {
        println!("\n{}\n", explain_failure(generate::history(seed), violation));
        panic!(
            "{} of {count} histories fail a check. Above is that of seed {seed}, shrunk. \
             Once the cause is fixed, store it in tests/it/simulation/histories.",
            failures.len()
        );
    }

    let mut reached = BTreeMap::<&str, u64>::new();
    for case in outcomes.values().flat_map(|outcome| &outcome.reached) {
        *reached.entry(case).or_default() += 1;
    }
    println!("{count} histories; how many reached each case: {reached:#?}");
    let is_rare = |case: &&&str| reached.get(*case).is_none_or(|times| times * 400 < count);
    let rare: Vec<_> = CASES.iter().filter(is_rare).collect();
    assert!(count < HISTORIES || rare.is_empty(), "too few histories reach {rare:?}");
    assert!(!reached.contains_key("a configuration is refused"), "the generator wrote a bad file");
}

/// Each of these once showed a fault.
#[test]
fn the_promises_hold_in_every_stored_history() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/simulation/histories");
    let only = env::var_os("NODEGATE_SIM_FILE").map(std::path::PathBuf::from);
    let all = || fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    let mut failures = Vec::new();
    for path in only.clone().map_or_else(all, |path| vec![path]) {
        let outcome =
            play(&History::from_yaml(&fs::read_to_string(&path).unwrap()), only.is_some());
        println!("{}", outcome.trace.join("\n"));
        assert!(!outcome.reached.contains("a configuration is refused"), "{}", path.display());
        failures
            .extend(outcome.violation.map(|violation| format!("{}: {violation}", path.display())));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_history_tells_the_same_story_when_it_is_stored_and_played_again() {
    for seed in 0..10 {
        let history = generate::history(seed);
        let (first, second) =
            (play(&history, true), play(&History::from_yaml(&history.to_yaml()), true));
        assert!(first.trace.len() > 50 && first.trace == second.trace, "seed {seed} differs");
        assert_eq!(first.reached, play(&history, false).reached, "tracing changes seed {seed}");
    }
}

#[test]
fn shrinking_leaves_only_what_it_takes_to_reach_a_case() {
    let reaches = |history: &History| play(history, false).reached.contains("a grant is made");
    let history = (0..100).map(generate::history).find(reaches).unwrap();
    let shrunk = shrink::shrink(history.clone(), reaches);
    assert!(reaches(&shrunk) && shrunk.operations.len() <= 3, "{}", shrunk.to_yaml());
    assert!(history.operations.len() > 20);
}

/// The simulation's clock as a date.
fn time(milliseconds: u64) -> Timestamp {
    const START: i64 = 4_000_000_000_000;
    Timestamp::from_millisecond(START + i64::try_from(milliseconds).unwrap()).unwrap()
}

/// Without the keys whose values are `null`, `false` or `[]`.
fn without_defaults(value: Value) -> Value {
    match value {
        Value::Object(entries) => {
            let is_default = |value: &Value| {
                matches!(value, Value::Null | Value::Bool(false)) || *value == serde_json::json!([])
            };
            entries
                .into_iter()
                .filter(|(_, value)| !is_default(value))
                .map(|(key, value)| (key, without_defaults(value)))
                .collect()
        }
        other => other,
    }
}
