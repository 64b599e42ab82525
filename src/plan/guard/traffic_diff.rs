//! What traffic some removals would end, and which of them cause that.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::Case;
use crate::model::{Addresses, Direction, Family, GroupId, LiveRule, Permission};
use crate::place::Situation;
use crate::plan::diff::removals::{Cause, Removal};
use crate::reach::{End, Packets, Passage, Rules, Whereabouts};

type Keys<'a> = BTreeSet<(&'a GroupId, &'a Permission)>;
/// Which rules count.
pub type Filter<'f> = &'f dyn Fn(&GroupId, &Permission) -> bool;
pub const EVERY_RULE: Filter<'static> = &|_, _| true;

/// Compares the traffic before and after the `candidates` go. Other removals count as done in both, so
/// that a candidate is named only for what it ends itself.
pub struct TrafficDiff<'a> {
    situation: Situation<'a>,
    pub candidates: Vec<Removal<'a>>,
    by_group: BTreeMap<&'a GroupId, Vec<Removal<'a>>>,
    gone_before: Keys<'a>,
    gone_after: Keys<'a>,
    /// Rules that stay, and that cannot stand in for the candidates: grants, and rules that expire sooner.
    short_lived: Keys<'a>,
}

#[derive(Default)]
pub struct Loss<'a> {
    pub packets: Packets,
    pub causes: Vec<Removal<'a>>,
}

/// Whose groups must let the traffic through.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sides {
    Both,
    ReceiverOnly,
}

impl<'a> TrafficDiff<'a> {
    pub fn new(
        case: &Case<'a, '_>,
        going: &[Removal<'a>],
        is_candidate: impl Fn(&Removal<'a>) -> bool,
    ) -> Self {
        Self::needed_until(case, going, is_candidate, Timestamp::MAX)
    }

    /// For traffic that is wanted only until some time, so that a rule which lasts as long will do.
    pub fn needed_until(
        case: &Case<'a, '_>,
        going: &[Removal<'a>],
        is_candidate: impl Fn(&Removal<'a>) -> bool,
        until: Timestamp,
    ) -> Self {
        let situation = case.situation;
        let (candidates, others): (Vec<_>, Vec<_>) =
            going.iter().filter(|it| it.closes).partition(|it| is_candidate(it));
        let (by_group, gone_before, gone_after, short_lived) = Default::default();
        let mut diff =
            Self { situation, candidates, by_group, gone_before, gone_after, short_lived };
        if diff.is_empty() {
            return diff;
        }
        // A rule that this pass added, and that no read has shown since, may have been closed already.
        let unconfirmed = case.removals.iter().filter(|removal| removal.live.id.is_none());
        diff.gone_before = others.iter().chain(unconfirmed).map(|it| it.live.key()).collect();
        diff.gone_after = diff.candidates.iter().map(|it| it.live.key()).collect();
        diff.gone_after.extend(&diff.gone_before);
        diff.by_group = super::grouped(&diff.candidates, |removal| &removal.live.group);

        for direction in Direction::BOTH {
            let going_this_way = diff.candidates.iter().filter(|it| {
                it.live.permission.direction == direction && it.cause != Cause::GrantEnded
            });
            let Some(longest) = going_this_way.map(|it| it.live.declared_until()).max() else {
                continue;
            };
            let too_short = case.timed_rules().iter().filter(|(rule, end)| {
                rule.permission.direction == direction
                    && (*end < longest.min(until) || *end <= situation.now)
                    && !diff.gone_after.contains(&rule.key())
            });
            diff.short_lived.extend(too_short.map(|(rule, _)| rule.key()));
        }
        diff
    }

    /// Routine removals are tried first and by themselves, so that a bad edit beside them does not
    /// keep an expired rule open. The rest do not take them as done, since they may be held.
    ///
    /// A removal that `may_go_unheld` counts as done for the routine ones too, since nothing else would keep it.
    pub fn in_turn(
        case: &Case<'a, '_>,
        going: &[Removal<'a>],
        is_candidate: impl Fn(&Removal<'a>) -> bool,
        may_go_unheld: impl Fn(&Permission) -> bool,
    ) -> impl Iterator<Item = Self> {
        let first =
            going.iter().filter(|it| it.cause.is_routine() || may_go_unheld(&it.live.permission));
        let first: Vec<_> = first.copied().collect();
        let routine = Self::new(case, &first, |it| it.cause.is_routine() && is_candidate(it));
        let mut rest = Self::new(case, going, &is_candidate);
        for candidates in rest.by_group.values_mut().chain([&mut rest.candidates]) {
            candidates.retain(|it| !it.cause.is_routine());
        }
        [routine, rest].into_iter().filter(|it| !it.is_empty())
    }

    pub fn is_empty(&self) -> bool {
        self.candidates.is_empty()
    }

    /// The candidates on one group.
    pub fn on(&self, group: &GroupId) -> &[Removal<'a>] {
        self.by_group.get(group).map_or(&[], Vec::as_slice)
    }

    /// Whether the rule is there, and can be relied on, once the candidates have gone.
    pub fn leaves(&self, rule: &LiveRule) -> bool {
        self.stays(&rule.group, &rule.permission) && !self.short_lived.contains(&rule.key())
    }

    /// A prefix list whose entries could not be read may have let traffic through, but is no proof that
    /// it still passes.
    fn stays(&self, group: &GroupId, permission: &Permission) -> bool {
        let lists = &self.situation.snapshot.prefix_lists;
        !self.gone_after.contains(&(group, permission))
            && permission.peer.prefix_list().is_none_or(|id| lists.entries(id).is_some())
    }

    /// Gives `look` the rules that count before the candidates go, and all the rules after. It does so for
    /// now, and again for when the short-lived rules have ended.
    pub fn compare<T>(
        &self,
        counts: Filter<'_>,
        look: impl Fn(Rules<'_>, Rules<'_>) -> T,
    ) -> Vec<T> {
        let (snapshot, none) = (self.situation.snapshot, Keys::new());
        let later = Some(&self.short_lived).filter(|rules| !rules.is_empty());
        let look_without = |ended: &Keys<'_>| {
            let before = |group: &GroupId, it: &Permission| {
                counts(group, it)
                    && !self.gone_before.contains(&(group, it))
                    && !ended.contains(&(group, it))
            };
            let after = |group: &GroupId, it: &Permission| {
                self.stays(group, it) && !ended.contains(&(group, it))
            };
            look(Rules::only(snapshot, &before), Rules::only(snapshot, &after))
        };
        [&none].into_iter().chain(later).map(look_without).collect()
    }

    /// From a sender to a receiver. Only traffic that passes by rules that count can be lost.
    pub fn between(
        &self,
        (sender, receiver): (&End, &End),
        sides: Sides,
        families: &[Family],
        asked: &Packets,
        counts: Filter<'_>,
    ) -> Loss<'a> {
        let unfiltered = End::network(Addresses::default());
        let filtered_by = if sides == Sides::Both { sender } else { &unfiltered };
        let ends =
            [(filtered_by, Direction::Egress, receiver), (receiver, Direction::Ingress, sender)];
        let mut loss = self.loss(&ends, families, asked, |family| {
            let passage = |rules: Rules<'_>| Passage {
                out: rules.side(filtered_by, Direction::Egress, receiver, family, asked),
                into: rules.side(receiver, Direction::Ingress, sender, family, asked),
            };
            self.compare(counts, |before, after| passage(before).lost_in(&passage(after)))
        });
        loss.causes.retain(|it| counts(&it.live.group, &it.live.permission));
        loss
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
            let side = |rules: Rules<'_>| rules.side(end, direction, other, family, asked);
            self.compare(EVERY_RULE, |before, after| side(before).lost_in(&side(after)))
        })
    }

    /// The positions of the `others` with which this end's own groups may allow less afterwards. It may
    /// give too many, and never too few. It scans the end's rules once, where judging every pair would scan
    /// them for each of the others.
    pub fn at_risk(
        &self,
        end: &End,
        direction: Direction,
        others: &Ends<'_>,
        families: &[Family],
        asked: &Packets,
    ) -> Vec<usize> {
        let is_asked = |it: &Permission| it.direction == direction && asked.overlaps(it.traffic);
        let going =
            end.groups.iter().flat_map(|group| self.on(group)).map(|it| &it.live.permission);
        let (to_groups, to_networks): (Vec<_>, Vec<_>) =
            going.filter(|it| is_asked(it)).partition(|it| it.peer.group().is_some());
        let traffic_of =
            |rules: &[&Permission]| asked.and(&rules.iter().map(|it| it.traffic).collect());
        let mut lost = match &others.addresses {
            Some(addresses) if !to_networks.is_empty() => {
                self.one_side(end, direction, addresses, families, asked).packets
            }
            _ => traffic_of(&to_networks),
        };
        let concerns_all = !lost.is_empty();
        lost.add(&traffic_of(&to_groups));
        if lost.is_empty() {
            return Vec::new();
        }

        let rules =
            end.groups.iter().filter_map(|it| self.situation.snapshot.rules_of(it)).flatten();
        let covering = rules.filter(|rule| {
            is_asked(&rule.permission)
                && lost.is_within(rule.permission.traffic)
                && self.leaves(rule)
        });
        let still_admitted: BTreeSet<_> =
            covering.filter_map(|it| it.permission.peer.group()).collect();
        let no_longer_admitted: BTreeSet<_> =
            to_groups.iter().filter_map(|it| it.peer.group()).collect();
        let is_at_risk = |other: &End| {
            let carries = |groups: &BTreeSet<_>| other.groups.iter().any(|it| groups.contains(it));
            (concerns_all || carries(&no_longer_admitted)) && !carries(&still_admitted)
        };
        (0..others.each.len()).filter(|position| is_at_risk(others.each[*position])).collect()
    }

    fn loss(
        &self,
        sides: &[(&End, Direction, &End)],
        families: &[Family],
        asked: &Packets,
        lost_in: impl Fn(Family) -> Vec<Packets>,
    ) -> Loss<'a> {
        let lists = &self.situation.snapshot.prefix_lists;
        let mut loss = Loss::default();
        for &family in families {
            let carrying = sides.iter().flat_map(|(end, direction, other)| {
                end.groups.iter().flat_map(|group| self.on(group)).filter(move |removal| {
                    let permission = &removal.live.permission;
                    permission.direction == *direction
                        && asked.overlaps(permission.traffic)
                        && other.fit(&permission.peer, family, lists).is_some()
                })
            });
            let carrying: Vec<_> = carrying.collect();
            if !carrying.is_empty() {
                for lost in lost_in(family) {
                    let causes =
                        carrying.iter().filter(|it| lost.overlaps(it.live.permission.traffic));
                    loss.causes.extend(causes.copied());
                    loss.packets.add(&lost);
                }
            }
        }
        loss
    }
}

/// The ends at one side of some traffic.
pub struct Ends<'e> {
    pub each: Vec<&'e End>,
    /// All their addresses as one end with no groups. `None` if some of those are not known.
    addresses: Option<End>,
}

impl<'e> FromIterator<&'e End> for Ends<'e> {
    fn from_iter<I: IntoIterator<Item = &'e End>>(ends: I) -> Self {
        let each: Vec<_> = ends.into_iter().collect();
        let addresses = each.iter().try_fold(Addresses::default(), |mut all, end| {
            let Whereabouts::At(addresses) = &end.whereabouts else { return None };
            all.add(addresses);
            Some(all)
        });
        Self { each, addresses: addresses.map(End::network) }
    }
}
