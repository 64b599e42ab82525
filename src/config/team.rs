//! A team, and the one check of its connections against its bounds.
//!
//! The check compares only what is written, and never looks at AWS. So `validate` gives the same answer as a pass,
//! and a refusal does not reveal what exists.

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
    /// The file or folder of its connections.
    pub path: Option<PathBuf>,
    /// What was read from there.
    pub files: Arc<TeamFiles>,
    pub bounds: Bounds,
    /// The node groups, security groups and prefix lists in its bounds. A pass reads these, whatever the team
    /// has declared, so a team cannot cause a read of anything else.
    pub possible_peers: Vec<PeerSpec>,
}

/// What a list here leaves out is forbidden, so an empty one allows nothing.
#[derive(Clone, Debug)]
pub struct Bounds {
    /// `all` is `*` here.
    pub node_groups: Patterns,
    pub security_groups: Vec<NamedGroup>,
    pub networks: Addresses,
    pub prefix_list_names: Vec<String>,
    /// For TCP and for UDP.
    pub ports: RangeInclusiveSet<i32>,
    /// On each security group, in both directions together.
    pub max_rules: usize,
    pub allow_shared: bool,
}

#[derive(Debug, Default)]
pub struct TeamFiles {
    /// Sorted by name. Empty if there is any error: the files count together or not at all.
    pub connections: Vec<Connection>,
    pub diagnostics: Diagnostics,
    /// `None` if they could not be read.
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
    /// Caps the time to plan a cluster, which its teams share.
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

    /// The rules that a connection stands for. There is no other way to make a team's rules.
    pub fn rules_of(&self, connection: &Connection) -> Result<Vec<Rule>, OutOfBounds> {
        self.check(connection)?;
        // A rule for `all` may go on shared groups. One for `*` does so only with `allow_shared`.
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
        if let Some(traffic) = connection.traffic.iter().find(|it| !bounds.has_traffic(**it)) {
            if !traffic.protocol().has_ports() {
                return Err(OutOfBounds {
                    because: format!("a team may use only TCP and UDP, and it has {traffic}"),
                    fix: "use `tcp` or `udp`, or ask the platform team to declare it".into(),
                });
            }
            return Err(self.forbids(&traffic.to_string(), "ports", bounds.ports_as_text()));
        }
        if connection.allow_shared == Some(true) && !bounds.allow_shared {
            return Err(OutOfBounds {
                because: "the team may not use shared security groups".into(),
                fix: format!(
                    "take out `allow_shared`, or ask the platform team to set `teams.{}.allow_shared`",
                    self.name
                ),
            });
        }
        let rules_on_holder = |direction| {
            let (holder, peer) = connection.holder_and_peer(direction);
            let holds_rules = holder.addresses().is_empty();
            usize::from(holds_rules) * connection.traffic.len() * peer.entry_count()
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
        if let Some(pool) = end.pools().find(|it| !node_groups.covers(&it.with_all_as_a_glob())) {
            let what = format!("the node group {}", quote(&pool.to_string()));
            return Err(self.forbids(&what, "node_groups", node_groups.iter()));
        }
        if let Some(group) = end.groups().iter().find(|it| !security_groups.contains(it)) {
            let what = format!("the security group {}", quote(&group.to_string()));
            return Err(self.forbids(&what, "security_groups", security_groups));
        }
        for peer in end.addresses() {
            match &peer.spec {
                PeerSpec::ListName(name) if prefix_list_names.contains(name) => {}
                PeerSpec::ListName(name) => {
                    let what = format!("the prefix list {}", quote(name));
                    return Err(self.forbids(&what, "prefix_list_names", prefix_list_names));
                }
                PeerSpec::Fixed { peer: Peer::Network(it), .. } if networks.contains(*it) => {}
                network => {
                    let what = peer.via.first().map_or_else(
                        || format!("the network {network}"),
                        |set| format!("all of the set `${set}`"),
                    );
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
        let lists = self.prefix_list_names.iter().cloned().map(PeerSpec::ListName);
        pools.chain(groups).chain(lists).collect()
    }

    pub fn has_traffic(&self, traffic: Traffic) -> bool {
        let ports = traffic.ports().filter(|_| traffic.protocol().has_ports());
        ports.is_some_and(|(from, to)| self.ports.gaps(&(from..=to)).next().is_none())
    }

    pub fn ports_as_text(&self) -> impl Iterator<Item = String> {
        self.ports.iter().map(|range| match (range.start(), range.end()) {
            (from, to) if from == to => from.to_string(),
            (from, to) => format!("{from}-{to}"),
        })
    }
}
