//! Divides the machines that a rule's peer matches into sets whose members all have the same traffic with one
//! holder. Only one member of each set is then judged, so a VPC with a thousand pools does not cost a million
//! pairs.

use std::collections::BTreeMap;
use std::rc::Rc;

use rangemap::RangeInclusiveSet;

use super::pairs::{Pairs, STATES};
use crate::model::{Direction, GroupId, Peer};
use crate::reach::Packets;
use crate::report::inventory::{ClassId, Inventory, LocationId, State, VpcId};

/// The classes of a cluster have consecutive ids, so a large set is a few ranges.
pub type Classes = RangeInclusiveSet<ClassId>;

/// Up to this many classes are quicker to judge one by one.
const MAX_JUDGED_SINGLY: usize = 4;

pub struct PeerSets<'i, 'a> {
    pub pairs: Pairs<'i, 'a>,
    inventory: &'i Inventory<'a>,
    matching: BTreeMap<(VpcId, &'i Peer, State), Rc<Classes>>,
    indexes: BTreeMap<(LocationId, Direction, Rc<Classes>), Index<'i>>,
}

/// The properties in which the matched machines differ, for the holders at one location.
#[derive(Default)]
struct Index<'i> {
    /// The sets of machines that are alike if rules for groups are ignored.
    by_address: Vec<Classes>,
    /// The machines that carry each group, in each of [`STATES`].
    carriers: BTreeMap<&'i GroupId, [Classes; 2]>,
    /// The machines that have rules for each group, by the state and the packets that those rules allow.
    admitters: BTreeMap<&'i GroupId, BTreeMap<(State, Packets), Classes>>,
}

impl<'i, 'a> PeerSets<'i, 'a> {
    pub fn new(inventory: &'i Inventory<'a>) -> Self {
        Self {
            pairs: Pairs::new(inventory),
            inventory,
            matching: BTreeMap::new(),
            indexes: BTreeMap::new(),
        }
    }

    /// The machines that the peer matches in this state, divided into sets that are alike for the holder.
    pub fn of(
        &mut self,
        holder: ClassId,
        direction: Direction,
        peer: &'i Peer,
        state: State,
    ) -> Vec<Classes> {
        let (inventory, class) = (self.inventory, &self.inventory.classes[holder]);
        let matched = self.matching.entry((class.vpc, peer, state)).or_insert_with(|| {
            Rc::new(
                inventory.matching(class.vpc, peer, state).into_iter().map(|id| id..=id).collect(),
            )
        });
        if members(matched).nth(MAX_JUDGED_SINGLY).is_none() {
            return members(matched).map(|id| [id..=id].into()).collect();
        }
        let index =
            self.indexes.entry((class.location, direction, matched.clone())).or_insert_with(|| {
                Index::of(inventory, &mut self.pairs, class.location, direction.opposite(), matched)
            });

        // Split the sets wherever the holder has a rule for a group that only some members carry, or only some
        // members have a rule for one of the holder's groups.
        let admitted = self.pairs.by_group(holder, direction).iter().flat_map(BTreeMap::keys);
        let admitted = admitted.filter_map(|group| index.carriers.get(group)).flatten();
        let carried = STATES.iter().flat_map(|state| &class.groups[*state]);
        let admitting =
            carried.filter_map(|group| index.admitters.get(group)).flat_map(BTreeMap::values);
        let mut sets = index.by_address.clone();
        for splitter in admitted.chain(admitting) {
            let mut inside = Vec::new();
            for set in
                sets.iter_mut().filter(|set| splitter.iter().any(|range| set.overlaps(range)))
            {
                inside.push(&*set & splitter);
                for range in splitter.iter() {
                    set.remove(range.clone());
                }
            }
            sets.retain(|set| !set.is_empty());
            sets.append(&mut inside);
        }
        sets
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
