//! What flow logs say of a plan. This is also the JSON.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::effect::Effect;
use super::{Report, as_text};
use crate::model::text::{count, list};
use crate::model::{
    AccountId, ClusterName, Code, Direction, Finding, Findings, NodeGroupName, Protocol, Region,
};

/// A cluster, and one of its pools.
pub type PoolId = (AccountId, Region, ClusterName, NodeGroupName);

#[derive(Default, Serialize)]
pub struct Replay {
    /// Nothing is blocked, nothing is in doubt, and everything could be read. See [`Replay::conclude`].
    pub all_clear: bool,
    pub files: usize,
    #[serde(flatten)]
    pub counts: Counts,
    /// The most used first.
    pub blocked: Vec<Entry>,
    /// Connections that could depend on a rule that goes. The log does not show whether they do.
    pub unclear: Vec<Entry>,
    /// Lines for `rules` that would keep what is blocked.
    pub rules: Vec<String>,
    /// The logs are known to lack something, of which a warning tells.
    #[serde(skip)]
    pub has_gaps: bool,
    /// Those that have an accepted record.
    #[serde(skip)]
    pub pools_seen: BTreeSet<PoolId>,
    #[serde(skip)]
    pub problems: Vec<Problem>,
    /// The files that have as many rows as a query can give.
    #[serde(skip)]
    pub cut_short: Vec<String>,
    /// The clusters whose VPC's interfaces could not be listed.
    #[serde(skip)]
    pub unread: Vec<ClusterName>,
}

/// Why a file could not be read, or not all of it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub message: String,
    pub fix: &'static str,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Counts {
    /// Every one that could be read.
    pub records: u64,
    /// Accepted, with a machine of the clusters at one end, and logged on an interface that is still there.
    pub judged: u64,
    /// Those among the judged that today's rules do not allow, as far as is known.
    pub unexplained: u64,
    /// Any other that was accepted.
    pub unattributed: u64,
    /// Those among the unattributed whose interface is in no VPC of the clusters now.
    pub gone: u64,
    /// `SKIPDATA`: AWS lost flows there.
    pub skipped: u64,
    /// Records, and files that end early.
    pub unreadable: u64,
}

#[derive(Serialize)]
pub struct Entry {
    pub account: AccountId,
    pub region: Region,
    pub cluster: ClusterName,
    pub node_groups: Vec<NodeGroupName>,
    /// The pool, or whichever other machine's end it is.
    pub machine: String,
    #[serde(rename = "type", serialize_with = "as_text")]
    pub direction: Direction,
    #[serde(serialize_with = "as_text")]
    pub protocol: Protocol,
    pub port: Option<u16>,
    /// Where the direction is in doubt: the server's port if the other end began the connection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_port: Option<u16>,
    /// An address, a pool, or for many addresses the least network that has them all. For a doubt, one of them.
    pub peer: String,
    /// The machine that has the address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer_name: Option<String>,
    /// How many addresses, if `peer` stands for many.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peers: Option<u64>,
    pub connections: u64,
    pub last_seen: Option<String>,
    pub certainty: Certainty,
    /// It is blocked only once a hold or a pause is lifted.
    pub held: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt: Option<Doubt>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Certainty {
    /// The log does not show who began these connections.
    Likely,
    Certain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    /// The peer's groups are not known, and a rule that goes admits a group.
    UnknownPeer,
    /// The machine has gone, and some of those that it may have been like lose this traffic.
    MachineGone,
    /// Some type of ICMP is blocked, and a log does not give the type.
    IcmpType,
    /// It is blocked if one end began it, and the other end more likely did.
    Direction,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.records += other.records;
        self.judged += other.judged;
        self.unexplained += other.unexplained;
        self.unattributed += other.unattributed;
        self.gone += other.gone;
        self.skipped += other.skipped;
        self.unreadable += other.unreadable;
    }
}

impl Entry {
    /// `egress tcp 5432 to orders-db (RDSNetworkInterface) at 10.0.3.7`
    pub fn traffic(&self) -> String {
        let Self { direction, protocol, peer, .. } = self;
        let traffic = match self.port {
            Some(port) => format!("{protocol} {port}"),
            None if protocol.has_ports() => format!("{protocol} on further ports"),
            None if protocol.is_icmp() => protocol.to_string(),
            None => format!("protocol {protocol}"),
        };
        let peer = match (self.peers, &self.peer_name) {
            (Some(number), _) => format!("{number} addresses in {peer}"),
            (None, Some(name)) => format!("{name} at {peer}"),
            (None, None) => peer.clone(),
        };
        format!("{direction} {traffic} {} {peer}", direction.preposition())
    }
}

impl Doubt {
    /// The cause, and the next step.
    pub fn explanation(self) -> (&'static str, &'static str) {
        match self {
            Self::UnknownPeer => (
                "a rule that goes admits a group, and the peer is no machine whose groups are known",
                "find out whether that peer is a load balancer's client, is in a peered VPC, or has gone; if it needs the rule, keep it",
            ),
            Self::MachineGone => (
                "one end is a machine that has gone, and may have been one of those that lose this traffic",
                "if its successors need that traffic, add a rule for it; or replay only logs from today's machines",
            ),
            Self::IcmpType => (
                "the plan blocks some types of ICMP, and a log does not give the type",
                "check that the types which are to stay have rules",
            ),
            Self::Direction => (
                "the log does not show who began them, and they are blocked if it was the less likely end",
                "check which end is the server, or replay logs that have `tcp-flags`",
            ),
        }
    }
}

type Place<'a> = (&'a AccountId, &'a Region, &'a ClusterName);

impl Replay {
    /// Settles `all_clear`, and gives the findings. Where it is `false`, they or the report have an error.
    pub fn conclude(&mut self, report: &Report, effect: &Effect) -> Findings {
        let errors = [self.in_use(), self.in_doubt(), self.not_read()].concat();
        let is_whole = report.regions.iter().all(|region| region.listed.is_some())
            && report.clusters().all(|cluster| cluster.state.is_some());
        self.all_clear = errors.is_empty() && is_whole;
        let unseen = if self.counts.judged > 0 { self.unseen(effect) } else { Vec::new() };
        let warnings = [unseen, self.gaps()].concat();
        self.has_gaps = !warnings.is_empty();
        Findings { errors, warnings, held: Vec::new() }
    }

    fn in_use(&self) -> Vec<Finding> {
        let finding = |((place, is_held), entries): ((_, bool), Vec<&Entry>)| {
            let cause = if is_held { "the removals that are held or paused" } else { "the plan" };
            let message = format!("{cause} would block {}", summary(&entries));
            let fix = "add rules for those that are to stay, and plan again";
            placed(place, &entries, Finding::new(Code::TrafficInUse, message).fix(fix))
        };
        grouped(&self.blocked, |entry| entry.held).into_iter().map(finding).collect()
    }

    fn in_doubt(&self) -> Vec<Finding> {
        let finding = |((place, doubt), entries): ((_, Option<Doubt>), Vec<&Entry>)| {
            let (cause, fix) = doubt?.explanation();
            let message = format!("the plan might block {}; {cause}", summary(&entries));
            Some(placed(place, &entries, Finding::new(Code::FlowsUnclear, message).fix(fix)))
        };
        grouped(&self.unclear, |entry| entry.doubt).into_iter().filter_map(finding).collect()
    }

    fn not_read(&self) -> Vec<Finding> {
        const MOST_PROBLEMS: usize = 10;
        let unreadable =
            |message: String, fix| Finding::new(Code::FlowsUnreadable, message).fix(fix);
        let shown = self.problems.iter().take(MOST_PROBLEMS);
        let mut errors: Vec<_> = shown.map(|it| unreadable(it.message.clone(), it.fix)).collect();
        if let Some(next) = self.problems.get(MOST_PROBLEMS) {
            let files = count(self.problems.len() - MOST_PROBLEMS, "more file");
            errors.push(unreadable(format!("{files} could not be read either"), next.fix));
        }
        let Counts { records, judged, .. } = self.counts;
        if judged == 0 && (records > 0 || self.problems.is_empty()) {
            let message = format!(
                "of the {records} records, none is of accepted traffic on an interface that these clusters have now"
            );
            let fix = "check that the logs are recent, are of the clusters' VPC, and have the traffic type ALL or ACCEPT";
            errors.push(Finding::new(Code::NoFlows, message).fix(fix));
        }
        if !self.unread.is_empty() {
            let message = format!(
                "the interfaces around {} could not be listed, so the other ends of its connections are not known",
                list(&self.unread, 5)
            );
            errors.push(
                Finding::new(Code::FlowsUnclear, message)
                    .fix("plan again; `nodegate doctor` shows what IAM lacks"),
            );
        }
        errors
    }

    /// What the logs themselves lack.
    fn gaps(&self) -> Vec<Finding> {
        let Counts { records, gone, skipped, .. } = self.counts;
        let mut gaps = Vec::new();
        if gone > 0 {
            gaps.push((
                format!("{gone} of the {records} records are of machines that have gone, or of other networks"),
                "if those machines did other work than today's, replay newer logs too",
            ));
        }
        if skipped > 0 {
            gaps.push((
                format!("{skipped} of the {records} records are SKIPDATA, where AWS lost flows"),
                "replay a longer time",
            ));
        }
        if !self.cut_short.is_empty() {
            gaps.push((
                format!(
                    "Logs Insights stops at 10,000 rows, and {} has just so many",
                    list(&self.cut_short, 3)
                ),
                "query shorter times, or export the log group to S3",
            ));
        }
        gaps.into_iter()
            .map(|(message, fix)| Finding::new(Code::FlowsIncomplete, message).fix(fix))
            .collect()
    }

    fn unseen(&self, effect: &Effect) -> Vec<Finding> {
        let mut by_cluster: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for it in &effect.closed {
            let id = |pool: &NodeGroupName| {
                (it.account.clone(), it.region.clone(), it.cluster.clone(), pool.clone())
            };
            for pool in it.node_groups.iter().filter(|pool| !self.pools_seen.contains(&id(pool))) {
                by_cluster.entry((&it.account, &it.region, &it.cluster)).or_default().insert(pool);
            }
        }
        let finding = |(place, pools): (_, BTreeSet<_>)| {
            let message = format!(
                "the plan closes traffic for {}, of which the flow logs have no record",
                list(&pools, 5)
            );
            let fix =
                "replay logs that cover its subnets, from a time when it had its present nodes";
            placed(place, &[], Finding::new(Code::NoFlows, message).fix(fix)).of(pools)
        };
        by_cluster.into_iter().map(finding).collect()
    }
}

fn grouped<K: Ord>(
    entries: &[Entry],
    key: impl Fn(&Entry) -> K,
) -> BTreeMap<(Place<'_>, K), Vec<&Entry>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for entry in entries {
        groups
            .entry(((&entry.account, &entry.region, &entry.cluster), key(entry)))
            .or_default()
            .push(entry);
    }
    groups
}

fn summary(entries: &[&Entry]) -> String {
    let connections: u64 = entries.iter().map(|entry| entry.connections).sum();
    let connections = count(connections.try_into().unwrap_or(usize::MAX), "connection");
    format!(
        "{connections} in the flow logs: {}",
        list(entries.iter().map(|entry| entry.traffic()), 3)
    )
}

fn placed((account, region, cluster): Place<'_>, entries: &[&Entry], finding: Finding) -> Finding {
    let pools: BTreeSet<_> = entries.iter().flat_map(|entry| &entry.node_groups).collect();
    Finding {
        account: Some(account.clone()),
        region: Some(region.clone()),
        ..finding.in_cluster(cluster).of(pools)
    }
}
