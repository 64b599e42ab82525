//! Turns the fleet's status into Prometheus gauges.
//!
//! The most detailed labels are cluster, team and policy. Node groups, security groups and rules
//! come and go too often to have series of their own.

use std::collections::BTreeMap;

use jiff::Timestamp;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

use super::loaded::LoadedConfig;
use super::region_status::RegionStatus;
use crate::model::{AccountId, ClusterName, ConnectionState, Finding, PoolKind, Region, Target};
use crate::plan::Tally;
use crate::report::{ClusterReport, ClusterState, Report};

type Labels = Vec<(&'static str, String)>;

#[derive(Debug)]
pub struct Gauge {
    name: &'static str,
    help: &'static str,
    series: BTreeMap<Labels, i64>,
}

pub struct DaemonState<'a> {
    pub loaded: &'a LoadedConfig,
    pub dry_run: bool,
    pub leading: bool,
    pub last_listed: Option<Timestamp>,
    pub last_event: Option<Timestamp>,
    /// The status of each account and region.
    pub regions: Vec<&'a RegionStatus>,
    pub report: &'a Report,
}

pub fn of(state: &DaemonState) -> Vec<Gauge> {
    daemon_gauges(state).into_iter().chain(fleet_gauges(state)).collect()
}

/// The gauges about the daemon itself.
fn daemon_gauges(state: &DaemonState) -> Vec<Gauge> {
    let loaded = state.loaded;
    let seconds = |time: Option<Timestamp>| time.map_or(0, Timestamp::as_second);
    let oldest = state
        .regions
        .iter()
        .map(|region| region.last_success())
        .fold(state.last_listed, Option::min);
    let successes = state
        .regions
        .iter()
        .map(|region| (target_labels(&region.target, None), seconds(region.last_success())));
    let build = vec![
        ("version", env!("CARGO_PKG_VERSION").to_owned()),
        ("owner", loaded.config.owner.to_string()),
    ];
    let interval = loaded.config.interval.as_secs().try_into().unwrap_or(i64::MAX);

    vec![
        Gauge::new("build_info", "The version, and whose rules these are.", [(build, 1)]),
        Gauge::one("leader", "1 if this process makes passes, 0 on standby.", state.leading),
        Gauge::one("dry_run", "1 if this process only observes.", state.dry_run),
        Gauge::one("interval_seconds", "The pause between passes.", interval),
        Gauge::one("config_valid", "0 while the files are refused.", loaded.is_current),
        Gauge::one(
            "last_success_timestamp_seconds",
            "Every account and region has had a pass without errors since then; 0 for never.",
            seconds(oldest),
        ),
        Gauge::new(
            "region_last_success_timestamp_seconds",
            "The last pass without errors in one region of one account; 0 for never.",
            successes,
        ),
        Gauge::new(
            "last_event_timestamp_seconds",
            "When the last message came from the queue, or listening began.",
            state.last_event.map(|time| (Labels::new(), time.as_second())),
        ),
    ]
}

/// The gauges about the clusters and their rules.
fn fleet_gauges(state: &DaemonState) -> Vec<Gauge> {
    let DaemonState { loaded, report, .. } = state;
    let sum = |part: fn(&Tally) -> usize| {
        per_cluster(report, move |cluster| Some(tallies(cluster)?.map(part).sum()))
    };
    let attached = |part: fn((usize, usize)) -> usize| {
        per_cluster(report, move |cluster| {
            tallies(cluster)?.filter_map(|tally| tally.attached).map(part).reduce(|a, b| a + b)
        })
    };
    let room = per_cluster(report, |cluster| cluster.state.as_ref()?.tallies.room);
    let pending = per_cluster(report, |cluster| state.dry_run.then_some(cluster.changes.len()));

    vec![
        Gauge::new("node_groups", "Node groups that get rules, of every kind.", sum(|_| 1)),
        Gauge::new(
            "pools",
            "Node groups that were seen, with or without rules.",
            by_kind(report, |_| Some(1)),
        ),
        Gauge::new("nodes", "Their nodes.", by_kind(report, |tally| tally.nodes)),
        Gauge::new(
            "rules_in_place",
            "Wanted rules that are in place.",
            sum(|tally| tally.in_place),
        ),
        Gauge::new("rules_missing", "Wanted rules that are missing.", sum(|tally| tally.missing)),
        Gauge::new("rules_room", "Rules that still fit in the fullest group.", room),
        Gauge::new(
            "rules_expired",
            "Rules that are still open after their time.",
            expired_rules(state),
        ),
        Gauge::new(
            "policy_violations",
            "Other people's rules that break a policy.",
            violations(state),
        ),
        Gauge::new(
            "last_enforced_timestamp_seconds",
            "When an enforced policy last removed a rule.",
            last_enforced(state),
        ),
        Gauge::new(
            "nodes_attached",
            "Nodes with their attached group.",
            attached(|(with_group, _)| with_group),
        ),
        Gauge::new(
            "nodes_unattached",
            "Nodes that lack their attached group.",
            attached(|(with_group, all)| all.saturating_sub(with_group)),
        ),
        Gauge::new("changes_pending", "Changes that a dry run would make.", pending),
        Gauge::new(
            "connections_ready",
            "A team's connections whose traffic passes.",
            by_team(state, ConnectionState::Ready),
        ),
        Gauge::new(
            "connections_refused",
            "Those that wait for a person to change something.",
            by_team(state, ConnectionState::Held),
        ),
        Gauge::new(
            "team_files_valid",
            "0 while a team's files are refused.",
            loaded
                .latest()
                .teams
                .iter()
                .map(|team| (vec![("team", team.name.to_string())], team.files.are_valid().into())),
        ),
        Gauge::new("held", "Current holds.", by_code(&report.findings.held)),
        Gauge::new("warnings", "Current warnings.", by_code(&report.findings.warnings)),
        Gauge::new("errors", "Current errors.", by_code(&report.findings.errors)),
    ]
}

impl Gauge {
    /// Values that have the same labels are added together.
    fn new(
        name: &'static str,
        help: &'static str,
        values: impl IntoIterator<Item = (Labels, i64)>,
    ) -> Self {
        let mut series = BTreeMap::new();
        for (labels, value) in values {
            *series.entry(labels).or_default() += value;
        }
        Self { name, help, series }
    }

    fn one(name: &'static str, help: &'static str, value: impl Into<i64>) -> Self {
        Self::new(name, help, [(Labels::new(), value.into())])
    }

    pub fn encode(&self, encoder: &mut DescriptorEncoder) -> std::fmt::Result {
        let mut encoder =
            encoder.encode_descriptor(self.name, self.help, None, MetricType::Gauge)?;
        self.series.iter().try_for_each(|(labels, value)| {
            if labels.is_empty() {
                encoder.encode_gauge(value)
            } else {
                encoder.encode_family(labels)?.encode_gauge(value)
            }
        })
    }
}

fn tallies(cluster: &ClusterReport) -> Option<impl Iterator<Item = &Tally>> {
    Some(cluster.state.as_ref()?.managed().map(|(_, tally)| tally))
}

fn per_cluster(
    report: &Report,
    value: impl Fn(&ClusterReport) -> Option<usize>,
) -> Vec<(Labels, i64)> {
    let clusters = report
        .regions
        .iter()
        .flat_map(|region| region.clusters.iter().map(|cluster| (&region.target, cluster)));
    clusters
        .filter_map(|(target, cluster)| {
            Some((target_labels(target, Some(&cluster.name)), value(cluster)?.try_into().ok()?))
        })
        .collect()
}

fn by_kind(report: &Report, value: fn(&Tally) -> Option<usize>) -> Vec<(Labels, i64)> {
    let classes = PoolKind::ALL.into_iter().flat_map(|kind| [(kind, true), (kind, false)]);
    let series = classes.flat_map(|class @ (kind, is_managed)| {
        let sums = per_cluster(report, |cluster| {
            let pools = cluster.state.as_ref()?.tallies.pools.iter();
            let pools = pools.filter(|(name, tally)| (name.kind(), tally.is_managed) == class);
            pools.filter_map(|(_, tally)| value(tally)).reduce(|a, b| a + b)
        });
        let more = [("kind", kind.to_string()), ("managed", is_managed.to_string())];
        sums.into_iter().map(move |(labels, sum)| ([labels, more.to_vec()].concat(), sum))
    });
    series.collect()
}

/// Counts each team's connections in the `counted` state. A count of 0 is exported too, so that an
/// alert sees it rise to 1.
fn by_team(state: &DaemonState, counted: ConnectionState) -> Vec<(Labels, i64)> {
    let series = state.loaded.config.teams.iter().flat_map(|team| {
        let counts = per_cluster(state.report, |cluster| {
            if !team.is_in(&cluster.name) {
                return None;
            }
            let connections = cluster.state.as_ref()?.connections.iter();
            Some(
                connections
                    .filter(|connection| {
                        connection.team == Some(team.name) && connection.state == counted
                    })
                    .count(),
            )
        });
        let label = ("team", team.name.to_string());
        counts
            .into_iter()
            .map(move |(labels, count)| ([labels, vec![label.clone()]].concat(), count))
    });
    series.collect()
}

/// Counts each policy's violations in every cluster that it applies to, including counts of 0.
fn violations(state: &DaemonState) -> Vec<(Labels, i64)> {
    let series = state.loaded.config.policies.iter().flat_map(|policy| {
        let counts = per_cluster(state.report, |cluster| {
            let ClusterState { snapshot, tallies, .. } = cluster.state.as_ref()?;
            let count = tallies.violations.get(&policy.name).copied().unwrap_or(0);
            policy.scope.selects_cluster(&snapshot.target, &cluster.name).then_some(count)
        });
        let more =
            [("policy", policy.name.to_string()), ("severity", policy.severity.as_str().into())];
        counts.into_iter().map(move |(labels, count)| ([labels, more.to_vec()].concat(), count))
    });
    series.collect()
}

fn last_enforced(state: &DaemonState) -> Vec<(Labels, i64)> {
    let series = state.regions.iter().flat_map(|region| {
        region.last_enforced().map(|(cluster, policy, time)| {
            let mut labels = target_labels(&region.target, Some(cluster));
            labels.push(("policy", policy.into()));
            (labels, time.as_second())
        })
    });
    series.collect()
}

fn expired_rules(state: &DaemonState) -> Vec<(Labels, i64)> {
    let series = state.regions.iter().flat_map(|region| {
        region
            .expiries
            .cluster_of_each_rule
            .iter()
            .map(|cluster| (target_labels(&region.target, Some(cluster)), 1))
    });
    series.collect()
}

fn by_code(findings: &[Finding]) -> impl Iterator<Item = (Labels, i64)> {
    findings.iter().map(|finding| {
        let mut labels = location_labels(
            finding.account.as_ref(),
            finding.region.as_ref(),
            finding.cluster.as_ref(),
        );
        labels.push(("code", finding.code.to_string()));
        (labels, 1)
    })
}

fn target_labels(target: &Target, cluster: Option<&ClusterName>) -> Labels {
    location_labels(Some(&target.account), Some(&target.region), cluster)
}

fn location_labels(
    account: Option<&AccountId>,
    region: Option<&Region>,
    cluster: Option<&ClusterName>,
) -> Labels {
    let account = account.map(|id| ("account", id.to_string()));
    let region = region.map(|name| ("region", name.to_string()));
    let cluster = cluster.map(|name| ("cluster", name.to_string()));
    [account, region, cluster].into_iter().flatten().collect()
}
