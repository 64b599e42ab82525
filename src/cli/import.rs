//! `nodegate import` prints a configuration on stdout, and its warnings and errors on stderr.

use std::fmt::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use super::args::{Global, Output};
use super::{output, render, session};
use crate::config::{Config, Exclusive, Sources};
use crate::import::{self, FileOptions, Imported, Topic};
use crate::model::text::count;
use crate::model::{Code, Finding, Findings, PoolKind};
use crate::reconcile::Options;

const SOURCES: &str = "\
It looks for:
  Terraform  the maps additional_nodegroup_sg_rules and node_security_group_additional_rules,
             rule resources and inline rules, in source or in `terraform show -json`
  Ansible    ec2_group and ec2_security_group tasks, and variables with their rules

For CloudFormation, eksctl and other tools, use --live.

A rule is imported only if the input or --node-security-group shows that nodes carry its group.
--cluster names the result's clusters. The exit code is 1 if a rule could not be imported.";

#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(after_help = SOURCES)]
pub struct Args {
    /// The files to import, which are read together. A folder works too, and - is the standard input
    #[arg(value_name = "FILE", required_unless_present = "live")]
    files: Vec<PathBuf>,
    /// Import the rules that the clusters have in AWS now; needs --cluster or --config
    #[arg(long, conflicts_with_all = ["files", "node_group", "node_security_group", "removed_blocks"])]
    live: bool,
    /// The `owner` to write into the result [default: that of --config, else "imported"]
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// The node groups that get a rule if the input does not say. Can be repeated [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    node_group: Vec<String>,
    /// A security group that nodes carry although the input does not show it: a name, id,
    /// Terraform address or glob; repeatable
    #[arg(long, value_name = "GROUP")]
    node_security_group: Vec<String>,
    /// Print only the `removed` blocks that make Terraform forget a state's rules
    #[arg(long)]
    removed_blocks: bool,
}

pub async fn run(global: &Global, args: &Args) -> ExitCode {
    let mut imported = match base(global, args) {
        Ok(base) if args.live => live(global, base).await,
        Ok(base) => {
            let clusters = if global.cluster.is_empty() && !global.config.is_empty() {
                base.clusters.clone()
            } else {
                global.options().clusters
            };
            let options = FileOptions {
                base: &base,
                clusters: &clusters,
                node_groups: &args.node_group,
                node_security_groups: &args.node_security_group,
            };
            import::files(&args.files, &options)
        }
        Err(findings) => findings.into(),
    };
    if args.removed_blocks && imported.removed_blocks.is_none() && !imported.messages.has_errors() {
        let error = Finding::new(Code::NotImported, "there are no `removed` blocks to print");
        let fix = "import the state (`terraform show -json`), because only it shows which \
             resources exist; if this is the state, the warnings say why a resource \
             gets no block";
        imported.messages.add(Topic::Missing, error.fix(fix));
    }
    let code = output::exit_code(!imported.messages.has_errors());
    if global.output == Output::Json {
        return output::print_json(&imported, code);
    }
    let configuration = imported.configuration();
    let result = if args.removed_blocks { &imported.removed_blocks } else { &configuration };
    let code = output::print(result.as_deref().unwrap_or_default(), code);
    output::note(&messages(&imported, configuration.is_some()));
    code
}

/// The settings to start from. `./nodegate.yaml` is read only if `--config` names it, because the
/// shell may be redirecting the result to that file.
fn base(global: &Global, args: &Args) -> Result<Config, Findings> {
    let mut base = import::base(args.owner.as_deref(), &global.cluster)?;
    if !global.config.is_empty() {
        let parsed = Sources::read(&global.config).and_then(|sources| sources.parse());
        let (config, _) = parsed.map_err(|errors| errors.findings())?;
        let owner = if args.owner.is_some() { base.owner } else { config.owner.clone() };
        let (policies, exclusive) = (Vec::new(), Exclusive::default());

        base = Config {
            owner,
            exclusive,
            policies,
            kubernetes: None,
            ..config.without_declarations()
        };
    } else if args.live && global.cluster.is_empty() {
        let finding =
            Finding::new(Code::Usage, "`import --live` needs to know which clusters to read");
        return Err(Findings::error(finding.fix("add --cluster NAME, or --config PATH")));
    }
    Ok(base)
}

async fn live(global: &Global, mut base: Config) -> Imported {
    let options = Options { dry_run: true, ..global.options() };
    let mut report = session::pass(&base, &options).await;
    // Other kinds of nodes are asked for only once a pass has seen some, so that a role that may
    // not list instances can still import managed node groups.
    if base.discovery_nodes.is_none() && import::has_unmanaged_pools(&report) {
        base.discovery_nodes = Some(PoolKind::ALL.into());
        report = session::pass(&base, &options).await;
    }
    let mut imported = import::live(&report, &base, &options.accounts);
    if !imported.messages.has_errors()
        && let Some(config) = imported.config()
    {
        let options = Options { dry_run: true, accounts: options.accounts, ..Options::default() };
        let dry_run = session::pass(&config, &options).await;
        imported.messages.extend(Topic::WouldChange, import::differences(&dry_run));
    }
    imported
}

/// The text for stderr: the messages, the most important first, and then their totals.
fn messages(imported: &Imported, has_result: bool) -> String {
    let mut text: String =
        imported.messages.by_topic().map(|findings| render::findings(&findings, None)).collect();
    if has_result {
        let Findings { warnings, errors, .. } = imported.messages.to_findings();
        let rules = count(imported.rules, "rule");
        let (warnings, errors) = (count(warnings.len(), "warning"), count(errors.len(), "error"));
        let _ = writeln!(text, "Imported {rules}, with {warnings} and {errors}.");
    }
    text
}
