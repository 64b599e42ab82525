//! `grant`: access for a while, with no edit.

use std::process::ExitCode;
use std::time::Duration;

use clap::ValueEnum;
use clap::builder::NonEmptyStringValueParser;
use jiff::{SignedDuration, Timestamp};

use super::args::{Global, Output, Transport};
use super::confirm::Confirmation;
use super::output;
use super::render::Tense;
use super::session::{self, Approval};
use crate::config::{
    Config, DeclaredPeer, Pattern, Patterns, PeerSpec, Rule, Scope, spelt_as_description,
};
use crate::model::{Code, Direction, Finding, Findings, Origin, Peer, Source, Traffic};
use crate::plan::planners::Grant;
use crate::reconcile::{Fleet, Options};
use crate::report::Report;
use crate::report::explain::Party;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    /// Where: `all`, or a name or glob; repeatable
    #[arg(long, required = true, value_name = "NAME", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    node_group: Vec<String>,
    /// A port, or a range such as 8000-8099; repeatable
    #[arg(long, required = true, value_name = "N", value_delimiter = ',', value_parser = ports)]
    port: Vec<(u16, u16)>,
    /// The other end: an address, a network or a security group's id; repeatable
    #[arg(long, required = true, value_name = "ADDRESS", value_delimiter = ',', value_parser = Party::fixed)]
    peer: Vec<Peer>,
    /// For how long, such as 30m or 1h
    #[arg(long = "for", value_name = "TIME", required_unless_present = "end", value_parser = super::args::duration)]
    time: Option<Duration>,
    /// Why; it is kept as the rule's description
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Towards the nodes, or from them
    #[arg(long = "type", default_value = "ingress")]
    direction: Way,
    /// The protocol of the ports
    #[arg(long, default_value = "tcp")]
    protocol: Transport,
    /// It may go on a security group that other machines carry too
    #[arg(long)]
    allow_shared: bool,
    /// Close the grant that these flags describe, now
    #[arg(long)]
    end: bool,
    #[command(flatten)]
    confirmation: Confirmation,
    #[command(flatten)]
    approval: Approval,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Way {
    Ingress,
    Egress,
}

pub async fn run(global: &Global, args: &Args) -> ExitCode {
    let loaded = args.confirmation.check(global, "grant").and_then(|()| session::load(global));
    let (mut config, warnings) = match loaded {
        Ok(loaded) => loaded,
        Err(code) => return code,
    };
    let rule = match args.rule(&config) {
        Ok(rule) => rule,
        Err(findings) => return session::fail(global, findings),
    };
    let end = rule.expires;
    let planner = if args.end {
        Grant::End(rule.into())
    } else {
        config = config.with_only(rule);
        Grant::Open
    };
    let options = |dry_run| Options {
        dry_run,
        intent: args.approval.intent(planner.clone()),
        ..global.options()
    };
    let show = |report: &Report, tense| {
        session::show(
            global,
            report,
            tense,
            &args.command(),
            output::exit_code(report.findings.is_ok()),
        )
    };

    // What is held in one cluster is written in none, so that a refusal leaves nothing half open.
    let fleet = Fleet::new(None);
    let mut plan = session::pass_over(&fleet, &config, &options(true)).await;
    plan.findings.extend(warnings.clone());
    plan.findings.errors.extend(ran_out(end).or_else(|| args.matches_nothing(&plan)));
    let is_refused =
        !plan.findings.held.is_empty() || ran_out(end).is_some() || args.has_a_typo(&plan);
    if is_refused && !args.end {
        plan.drop_changes();
    }
    if args.confirmation.dry_run || !plan.changed() {
        return show(&plan, Tense::Planned);
    }
    if args.confirmation.asks() {
        show(&plan, Tense::Planned);
        if !Confirmation::ask("") {
            return ExitCode::FAILURE;
        }
    }
    let mut report = session::pass_over(&fleet, &config, &options(false)).await;
    report.findings.extend(warnings);
    let too_late = ran_out(end);
    let is_open = too_late.is_none() && report.changed();
    report.findings.errors.extend(too_late);
    let code = show(&report, Tense::Done);
    if let Some(end) = end.filter(|_| is_open) {
        let note = format!(
            "The grant ends at {end}. A daemon or a scheduled pass must run to close it.\n"
        );
        if global.output == Output::Text {
            return output::print(&note, code);
        }
        output::note(&note);
    }
    code
}

impl Args {
    fn rule(&self, config: &Config) -> Result<Rule, Findings> {
        let origin = Origin { file: "the command line".into(), line: 0 };
        let protocol = self.protocol.into();
        let traffic = self
            .port
            .iter()
            .filter_map(|&(from, to)| Traffic::new(protocol, from.into(), to.into()).ok());
        let peer = |peer: &Peer| DeclaredPeer {
            spec: PeerSpec::Fixed { peer: peer.clone(), account: None },
            via: [].into(),
            origin: origin.clone(),
        };
        let is_all = self.node_group.iter().any(|it| it.eq_ignore_ascii_case("all"));
        let names = self.node_group.iter().filter(|_| !is_all).map(|it| Pattern::new(it, None));
        let reason = self.reason.as_deref().map(spelt_as_description).filter(|it| !it.is_empty());
        Ok(Rule {
            name: "grant".into(),
            scope: Scope { node_groups: Patterns(names.collect()), ..Scope::default() },
            direction: if self.direction == Way::Ingress {
                Direction::Ingress
            } else {
                Direction::Egress
            },
            traffic: Vec::from_iter(traffic.collect::<std::collections::BTreeSet<_>>()),
            peers: self.peer.iter().map(peer).collect(),
            description: reason.map(Into::into),
            allow_shared: self.allow_shared,
            adopt: false,
            expires: self
                .time
                .filter(|_| !self.end)
                .map(|time| end_after(time, config))
                .transpose()?,
            source: Source::Grants,
            origin,
        })
    }

    /// Whether `--node-group` has a name that the plan reports as unknown.
    fn has_a_typo(&self, plan: &Report) -> bool {
        let states = || plan.clusters().filter_map(|cluster| cluster.state.as_ref());
        let is_unknown = |entry: Pattern| {
            states().flat_map(|it| it.tallies.keys()).all(|pool| !entry.matches(pool.as_str()))
        };
        let names = self.node_group.iter().filter(|it| !it.eq_ignore_ascii_case("all"));
        plan.unmatched.missing.iter().any(|it| it.code == Code::UnknownNodeGroup)
            && names.map(|it| Pattern::new(it, None)).any(is_unknown)
    }

    fn matches_nothing(&self, plan: &Report) -> Option<Finding> {
        let states = plan.clusters().filter_map(|cluster| cluster.state.as_ref());
        let is_placed =
            states.flat_map(|it| it.tallies.values()).any(|it| it.in_place + it.missing > 0);
        let (message, fix) = match self.end {
            _ if plan.changed() || !plan.findings.is_ok() => return None,
            true => (
                "no grant of this owner's is open for these flags",
                "`nodegate status` lists the grants",
            ),
            false if is_placed => return None,
            false => (
                "`--node-group` matches no node group that is managed",
                "`nodegate status` lists them",
            ),
        };
        Some(Finding::new(Code::NoMatch, message).fix(fix))
    }

    fn command(&self) -> String {
        format!("grant{} (with the same flags)", if self.end { " --end" } else { "" })
    }
}

/// The time counts from the start of the command, so a question or a slow AWS can use it up.
fn ran_out(end: Option<Timestamp>) -> Option<Finding> {
    let end = end.filter(|end| *end <= Timestamp::now())?;
    let message = format!("the grant's time ran out at {end}, before it was in place");
    Some(Finding::new(Code::NotWritten, message).fix("run it again, with a longer `--for`"))
}

/// In whole seconds, which is how people read it on the rule.
fn end_after(time: Duration, config: &Config) -> Result<Timestamp, Findings> {
    let spelt = |it| format!("{:#}", SignedDuration::try_from(it).unwrap_or(SignedDuration::MAX));
    let most = config.limits.max_grant;
    let end = Timestamp::now()
        .checked_add(time)
        .ok()
        .filter(|_| (Duration::from_secs(1)..=most).contains(&time));
    end.and_then(|it| Timestamp::from_second(it.as_second() + 1).ok()).ok_or_else(|| {
        let message = format!(
            "a grant lasts from 1s up to `limits.max_grant`, which is {}, and `--for` is {}",
            spelt(most),
            spelt(time)
        );
        Findings::error(
            Finding::new(Code::Usage, message)
                .fix("ask for another time, or declare a rule with `expires`"),
        )
    })
}

fn ports(text: &str) -> Result<(u16, u16), &'static str> {
    let (from, to) = text.split_once('-').unwrap_or((text, text));
    let range = from.trim().parse().ok().zip(to.trim().parse().ok());
    range
        .filter(|(from, to)| from <= to)
        .ok_or("give a port from 0 to 65535, or a range with the lower one first")
}
