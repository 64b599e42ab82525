//! Divides the machines that a rule's peer takes in into *cells*: sets that one holder's traffic treats alike. One
//! machine then speaks for its cell, so a VPC with a thousand pools does not cost a million pairs.

use std::collections::BTreeMap;
use std::rc::Rc;

use rangemap::RangeInclusiveSet;

use super::pairs::{Pairs, STATES};
use crate::model::{Direction, GroupId, Peer};
use crate::reach::Packets;
use crate::report::inventory::{ClassId, Inventory, LocationId, State, VpcId};

/// The classes of a cluster have ids in a row, so a large set is a few ranges.
pub type Classes = RangeInclusiveSet<ClassId>;

/// So few are quicker to judge one by one.
const FEW: usize = 4;

pub struct Cells<'i, 'a> {
    pub pairs: Pairs<'i, 'a>,
    inventory: &'i Inventory<'a>,
    matching: BTreeMap<(VpcId, &'i Peer, State), Rc<Classes>>,
    indexes: BTreeMap<(LocationId, Direction, Rc<Classes>), Index<'i>>,
}

/// What tells some machines apart, for holders at one location.
#[derive(Default)]
struct Index<'i> {
    /// They are alike for a holder that has no groups.
    by_address: Vec<Classes>,
    /// Those that carry each group, in each state.
    carriers: BTreeMap<&'i GroupId, [Classes; 2]>,
    /// Those that have rules for each group, by the state and what the rules allow.
    admitters: BTreeMap<&'i GroupId, BTreeMap<(State, Packets), Classes>>,
}

impl<'i, 'a> Cells<'i, 'a> {
    pub fn new(inventory: &'i Inventory<'a>) -> Self {
        Self {
            pairs: Pairs::new(inventory),
            inventory,
            matching: BTreeMap::new(),
            indexes: BTreeMap::new(),
        }
    }

    /// The machines that the peer takes in, in that state.
    pub fn of(
        &mut self,
        holder: ClassId,
        direction: Direction,
        peer: &'i Peer,
        state: State,
    ) -> Vec<Classes> {
        let (inventory, class) = (self.inventory, &self.inventory.classes[holder]);
        let all = self.matching.entry((class.vpc, peer, state)).or_insert_with(|| {
            Rc::new(
                inventory.matching(class.vpc, peer, state).into_iter().map(|id| id..=id).collect(),
            )
        });
        if members(all).nth(FEW).is_none() {
            return members(all).map(|id| [id..=id].into()).collect();
        }
        let index =
            self.indexes.entry((class.location, direction, all.clone())).or_insert_with(|| {
                Index::of(inventory, &mut self.pairs, class.location, direction.opposite(), all)
            });

        let admitted = self.pairs.by_group(holder, direction).iter().flat_map(BTreeMap::keys);
        let admitted = admitted.filter_map(|group| index.carriers.get(group)).flatten();
        let carried = STATES.iter().flat_map(|state| &class.groups[*state]);
        let admitting =
            carried.filter_map(|group| index.admitters.get(group)).flat_map(BTreeMap::values);
        let mut cells = index.by_address.clone();
        for set in admitted.chain(admitting) {
            let mut inside = Vec::new();
            for cell in cells.iter_mut().filter(|cell| set.iter().any(|range| cell.overlaps(range)))
            {
                inside.push(&*cell & set);
                set.iter().for_each(|range| cell.remove(range.clone()));
            }
            cells.retain(|cell| !cell.is_empty());
            cells.append(&mut inside);
        }
        cells
    }
}

impl<'i> Index<'i> {
    /// `direction` is that of the machines' own rules.
    fn of(
        inventory: &'i Inventory<'_>,
        pairs: &mut Pairs<'i, '_>,
        location: LocationId,
        direction: Direction,
        machines: &Classes,
    ) -> Self {
        let (mut index, mut by_address) = (Self::default(), BTreeMap::<_, Classes>::new());
        for id in members(machines) {
            let class = &inventory.classes[id];
            let sides = pairs.sides_at(id, direction, location, Default::default());
            by_address.entry((class.location, class.is_efa, sides)).or_default().insert(id..=id);
            for (state, by_group) in STATES.into_iter().zip(pairs.by_group(id, direction)) {
                for group in &class.groups[state] {
                    index.carriers.entry(group).or_default()[state as usize].insert(id..=id);
                }
                for (group, packets) in by_group {
                    let admitters = index.admitters.entry(group).or_default();
                    admitters.entry((state, packets.clone())).or_default().insert(id..=id);
                }
            }
        }
        Self { by_address: by_address.into_values().collect(), ..index }
    }
}

pub fn members(classes: &Classes) -> impl Iterator<Item = ClassId> {
    classes.iter().cloned().flatten()
}
