//! What a plan changes between two classes of machines, judged at both ends.
//!
//! A *side* is what one end's rules allow with the other end. A fleet has many pairs of classes but few distinct
//! sides, so each side and each pair of sides is worked out once, and cached.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::Transition;
use crate::model::{Direction, Family, GroupId, Traffic};
use crate::reach::{End, Packets, Passage, Side};
use crate::report::inventory::{ClassId, Inventory, LocationId, State};

pub const STATES: [State; 2] = [State::Now, State::Planned];

/// What one class allows with another: for each of [`STATES`], in each family.
type Sides = [[Side; 2]; 2];
pub type SidesId = usize;

pub struct Pairs<'i, 'a> {
    inventory: &'i Inventory<'a>,
    rules: BTreeMap<(ClassId, Direction), ClassRules<'i>>,
    sides: Vec<Rc<Sides>>,
    ids: BTreeMap<Rc<Sides>, SidesId>,
    differences: BTreeMap<(SidesId, SidesId, Transition), Packets>,
}

/// One class's rules in one direction.
struct ClassRules<'i> {
    /// For each of [`STATES`].
    by_group: [BTreeMap<&'i GroupId, Packets>; 2],
    /// A cache, keyed by the other end's location and by the packets that are allowed for its groups.
    side_ids: BTreeMap<(LocationId, [Packets; 2]), SidesId>,
}

impl<'i, 'a> Pairs<'i, 'a> {
    pub fn new(inventory: &'i Inventory<'a>) -> Self {
        let (rules, sides, ids, differences) = Default::default();
        Self { inventory, rules, sides, ids, differences }
    }

    /// The packets that open or close between the two. There are none unless the holder's own side changes, because
    /// a change on the other side is reported for that end.
    pub fn difference(
        &mut self,
        holder: ClassId,
        direction: Direction,
        other: ClassId,
        transition: Transition,
    ) -> Packets {
        let ours = self.sides(holder, direction, other);
        if self.sides[ours][0] == self.sides[ours][1] {
            return Packets::default();
        }
        let theirs = self.sides(other, direction.opposite(), holder);
        let difference = self.differences.entry((ours, theirs, transition)).or_insert_with(|| {
            let mut packets = Packets::default();
            for family in 0..2 {
                // Which side is the sender's makes no difference to what passes.
                let [with, without] = transition.states().map(|state| Passage {
                    out: self.sides[ours][state as usize][family].clone(),
                    into: self.sides[theirs][state as usize][family].clone(),
                });
                packets.add(&with.lost_in(&without));
            }
            packets
        });
        difference.clone()
    }

    /// Whether EFA's own packets open or close between the two.
    pub fn efa_differs(
        &mut self,
        holder: ClassId,
        direction: Direction,
        other: ClassId,
        transition: Transition,
    ) -> bool {
        if ![holder, other].iter().all(|id| self.inventory.classes[*id].is_efa) {
            return false;
        }
        let ends = [
            self.for_groups(holder, direction, other),
            self.for_groups(other, direction.opposite(), holder),
        ];
        let passes =
            |state: State| ends.iter().all(|end| end[state as usize] == Traffic::ALL.into());
        transition.states().map(passes) == [true, false]
    }

    /// What the class's rules allow for each group that they name, in each of [`STATES`].
    pub fn by_group(
        &mut self,
        class: ClassId,
        direction: Direction,
    ) -> &[BTreeMap<&'i GroupId, Packets>; 2] {
        &self.rules_of(class, direction).by_group
    }

    fn rules_of(&mut self, class: ClassId, direction: Direction) -> &mut ClassRules<'i> {
        let inventory = self.inventory;
        self.rules.entry((class, direction)).or_insert_with(|| {
            let class = &inventory.classes[class];
            let by_group = STATES.map(|state| {
                inventory.rules(class.vpc, state).by_group(&class.groups[state], direction)
            });
            ClassRules { by_group, side_ids: BTreeMap::new() }
        })
    }

    /// What the class's rules allow for the groups that `other` carries, in each of [`STATES`].
    fn for_groups(&mut self, class: ClassId, direction: Direction, other: ClassId) -> [Packets; 2] {
        let groups = &self.inventory.classes[other].groups;
        let rules = self.rules_of(class, direction);
        STATES.map(|state| {
            Packets::union(
                groups[state].iter().filter_map(|id| rules.by_group[state as usize].get(id)),
            )
        })
    }

    fn sides(&mut self, class: ClassId, direction: Direction, other: ClassId) -> SidesId {
        let for_groups = self.for_groups(class, direction, other);
        self.sides_at(class, direction, self.inventory.classes[other].location, for_groups)
    }

    /// What the class allows with an end at this location, given that it allows `for_groups` for that end's groups.
    /// Equal sides get the same id.
    pub fn sides_at(
        &mut self,
        class: ClassId,
        direction: Direction,
        location: LocationId,
        for_groups: [Packets; 2],
    ) -> SidesId {
        let (inventory, key) = (self.inventory, (location, for_groups));
        if let Some(id) = self.rules_of(class, direction).side_ids.get(&key) {
            return *id;
        }
        let (there, everything): (End, _) =
            (inventory.end_without_groups(location), Traffic::ALL.into());
        let sides = STATES.map(|state| {
            let (rules, end) =
                (inventory.rules(inventory.classes[class].vpc, state), inventory.end(class, state));
            Family::BOTH.map(|family| {
                let side = rules.side(&end, direction, &there, family, &everything);
                side.also_allowing(&key.1[state as usize], family)
            })
        });
        let id = *self.ids.entry(Rc::new(sides)).or_insert_with_key(|sides| {
            self.sides.push(sides.clone());
            self.sides.len() - 1
        });
        self.rules_of(class, direction).side_ids.insert(key, id);
        id
    }
}
