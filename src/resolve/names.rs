//! Resolves the entries of selectors for one cluster's plan.
//!
//! An entry matches as soon as it is found anywhere: here, in a neighbour, or in the census. If it is
//! not found and the whole fleet has not been asked yet, it is noted as pending. The plan is then thrown
//! away, and made again after that read. So no answer depends on how many regions there are, and a plan
//! that no entry can change reads no other region.
//!
//! What an entry was meant for is a guess. Callers use it only to hold a write.

use std::cell::{OnceCell, RefCell};
use std::fmt;

use super::Lookup;
use crate::config::{Config, Pattern, Patterns, Scope};
use crate::model::{Census, Cluster, ClusterName, NodeGroupName, Snapshot, Tags, text};
use crate::topology::{Topology, site};

pub struct Names<'a> {
    config: &'a Config,
    snapshot: &'a Snapshot,
    topology: &'a Topology,
    /// What the snapshot itself shows of the fleet. It is made when first needed.
    nearby: OnceCell<Census>,
    answers: RefCell<Vec<(Lookup, Answer)>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Answer {
    Matches,
    NotFound,
    /// Only a read of the rest of the fleet can tell.
    Pending,
}

/// An entry that matches nothing, or that is unknown because part of the fleet could not be read.
#[derive(Clone, Debug)]
pub struct Unresolved {
    pub entry: Lookup,
    /// What could not be read, in words.
    pub unread: Option<String>,
}

/// Why a cluster is paused.
#[derive(Clone, Debug)]
pub enum Pause {
    Named,
    /// This entry of `paused` looks like a typo for the cluster's name.
    Similar(Box<Unresolved>),
}

/// A cluster of this region, and perhaps one of its pools with that pool's labels.
#[derive(Clone, Copy)]
pub struct Place<'p> {
    pub cluster: &'p ClusterName,
    pub pool: Option<(&'p NodeGroupName, &'p Tags)>,
}

impl<'a> Names<'a> {
    pub fn new(config: &'a Config, snapshot: &'a Snapshot, topology: &'a Topology) -> Self {
        Self { config, snapshot, topology, nearby: OnceCell::new(), answers: RefCell::default() }
    }

    /// The entries that were asked about, and that must be looked for in the rest of the fleet.
    pub fn pending(&self) -> Vec<Lookup> {
        let answers = self.answers.borrow();
        let pending = answers.iter().filter(|(_, answer)| *answer == Answer::Pending);
        pending.map(|(entry, _)| entry.clone()).collect()
    }

    /// `None` if the entry matches something.
    pub fn unresolved(&self, entry: Lookup) -> Option<Unresolved> {
        let census = &self.snapshot.census;
        let mut answers = self.answers.borrow_mut();
        let known = answers.iter().find(|(known, _)| *known == entry).map(|(_, answer)| *answer);
        let answer = known.unwrap_or_else(|| {
            let answer = if entry.is_found_in(self.nearby()) || entry.is_found_in(census) {
                Answer::Matches
            } else if census.asked_everywhere >= Some(entry.detail()) {
                Answer::NotFound
            } else {
                Answer::Pending
            };
            answers.push((entry.clone(), answer));
            answer
        });
        let unread = (!census.unread.is_empty()).then(|| text::list(&census.unread, 3));
        (answer != Answer::Matches).then_some(Unresolved { entry, unread })
    }

    pub fn pause(&self, cluster: &ClusterName) -> Option<Pause> {
        if self.config.paused.matches(cluster.as_str()) {
            return Some(Pause::Named);
        }
        self.typo_for(cluster, &self.config.paused).map(|it| Pause::Similar(Box::new(it)))
    }

    /// An unresolved entry that looks like the cluster's name.
    pub fn typo_for(&self, cluster: &ClusterName, entries: &Patterns) -> Option<Unresolved> {
        let entries = entries.iter().cloned().map(Lookup::Cluster);
        let mut similar = entries.filter(|entry| entry.is_similar_to(cluster.as_str()));
        similar.find_map(|entry| self.unresolved(entry))
    }

    /// An unresolved entry of the scope's `except` that passes the test.
    pub fn unresolved_exception(
        &self,
        scope: &Scope,
        may_be_meant: impl Fn(&Lookup) -> bool,
    ) -> Option<Unresolved> {
        let is_here =
            |entry: &&Pattern| self.topology.pools.keys().any(|name| entry.matches(name.as_str()));
        let entries = scope.except.iter().filter(|entry| !is_here(entry));
        entries
            .map(|entry| Lookup::Pool(entry.clone(), scope.clone()))
            .filter(may_be_meant)
            .find_map(|entry| self.unresolved(entry))
    }

    /// For a scope that does not select the place: an unresolved entry that may be why.
    ///
    /// Each selector that leaves the place out must have such an entry. `may_be_meant` is given an entry,
    /// and the name that it would have had to match.
    pub fn typo_that_may_exclude(
        &self,
        scope: &Scope,
        place: Place<'_>,
        may_be_meant: impl Fn(&Lookup, &str) -> bool,
    ) -> Option<Unresolved> {
        let mut selectors = self.selectors_that_leave_out(scope, place)?;
        for (name, entries) in &mut selectors {
            entries.retain(|entry| may_be_meant(entry, name));
        }
        if selectors.iter().any(|(_, entries)| entries.is_empty()) {
            return None;
        }
        let unresolved = selectors
            .into_iter()
            .map(|(_, entries)| entries.into_iter().find_map(|entry| self.unresolved(entry)));
        unresolved.collect::<Option<Vec<_>>>()?.into_iter().next()
    }

    /// For each selector, the name that it would have had to match, and its entries.
    ///
    /// `None` if the place is left out on purpose: by `except`, or by an organizational unit. A misspelt unit
    /// stops the pass before it gets here.
    fn selectors_that_leave_out(
        &self,
        scope: &Scope,
        Place { cluster, pool }: Place<'_>,
    ) -> Option<Vec<(String, Vec<Lookup>)>> {
        let target = &self.snapshot.target;
        if !scope.selects_units(target)
            || pool.is_some_and(|(name, _)| scope.except.matches(name.as_str()))
        {
            return None;
        }
        let mut selectors = Vec::new();
        if !scope.selects_account(target) {
            let entries = scope.accounts.iter().cloned().map(Lookup::Account);
            selectors.push((target.account.to_string(), entries.collect()));
        }
        if !scope.regions.admits(target.region.as_str()) {
            let entries = scope.regions.iter().cloned().map(Lookup::Region);
            selectors.push((target.region.to_string(), entries.collect()));
        }
        if !scope.clusters.admits(cluster.as_str()) {
            let entries = scope.clusters.iter().cloned().map(Lookup::Cluster);
            selectors.push((cluster.to_string(), entries.collect()));
        }
        let Some((pool, labels)) = pool else { return Some(selectors) };
        if !scope.node_groups.admits(pool.as_str()) {
            let entries =
                scope.node_groups.iter().map(|it| Lookup::Pool(it.clone(), scope.clone()));
            selectors.push((pool.to_string(), entries.collect()));
        }
        for (key, value) in scope.labels.iter().filter(|(key, it)| labels.get(key) != Some(it)) {
            let entry = Lookup::Label(key.clone(), value.clone(), scope.clone());
            let nearest = text::nearest(key, labels.iter().map(|(key, _)| key));
            let label = nearest.and_then(|key| Some(format!("{key}={}", labels.get(key)?)));
            selectors.push((label.unwrap_or_default(), vec![entry]));
        }
        Some(selectors)
    }

    fn nearby(&self) -> &Census {
        let Self { config, snapshot, topology, .. } = self;
        let here = || site(snapshot, config, &snapshot.cluster.name, topology.pools.keys());
        let neighbour = |cluster: &Cluster| {
            site(snapshot, config, &cluster.name, cluster.node_groups.iter().map(|it| &it.name))
        };
        self.nearby.get_or_init(|| Census {
            sites: [here()].into_iter().chain(snapshot.known_neighbours().map(neighbour)).collect(),
            ..Census::of_clusters(&snapshot.target, &snapshot.listed)
        })
    }
}

impl Pause {
    /// The entry may well name another cluster, which could not be listed.
    pub fn is_unconfirmed(&self) -> bool {
        matches!(self, Self::Similar(entry) if entry.unread.is_some())
    }
}

impl Unresolved {
    /// Whether it is sure to be a mistake: the whole fleet was read, and lacks something that must exist.
    pub fn is_an_error(&self) -> bool {
        self.entry.must_exist() && self.unread.is_none()
    }
}

impl fmt::Display for Unresolved {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entry = &self.entry;
        match entry {
            Lookup::Account(_) => write!(f, "`{entry}` matches no account"),
            Lookup::Region(_) => write!(f, "`{entry}` matches no region"),
            Lookup::Cluster(_) => write!(f, "`{entry}` matches no cluster"),
            Lookup::Pool(..) | Lookup::Label(..) => write!(f, "`{entry}` matches no node group"),
            Lookup::Selectors(_) => write!(f, "{entry} match no node group"),
        }?;
        match &self.unread {
            Some(unread) => write!(f, " that could be read ({unread} could not)"),
            None => f.write_str(" anywhere"),
        }
    }
}
