//! Every integration test, in one binary: each further one would link the AWS SDK again.

#![allow(clippy::unwrap_used, clippy::print_stdout, clippy::print_stderr)]

#[path = "../sim/mod.rs"]
mod sim;

mod accounts;
mod config;
mod contract;
mod daemon;
mod harness;
mod iam;
mod import;
mod layout;
mod manual;
mod pass;
mod planner;
mod released;
mod simulation;
mod views;
