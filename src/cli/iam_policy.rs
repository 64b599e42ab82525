//! `nodegate iam-policy`: prints the smallest IAM policy that the configuration needs.

use std::process::ExitCode;

use clap::ValueEnum;

use super::args::Global;
use super::{output, session};
use crate::aws::QueueUrl;
use crate::aws::iam::{Document, Hub, MAX_POLICY_SIZE, Member, Writes};
use crate::config::{Config, NamedGroup, Pattern};
use crate::model::{Code, Direction, Finding, Findings, Owner};

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    intended: IntendedUse,
    /// For a configuration with `accounts`, print the policy of only one side. Without this flag
    /// the policy covers both, which suits a hub whose own account is selected
    #[arg(long = "for", value_name = "SIDE")]
    side: Option<Side>,
}

/// The flags that say what nodegate will be asked to do, beyond its configuration.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct IntendedUse {
    /// Include only the read permissions, which are enough for plan, status, explain, import --live
    /// and --dry-run
    #[arg(long)]
    read_only: bool,
    /// Also include permission to delete claims, which `release --keep-rules` needs
    #[arg(long, conflicts_with = "read_only")]
    keep_rules: bool,
    /// Also include permission to write this other owner's claims, which `release --to` needs
    #[arg(long, value_name = "OWNER", conflicts_with = "read_only", value_parser = super::args::owner)]
    pub to: Option<Owner>,
    /// Also include what `grant` may need: permission to add rules in both directions, and on every
    /// outside group that has a consent tag for this owner
    #[arg(long, conflicts_with = "read_only")]
    pub grant: bool,
    /// Also include permission to receive and delete messages on this SQS queue, which the daemon's
    /// `--events-queue` needs
    #[arg(long, value_name = "URL", conflicts_with = "read_only")]
    pub events_queue: Option<QueueUrl>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Side {
    /// nodegate's own identity, in an account that is not among those selected
    Hub,
    /// The role that nodegate assumes in each account
    Member,
}

pub fn run(global: &Global, args: &Args) -> ExitCode {
    let config = match session::load(global) {
        Ok((config, _)) => config,
        Err(code) => return code,
    };
    if args.side == Some(Side::Hub) && config.accounts.is_none() {
        let finding = Finding::new(Code::Usage, "without `accounts` there is no hub")
            .fix("leave out --for, or add `accounts` to the configuration");
        return session::fail(global, Findings::error(finding));
    }

    let (policy, why_not_by_tag) = policy(&config, &args.intended, args.side);
    if let Some(why_not_by_tag) = why_not_by_tag {
        let attaching = if policy.named("AttachToAnyInstance").is_some() {
            ", and changing the groups of any instance"
        } else {
            ""
        };
        output::note(&format!(
            "note: this policy allows adding rules to any security group{attaching}. It cannot be \
             limited by tags, because {why_not_by_tag}.\n"
        ));
    }

    if policy.size() > MAX_POLICY_SIZE {
        output::note(&format!(
            "warning: the policy has {} characters, and a managed policy holds {MAX_POLICY_SIZE}. \
             Split its statements over two policies.\n",
            policy.size()
        ));
    }
    output::print_json(&policy, ExitCode::SUCCESS)
}

/// The policy for the hub and the member accounts together.
pub fn for_both_sides(config: &Config, intended: &IntendedUse) -> Document {
    policy(config, intended, None).0
}

/// Returns a policy that is limited to tagged security groups if possible. Otherwise it returns one
/// for any group, and the reason why.
fn policy(
    config: &Config,
    intended: &IntendedUse,
    side: Option<Side>,
) -> (Document, Option<&'static str>) {
    let [by_tag, any_group] = [true, false].map(|by_tag| document(config, intended, side, by_tag));
    // The tag `kubernetes.io/cluster/NAME` has the cluster's name in its key, and IAM allows no
    // wildcard in a tag key.
    let why_not_by_tag = if config.clusters.iter().any(Pattern::is_glob) {
        Some("`clusters` has a glob")
    } else {
        (by_tag.size() > MAX_POLICY_SIZE).then_some("it would be too long for IAM")
    };
    // Some policies, such as the read-only one, have no statement that depends on tags.
    let tags_matter = by_tag.size() != any_group.size();
    if tags_matter && why_not_by_tag.is_some() {
        (any_group, why_not_by_tag)
    } else {
        (by_tag, None)
    }
}

fn document(config: &Config, intended: &IntendedUse, side: Option<Side>, by_tag: bool) -> Document {
    let mut statements = Vec::new();
    if side != Some(Side::Member) {
        statements.extend(hub(config, intended).statements());
    }
    if side != Some(Side::Hub) {
        statements.extend(member(config, intended, by_tag).statements());
    }
    Document::new(statements)
}

fn hub<'a>(config: &'a Config, intended: &'a IntendedUse) -> Hub<'a> {
    let accounts = config.accounts.as_ref();
    Hub {
        reads_tree: config.uses_units(),
        role: accounts.map(|accounts| accounts.role.as_str()),
        accounts: accounts.map_or(&[], |accounts| &accounts.ids),
        any_member: accounts.is_some_and(|accounts| !accounts.units.is_empty()),
        queue: intended.events_queue.as_ref(),
    }
}

fn member<'a>(config: &'a Config, intended: &'a IntendedUse, by_tag: bool) -> Member<'a> {
    let has_rules = |direction: &Direction| {
        intended.grant
            || config.opens_webhooks().is_some()
            || !config.teams.is_empty()
            || config.rules.iter().any(|rule| rule.direction == *direction)
    };

    let writes = Writes {
        directions: Direction::BOTH.into_iter().filter(has_rules).collect(),
        discovery_tags: by_tag.then_some(&config.discovery_tags),
        deletes_claims: intended.keep_rules,
        new_owner: intended.to.as_ref(),
        names_outside_groups: intended.grant
            || config.rules.iter().any(|rule| rule.scope.names_outside_groups())
            || config
                .teams
                .iter()
                .flat_map(|team| &team.bounds.security_groups)
                .any(|group| *group != NamedGroup::Cluster),
    };
    Member {
        owner: &config.owner,
        clusters: config.clusters.iter().map(Pattern::as_str).collect(),
        regions: &config.regions,
        kinds: config.managed_kinds().collect(),
        attach: config.attach,
        writes: (!intended.read_only).then_some(writes),
    }
}
