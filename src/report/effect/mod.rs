//! The traffic that a plan opens and closes for each machine. It is the net effect: all the machine's groups
//! count, and so do those at the other end. A difference is listed at the end whose groups change.
//!
//! A *holder* is a class of interfaces that carries the rule in question. `changes` finds the holders that the
//! plan can affect, and `difference` works out what each of their rules opens or closes. `peer_sets` and `pairs`
//! keep that fast in a large fleet.

mod changes;
mod difference;
mod pairs;
mod peer_sets;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::inventory::{ClassId, ClusterId, Inventory, MachineName, State};
use crate::model::{
    AccountId, Action, ClusterName, GroupId, GroupKind, NodeGroupName, Permission, Region,
};
use changes::Changes;
use difference::{Difference, Piece};
use peer_sets::{PeerSets, members};

#[derive(Default, Serialize)]
pub struct Effect {
    pub opened: Vec<Entry>,
    pub closed: Vec<Entry>,
    /// The removals that close nothing.
    pub covered: Vec<Entry>,
    /// What could not be judged.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub doubts: Vec<String>,
}

#[derive(Serialize)]
pub struct Entry {
    pub account: AccountId,
    pub region: Region,
    pub cluster: ClusterName,
    pub node_groups: Vec<NodeGroupName>,
    /// The machines at this end that are not the cluster's nodes: the control plane, a database, a bastion.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<String>,
    #[serde(flatten)]
    pub permission: Permission,
    /// The parts of `permission` that do not change. This is used where listing the parts that do would take too
    /// many entries.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<Permission>,
    /// The machines at the other end that gain or lose this traffic.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub peer_machines: Vec<String>,
    /// The entry applies only to `peer_machines`, and not to the peer's other addresses.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub only_peer_machines: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub only_efa: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<String>,
    #[serde(skip)]
    pub words: TextDetails,
}

/// Details that the text output uses, and the JSON leaves out.
pub struct TextDetails {
    /// The `peer_machines`, in a few words.
    pub machines: String,
    /// The name of a group or a prefix list.
    pub peer_name: Option<String>,
    /// The entry is about one pool, and the peer is that pool's own group.
    pub peer_is_own: bool,
    pub pools_in_cluster: usize,
    /// A removal closes nothing, at least in part, because the other end never allowed the traffic.
    pub was_blocked: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Transition {
    Opens,
    Closes,
}

impl Transition {
    /// The state that allows the traffic, and then the one that does not.
    fn states(self) -> [State; 2] {
        match self {
            Self::Opens => [State::Planned, State::Now],
            Self::Closes => [State::Now, State::Planned],
        }
    }
}

/// The machines that have the same key share one entry.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct EntryKey<'i> {
    cluster: ClusterId,
    piece: Piece,
    expires: Option<&'i String>,
    was_blocked: bool,
}

type Entries<'i> = BTreeMap<EntryKey<'i>, BTreeSet<&'i MachineName>>;

impl Effect {
    pub fn of(inventory: &Inventory<'_>) -> Self {
        let (changes, mut peer_sets) = (Changes::of(inventory), PeerSets::new(inventory));
        let (mut opened, mut closed) = (Entries::new(), Entries::new());
        // For each class, the rules whose removal closes something.
        let mut closing = BTreeSet::new();
        for holder in (0..inventory.classes.len()).filter(|id| changes.may_affect(*id)) {
            for (transition, entries) in
                [(Transition::Opens, &mut opened), (Transition::Closes, &mut closed)]
            {
                let difference = Difference::new(inventory, holder, transition);
                for rule in difference.rules(|peer| changes.is_attached_or_detached(peer)) {
                    let (cluster, expires) = changes.origin(holder, rule, transition);
                    for piece in difference.pieces(rule, &mut peer_sets) {
                        if transition == Transition::Closes {
                            closing.insert((holder, rule));
                        }
                        let key = EntryKey { cluster, piece, expires, was_blocked: false };
                        entries.entry(key).or_default().insert(&inventory.classes[holder].machine);
                    }
                }
            }
        }
        let covered = covered(inventory, &closing, &mut peer_sets);
        let [opened, closed, covered] = [opened, closed, covered].map(|entries| {
            entries.into_iter().map(|(key, holders)| Entry::new(inventory, key, &holders)).collect()
        });
        Self { opened, closed, covered, doubts: doubts(inventory) }
    }
}

/// The removals that close nothing for any machine that carries their group.
fn covered<'i, 'a>(
    inventory: &'i Inventory<'a>,
    closing: &BTreeSet<(ClassId, &Permission)>,
    peer_sets: &mut PeerSets<'i, 'a>,
) -> Entries<'i> {
    let mut covered = Entries::new();
    let mut differences = BTreeMap::new();
    for (id, cluster) in inventory.clusters.iter().enumerate() {
        for change in cluster.report.changes.iter().filter(|change| change.action == Action::Revoke)
        {
            let Some(rule) = change.rule.as_ref().map(|rule| &rule.permission) else { continue };
            let holders: Vec<_> =
                inventory.carriers(cluster.vpc, &change.group, State::Now).collect();
            if holders.is_empty() || holders.iter().any(|holder| closing.contains(&(*holder, rule)))
            {
                continue;
            }
            let was_blocked = holders.iter().any(|&holder| {
                let difference = || Difference::new(inventory, holder, Transition::Closes);
                !differences.entry(holder).or_insert_with(difference).is_covered(rule, peer_sets)
            });
            let key = EntryKey {
                cluster: id,
                piece: Piece::whole(rule.clone()),
                expires: None,
                was_blocked,
            };
            covered
                .entry(key)
                .or_default()
                .extend(holders.iter().map(|holder| &inventory.classes[*holder].machine));
        }
    }
    covered
}

fn doubts(inventory: &Inventory<'_>) -> Vec<String> {
    let changing = inventory.clusters.iter().filter(|cluster| !cluster.report.changes.is_empty());
    let unread = changing
        .filter(|cluster| inventory.vpcs[cluster.vpc].is_unread)
        .map(|cluster| &cluster.report.name);
    let doubt = |name| {
        format!(
            "the network interfaces in the VPC of {name} were not read, so other machines may gain or lose traffic too"
        )
    };
    unread.collect::<BTreeSet<_>>().into_iter().map(doubt).collect()
}

impl Entry {
    fn new(inventory: &Inventory<'_>, key: EntryKey<'_>, holders: &BTreeSet<&MachineName>) -> Self {
        let EntryKey { cluster: id, piece, expires, was_blocked } = key;
        let cluster = &inventory.clusters[id];
        let (here, target) = (&cluster.report.name, &cluster.now().target);
        let (mut node_groups, mut others) = (Vec::new(), Vec::new());
        for machine in holders {
            match machine {
                MachineName::Pool(name, pool) if name == here => node_groups.push(pool.clone()),
                _ => others.push(machine.relative_to(here)),
            }
        }
        let peer = &piece.permission.peer;
        let is_own = peer.group().is_some_and(|group| {
            matches!(group, GroupId::Planned(..))
                || matches!(cluster.topology.kind(group), GroupKind::Own | GroupKind::Attached)
        });
        let machines: BTreeSet<_> =
            members(&piece.machines).map(|id| &inventory.classes[id].machine).collect();
        let words = TextDetails {
            machines: inventory.describe(id, machines.iter().copied()),
            peer_name: inventory.snapshot(cluster.vpc, State::Now).name_of(peer).map(Into::into),
            peer_is_own: is_own && node_groups.len() == 1 && machines == *holders,
            pools_in_cluster: cluster.pools.len(),
            was_blocked,
        };
        Self {
            account: target.account.clone(),
            region: target.region.clone(),
            cluster: here.clone(),
            node_groups,
            others,
            peer_machines: machines.iter().map(|machine| machine.relative_to(here)).collect(),
            only_peer_machines: !piece.includes_unknown_peers,
            only_efa: piece.is_only_efa,
            permission: piece.permission,
            except: piece.except,
            expires: expires.cloned(),
            words,
        }
    }
}
