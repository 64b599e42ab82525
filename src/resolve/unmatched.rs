//! Reports the names in the configuration that match nothing in the whole fleet.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Lookup, lookup};
use crate::config::{Config, Pattern, Patterns, Scope};
use crate::model::{Census, ClusterName, Code, Finding, Findings, SitePool, TeamName, text};

pub struct Asked<'a> {
    /// `--cluster`.
    pub clusters: &'a Patterns,
    /// The clusters that the run has worked on.
    pub worked_on: BTreeSet<&'a ClusterName>,
    /// The configuration's own names are to be judged: the census is of its whole fleet.
    pub is_whole: bool,
    pub now: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub struct Unmatched {
    /// Clusters and listed pools that are named exactly, and that do not exist. Each is an error.
    pub missing: Vec<Finding>,
    /// Globs, policies' names and pools that may be at zero. Each is a warning.
    pub idle: Vec<Finding>,
}

impl Unmatched {
    pub fn findings(&self) -> Findings {
        Findings { errors: self.missing.clone(), warnings: self.idle.clone(), held: Vec::new() }
    }
}

pub fn unmatched(config: &Config, asked: &Asked<'_>, census: &Census) -> Unmatched {
    let mut check = Check { config, census, found: Unmatched::default() };
    for entry in asked.clusters.iter() {
        if !asked.worked_on.iter().any(|name| entry.matches(name.as_str())) {
            check.found.missing.push(no_such_cluster_is_selected(config, census, entry));
        }
    }
    if !asked.is_whole {
        return check.found;
    }

    // With `--cluster`, only what it asks about is this run's concern.
    let asked_about = config.clusters.iter().filter(|entry| asked.clusters.admits(entry.as_str()));
    check.clusters(&User::Setting("clusters"), asked_about);
    check.clusters(&User::Setting("paused"), config.paused.iter());
    let in_kubernetes = config.kubernetes.iter().flat_map(|it| it.clusters.iter());
    check.clusters(&User::Setting("kubernetes.clusters"), in_kubernetes);
    for rule in config.current_rules(asked.now) {
        // A connection's peer is where its other rule goes, so it would be reported twice.
        let peers = rule.peer_node_groups().filter(|_| !rule.source.has_connections());
        check.scope(&User::Rule(&rule.name), &rule.scope, peers);
    }
    for team in &config.teams {
        check.clusters(&User::Setting("teams"), team.clusters.iter());
        let user = User::Team(team.name);
        let scope = Scope { clusters: team.clusters.clone(), ..Scope::default() };
        check.pools(&user, &scope, team.bounds.node_groups.iter());
        check
            .clusters(&user, team.files.connections.iter().flat_map(|it| it.scope.clusters.iter()));
    }
    check.scope(&User::Setting("exclusive"), &config.exclusive.scope, []);
    for policy in &config.policies {
        check.scope(&User::Policy(&policy.name), &policy.scope, []);
    }
    check.found
}

fn no_such_cluster_is_selected(config: &Config, census: &Census, entry: &Pattern) -> Finding {
    let listed = census.listed.iter().map(ClusterName::as_str);
    let selected: BTreeSet<_> = listed.filter(|name| config.clusters.matches(name)).collect();
    let fix = if selected.is_empty() && !census.listed.is_empty() {
        format!("these clusters exist: {}", text::list(&census.listed, 8))
    } else {
        suggest(entry, &selected)
    };
    let message = format!("`--cluster {entry}` matches none of the selected clusters");
    Finding::new(Code::UnknownCluster, message).fix(fix)
}

/// The part of the configuration that uses a name.
enum User<'a> {
    Setting(&'static str),
    Rule(&'a str),
    /// One file of policies serves many teams, and names things that not all of them have.
    Policy(&'a str),
    /// Its bounds may name a node group that is yet to be made, and its own typos are no error of the platform's.
    Team(TeamName),
}

impl std::fmt::Display for User<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Setting(key) => write!(f, "`{key}`"),
            Self::Rule(name) => write!(f, "rule `{name}`"),
            Self::Policy(name) => write!(f, "policy `{name}`"),
            Self::Team(name) => write!(f, "team `{name}`"),
        }
    }
}

struct Check<'a> {
    config: &'a Config,
    census: &'a Census,
    found: Unmatched,
}

impl<'a> Check<'a> {
    fn clusters(&mut self, user: &User<'_>, entries: impl Iterator<Item = &'a Pattern>) {
        let known = self.census.listed.iter().map(ClusterName::as_str).collect();
        for entry in entries {
            let lookup = Lookup::Cluster(entry.clone());
            if !lookup.is_found_in(self.census) {
                self.report(user, (entry, &lookup), (Code::UnknownCluster, "cluster"), &known);
            }
        }
    }

    fn scope(
        &mut self,
        user: &User<'_>,
        scope: &'a Scope,
        peers: impl IntoIterator<Item = &'a Pattern>,
    ) {
        self.accounts_and_regions(user, scope);
        self.clusters(user, scope.clusters.iter());
        if matches!(user, User::Rule(_)) {
            self.clusters_left_out(user, scope);
        }
        self.pools(user, scope, peers);
    }

    /// A file without `accounts` or `regions` may be run in each of them in turn. So there, only an entry that
    /// looks like a typo is reported. With `accounts`, selecting them reports its own unknown ids.
    fn accounts_and_regions(&mut self, user: &User<'_>, scope: &Scope) {
        let Self { config, census, .. } = *self;
        for id in scope.accounts.iter().filter(|_| config.accounts.is_none()) {
            let lookup = Lookup::Account(id.clone());
            let similar =
                census.targets.iter().find(|it| lookup.is_similar_to(it.account.as_str()));
            if let Some(target) = similar.filter(|_| !lookup.is_found_in(census)) {
                let message = format!("{user} has the account `{id}`, which is not selected");
                self.warn(message, format!("did you mean `{}`?", target.account));
            }
        }
        for entry in scope.regions.iter() {
            let may_be_run_there = config.regions.is_empty()
                && (entry.is_glob() || has_the_form_of_a_region(entry.as_str()));
            if !may_be_run_there && !Lookup::Region(entry.clone()).is_found_in(census) {
                let known = census.targets.iter().map(|target| target.region.as_str()).collect();
                let message = format!(
                    "{user}{} has `{entry}`, which matches none of the selected regions",
                    entry.written_at()
                );
                self.warn(message, suggest(entry, &known));
            }
        }
    }

    fn clusters_left_out(&mut self, user: &User<'_>, scope: &Scope) {
        let Self { config, census, .. } = *self;
        for entry in scope.clusters.iter() {
            let matching = census.listed.iter().filter(|name| entry.matches(name.as_str()));
            let (selected, left_out): (Vec<_>, Vec<_>) =
                matching.partition(|name| config.clusters.matches(name.as_str()));
            if selected.is_empty() && !left_out.is_empty() {
                let message = format!(
                    "{user}{} has `{entry}`, which matches only clusters that `clusters` leaves out: {}",
                    entry.written_at(),
                    text::list(left_out, 5)
                );
                self.warn(message, "correct the name, or add the cluster to `clusters`");
            }
        }
    }

    fn pools_left_out(&mut self, user: &User<'_>, scope: &Scope, entry: &Pattern) {
        let matching =
            lookup::pools_in(self.census, scope).filter(|pool| entry.matches(pool.name.as_str()));
        let (managed, left_out): (Vec<_>, Vec<_>) = matching.partition(|pool| pool.is_managed);
        if managed.is_empty() && !left_out.is_empty() {
            let message = format!(
                "{user}{} has `{entry}`, which matches only nodes that `discovery.nodes` leaves out: {}",
                entry.written_at(),
                text::list(left_out.iter().map(|pool| &pool.name).collect::<BTreeSet<_>>(), 5)
            );
            self.warn(message, "set `discovery: {nodes: all}` to include them");
        }
    }

    fn warn(&mut self, message: String, fix: impl Into<String>) {
        self.found.idle.push(Finding::new(Code::NoMatch, message).fix(fix));
    }

    fn pools<'s>(
        &mut self,
        user: &User<'_>,
        scope: &'s Scope,
        peers: impl IntoIterator<Item = &'s Pattern>,
    ) {
        let wanted: Vec<_> = scope.node_groups.iter().chain(peers).collect();
        let entries: Vec<_> = wanted.iter().copied().chain(scope.except.iter()).collect();
        let mut sites = lookup::sites_in(self.census, scope).peekable();
        let is_all_read = sites.peek().is_some() && sites.all(|site| site.pools.is_some());
        if !is_all_read || (entries.is_empty() && scope.labels.is_empty()) {
            return;
        }
        let reported = self.found.idle.len();
        if matches!(user, User::Rule(_)) {
            for entry in wanted {
                self.pools_left_out(user, scope, entry);
            }
        }
        let has_left_out = self.found.idle.len() > reported;
        let pools = lookup::pools_in(self.census, scope);
        let unmatched: Vec<_> = entries
            .into_iter()
            .map(|entry| (entry, Lookup::Pool(entry.clone(), scope.clone())))
            .filter(|(_, lookup)| !lookup.is_found_in(self.census))
            .collect();
        for (entry, lookup) in &unmatched {
            let known = pools.clone().map(|pool| pool.name.as_str()).collect();
            self.report(user, (entry, lookup), (Code::UnknownNodeGroup, "node group"), &known);
        }
        // A policy also judges pools that get no rules.
        let is_selected = |pool: &SitePool| {
            (pool.is_managed || matches!(user, User::Policy(_)))
                && scope.selects_pool(&pool.name, &pool.labels)
        };
        if unmatched.is_empty()
            && !has_left_out
            && scope.groups.is_empty()
            && !pools.into_iter().any(is_selected)
        {
            let warning = Finding::new(Code::NoMatch, format!("{user} selects no node group"));
            self.found
                .idle
                .push(warning.fix("check its `labels` and `except`, and `discovery.nodes`"));
        }
    }

    fn report(
        &mut self,
        user: &User<'_>,
        (entry, lookup): (&Pattern, &Lookup),
        (code, noun): (Code, &str),
        known: &BTreeSet<&str>,
    ) {
        let place = entry.written_at();
        let may_be_at_zero = match lookup {
            Lookup::Pool(_, scope) => lookup::sites_in(self.census, scope)
                .any(|site| !site.listed_kinds.contains(&entry.kind)),
            _ => false,
        };
        let message = if may_be_at_zero {
            format!(
                "{user}{place} has `{entry}`, which has no running node; its rules stay as they are"
            )
        } else {
            format!("{user}{place} has `{entry}`, which matches no {noun}")
        };
        let fix = suggest(entry, known);
        if may_be_at_zero || entry.is_glob() || matches!(user, User::Policy(_) | User::Team(_)) {
            self.found.idle.push(Finding::new(Code::NoMatch, message).fix(fix));
        } else {
            self.found.missing.push(Finding::new(code, message).fix(fix));
        }
    }
}

/// Every region's name ends in a point of the compass and a number, as in `eu-west-1` or `us-gov-east-1`.
fn has_the_form_of_a_region(name: &str) -> bool {
    const POINTS: [&str; 9] = [
        "central",
        "east",
        "north",
        "northeast",
        "northwest",
        "south",
        "southeast",
        "southwest",
        "west",
    ];
    let mut parts = name.rsplit('-');
    parts.next().is_some_and(|number| number.parse::<u8>().is_ok())
        && parts.next().is_some_and(|point| POINTS.contains(&point))
        && parts.next().is_some()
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
