//! What flow logs say of a plan. This is also the JSON.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::as_text;
use super::effect::Effect;
use crate::model::text::{count, list};
use crate::model::{
    AccountId, ClusterName, Code, Direction, Finding, Findings, NodeGroupName, Protocol, Region,
};

/// A cluster, and one of its pools.
pub type PoolId = (AccountId, Region, ClusterName, NodeGroupName);

#[derive(Default, Serialize)]
pub struct Replay {
    pub files: usize,
    #[serde(flatten)]
    pub counts: Counts,
    /// The most used first.
    pub blocked: Vec<Blocked>,
    /// Lines for `rules` that would keep them.
    pub rules: Vec<String>,
    /// Those that have an accepted record.
    #[serde(skip)]
    pub pools_seen: BTreeSet<PoolId>,
    #[serde(skip)]
    pub problems: Vec<String>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Counts {
    /// Every line that could be read, but for headers.
    pub records: u64,
    /// Accepted, on an interface of the clusters.
    pub judged: u64,
    /// Accepted, on any other.
    pub unattributed: u64,
    /// Those among the unattributed whose interface is in no VPC of the clusters now.
    pub gone: u64,
    /// `SKIPDATA`: AWS lost flows there.
    pub skipped: u64,
    /// Lines, and files that end early.
    pub unreadable: u64,
}

#[derive(Serialize)]
pub struct Blocked {
    pub account: AccountId,
    pub region: Region,
    pub cluster: ClusterName,
    pub node_groups: Vec<NodeGroupName>,
    /// Whose end it is, as a message calls it.
    #[serde(skip)]
    pub who: String,
    #[serde(rename = "type", serialize_with = "as_text")]
    pub direction: Direction,
    #[serde(serialize_with = "as_text")]
    pub protocol: Protocol,
    pub port: Option<u16>,
    /// An address, a pool, or for many addresses the least network that has them all.
    pub peer: String,
    /// How many addresses, if `peer` stands for many.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peers: Option<usize>,
    pub connections: u64,
    pub last_seen: Option<String>,
    pub certainty: Certainty,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Certainty {
    /// The log does not show who began these connections.
    Likely,
    Certain,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.records += other.records;
        self.judged += other.judged;
        self.unattributed += other.unattributed;
        self.gone += other.gone;
        self.skipped += other.skipped;
        self.unreadable += other.unreadable;
    }
}

impl Blocked {
    pub fn traffic(&self) -> String {
        match self.port {
            Some(port) => format!("{} {port}", self.protocol),
            None if self.protocol.is_icmp() => self.protocol.to_string(),
            None => format!("protocol {}", self.protocol),
        }
    }
}

impl Replay {
    /// Whether an empty `blocked` means anything.
    pub fn is_conclusive(&self) -> bool {
        self.problems.is_empty() && self.counts.judged > 0
    }

    pub fn findings(&self, effect: &Effect) -> Findings {
        const MOST_PROBLEMS: usize = 10;
        let Counts { records, judged, gone, skipped, .. } = self.counts;
        let mut findings = Findings { errors: self.in_use(), ..Findings::default() };
        let more = self
            .problems
            .len()
            .checked_sub(MOST_PROBLEMS)
            .filter(|it| *it > 0)
            .map(|it| format!("{} could not be read either", count(it, "more file")));
        for problem in self.problems.iter().take(MOST_PROBLEMS).cloned().chain(more) {
            findings.errors.push(
                Finding::new(Code::FlowsUnreadable, problem).fix(
                    "fetch the file again as S3 has it, in plain text or gzip, or leave it out",
                ),
            );
        }
        if judged == 0 && (records > 0 || self.problems.is_empty()) {
            let message = format!(
                "of the {records} records, none is of accepted traffic on an interface that these clusters have now"
            );
            findings.errors.push(Finding::new(Code::NoFlows, message).fix("check that the logs are recent, are of the clusters' VPC, and have the traffic type ALL or ACCEPT"));
        } else if judged > 0 {
            findings.warnings.extend(self.unseen(effect));
        }
        for (number, what, fix) in [
            (
                gone,
                "are of machines that have gone, or of other networks, and could not be judged",
                "if those machines did other work than today's, replay newer logs too",
            ),
            (skipped, "are SKIPDATA, where AWS lost flows", "replay a longer time"),
        ] {
            findings.warnings.extend((number > 0).then(|| {
                Finding::new(
                    Code::FlowsIncomplete,
                    format!("{number} of the {records} records {what}"),
                )
                .fix(fix)
            }));
        }
        findings
    }

    fn in_use(&self) -> Vec<Finding> {
        let mut by_cluster: BTreeMap<_, Vec<&Blocked>> = BTreeMap::new();
        for it in &self.blocked {
            by_cluster.entry((&it.account, &it.region, &it.cluster)).or_default().push(it);
        }
        let finding = |(place, all): (_, Vec<&Blocked>)| {
            let connections: u64 = all.iter().map(|it| it.connections).sum();
            let what = list(
                all.iter().map(|it| {
                    format!(
                        "{} {} {} {}",
                        it.direction,
                        it.traffic(),
                        it.direction.preposition(),
                        it.peer
                    )
                }),
                3,
            );
            let message = format!(
                "the plan would block {} in the flow logs: {what}",
                count(connections.try_into().unwrap_or(usize::MAX), "connection")
            );
            let pools: BTreeSet<_> = all.iter().flat_map(|it| &it.node_groups).collect();
            placed(
                place,
                Finding::new(Code::TrafficInUse, message)
                    .fix("add rules for those that are to stay, and plan again")
                    .of(pools),
            )
        };
        by_cluster.into_iter().map(finding).collect()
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
            placed(place, Finding::new(Code::NoFlows, message).fix("replay logs that cover its subnets, from a time when it had its present nodes").of(pools))
        };
        by_cluster.into_iter().map(finding).collect()
    }
}

fn placed(
    (account, region, cluster): (&AccountId, &Region, &ClusterName),
    finding: Finding,
) -> Finding {
    Finding {
        account: Some(account.clone()),
        region: Some(region.clone()),
        cluster: Some(cluster.clone()),
        ..finding
    }
}
