//! A team, and the check that its connections stay within its bounds.
//!
//! The check only compares configuration and never reads AWS. So `validate` gives the same answer
//! as a pass, and a refusal does not tell the team what exists in the account.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use rangemap::RangeInclusiveSet;

use super::{
    Connection, Diagnostics, End, NamedGroup, Pattern, Patterns, PeerSpec, Rule, Sources, quote,
};
use crate::model::{
    Addresses, ClusterName, Direction, Findings, Origin, Peer, Source, TeamName, Traffic, text,
};

#[derive(Clone, Debug)]
pub struct Team {
    pub name: TeamName,
    pub origin: Origin,
    /// Never empty.
    pub clusters: Patterns,
    /// The namespaces whose `Connection` resources are the team's.
    pub namespaces: BTreeSet<String>,
    /// The file or folder that holds the team's connections.
    pub path: Option<PathBuf>,
    /// What was read from `path`.
    pub files: Arc<TeamFiles>,
    pub bounds: Bounds,
    /// The node groups, security groups and prefix lists that `bounds` allows. A pass looks up
    /// exactly these, whatever the team has declared, so a team cannot make nodegate read anything
    /// else.
    pub possible_peers: Vec<PeerSpec>,
}

/// What a team may open. Anything that is not listed is forbidden, so an empty list allows nothing.
#[derive(Clone, Debug)]
pub struct Bounds {
    /// The keyword `all` is stored as `*`.
    pub node_groups: Patterns,
    pub security_groups: Vec<NamedGroup>,
    pub networks: Addresses,
    pub prefix_list_names: Vec<String>,
    /// These apply to both TCP and UDP.
    pub ports: RangeInclusiveSet<i32>,
    /// The most rules that the team may have on one security group, ingress and egress together.
    pub max_rules: usize,
    pub allow_shared: bool,
}

#[derive(Debug, Default)]
pub struct TeamFiles {
    /// Sorted by name. If any file has an error, this is empty: a team's files are used all
    /// together or not at all.
    pub connections: Vec<Connection>,
    pub diagnostics: Diagnostics,
    /// `None` if the files could not be read.
    pub sources: Option<Sources>,
}

/// Why a connection is not within its team's bounds.
#[derive(Clone, Debug)]
pub struct OutOfBounds {
    pub because: String,
    pub fix: String,
}

impl TeamFiles {
    pub fn are_valid(&self) -> bool {
        self.diagnostics.error_count() == 0
    }
}

impl Team {
    /// The teams of a cluster are planned together, so this stops one team from delaying the
    /// others.
    pub const MAX_CONNECTIONS: usize = 1_000;

    pub fn source(&self) -> Source {
        Source::Team(self.name)
    }

    pub fn is_in(&self, cluster: &ClusterName) -> bool {
        self.clusters.matches(cluster.as_str())
    }

    pub fn findings_of_files(&self) -> Findings {
        let mut findings = self.files.diagnostics.findings();
        for finding in findings.iter_mut() {
            finding.message = format!("team `{}`: {}", self.name, finding.message);
            finding.team = Some(self.name);
        }
        findings
    }

    /// Checks a connection against the bounds and expands it to rules. This is the only way to make
    /// a team's rules, so the check cannot be skipped.
    pub fn rules_of(&self, connection: &Connection) -> Result<Vec<Rule>, OutOfBounds> {
        self.check(connection)?;
        // A rule for `all` may go on shared groups, but one for `*` needs `allow_shared`.
        // Converting it stops a team from getting around that bound.
        let without_all = |end: &End| match end {
            End::NodeGroups(patterns) => End::NodeGroups(Patterns(
                patterns.iter().map(Pattern::with_all_as_a_glob).collect(),
            )),
            other => other.clone(),
        };
        let mut bounded = Connection {
            from: without_all(&connection.from),
            to: without_all(&connection.to),
            allow_shared: connection.allow_shared.or(Some(self.bounds.allow_shared)),
            ..connection.clone()
        };
        if bounded.scope.clusters.is_empty() {
            bounded.scope.clusters = self.clusters.clone();
        }
        Ok(bounded.rules(self.source(), false))
    }

    fn check(&self, connection: &Connection) -> Result<(), OutOfBounds> {
        let bounds = &self.bounds;
        let mut clusters = connection.scope.clusters.iter();
        if let Some(cluster) = clusters.find(|cluster| !self.clusters.covers(cluster)) {
            let what = format!("the cluster {}", quote(cluster.as_str()));
            return Err(self.forbids(&what, "clusters", self.clusters.iter()));
        }
        for end in connection.ends() {
            self.check_end(end)?;
        }
        if let Some(traffic) =
            connection.traffic.iter().find(|traffic| !bounds.has_traffic(**traffic))
        {
            if !traffic.protocol().has_ports() {
                return Err(OutOfBounds {
                    because: format!(
                        "a team may use only TCP and UDP, but this connection uses {traffic}"
                    ),
                    fix: "use `tcp` or `udp`, or ask the platform team to declare this connection"
                        .into(),
                });
            }
            return Err(self.forbids(&traffic.to_string(), "ports", bounds.ports_as_text()));
        }
        if connection.allow_shared == Some(true) && !bounds.allow_shared {
            return Err(OutOfBounds {
                because: "the team may not use shared security groups".into(),
                fix: format!(
                    "remove `allow_shared`, or ask the platform team to set `teams.{}.allow_shared`",
                    self.name
                ),
            });
        }
        let rules_on_holder = |direction| {
            let (holder, peer) = connection.holder_and_peer(direction);
            if matches!(holder, End::Addresses(_)) {
                0
            } else {
                connection.traffic.len() * peer.entry_count()
            }
        };
        let most_on_one_group =
            rules_on_holder(Direction::Egress).max(rules_on_holder(Direction::Ingress));
        if most_on_one_group > bounds.max_rules {
            return Err(self.too_many_rules(most_on_one_group, "one security group"));
        }
        Ok(())
    }

    fn check_end(&self, end: &End) -> Result<(), OutOfBounds> {
        let Bounds { node_groups, security_groups, networks, prefix_list_names, .. } = &self.bounds;
        if let Some(pool) = end.pools().find(|pool| !node_groups.covers(&pool.with_all_as_a_glob()))
        {
            let what = format!("the node group {}", quote(&pool.to_string()));
            return Err(self.forbids(&what, "node_groups", node_groups.iter()));
        }
        if let Some(group) = end.groups().iter().find(|group| !security_groups.contains(group)) {
            let what = format!("the security group {}", quote(&group.to_string()));
            return Err(self.forbids(&what, "security_groups", security_groups));
        }
        for peer in end.addresses() {
            match &peer.spec {
                PeerSpec::PrefixListName(name) if prefix_list_names.contains(name) => {}
                PeerSpec::PrefixListName(name) => {
                    let what = format!("the prefix list {}", quote(name));
                    return Err(self.forbids(&what, "prefix_list_names", prefix_list_names));
                }
                PeerSpec::Fixed { peer: Peer::Network(network), .. }
                    if networks.contains(*network) => {}
                network => {
                    let what = match peer.via.first() {
                        Some(set) => format!("all of the set `${set}`"),
                        None => format!("the network {network}"),
                    };
                    return Err(self.forbids(&what, "networks", networks.networks()));
                }
            }
        }
        Ok(())
    }

    fn forbids(
        &self,
        what: &str,
        key: &str,
        allowed: impl IntoIterator<Item = impl std::fmt::Display>,
    ) -> OutOfBounds {
        let ask = format!("ask the platform team to add it to `teams.{}.{key}`", self.name);
        let allowed = text::list(allowed, 8);
        OutOfBounds {
            because: format!("the team may not use {what}"),
            fix: if allowed.is_empty() { ask } else { format!("keep within {allowed}, or {ask}") },
        }
    }

    pub fn too_many_rules(&self, count: usize, group: &str) -> OutOfBounds {
        OutOfBounds {
            because: format!(
                "it would give the team {} on {group}, and its limit is {}",
                text::count(count, "rule"),
                self.bounds.max_rules
            ),
            fix: format!(
                "use port ranges or wider networks, delete a connection first, or ask the platform team to raise `teams.{}.max_rules`",
                self.name
            ),
        }
    }
}

impl Bounds {
    pub(super) fn as_peers(&self) -> Vec<PeerSpec> {
        let pools = self.node_groups.iter().map(PeerSpec::from);
        let groups = self.security_groups.iter().map(PeerSpec::from);
        let lists = self.prefix_list_names.iter().cloned().map(PeerSpec::PrefixListName);
        pools.chain(groups).chain(lists).collect()
    }

    pub fn has_traffic(&self, traffic: Traffic) -> bool {
        // ICMP has a type and a code in place of ports, which must not pass as port numbers.
        if !traffic.protocol().has_ports() {
            return false;
        }
        traffic.ports().is_some_and(|(from, to)| self.ports.gaps(&(from..=to)).next().is_none())
    }

    pub fn ports_as_text(&self) -> impl Iterator<Item = String> {
        self.ports.iter().map(|range| match (range.start(), range.end()) {
            (from, to) if from == to => from.to_string(),
            (from, to) => format!("{from}-{to}"),
        })
    }
}
