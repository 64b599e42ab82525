//! Turns the result of a replay into errors and warnings, and decides whether it gives the all-clear.

use std::collections::{BTreeMap, BTreeSet};

use super::{Counts, Doubt, Entry, Replay};
use crate::model::text::{count, list};
use crate::model::{AccountId, ClusterName, Code, Finding, Findings, NodeGroupName, Region};
use crate::report::Report;
use crate::report::effect::Effect;

impl Doubt {
    fn cause_and_fix(self) -> (&'static str, &'static str) {
        match self {
            Self::UnknownPeer => (
                "the plan removes a rule that admits a security group, and it is not known whether the peer carried that group",
                "find out whether that peer is a load balancer's client, is in a peered VPC, or no longer exists; if it needs the rule, keep the rule",
            ),
            Self::MachineGone => (
                "the machine at one end no longer exists, and may have been like one that loses this traffic",
                "if the machines that replaced it need this traffic, add a rule; otherwise replay newer logs",
            ),
            Self::IcmpType => (
                "the plan blocks some types of ICMP, and flow logs do not record the type",
                "check that each ICMP type that you need has a rule",
            ),
            Self::Direction => (
                "the logs do not show which end is the client, and the plan blocks them if it is the less likely one",
                "check which end is the server, or replay logs that have `tcp-flags`",
            ),
        }
    }
}

type ClusterKey<'a> = (&'a AccountId, &'a Region, &'a ClusterName);

impl Replay {
    /// Sets `all_clear` and `has_gaps`, and returns the findings. If `all_clear` is `false`, there is an error in
    /// them or in `report`.
    pub fn conclude(&mut self, report: &Report, effect: &Effect) -> Findings {
        let errors = [self.blocked_errors(), self.unclear_errors(), self.input_errors()].concat();
        let was_fleet_read = report.regions.iter().all(|region| region.listed.is_some())
            && report.clusters().all(|cluster| cluster.state.is_some());
        self.all_clear = errors.is_empty() && was_fleet_read;
        let unseen_pools =
            if self.counts.judged > 0 { self.unseen_pool_warnings(effect) } else { Vec::new() };
        let warnings = [unseen_pools, self.gap_warnings()].concat();
        self.has_gaps = !warnings.is_empty();
        Findings { errors, warnings, held: Vec::new() }
    }

    fn blocked_errors(&self) -> Vec<Finding> {
        let finding = |((cluster, is_held), entries): ((_, bool), Vec<&Entry>)| {
            let cause = if is_held { "the removals that are held or paused" } else { "the plan" };
            let message = format!("{cause} would block {}", summary(&entries));
            let fix = "add rules for the connections that you want to keep, and plan again";
            in_cluster_with_pools(
                cluster,
                &entries,
                Finding::new(Code::TrafficInUse, message).fix(fix),
            )
        };
        group_by_cluster(&self.blocked, |entry| entry.held).into_iter().map(finding).collect()
    }

    fn unclear_errors(&self) -> Vec<Finding> {
        let finding = |((cluster, doubt), entries): ((_, Option<Doubt>), Vec<&Entry>)| {
            let (cause, fix) = doubt?.cause_and_fix();
            let message = format!("the plan might block {}; {cause}", summary(&entries));
            Some(in_cluster_with_pools(
                cluster,
                &entries,
                Finding::new(Code::FlowsUnclear, message).fix(fix),
            ))
        };
        group_by_cluster(&self.unclear, |entry| entry.doubt)
            .into_iter()
            .filter_map(finding)
            .collect()
    }

    fn input_errors(&self) -> Vec<Finding> {
        const MAX_PROBLEMS_SHOWN: usize = 10;
        let unreadable =
            |message: String, fix| Finding::new(Code::FlowsUnreadable, message).fix(fix);
        let shown = self.problems.iter().take(MAX_PROBLEMS_SHOWN);
        let mut errors: Vec<_> =
            shown.map(|problem| unreadable(problem.message.clone(), problem.fix)).collect();
        if let Some(next) = self.problems.get(MAX_PROBLEMS_SHOWN) {
            let files = count(self.problems.len() - MAX_PROBLEMS_SHOWN, "more file");
            errors.push(unreadable(format!("{files} could not be read either"), next.fix));
        }
        let Counts { records, judged, .. } = self.counts;
        if judged == 0 && (records > 0 || self.problems.is_empty()) {
            let message = format!(
                "none of the {records} records shows accepted traffic on an interface that these clusters have now"
            );
            let fix = "check that the logs are recent, cover the clusters' VPC, and have the traffic type ALL or ACCEPT";
            errors.push(Finding::new(Code::NoFlows, message).fix(fix));
        }
        if !self.unread.is_empty() {
            let message = format!(
                "the network interfaces in the VPC of {} could not be listed, so the peers in the flow logs cannot be identified",
                list(&self.unread, 5)
            );
            errors.push(
                Finding::new(Code::FlowsUnclear, message)
                    .fix("plan again; if it fails again, `nodegate doctor` shows which permission is missing"),
            );
        }
        errors
    }

    /// Warns of traffic that the logs themselves miss.
    fn gap_warnings(&self) -> Vec<Finding> {
        let Counts { records, gone, skipped, .. } = self.counts;
        let mut gaps = Vec::new();
        if gone > 0 {
            gaps.push((
                format!("{gone} of the {records} records come from interfaces that no longer exist, or that are in other VPCs"),
                "replay newer logs too, so that they cover the machines that are running now",
            ));
        }
        if skipped > 0 {
            gaps.push((
                format!("{skipped} of the {records} records are SKIPDATA, which means that AWS failed to log some traffic"),
                "replay logs from a longer period",
            ));
        }
        if !self.cut_short.is_empty() {
            gaps.push((
                format!(
                    "Logs Insights stops at 10,000 rows, and exactly that many are in {}, so records may be missing",
                    list(&self.cut_short, 3)
                ),
                "query shorter periods, or export the log group to S3",
            ));
        }
        gaps.into_iter()
            .map(|(message, fix)| Finding::new(Code::FlowsIncomplete, message).fix(fix))
            .collect()
    }

    /// Warns of the pools that lose traffic and have no record in the logs.
    fn unseen_pool_warnings(&self, effect: &Effect) -> Vec<Finding> {
        let mut by_cluster: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for closed in &effect.closed {
            let id = |pool: &NodeGroupName| {
                (
                    closed.account.clone(),
                    closed.region.clone(),
                    closed.cluster.clone(),
                    pool.clone(),
                )
            };
            for pool in
                closed.node_groups.iter().filter(|pool| !self.pools_seen.contains(&id(pool)))
            {
                by_cluster
                    .entry((&closed.account, &closed.region, &closed.cluster))
                    .or_default()
                    .insert(pool);
            }
        }
        let finding = |(cluster, pools): (_, BTreeSet<_>)| {
            let message = format!(
                "the plan closes traffic for {}, but the flow logs have no record of those nodes",
                list(&pools, 5)
            );
            let fix = "replay logs that cover those nodes' subnets, from a time when the nodes were running";
            in_cluster_with_pools(cluster, &[], Finding::new(Code::NoFlows, message).fix(fix))
                .of(pools)
        };
        by_cluster.into_iter().map(finding).collect()
    }
}

fn group_by_cluster<K: Ord>(
    entries: &[Entry],
    key: impl Fn(&Entry) -> K,
) -> BTreeMap<(ClusterKey<'_>, K), Vec<&Entry>> {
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

fn in_cluster_with_pools(
    (account, region, cluster): ClusterKey<'_>,
    entries: &[&Entry],
    finding: Finding,
) -> Finding {
    let pools: BTreeSet<_> = entries.iter().flat_map(|entry| &entry.node_groups).collect();
    Finding {
        account: Some(account.clone()),
        region: Some(region.clone()),
        ..finding.in_cluster(cluster).of(pools)
    }
}
