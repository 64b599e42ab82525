//! What traffic some removals would end, and which of them cause that.

use std::collections::BTreeSet;

use super::Case;
use crate::config::{peer_key, rule_text};
use crate::model::{Direction, Family, GroupId, GroupKind, LiveRule, Peer, Permission, Traffic};
use crate::place::Situation;
use crate::plan::diff::removals::Removal;
use crate::reach::{End, Packets, Rules};

type Keys<'a> = BTreeSet<(&'a GroupId, &'a Permission)>;
/// Which rules count.
pub type Filter<'f> = &'f dyn Fn(&GroupId, &Permission) -> bool;

/// Compares the traffic before and after the `candidates` are revoked. Other removals count as done in
/// both, so that a candidate is named only for what it ends itself.
pub struct TrafficDiff<'a> {
    situation: Situation<'a>,
    pub candidates: Vec<Removal<'a>>,
    gone_before: Keys<'a>,
    gone_after: Keys<'a>,
}

#[derive(Default)]
pub struct Loss<'a> {
    pub packets: Packets,
    pub causes: Vec<Removal<'a>>,
}

impl<'a> TrafficDiff<'a> {
    pub fn new(
        case: &Case<'a, '_>,
        going: &[Removal<'a>],
        is_candidate: impl Fn(&Removal<'a>) -> bool,
    ) -> Self {
        let revoked = || going.iter().filter(|it| it.revokes());
        let candidates: Vec<_> = revoked().filter(|it| is_candidate(it)).copied().collect();
        let keys = |test: &dyn Fn(&Removal<'a>) -> bool| -> Keys<'a> {
            if candidates.is_empty() {
                return Keys::new();
            }
            // A rule that this pass added, and that no read has shown since, may have been closed already.
            let unconfirmed = case.removals.iter().filter(|removal| removal.live.id.is_none());
            revoked().filter(|it| test(it)).chain(unconfirmed).map(|it| it.live.key()).collect()
        };
        let (gone_before, gone_after) = (keys(&|it| !is_candidate(it)), keys(&|_| true));
        Self { situation: case.situation, candidates, gone_before, gone_after }
    }

    /// Routine removals are tried first and by themselves, so that a bad edit beside them does not
    /// keep an expired rule open. The rest do not take them as done, since they may be held.
    pub fn in_turn(
        case: &Case<'a, '_>,
        going: &[Removal<'a>],
        is_candidate: impl Fn(&Removal<'a>) -> bool,
    ) -> impl Iterator<Item = Self> {
        let routine: Vec<_> = going.iter().filter(|it| it.cause.is_routine()).copied().collect();
        let mut rest = Self::new(case, going, &is_candidate);
        rest.candidates.retain(|it| !it.cause.is_routine());
        [Self::new(case, &routine, is_candidate), rest].into_iter().filter(|it| !it.is_empty())
    }

    pub fn is_empty(&self) -> bool {
        self.candidates.is_empty()
    }

    /// Whether the rule is still there once the candidates have gone.
    pub fn leaves(&self, rule: &LiveRule) -> bool {
        !self.gone_after.contains(&rule.key())
    }

    /// Looks at the rules before the candidates go, and after.
    pub fn compare<T>(&self, counts: Filter<'_>, look: impl Fn(Rules<'_>) -> T) -> [T; 2] {
        let lists = &self.situation.snapshot.prefix_lists;
        // A prefix list whose entries could not be read may have let traffic through, but is no proof
        // that it still passes.
        let is_unread =
            |it: &Permission| it.peer.prefix_list().is_some_and(|id| lists.entries(id).is_none());
        let before = |group: &GroupId, it: &Permission| {
            !self.gone_before.contains(&(group, it)) && counts(group, it)
        };
        let after = |group: &GroupId, it: &Permission| {
            !self.gone_after.contains(&(group, it)) && counts(group, it) && !is_unread(it)
        };
        [
            look(Rules::only(self.situation.snapshot, &before)),
            look(Rules::only(self.situation.snapshot, &after)),
        ]
    }

    /// From a sender to a receiver. Only traffic that passes by rules that count can be lost.
    pub fn between(
        &self,
        ends: (&End, &End),
        families: &[Family],
        asked: &Packets,
        counts: Filter<'_>,
    ) -> Loss<'a> {
        let (sender, receiver) = ends;
        let sides = [(sender, Direction::Egress, receiver), (receiver, Direction::Ingress, sender)];
        self.loss(&sides, families, asked, |family| {
            let look = |rules: Rules<'_>| rules.between(sender, receiver, family, asked);
            let [before, after] = self.compare(counts, look);
            let lost = before.lost_in(&after);
            if lost.is_empty() {
                return lost;
            }
            // A rule that does not count may still let the traffic through.
            let [_, after] = self.compare(&|_, _| true, look);
            before.lost_in(&after)
        })
    }

    /// By the groups of one end alone.
    pub fn one_side(
        &self,
        end: &End,
        direction: Direction,
        other: &End,
        families: &[Family],
        asked: &Packets,
    ) -> Loss<'a> {
        self.loss(&[(end, direction, other)], families, asked, |family| {
            let [before, after] = self
                .compare(&|_, _| true, |rules| rules.side(end, direction, other, family, asked));
            before.lost_in(&after)
        })
    }

    fn loss(
        &self,
        sides: &[(&End, Direction, &End)],
        families: &[Family],
        asked: &Packets,
        lost_in: impl Fn(Family) -> Packets,
    ) -> Loss<'a> {
        let lists = &self.situation.snapshot.prefix_lists;
        let mut loss = Loss::default();
        for &family in families {
            let carries = |removal: &&Removal<'a>, packets: &Packets| {
                let Permission { direction, traffic, peer } = &removal.live.permission;
                packets.overlaps(*traffic)
                    && sides.iter().any(|(end, way, other)| {
                        way == direction
                            && end.groups.contains(&removal.live.group)
                            && other.fit(peer, family, lists).is_some()
                    })
            };
            if self.candidates.iter().any(|it| carries(&it, asked)) {
                let packets = lost_in(family);
                loss.causes.extend(self.candidates.iter().filter(|it| carries(it, &packets)));
                loss.packets.add(&packets);
            }
        }
        loss
    }
}

/// The line that would put such a rule on the group.
pub fn keeping_rule(
    situation: Situation<'_>,
    group: &GroupId,
    direction: Direction,
    traffic: Traffic,
    peer: &Peer,
) -> String {
    let Situation { snapshot, topology, .. } = situation;
    let (pools, id) = (topology.pools_on(group), group.to_string());

    let place = match (topology.kind(group), pools) {
        (GroupKind::Own | GroupKind::Attached, [name]) => ("node_group", name.as_str()),
        (GroupKind::Outside, _) => ("security_group", id.as_str()),
        _ if snapshot.cluster.is_cluster_group(group) && !topology.takes_rules_for_all(group) => {
            ("security_group", "cluster")
        }
        _ => ("node_group", "all"),
    };
    let is_wider = place.1 == "all" && topology.managed().any(|(name, _)| !pools.contains(name));
    let text = rule_text(&[place], direction, traffic, (peer_key(peer), &[peer.to_string()]));
    format!(
        "`{text}`{}",
        if is_wider { " (which opens it on the other node groups too)" } else { "" }
    )
}
