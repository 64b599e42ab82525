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

/// What [`CONFIG`] is written for. Gives the groups of `default` and `node_group_2`.
pub fn build_prod(aws: &mut Region) -> [String; 2] {
    aws.add_group_with_id("sg-12345", "app");
    aws.add_cluster("prod");
    ["default", "node_group_2"].map(|name| aws.add_remote_access_node_group("prod", name))
}

pub fn run(binary: &Path) -> Outcome {
    let sim = Sim::start();
    let [default, second] = sim.with(build_prod);
    let nodegate = |command: &str, expected_writes: usize| -> Outcome {
        println!("{DIM}$ nodegate --config {CONFIG} {command}{DIM:#}");
        // Nothing of the caller's AWS environment gets through.
        let looks = ["TERM", "NO_COLOR", "CLICOLOR_FORCE", "SSL_CERT_FILE", "SSL_CERT_DIR"];
        let status = Command::new(binary)
            .args(["--config", CONFIG, command])
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .env_clear()
            .envs(looks.iter().filter_map(|name| Some((name, env::var_os(name)?))))
            .envs(sim.env())
            // The log would repeat the result.
            .env("RUST_LOG", "error")
            .status()?;
        let calls = sim.take_calls();
        let writes = calls.iter().filter(|call| call.is_write()).count();
        println!("{DIM}(calls to AWS: {} reading, {writes} writing){DIM:#}", calls.len() - writes);
        check(status.success(), "nodegate succeeds")?;
        check(writes == expected_writes, &format!("it makes {expected_writes} writing calls"))
    };
    let as_declared = || {
        let there = sim.has(&default, SSH) && sim.has(&default, DATABASE) && sim.has(&second, SSH);
        check(there && !sim.has(&second, DATABASE), "the rules are as declared")
    };

    println!("A simulated AWS on this machine has the EKS cluster `prod`, with the node groups");
    println!("`default` and `node_group_2`. {CONFIG} declares:\n");
    let config = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(CONFIG))?;
    for line in config.lines().filter(|line| !line.is_empty() && !line.trim().starts_with('#')) {
        println!("    {line}");
    }

    step("1. Plan: see what would change");
    nodegate("plan", 0)?;

    step("2. Apply it");
    nodegate("--once", 2)?;
    as_declared()?;

    step("3. Run it again: nothing to do");
    nodegate("--once", 0)?;

    step("4. Someone deletes the SSH rule of `default`; the next pass puts it back");
    sim.with(|aws| aws.remove_rule(&default, SSH));
    nodegate("--once", 1)?;
    as_declared()?;

    println!("\nTo try a configuration of your own: cargo run --example demo -- --serve");
    Ok(())
}

fn step(title: &str) {
    println!("\n{BOLD}{title}{BOLD:#}\n");
}

fn check(holds: bool, claim: &str) -> Outcome {
    if holds {
        return Ok(());
    }
    Err(format!("the demonstration expects that {claim}; was {CONFIG} edited?").into())
}
