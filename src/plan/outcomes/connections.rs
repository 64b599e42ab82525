//! How each connection stands, and the findings about those that are not ready.

use std::collections::BTreeMap;

use super::{FailedStep, declarations, unwritten_ends};
use crate::config::{Connection, Pattern};
use crate::model::{
    Code, ConnectionReport, ConnectionState, Direction, Finding, Findings, GroupId, NodeGroupName,
    Permission, Source, TeamName, Weight, text,
};
use crate::place::teams::{Kept, Refusal, Request};
use crate::place::{Need, PeerProblem, Placement, Reason, RuleOutcome, Situation};
use crate::plan::Setback;
use crate::topology::named::Unusable;

/// One reason why a connection is not ready.
pub(super) struct Problem {
    pub state: ConnectionState,
    pub finding: Finding,
    /// `None` if it needs no finding of its own: it ends by itself, or is reported with a failed step.
    pub weight: Option<Weight>,
}

pub struct Connections<'a, 'c> {
    situation: Situation<'a>,
    placement: &'c Placement<'a>,
    failed: &'c [FailedStep],
    /// With writes still to make, the ends that nodegate does not write to are not checked yet. That can take a
    /// large read, which must not delay the writes.
    has_no_writes_left: bool,
    /// By the names of their rules.
    outcomes: BTreeMap<&'a str, Vec<&'c RuleOutcome<'a>>>,
}

impl<'a, 'c> Connections<'a, 'c> {
    pub fn new(
        situation: Situation<'a>,
        placement: &'c Placement<'a>,
        failed: &'c [FailedStep],
        has_no_writes_left: bool,
    ) -> Self {
        let mut outcomes: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for outcome in placement.outcomes.iter().filter(|it| it.rule.source.has_connections()) {
            outcomes.entry(&*outcome.rule.name).or_default().push(outcome);
        }
        Self { situation, placement, failed, has_no_writes_left, outcomes }
    }

    /// Those of every source, or of one team.
    pub fn report(
        &self,
        only: Option<TeamName>,
    ) -> Result<(Vec<ConnectionReport>, Findings), Need> {
        let (mut reports, mut findings) = (Vec::new(), Findings::default());
        let mut add = |mut report: ConnectionReport, problems: Vec<Problem>| {
            // The first problem with the worst state.
            if let Some(worst) = problems.iter().rev().max_by_key(|problem| problem.state) {
                let Finding { code, message, fix, .. } = worst.finding.clone();
                (report.state, report.code) = (worst.state, Some(code));
                (report.message, report.fix) = (message, fix);
            }
            for Problem { finding, weight, .. } in problems {
                weight.inspect(|weight| findings.push(*weight, finding.for_team(report.team)));
            }
            reports.push(report);
        };
        let top_level = self.situation.config.connections.iter();
        for connection in top_level.filter(|it| only.is_none() && self.is_for_this_cluster(it)) {
            let problems = self.problems(Source::Connections, connection)?;
            add(self.initial_report(connection), problems);
        }
        let is_asked_for = |team| only.is_none() || team == only;
        let requests = self.situation.requests().iter().enumerate();
        for (position, request) in requests.filter(|(_, request)| is_asked_for(request.team)) {
            let (report, problems) = self.of_request(position, request)?;
            add(report, problems);
        }
        findings.held.extend(self.kept_rules().filter(|finding| is_asked_for(finding.team)));
        Ok((reports, findings))
    }

    /// Like a rule, a top-level connection is for the clusters that have its node groups. A name that no cluster has
    /// is reported when the pass ends.
    fn is_for_this_cluster(&self, connection: &Connection) -> bool {
        let situation = self.situation;
        let is_here = |entry: &Pattern| situation.has_a_pool_for(&entry.with_all_as_a_glob());
        situation.snapshot.cluster.is_described()
            && situation.applies_here(&connection.scope)
            && connection
                .ends()
                .iter()
                .all(|end| end.pools().count() == 0 || end.pools().any(is_here))
    }

    fn initial_report(&self, connection: &Connection) -> ConnectionReport {
        let expired = connection.expires.filter(|_| connection.has_expired(self.situation.now));
        ConnectionReport {
            name: connection.name.clone(),
            team: None,
            origin: connection.origin.clone(),
            traffic: Some(connection.to_string()),
            state: expired.map_or(ConnectionState::Ready, |_| ConnectionState::Expired),
            code: None,
            message: expired.map_or_else(
                || format!("traffic passes from {connection}"),
                |time| format!("it expired at {time}"),
            ),
            fix: expired.map(|_| "delete it, or move `expires`".into()),
            resource: None,
        }
    }

    fn of_request(
        &self,
        position: usize,
        request: &Request,
    ) -> Result<(ConnectionReport, Vec<Problem>), Need> {
        let Request { team, name, origin, resource, connection, rules, .. } = request;
        let report = match connection {
            Some(connection) => self.initial_report(connection),
            None => ConnectionReport {
                name: name.clone(),
                team: None,
                origin: origin.clone(),
                traffic: None,
                state: ConnectionState::Held,
                code: None,
                message: String::new(),
                fix: None,
                resource: None,
            },
        };
        let mut problems = Vec::new();
        if let Some(Refusal { code, because, fix }) =
            rules.as_ref().err().or(self.placement.teams.over_limits.get(&position))
        {
            let message = format!("{} is refused: {because}", in_words(request));
            let state = if *code == Code::NotWritten {
                ConnectionState::Pending
            } else {
                ConnectionState::Held
            };
            // Anyone with a namespace can make a resource that has no team. That must not fail the platform's runs.
            let weight = Some(if team.is_some() { Weight::Held } else { Weight::Warning });
            problems.push(Problem {
                state,
                weight,
                finding: Finding::new(*code, message).fix(fix),
            });
        } else if let Some((team, connection)) = team.zip(connection.as_ref()) {
            let unmatched = request.unmatched(self.situation).into_iter();
            problems.extend(unmatched.map(|entry| self.no_match(request, entry)));
            problems.extend(self.problems(Source::Team(team), connection)?);
        }
        Ok((ConnectionReport { team: *team, resource: *resource, ..report }, problems))
    }

    /// The pool may be about to be made, as by the same Helm release, so the connection is only pending.
    fn no_match(&self, request: &Request, entry: &Pattern) -> Problem {
        let is_listed = !entry.is_glob()
            && !self.situation.topology.may_be_out_of_sight(&NodeGroupName::new(entry.as_str()));
        let message = format!(
            "{} has `{entry}`, which matches no node group in this cluster",
            in_words(request)
        );
        let fix = if request.resource.is_some() {
            "correct the name, or wait for the node group to be made"
        } else {
            "correct the name, limit the connection with `cluster`, or wait for the node group to be made"
        };
        Problem {
            state: ConnectionState::Pending,
            finding: Finding::new(Code::NoMatch, message).fix(fix),
            weight: Some(if is_listed { Weight::Held } else { Weight::Warning }),
        }
    }

    /// What keeps its rules from being in place, or an end without a rule from letting the traffic through.
    fn problems(&self, source: Source, connection: &Connection) -> Result<Vec<Problem>, Need> {
        let mut problems = Vec::new();
        if connection.has_expired(self.situation.now) {
            return Ok(problems);
        }
        for direction in Direction::BOTH {
            let name = connection.rule_name(source, direction);
            let (mut to_explain, mut without_consent) = (Vec::new(), Vec::new());
            for &outcome in self.outcomes.get(name.as_str()).into_iter().flatten() {
                match outcome.reason() {
                    None | Some(Reason::Draining | Reason::PeerDraining) => {}
                    // The rule at the other end has that name too, and `no_match` reports it.
                    Some(Reason::Peer(_, PeerProblem::NoSuchNodeGroup(_)))
                        if source.team().is_some() => {}
                    Some(Reason::Unusable(named, Unusable::NoConsent(id, _))) => {
                        without_consent.push((*named, id));
                    }
                    Some(Reason::AwaitingAdd(permission)) => {
                        problems.extend(outcome.group.map(|it| self.not_added(it, permission)));
                    }
                    Some(Reason::Attaching | Reason::CniCopying) => {
                        problems.push(Problem::pending(
                            "the node group's new security group is not on all of its nodes yet",
                        ));
                    }
                    Some(_) => to_explain.push(outcome),
                }
            }
            let explained = declarations::explained(self.situation, to_explain);
            problems.extend(explained.into_iter().map(|(reason, weight, finding)| Problem {
                state: state_of(reason),
                finding,
                weight: Some(weight),
            }));
            if self.has_no_writes_left {
                let end =
                    unwritten_ends::Check { situation: self.situation, connection, direction };
                problems.extend(end.problems(&without_consent)?);
            }
        }
        Ok(problems)
    }

    fn not_added(&self, group: &GroupId, permission: &Permission) -> Problem {
        let mut failed = self.failed.iter().filter(|it| it.step.group == *group);
        let setback =
            failed.find(|it| it.step.permission() == Some(permission)).map(|it| &it.setback);
        let missing = format!("{permission} is not on {group} yet");
        match setback {
            Some(Setback::GroupFull) => {
                let finding =
                    Finding::new(Code::GroupFull, format!("{missing}: the group is full"));
                let fix = "merge or remove rules, or raise the quota of rules per security group";
                Problem { weight: None, ..Problem::held(finding.fix(fix)) }
            }
            // AWS's own message differs on each try, and would rewrite the resource's status each time.
            Some(Setback::Failed(failure)) => Problem::pending(&format!(
                "{missing}: {} failed with {}",
                failure.action, failure.code
            )),
            Some(Setback::PausedCarrier(cluster)) => {
                Problem::pending(&format!("{missing}: cluster {cluster} is paused"))
            }
            _ => Problem::pending(&missing),
        }
    }

    fn kept_rules(&self) -> impl Iterator<Item = Finding> {
        self.placement.teams.kept.iter().map(|((team, why), rules)| {
            let keeping = format!("not removing {} of team `{team}`", text::count(rules.len(), "rule"));
            let finding = match why {
                Kept::Unread(because) => Finding::new(Code::RemovalInDoubt, format!("{keeping}: {because}"))
                    .fix("the rules that the team no longer declares are removed once all its connections can be read"),
                Kept::ForConnection(name) => Finding::new(
                    Code::ReplacementMissing,
                    format!("{keeping}: connection `{name}` may cover the same ports, and is not in place"),
                )
                .fix("correct or delete that connection; the removal then goes ahead"),
            };
            finding.for_team(Some(*team)).listing(rules.iter().copied())
        })
    }
}

fn in_words(request: &Request) -> String {
    let Request { team, name, origin, resource, .. } = request;
    let of_team = team.map(|team| format!(" of team `{team}`")).unwrap_or_default();
    let place = if resource.is_some() { String::new() } else { format!(" ({origin})") };
    format!("connection `{name}`{of_team}{place}")
}

/// A stalled resource fails a Helm release at once, so what may pass by itself is only pending.
fn state_of(reason: &Reason<'_>) -> ConnectionState {
    match reason {
        Reason::Creating(_)
        | Reason::InDoubt(_)
        | Reason::PoolsUnread(_)
        | Reason::MachinesUnread
        | Reason::MayGetAGroup
        | Reason::NoGroupOnProfile(..)
        | Reason::PartOfPeer(_)
        | Reason::Peer(_, PeerProblem::InDoubt(_) | PeerProblem::ListName(_, None)) => {
            ConnectionState::Pending
        }
        _ => ConnectionState::Held,
    }
}

impl Problem {
    pub fn held(finding: Finding) -> Self {
        Self { state: ConnectionState::Held, finding, weight: Some(Weight::Held) }
    }

    pub fn pending(message: &str) -> Self {
        let finding = Finding::new(Code::NotWritten, message);
        Self { state: ConnectionState::Pending, finding, weight: None }
    }
}
