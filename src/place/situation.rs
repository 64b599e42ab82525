//! What every stage of planning one cluster starts from, and how it reads a rule's claims.

use std::cell::OnceCell;

use jiff::Timestamp;

use super::teams::{self, Request};
use super::{Need, UnknownPools, webhooks};
use crate::config::{Config, NamedGroup, Pattern, Rule, Scope};
use crate::model::{
    ClaimKey, Cluster, GroupId, LiveRule, NodeGroupName, Peer, PoolKind, Snapshot, Source, text,
};
use crate::policy::Judge;
use crate::reach::Surroundings;
use crate::resolve::Names;
use crate::topology::{Carrier, Topology, Use, is_left_behind, named};

#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub config: &'a Config,
    pub snapshot: &'a Snapshot,
    pub topology: &'a Topology,
    pub names: &'a Names<'a>,
    pub judge: &'a Judge<'a>,
    pub now: Timestamp,
    surroundings: &'a OnceCell<Surroundings>,
    webhook_rules: &'a OnceCell<Vec<Rule>>,
    requests: &'a OnceCell<Vec<Request>>,
    unknown_pools: &'a OnceCell<Vec<UnknownPools>>,
}

impl<'a> Situation<'a> {
    /// Works out the situation of a snapshot, for as long as `look` needs it.
    pub fn with<T>(
        config: &Config,
        snapshot: &Snapshot,
        now: Timestamp,
        look: impl FnOnce(Situation<'_>) -> T,
    ) -> T {
        let topology = &Topology::of(snapshot, config);
        look(Situation {
            config,
            snapshot,
            topology,
            names: &Names::new(config, snapshot, topology),
            judge: &Judge::new(&snapshot.prefix_lists),
            now,
            surroundings: &OnceCell::new(),
            webhook_rules: &OnceCell::new(),
            requests: &OnceCell::new(),
            unknown_pools: &OnceCell::new(),
        })
    }

    /// Fails if only another cluster, which has not been read, can tell who else carries some group,
    /// or whether `labels` selects its nodes.
    pub fn knows_its_neighbours(self) -> Result<(), Need> {
        let Self { config, topology, .. } = self;
        if topology.needs_neighbours {
            return Err(Need::Neighbours);
        }
        // Of the selectors, only these two are tried on another cluster's pools before any removal.
        let mut scopes =
            config.policies.iter().map(|it| &it.scope).chain([&config.exclusive.scope]);
        if scopes.all(|scope| scope.labels.is_empty()) {
            return Ok(());
        }
        let carriers = topology.groups.values().flat_map(|group| &group.carriers);
        let with_node_pools = carriers.filter(|it| it.kind().is_some_and(PoolKind::has_node_pools));
        self.require_kubernetes_of(with_node_pools.map(|it| &it.cluster))
    }

    /// The rules that `webhooks: open` stands for in this cluster.
    pub fn webhook_rules(self) -> &'a [Rule] {
        self.webhook_rules.get_or_init(|| webhooks::rules(self))
    }

    /// The connections that teams ask for in this cluster.
    pub fn requests(self) -> &'a [Request] {
        self.requests.get_or_init(|| teams::gather(self))
    }

    /// The rules of those that are within bounds and have not expired.
    pub fn team_rules(self) -> impl Iterator<Item = &'a Rule> {
        self.requests().iter().flat_map(|request| request.rules.iter().flatten())
    }

    /// The configuration's rules, for any cluster, and then the teams' for this one.
    pub fn declared_rules(self) -> impl Iterator<Item = &'a Rule> {
        self.config.rules.iter().chain(self.team_rules())
    }

    /// Whether a name or glob matches a pool here that gets rules.
    pub fn has_a_pool_for(self, entry: &Pattern) -> bool {
        self.topology.managed().any(|(name, _)| entry.matches(name.as_str()))
    }

    /// This cluster's pools whose labels or groups Kubernetes has not shown.
    pub fn unknown_pools(self) -> &'a [UnknownPools] {
        self.unknown_pools.get_or_init(|| self.find_unknown_pools())
    }

    /// If a rule refers to another group that is going away: whether a machine still uses that group.
    pub fn use_of_departing_peer(self, rule: &LiveRule) -> Option<Use> {
        let Self { config, snapshot, topology, .. } = self;
        let peer = rule.permission.peer.group().filter(|peer| **peer != rule.group)?;
        match topology.being_deleted.get(peer) {
            Some((_, usage)) => Some(*usage),
            None => is_left_behind(snapshot, config, snapshot.groups.get(peer)?)
                .then(|| Use::of(snapshot, peer)),
        }
    }

    /// The ends of traffic in and around this cluster.
    pub fn surroundings(self) -> &'a Surroundings {
        let Self { snapshot, topology, .. } = self;
        self.surroundings
            .get_or_init(|| Surroundings::of(snapshot, topology, &snapshot.cluster.name))
    }

    pub fn key(self, source: Source) -> ClaimKey {
        ClaimKey::new(&self.config.owner, source, &self.snapshot.cluster.name)
    }

    pub fn live_rules(self) -> impl Iterator<Item = &'a LiveRule> {
        self.snapshot.rules.values().flat_map(|rules| rules.iter())
    }

    pub fn applies_here(self, scope: &Scope) -> bool {
        scope.selects_cluster(&self.snapshot.target, &self.snapshot.cluster.name)
    }

    /// The managed pools of this cluster that a scope selects.
    pub fn selected_by(self, scope: &'a Scope) -> impl Iterator<Item = &'a NodeGroupName> {
        let applies = self.applies_here(scope);
        let pools = self.topology.managed();
        pools
            .filter(move |(name, pool)| applies && scope.selects_pool(name, &pool.labels))
            .map(|(name, _)| name)
    }

    /// The groups that a scope names here, and that may take its rule.
    pub fn named_by(self, scope: &'a Scope) -> impl Iterator<Item = &'a GroupId> {
        let names = scope.groups.iter().filter(move |_| self.applies_here(scope));
        names.filter_map(move |name| named::find(self.snapshot, self.config, name).ok())
    }

    /// The same for this cluster or a neighbour.
    pub fn named_in<'s>(
        self,
        cluster: &'s Cluster,
        scope: &'s Scope,
    ) -> impl Iterator<Item = &'s GroupId>
    where
        'a: 's,
    {
        scope.groups.iter().filter_map(move |name| match name {
            NamedGroup::Cluster => cluster.security_group.as_ref(),
            _ => named::find(self.snapshot, self.config, name).ok(),
        })
    }

    /// Who carries a group, in words.
    pub fn machines_on(self, group: &GroupId) -> String {
        let carried = self.topology.groups.get(group);
        let nodes = self
            .topology
            .carriers_of(group)
            .map(|it| it.seen_from(&self.snapshot.cluster.name).to_string());
        let control_plane =
            carried.filter(|it| it.on_control_plane).map(|_| "the control plane".into());
        let instances = carried
            .filter(|it| it.on_other_instances)
            .map(|_| "instances that are not nodes".into());
        let known: Vec<_> = control_plane.into_iter().chain(instances).chain(nodes).collect();
        if known.is_empty() { "any machine that carries it".into() } else { text::list(known, 5) }
    }

    /// What a rule's peer stands for: this cluster's machines that carry the group, or else its name in AWS.
    pub fn name_of(self, peer: &Peer) -> Option<String> {
        let Self { snapshot, topology, .. } = self;
        let here = &snapshot.cluster.name;
        let carried = peer.group().filter(|id| topology.is_carried(snapshot, id));
        let Some(id) = carried else {
            let planned = peer
                .group()
                .and_then(GroupId::planned_for)
                .map(|pool| format!("node group {pool}"));
            return planned.or_else(|| snapshot.name_of(peer).map(Into::into));
        };
        let mut all = match topology.pools_on(id) {
            [] => Vec::new(),
            [pool] => vec![format!("node group {pool}")],
            pools if pools.len() == topology.pools.len() => vec![format!("every node in {here}")],
            pools => vec![format!("node groups {}", text::list(pools, 3))],
        };
        if snapshot.cluster.control_plane().any(|it| it == id) {
            all.push("the control plane".into());
        }
        let group = topology.groups.get(id);
        if group.is_some_and(|it| it.on_other_instances || it.other_clusters(here).next().is_some())
        {
            all.push("other machines".into());
        }
        let last = all.pop()?;
        Some(if all.is_empty() { last } else { format!("{} and {last}", all.join(", ")) })
    }

    /// Whether a rule on the group may reach a machine that the scope selects, in any cluster.
    pub fn reaches(self, group: &GroupId, scope: &Scope) -> bool {
        (scope.is_for_all_nodes() && self.applies_here(scope))
            || self
                .topology
                .carriers_of(group)
                .any(|carrier| carrier.may_be_in(self.snapshot, self.config, scope))
    }

    /// The nodes of this cluster, present or to come, that carry a group and that `discovery.nodes` leaves out.
    pub fn left_out_carriers(self, group: &GroupId) -> impl Iterator<Item = &'a Carrier> + use<'a> {
        self.topology.carriers_of(group).filter(move |carrier| {
            carrier.cluster == self.snapshot.cluster.name
                && carrier.kind().is_some_and(|kind| !self.config.manages(kind))
        })
    }

    /// Whether a name or glob matches no pool now, and could match one that has merely no node.
    pub fn may_name_a_pool_at_zero(self, entry: &Pattern) -> bool {
        let Self { config, topology, .. } = self;
        let matches = |name: &NodeGroupName| entry.matches(name.as_str());
        let mut unlisted =
            config.managed_kinds().filter(|kind| !topology.listed_kinds.contains(kind));
        (unlisted.any(|kind| entry.may_match(kind)) || topology.without_groups.iter().any(matches))
            && !topology.pools.keys().any(matches)
    }
}
