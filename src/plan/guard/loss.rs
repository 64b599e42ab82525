//! What traffic some removals would end, and which of them are to blame.

use std::collections::BTreeSet;

use crate::config::{peer_key, rule_text};
use crate::model::{Direction, Family, GroupId, GroupKind, Peer, Permission, Traffic};
use crate::place::Situation;
use crate::plan::Leave;
use crate::plan::removals::Removal;
use crate::reach::{End, Packets, Rules};

type Keys<'a> = BTreeSet<(&'a GroupId, &'a Permission)>;
/// Which rules count.
pub type Filter<'f> = &'f dyn Fn(&GroupId, &Permission) -> bool;

/// Compares the traffic before and after the `accused` are revoked. Other removals count as done in
/// both, so that each is blamed only for what it ends.
pub struct Trial<'a> {
    situation: Situation<'a>,
    pub accused: Vec<Removal<'a>>,
    gone_before: Keys<'a>,
    gone_after: Keys<'a>,
}

#[derive(Default)]
pub struct Loss<'a> {
    pub packets: Packets,
    pub culprits: Vec<Removal<'a>>,
}

impl<'a> Trial<'a> {
    pub fn new(
        situation: Situation<'a>,
        going: &[Removal<'a>],
        is_accused: impl Fn(&Removal<'a>) -> bool,
    ) -> Self {
        let revoked = || going.iter().filter(|it| it.how == Leave::Revoke);
        let accused: Vec<_> = revoked().filter(|it| is_accused(it)).copied().collect();
        let keys = |test: &dyn Fn(&Removal<'a>) -> bool| -> Keys<'a> {
            revoked().filter(|it| !accused.is_empty() && test(it)).map(|it| it.rule.key()).collect()
        };
        let (gone_before, gone_after) = (keys(&|it| !is_accused(it)), keys(&|_| true));
        Self { situation, accused, gone_before, gone_after }
    }

    /// Routine removals are tried first and by themselves, so that a bad edit beside them does not
    /// keep an expired rule open.
    pub fn in_turn(
        situation: Situation<'a>,
        going: &[Removal<'a>],
        is_accused: impl Fn(&Removal<'a>) -> bool,
    ) -> impl Iterator<Item = Self> {
        let routine: Vec<_> = going.iter().filter(|it| it.cause.is_routine()).copied().collect();
        let rest = Self::new(situation, going, |it| !it.cause.is_routine() && is_accused(it));
        [Self::new(situation, &routine, is_accused), rest].into_iter().filter(|it| !it.is_empty())
    }

    pub fn is_empty(&self) -> bool {
        self.accused.is_empty()
    }

    /// Looks at the rules before the accused go, and after.
    pub fn compare<T>(&self, counts: Filter<'_>, look: impl Fn(Rules<'_>) -> T) -> [T; 2] {
        [&self.gone_before, &self.gone_after].map(|gone| {
            let stays = |group: &GroupId, it: &Permission| {
                !gone.contains(&(group, it)) && counts(group, it)
            };
            look(Rules::only(self.situation.snapshot, &stays))
        })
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
            let bears = |removal: &&Removal<'a>, packets: &Packets| {
                let Permission { direction, traffic, peer } = &removal.rule.permission;
                packets.overlaps(*traffic)
                    && sides.iter().any(|(end, way, other)| {
                        way == direction
                            && end.groups.contains(&removal.rule.group)
                            && other.fit(peer, family, lists).is_some()
                    })
            };
            if self.accused.iter().any(|it| bears(&it, asked)) {
                let packets = lost_in(family);
                loss.culprits.extend(self.accused.iter().filter(|it| bears(it, &packets)));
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
