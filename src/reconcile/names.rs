//! Names in the configuration that match nothing in the whole fleet.

use std::collections::BTreeSet;

use super::Options;
use crate::config::{Config, Pattern, Scope};
use crate::model::{ClusterName, Code, Finding, Findings, NodeGroupName, PoolKind, Tags, text};
use crate::report::RegionReport;

pub fn unmatched(
    config: &Config,
    options: &Options,
    regions: &[RegionReport],
    whole: bool,
) -> Findings {
    let mut check = Check { config, regions, findings: Findings::default() };
    if regions.iter().any(|region| region.listed.is_none()) {
        return check.findings;
    }
    let listed: BTreeSet<&str> =
        regions.iter().flat_map(|it| it.listed.iter().flatten()).map(ClusterName::as_str).collect();
    let worked_on: BTreeSet<&str> =
        regions.iter().flat_map(|it| &it.clusters).map(|it| it.name.as_str()).collect();
    for pattern in
        options.clusters.iter().filter(|it| !worked_on.iter().any(|name| it.matches(name)))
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
    // What is missing from a part of the fleet may be in the rest, and `release` follows no rules.
    if !whole || !options.accounts.is_empty() || options.is_release() {
        return check.findings;
    }

    // With `--cluster`, only what it asks about is this run's concern.
    let asked = |pattern: &&Pattern| {
        options.clusters.is_empty() || options.clusters.matches(pattern.as_str())
    };
    check.names(
        Code::UnknownCluster,
        "`clusters`",
        config.clusters.iter().filter(asked),
        &listed,
        true,
    );
    check.names(Code::UnknownCluster, "`paused`", config.paused.iter(), &listed, true);
    let now = jiff::Timestamp::now();
    for rule in config.rules.iter().filter(|rule| !rule.has_expired(now)) {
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

/// A pool's name and labels, and whether it is managed.
type Seen<'a> = (&'a NodeGroupName, Option<&'a Tags>, bool);

struct Check<'a> {
    config: &'a Config,
    regions: &'a [RegionReport],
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
        let selects = |(name, labels, is_managed): &Seen<'_>| {
            (*is_managed || !strict) && scope.admits_pool(name, labels.unwrap_or(&Tags::default()))
        };
        if !explained && !node_groups.iter().any(selects) {
            let warning = Finding::new(Code::NoMatch, format!("{who} selects no node group"));
            self.findings
                .warnings
                .push(warning.fix("check its `labels` and `except`, and `discovery.nodes`"));
        }
    }

    /// The node groups of the clusters that a scope admits, if there are such and all were read.
    fn node_groups_in(&self, scope: &Scope) -> Option<Vec<Seen<'a>>> {
        let mut node_groups = None;
        for region in self.regions {
            let selected = region
                .listed
                .iter()
                .flatten()
                .filter(|name| self.config.clusters.matches(name.as_str()));
            for name in selected.filter(|name| scope.admits_cluster(&region.target, name)) {
                let state = region.clusters.iter().find(|it| it.name == *name)?.state.as_ref()?;
                node_groups.get_or_insert_with(Vec::new).extend(state.tallies.iter().map(
                    |(name, tally)| {
                        (
                            name,
                            state.snapshot.cluster.node_group(name.as_str()).map(|it| &it.labels),
                            tally.is_managed,
                        )
                    },
                ));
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
