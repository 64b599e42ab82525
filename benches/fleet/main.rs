//! How fast nodegate is against a simulated AWS that is as slow and as strict as the real one is
//! documented to be. `docs/testing.md` has the method.
//!
//! `cargo bench --bench fleet` measures nodegate. Names after `--` pick rows; `terraform` and
//! `ansible` run only when named. It exits with 1 if a target is missed.

#![allow(clippy::unwrap_used, clippy::print_stdout, clippy::print_stderr)]
#![allow(clippy::cast_precision_loss)]

#[path = "../../tests/sim/mod.rs"]
mod sim;

mod events;
mod flows;
mod guards;
mod kubernetes;
mod measure;
mod passes;
mod peers;
mod planning;
mod teams;
mod workload;

use std::process::ExitCode;

use measure::Row;

type Benchmark = (&'static str, fn() -> Vec<Row>);

const OURS: [Benchmark; 15] = [
    ("apply", passes::first_apply),
    ("idle", passes::idle_100),
    ("idle-1000", passes::idle_1000),
    ("daemon", passes::idle_daemon),
    ("events", events::rows),
    ("enforce", events::enforcement),
    ("accounts", passes::fifty_accounts),
    ("nodes", passes::idle_nodes),
    ("planning", planning::rows),
    ("guards", guards::rows),
    ("guards-daemon", guards::daemon_rows),
    ("flows", flows::rows),
    ("webhooks", kubernetes::new_webhooks),
    ("kubernetes", kubernetes::large_cluster),
    ("teams", teams::rows),
];
const PEERS: [Benchmark; 2] = [("terraform", peers::terraform), ("ansible", peers::ansible)];

fn main() -> ExitCode {
    let (flags, names): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|it| it.starts_with('-'));
    // `cargo test --all-targets` runs this too, without the flag and unoptimised.
    if !flags.iter().any(|flag| flag == "--bench") {
        return ExitCode::SUCCESS;
    }
    let all = || OURS.into_iter().chain(PEERS);
    let picked = names.iter().map(|name| all().find(|(it, _)| it == name)).collect();
    let Some(chosen) = (if names.is_empty() { Some(OURS.to_vec()) } else { picked }) else {
        eprintln!("choose from: {}", all().map(|(name, _)| name).collect::<Vec<_>>().join(" "));
        return ExitCode::FAILURE;
    };

    println!("{}", Row::HEADER);
    let mut all_met = true;
    for row in chosen.into_iter().flat_map(|(_, run)| run()) {
        println!("{row}");
        all_met &= row.is_met();
    }
    if all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
