//! Names in the configuration that match nothing in the whole fleet.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::config::{Config, Pattern, Patterns, Scope};
use crate::model::{
    ClusterName, Code, Finding, Findings, NodeGroupName, PoolKind, Tags, Target, text,
};

/// What a pass has seen of one region.
pub struct Seen<'a> {
    pub target: &'a Target,
    pub listed: &'a [ClusterName],
    /// Those that it worked on. `None` for one that could not be read.
    pub clusters: BTreeMap<&'a ClusterName, Option<Vec<SeenPool<'a>>>>,
}

/// A pool's name and labels, and whether it is managed.
pub type SeenPool<'a> = (&'a NodeGroupName, Option<&'a Tags>, bool);

pub struct Asked<'a> {
    /// `--cluster`.
    pub clusters: &'a Patterns,
    /// The configuration's own names are to be judged: the regions are all of its fleet.
    pub is_whole: bool,
    pub now: Timestamp,
}

pub fn unmatched(config: &Config, asked: &Asked<'_>, regions: &[Seen<'_>]) -> Findings {
    let mut check = Check { config, regions, findings: Findings::default() };
    let listed: BTreeSet<&str> =
        regions.iter().flat_map(|it| it.listed).map(ClusterName::as_str).collect();
    let worked_on: BTreeSet<&str> =
        regions.iter().flat_map(|it| it.clusters.keys()).map(|it| it.as_str()).collect();
    for pattern in asked.clusters.iter().filter(|it| !worked_on.iter().any(|name| it.matches(name)))
    {
        let selected: BTreeSet<_> =
            listed.iter().copied().filter(|name| config.clusters.matches(name)).collect();
        let message = format!("`--cluster {pattern}` matches none of the configuration's clusters");
        let fix = if selected.is_empty() && !listed.is_empty() {
            format!("it selects none of those that exist: {}", text::list(&listed, 8))
        } else {
            suggest(pattern, &selected)
        };
        check.findings.errors.push(Finding::new(Code::UnknownCluster, message).fix(fix));
    }
    if !asked.is_whole {
        return check.findings;
    }

    // With `--cluster`, only what it asks about is this run's concern.
    let is_asked =
        |pattern: &&Pattern| asked.clusters.is_empty() || asked.clusters.matches(pattern.as_str());
    check.names(
        Code::UnknownCluster,
        "`clusters`",
        config.clusters.iter().filter(is_asked),
        &listed,
        true,
    );
    check.names(Code::UnknownCluster, "`paused`", config.paused.iter(), &listed, true);
    for rule in config.current_rules(asked.now) {
        check.scope(
            &format!("rule `{}`", rule.name),
            &rule.scope,
            rule.peer_pools(),
            &listed,
            true,
        );
    }
    check.scope("`exclusive`", &config.exclusive.scope, [], &listed, true);
    // One file of policies serves many teams, and names clusters that not all of them have.
    for policy in &config.policies {
        check.scope(&format!("policy `{}`", policy.name), &policy.scope, [], &listed, false);
    }
    check.findings
}

struct Check<'a> {
    config: &'a Config,
    regions: &'a [Seen<'a>],
    findings: Findings,
}

impl<'a> Check<'a> {
    fn scope(
        &mut self,
        who: &str,
        scope: &'a Scope,
        peers: impl IntoIterator<Item = &'a Pattern>,
        listed: &BTreeSet<&str>,
        strict: bool,
    ) {
        self.names(Code::UnknownCluster, who, scope.clusters.iter(), listed, strict);
        let mut patterns =
            scope.node_groups.iter().chain(scope.except.iter()).chain(peers).peekable();
        if patterns.peek().is_none() && scope.labels.is_empty() {
            return;
        }
        let Some(node_groups) = self.node_groups_in(scope) else { return };
        let before = self.findings.errors.len() + self.findings.warnings.len();
        self.names(
            Code::UnknownNodeGroup,
            who,
            patterns,
            &node_groups.iter().map(|(name, ..)| name.as_str()).collect(),
            strict,
        );
        let explained = before < self.findings.errors.len() + self.findings.warnings.len();
        let selects = |(name, labels, is_managed): &SeenPool<'_>| {
            (*is_managed || !strict) && scope.admits_pool(name, labels.unwrap_or(&Tags::default()))
        };
        if !explained && scope.groups.is_empty() && !node_groups.iter().any(selects) {
            let warning = Finding::new(Code::NoMatch, format!("{who} selects no node group"));
            self.findings
                .warnings
                .push(warning.fix("check its `labels` and `except`, and `discovery.nodes`"));
        }
    }

    /// The node groups of the clusters that a scope admits, if there are such and all were read.
    fn node_groups_in(&self, scope: &Scope) -> Option<Vec<SeenPool<'a>>> {
        let mut node_groups = None;
        for region in self.regions {
            let selected =
                region.listed.iter().filter(|name| self.config.clusters.matches(name.as_str()));
            for name in selected.filter(|name| scope.admits_cluster(region.target, name)) {
                node_groups
                    .get_or_insert_with(Vec::new)
                    .extend(region.clusters.get(name)?.as_ref()?);
            }
        }
        node_groups
    }

    /// A name that matches nothing is an error if `strict`. A glob is never more than a warning.
    fn names<'p>(
        &mut self,
        code: Code,
        who: &str,
        patterns: impl Iterator<Item = &'p Pattern>,
        known: &BTreeSet<&str>,
        strict: bool,
    ) {
        let noun = if code == Code::UnknownCluster { "cluster" } else { "node group" };
        for pattern in patterns.filter(|it| !known.iter().any(|name| it.matches(name))) {
            let place =
                pattern.origin.as_ref().map(|origin| format!(" ({origin})")).unwrap_or_default();
            let may_be_at_zero = PoolKind::of(pattern.as_str()) != PoolKind::Managed;
            let message = if may_be_at_zero {
                format!(
                    "{who}{place} has `{pattern}`, of which no node is running; what is in place for it stays"
                )
            } else {
                format!("{who}{place} has `{pattern}`, which matches no {noun}")
            };
            let (list, code) = if strict && !pattern.is_glob() && !may_be_at_zero {
                (&mut self.findings.errors, code)
            } else {
                (&mut self.findings.warnings, Code::NoMatch)
            };
            list.push(Finding::new(code, message).fix(suggest(pattern, known)));
        }
    }
}

fn suggest(pattern: &Pattern, known: &BTreeSet<&str>) -> String {
    let prefix = format!("{pattern}-");
    match text::meant(pattern.as_str(), known.iter().copied()) {
        Some(name) if name.starts_with(&prefix) => {
            format!("did you mean `{prefix}*`? There is `{name}`")
        }
        Some(name) => format!("did you mean `{name}`?"),
        None if known.is_empty() => {
            "none was found at all: check the account and the region".into()
        }
        None => format!("these exist: {}", text::list(known, 8)),
    }
}
