//! The demonstration. Each step checks that what it tells the reader is true.

use std::env;
use std::path::Path;
use std::process::Command;

use anstream::println;
use anstyle::Style;

use crate::Outcome;
use crate::sim::{Region, Sim};

pub const CONFIG: &str = "config/nodegate.yaml";
const SSH: &str = "ingress tcp 22 10.60.192.0/28";
const DATABASE: &str = "ingress tcp 5432 sg-12345";

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();

fn nodes_with(aws: &Region, rule: &str) -> usize {
    let nodes = aws.interfaces.values().filter(|it| it.is_primary());
    nodes.filter(|it| it.groups.iter().any(|id| aws.rules(id).iter().any(|it| it == rule))).count()
}

pub fn run(binary: &Path) -> Outcome {
    let sim = Sim::start();
    let default = sim.with(Region::add_mixed_cluster);
    let nodegate = |command: &str, expected_writes: usize| -> Outcome {
        let status = command_in(
            binary,
            &sim,
            Path::new(env!("CARGO_MANIFEST_DIR")),
            &["--config", CONFIG, command],
        )
        .status()?;
        let calls = sim.take_calls();
        let writes = calls.iter().filter(|call| call.is_write()).count();
        println!("{DIM}(calls to AWS: {} reading, {writes} writing){DIM:#}", calls.len() - writes);
        check(status.success(), "nodegate succeeds")?;
        check(writes == expected_writes, &format!("it makes {expected_writes} writing calls"))
    };
    let as_declared = || {
        let nodes = sim.with(|aws| [SSH, DATABASE].map(|rule| nodes_with(aws, rule)));
        check(nodes == [5, 1] && sim.has(&default, SSH), "the rules are as declared")
    };

    println!("A simulated AWS on this machine has the EKS cluster `prod`, with the managed node");
    println!("group `default`, two Karpenter pools, Auto Mode's nodes and self-managed ones.");
    println!("{CONFIG} declares:\n");
    let config = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(CONFIG))?;
    for line in config.lines().filter(|line| !line.is_empty() && !line.trim().starts_with('#')) {
        println!("    {line}");
    }

    step("1. Plan: see what would change");
    nodegate("plan", 0)?;

    step("2. Apply it");
    nodegate("--once", 4)?;
    as_declared()?;

    step("3. Run it again: nothing to do");
    nodegate("--once", 0)?;
    nodegate("status", 0)?;

    step("4. Someone deletes the SSH rule of `default`; the next pass puts it back");
    sim.with(|aws| aws.remove_rule(&default, SSH));
    nodegate("--once", 1)?;
    as_declared()?;

    crate::lockdown::run(binary)?;
    crate::webhook::run(binary)?;

    println!("\nTo try a configuration of your own: cargo run --example demo -- --serve");
    Ok(())
}

/// Shows the command, and gives it nothing of the caller's AWS environment.
pub fn command_in(binary: &Path, sim: &Sim, folder: &Path, args: &[&str]) -> Command {
    println!("{DIM}$ nodegate {}{DIM:#}", args.join(" "));
    let looks = ["TERM", "NO_COLOR", "CLICOLOR_FORCE", "SSL_CERT_FILE", "SSL_CERT_DIR"];
    let mut command = Command::new(binary);
    command.args(args).current_dir(folder).env_clear().envs(sim.env());
    command.envs(looks.iter().filter_map(|name| Some((name, env::var_os(name)?))));
    // The log would repeat the result.
    command.env("RUST_LOG", "error");
    command
}

pub fn step(title: &str) {
    println!("\n{BOLD}{title}{BOLD:#}\n");
}

pub fn check(holds: bool, claim: &str) -> Outcome {
    if holds {
        return Ok(());
    }
    Err(format!("the demonstration expects that {claim}; was a file in config/ edited?").into())
}
