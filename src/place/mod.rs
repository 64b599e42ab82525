//! Decides which permissions each group of one cluster should hold. Pure.
//!
//! There are two steps, and only the first can lead to an add:
//!
//! 1. `placer` puts each declared rule on a group of each profile that it selects. `slots` says which
//!    groups may take it, and `peers` what its peers are. Both go by the configuration and the machines
//!    alone. Live rules can only choose between groups that the same machines carry, or spare an add.
//!    `policies` and `typos` hold the adds that are forbidden, or may be.
//! 2. `copies` looks at the live rules that the first step did not ask for, and keeps those that are
//!    still declared. Keeping a rule never creates or lengthens a claim.
//!
//! `webhooks` makes rules from a cluster's webhook ports, and `teams` from teams' connections. Both then go through
//! the same two steps.

mod claims;
mod copies;
mod declaration;
mod need;
mod outcome;
mod peers;
mod placer;
mod policies;
mod situation;
mod slots;
pub mod suggest;
pub mod teams;
mod typos;
mod unread;
mod webhooks;

use std::collections::{BTreeMap, BTreeSet};

pub use claims::Claims;
pub use declaration::Declaration;
pub use need::Need;
pub use outcome::{Caveat, Outcome, PeerProblem, Reason, RuleOutcome};
pub use situation::Situation;
pub use unread::UnknownPools;

use crate::config::Rule;
use crate::model::{
    AccountId, Claim, Direction, GroupId, GroupKind, LiveRule, NodeGroupName, Permission, Source,
    TeamName,
};
use crate::topology::Use;
use teams::TeamPlacement;

pub type ByGroup<T> = BTreeMap<GroupId, BTreeMap<Permission, T>>;

#[derive(Debug, Default)]
pub struct Placement<'a> {
    wanted: BTreeMap<Source, ByGroup<Wanted<'a>>>,
    /// How each declared rule stands, for each pool or named group.
    pub outcomes: Vec<RuleOutcome<'a>>,
    /// What is worth a warning about rules that are in place, with the team and the pools that it concerns.
    pub caveats: BTreeMap<(Option<TeamName>, Caveat), BTreeSet<&'a NodeGroupName>>,
    /// The live rules that expired rules stood for.
    pub expired: ByGroup<&'a Rule>,
    /// Each declared rule's name, with each group that may take a new copy of it.
    pub targets: BTreeSet<(&'a str, &'a GroupId)>,
    pub teams: TeamPlacement<'a>,
    /// A read that must be made before anything is written on the strength of this.
    pub need: Option<Need>,
}

/// What one source wants of one permission on one group.
#[derive(Debug)]
pub struct Wanted<'a> {
    pub want: Want,
    /// The declared rules that rely on it, by name. A copy that is merely kept has none.
    pub rules: Vec<&'a Rule>,
    /// The pools that they rely on it for.
    pub pools: Vec<&'a NodeGroupName>,
    /// For a copy that is merely kept: a rule that still declares it.
    pub copy_of: Option<&'a Rule>,
    /// It is such a copy, and no node needs it: the `extra_copy` of the manual.
    pub is_extra: bool,
    pub peer_account: Option<&'a AccountId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    /// Add the rule if it is missing, and claim it so.
    Ensure(Claim),
    /// Leave the rule where it is. The claim is the one that the rule has, or a shorter one. `None` is
    /// for someone else's rule.
    Keep(Option<Claim>),
}

impl<'a> Placement<'a> {
    pub fn of(situation: Situation<'a>) -> Self {
        let Situation { config, now, .. } = situation;
        let here = config.rules.iter().filter(|rule| situation.applies_here(&rule.scope));
        let ingress =
            situation.webhook_rules().iter().filter(|it| it.direction == Direction::Ingress);
        let (expired, mut current): (Vec<_>, Vec<_>) = here
            .chain(ingress)
            .map(|rule| Declaration::of(situation, rule))
            .partition(|it| it.rule.has_expired(now));

        let place = |declarations: &[Declaration<'a>], getting_a_group: &_| {
            let mut placed = placer::place(situation, declarations, getting_a_group);
            let of_teams = teams::admit(situation, &mut placed, getting_a_group);
            (placed, of_teams)
        };
        let (mut placed, mut of_teams) = place(&current, &BTreeSet::new());
        // Two things show only once the rules are placed, and then they are placed again. A pool that is about
        // to get an attached group takes its `allow_shared` rules there too. And a webhook needs an egress
        // rule only if no other rule lets the control plane out.
        let getting_a_group =
            &placed.placement.groups_to_make() | &placed.placement.teams.needing_a_group;
        let egress = webhooks::needed_egress(situation, &placed.placement);
        if !getting_a_group.is_empty() || !egress.is_empty() {
            current.extend(egress.into_iter().map(|rule| Declaration::of(situation, rule)));
            (placed, of_teams) = place(&current, &getting_a_group);
        }
        current.extend(of_teams);
        let mut placement = placed.placement;
        copies::keep(situation, &current, &placed.usable, &mut placement);
        webhooks::keep(situation, &mut placement);
        teams::keep(situation, &mut placement);
        let enforced = config.policies.iter().filter(|it| it.enforce).map(|it| &it.scope);
        for scope in enforced.chain([&config.exclusive.scope]) {
            for pool in situation.selected_by(scope) {
                typos::warn_if_not_excepted(situation, &mut placement, scope, pool);
            }
        }
        placement.expired = copies::of_expired_rules(situation, &expired);
        placement
    }

    /// The same, unless a further read is needed first.
    pub fn for_writing(situation: Situation<'a>) -> Result<Self, Need> {
        let placement = Self::of(situation);
        placement.need.clone().map_or(Ok(placement), Err)
    }

    /// The same, but empty for a cluster that is gone or not selected, whose rules may still be there.
    pub fn for_writing_if_described(situation: Situation<'a>) -> Result<Self, Need> {
        if situation.snapshot.cluster.is_described() {
            Self::for_writing(situation)
        } else {
            Ok(Self::default())
        }
    }

    /// Without what the other sources want.
    pub fn only(mut self, source: Source) -> Self {
        self.wanted.retain(|its, _| *its == source);
        self.outcomes.retain(|outcome| outcome.rule.source == source);
        self.caveats.retain(|(team, _), _| *team == source.team());
        self
    }

    pub fn get(
        &self,
        source: Source,
        group: &GroupId,
        permission: &Permission,
    ) -> Option<&Wanted<'a>> {
        self.wanted.get(&source)?.get(group)?.get(permission)
    }

    /// What each source wants of a permission on a group.
    pub fn by_source(
        &self,
        group: &GroupId,
        permission: &Permission,
    ) -> impl Iterator<Item = (Source, &Wanted<'a>)> {
        let sources = self.wanted.iter();
        sources.filter_map(move |(source, all)| Some((*source, all.get(group)?.get(permission)?)))
    }

    /// The same, without the sources.
    pub fn wanting(
        &self,
        group: &GroupId,
        permission: &Permission,
    ) -> impl Iterator<Item = &Wanted<'a>> {
        self.by_source(group, permission).map(|(_, wanted)| wanted)
    }

    /// Whether any source wants the rule to stay.
    pub fn wants(&self, rule: &LiveRule) -> bool {
        self.wanting(&rule.group, &rule.permission).next().is_some()
    }

    /// The expired rule that a live rule stood for.
    pub fn expired_rule(&self, rule: &LiveRule) -> Option<&'a Rule> {
        self.expired.get(&rule.group)?.get(&rule.permission).copied()
    }

    /// Whether a source's claim is on a group that the source may no longer write to.
    pub fn is_stranded(&self, situation: Situation<'_>, rule: &LiveRule, source: Source) -> bool {
        let Situation { snapshot, topology, .. } = situation;
        let (group, wanted) = (&rule.group, self.get(source, &rule.group, &rule.permission));
        let kept_for = wanted.and_then(|wanted| wanted.copy_of);
        let may_be_named = snapshot.cluster.is_cluster_group(group)
            || topology.groups.get(group).is_some_and(|it| it.has_consent);
        match topology.kind(group) {
            GroupKind::Other => true,
            GroupKind::Outside => kept_for.is_some_and(|rule| rule.scope.groups.is_empty()),
            GroupKind::Own | GroupKind::Attached | GroupKind::Shared => {
                let names_the_group = kept_for.is_some_and(|rule| !rule.scope.groups.is_empty());
                let may_name_groups = source == Source::GroupRules || source.has_connections();
                may_name_groups && names_the_group && !may_be_named
            }
        }
    }

    pub fn by_group(
        &self,
    ) -> impl Iterator<Item = (Source, &GroupId, &BTreeMap<Permission, Wanted<'a>>)> {
        self.wanted.iter().flat_map(|(source, groups)| {
            groups.iter().map(|(group, wanted)| (*source, group, wanted))
        })
    }

    pub fn on(&self, group: &GroupId) -> impl Iterator<Item = (&Permission, &Wanted<'a>)> {
        self.wanted.values().filter_map(|by_group| by_group.get(group)).flatten()
    }

    fn of_source_on<'p>(
        &'p self,
        source: Source,
        group: &GroupId,
    ) -> impl Iterator<Item = &'p Permission> + use<'p, 'a> {
        self.wanted
            .get(&source)
            .and_then(|groups| groups.get(group))
            .into_iter()
            .flat_map(BTreeMap::keys)
    }

    /// The declared rules, current or expired, that a live rule stands for.
    pub fn rules_behind(&self, live: &LiveRule) -> Vec<&'a Rule> {
        let wanted = self.wanting(&live.group, &live.permission);
        let current = wanted.flat_map(|it| {
            it.rules.iter().copied().chain(it.copy_of.filter(|_| it.rules.is_empty()))
        });
        let current: Vec<_> = current.collect();
        if current.is_empty() { Vec::from_iter(self.expired_rule(live)) } else { current }
    }

    pub fn all(&self) -> impl Iterator<Item = (&GroupId, &Permission, &Wanted<'a>)> {
        self.by_group().flat_map(|(_, group, wanted)| {
            wanted.iter().map(move |(permission, it)| (group, permission, it))
        })
    }

    /// The groups that declared rules rely on, to hold them or as their peers.
    pub fn groups_relied_on(&self) -> BTreeSet<&GroupId> {
        let relied_on = self.all().filter(|(.., wanted)| !wanted.rules.is_empty());
        relied_on
            .flat_map(|(group, permission, _)| permission.peer.group().into_iter().chain([group]))
            .collect()
    }

    fn groups_to_make(&self) -> BTreeSet<NodeGroupName> {
        let groups = self
            .all()
            .flat_map(|(group, permission, _)| permission.peer.group().into_iter().chain([group]));
        groups.filter_map(GroupId::planned_for).cloned().collect()
    }

    fn warn(
        &mut self,
        source: Source,
        caveat: Caveat,
        pools: impl IntoIterator<Item = &'a NodeGroupName>,
    ) {
        self.caveats.entry((source.team(), caveat)).or_default().extend(pools);
    }

    /// Leaves a source's claim as it is, unless the rule refers to a group whose deletion it would block. Says whether
    /// it did.
    fn keep(
        &mut self,
        situation: Situation<'_>,
        source: Source,
        live: &LiveRule,
        claim: Claim,
    ) -> bool {
        let use_of_peer = situation.use_of_departing_peer(live);
        if use_of_peer == Some(Use::Unused) {
            return false;
        }
        if use_of_peer == Some(Use::Unknown) && !situation.snapshot.interfaces.was_asked() {
            self.need.get_or_insert(Need::Surroundings);
        }
        self.want(source, &live.group, live.permission.clone(), Want::Keep(Some(claim)));
        true
    }

    /// Adds what `placer` has made of some further rules.
    fn take_in(&mut self, more: Self) {
        for (source, groups) in more.wanted {
            for (group, permissions) in groups {
                for (permission, theirs) in permissions {
                    let ours = self.want(source, &group, permission, theirs.want);
                    ours.copy_of = ours.copy_of.or(theirs.copy_of);
                    ours.relied_on_by(theirs.rules, theirs.pools);
                }
            }
        }
        self.outcomes.extend(more.outcomes);
        self.caveats.extend(more.caveats);
        self.targets.extend(more.targets);
        self.need = self.need.take().or(more.need);
    }

    /// Joins a want to what the source wants already: `Ensure` outranks `Keep`, and the longer claim counts.
    fn want(
        &mut self,
        source: Source,
        group: &GroupId,
        permission: Permission,
        want: Want,
    ) -> &mut Wanted<'a> {
        let on_group = self.wanted.entry(source).or_default().entry(group.clone()).or_default();
        let new = || Wanted {
            want,
            rules: Vec::new(),
            pools: Vec::new(),
            copy_of: None,
            is_extra: false,
            peer_account: None,
        };
        let wanted = on_group.entry(permission).or_insert_with(new);
        let longest =
            [wanted.want.claim(), want.claim()].into_iter().flatten().reduce(Claim::or_longer);
        wanted.want = match (wanted.want, want, longest) {
            (Want::Ensure(_), _, Some(claim)) | (_, Want::Ensure(_), Some(claim)) => {
                Want::Ensure(claim)
            }
            _ => Want::Keep(longest),
        };
        wanted
    }
}

impl<'a> Wanted<'a> {
    fn relied_on_by(
        &mut self,
        rules: impl IntoIterator<Item = &'a Rule>,
        pools: impl IntoIterator<Item = &'a NodeGroupName>,
    ) {
        for rule in rules {
            if let Err(position) = self.rules.binary_search_by_key(&&rule.name, |it| &it.name) {
                self.rules.insert(position, rule);
            }
        }
        for pool in pools {
            if !self.pools.contains(&pool) {
                self.pools.push(pool);
            }
        }
    }
}

impl Want {
    pub fn claim(self) -> Option<Claim> {
        match self {
            Self::Ensure(claim) => Some(claim),
            Self::Keep(claim) => claim,
        }
    }
}
