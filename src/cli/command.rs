//! The list of commands. Each command's own flags are in its file.

use clap::{Parser, Subcommand};

use super::args::Global;
use super::{
    accounts, completions, contract, crd, daemon, doctor, explain, grant, iam_policy, import, once,
    plan, rbac, release, schema, status, validate,
};

/// Keeps the security groups of EKS nodes as declared.
///
/// Without a command, nodegate runs as a daemon that makes a pass every `interval`. With `--once`,
/// it makes one pass and exits.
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

const EXIT_CODES: &str = "Exit codes: 0 if all is as declared; 1 after an error, or if a change is held; \
    2 only from `plan --detailed-exitcode`, when there are changes.";

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Show what a pass would change, and the effect on traffic, without writing anything
    Plan(plan::Args),
    /// Check the configuration, its policies and the teams' files, without calling AWS
    Validate(validate::Args),
    /// Test that the current credentials allow each call that the configuration needs, without
    /// changing anything
    Doctor(doctor::Args),
    /// Show each node group's security groups, and whether its rules are in place
    Status(status::Args),
    /// Show what can reach a node group or a security group's machines, what they can reach, and
    /// which rules allow it
    Explain(explain::Args),
    /// Open a rule for a limited time, without editing the configuration
    Grant(grant::Args),
    /// Print a configuration converted from Terraform, from Ansible, or from the rules that are in
    /// AWS now
    Import(import::Args),
    /// Remove this owner's rules, stop managing them, or hand them over to another owner
    Release(release::Args),
    /// Show the AWS organization's tree, and which accounts the configuration selects
    Accounts(accounts::Args),
    /// Print the configuration's JSON Schema, for editors and linters
    Schema(schema::Args),
    /// Print the smallest IAM policy that the configuration needs
    IamPolicy(iam_policy::Args),
    /// Print the smallest Kubernetes `ClusterRole` that the configuration needs, and its binding
    Rbac(rbac::Args),
    /// Print the Kubernetes custom resource definition for `Connection`
    Crd(crd::Args),
    /// Test that EC2 behaves as nodegate assumes, using three temporary security groups in a VPC that
    /// you name
    Contract(contract::Args),
    /// Print a script that adds tab completion to a shell
    Completions(completions::Args),
}
