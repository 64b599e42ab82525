//! The list of commands. Each command's own flags are in its file.

use clap::{Parser, Subcommand};

use super::args::Global;
use super::{
    accounts, completions, contract, crd, daemon, doctor, explain, grant, iam_policy, import, once,
    plan, rbac, release, schema, status, validate,
};

/// Keeps the security groups of EKS nodes as declared.
///
/// Without a command it runs as a daemon, or with --once makes one pass.
#[derive(Debug, Parser)]
#[command(name = "nodegate", version, max_term_width = 100, after_help = EXIT_CODES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten, next_help_heading = "One pass")]
    pub once: once::Args,
    #[command(flatten, next_help_heading = "Daemon")]
    pub daemon: daemon::Args,
    #[command(flatten, next_help_heading = "Every command")]
    pub global: Global,
}

const EXIT_CODES: &str = "Exit codes: 0 all is as declared; 1 an error, or something is held; \
    2 only from `plan --detailed-exitcode`, when there are changes.";

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Show what a pass would do, and write nothing
    Plan(plan::Args),
    /// Check the configuration and its policies, without AWS
    Validate(validate::Args),
    /// Try each call that this configuration needs, and change nothing
    Doctor(doctor::Args),
    /// Show each node group's security groups and how its rules stand
    Status(status::Args),
    /// Show what can reach some nodes or a security group's machines, and what they can reach
    Explain(explain::Args),
    /// Open a rule for a while, with no edit
    Grant(grant::Args),
    /// Print a configuration made from Terraform, Ansible or what is in AWS now
    Import(import::Args),
    /// Remove this owner's rules, or only its claims on them
    Release(release::Args),
    /// Show the organization's tree, and which accounts are selected
    Accounts(accounts::Args),
    /// Print the JSON Schema of the configuration
    Schema(schema::Args),
    /// Print the least IAM policy for this configuration
    IamPolicy(iam_policy::Args),
    /// Print the least Kubernetes role for this configuration, with its binding
    Rbac(rbac::Args),
    /// Print the definition of the Connection resource
    Crd(crd::Args),
    /// Test what nodegate assumes of EC2, on two scratch groups in a VPC that you name
    Contract(contract::Args),
    /// Print completions for a shell
    Completions(completions::Args),
}
