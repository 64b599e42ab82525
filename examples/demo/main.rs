//! Shows the real binary at work against a simulated AWS. It needs no account and no network.
//!
//! ```sh
//! cargo run --example demo              # plan, apply, repair, a lockdown and a blocked webhook
//! cargo run --example demo -- --serve   # a simulator to try your own configuration on
//! ```

#![allow(clippy::print_stdout, clippy::print_stderr)]

#[path = "../../tests/sim/mod.rs"]
mod sim;

mod lockdown;
mod playground;
mod tour;
mod webhook;

use std::env;
use std::error::Error;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};

use clap::Parser;
use serde_json::Value;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// Shows nodegate at work against a simulated AWS.
#[derive(Parser)]
struct Args {
    /// Leave a simulator running, and print the environment that points nodegate at it
    #[arg(long)]
    serve: bool,
    /// Serve the cluster of the tutorial, instead of a fleet with every kind of node
    #[arg(long, requires = "serve", conflicts_with = "api_server")]
    tutorial: bool,
    /// Give the cluster `prod` this API server of your own, in place of the simulated one
    #[arg(long, value_name = "URL", requires_all = ["serve", "certificate"])]
    api_server: Option<String>,
    /// The PEM file of its certificate authority
    #[arg(long, value_name = "FILE", requires = "api_server")]
    certificate: Option<PathBuf>,
}

fn main() -> ExitCode {
    let Args { serve, tutorial, api_server, certificate } = Args::parse();
    let show = |binary: PathBuf| {
        if tutorial {
            playground::serve_the_tutorial(&binary)
        } else if serve {
            playground::serve(&binary, api_server.zip(certificate))
        } else {
            tour::run(&binary)
        }
    };
    match build_nodegate().and_then(show) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Cargo builds an example without the package's binary, so this asks for it.
fn build_nodegate() -> Outcome<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR")).stderr(Stdio::inherit());
    // Naming the example too keeps the dependencies' features, so nothing is compiled twice.
    cargo.args(["build", "--quiet", "--message-format=json", "--bin=nodegate", "--example=demo"]);
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    // `cargo run` sets these, and some build scripts run again whenever they change.
    for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    let messages = cargo.output()?.stdout;
    let binary = serde_json::Deserializer::from_slice(&messages)
        .into_iter::<Value>()
        .map_while(Result::ok)
        .filter(|message| message["target"]["name"] == "nodegate")
        .find_map(|message| message["executable"].as_str().map(PathBuf::from));
    Ok(binary.ok_or("the binary could not be built; `cargo build` shows why")?)
}
