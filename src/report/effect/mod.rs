//! The traffic that a plan opens and closes, for every machine, net of all its groups and of those at the
//! other end. A difference is listed at the end whose groups change.

mod cells;
mod difference;
mod pairs;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::inventory::{ClassId, ClusterId, Inventory, State, VpcId, Who};
use crate::model::{
    AccountId, Action, Change, ClusterName, GroupId, GroupKind, NodeGroupName, Peer, Permission,
    Region,
};
use cells::{Cells, members};
use difference::{Difference, Piece};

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
    /// Those that are no nodes of the cluster: the control plane, a database, a bastion.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<String>,
    #[serde(flatten)]
    pub permission: Permission,
    /// What stays as it is, where the rest would take too many entries to spell out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<Permission>,
    /// The machines at the other end that gain or lose this traffic.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub peer_machines: Vec<String>,
    /// It is about those machines alone, and not about the rest of the peer.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub only_peer_machines: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub only_efa: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<String>,
    #[serde(skip)]
    pub words: Words,
}

/// What only the text needs.
pub struct Words {
    /// The `peer_machines`, in a few words.
    pub machines: String,
    /// The name of a group or a prefix list.
    pub peer_name: Option<String>,
    /// The peer is the own group of the one pool that this is about.
    pub peer_is_own: bool,
    pub pools_in_cluster: usize,
    /// A removal closes nothing, at least in part, because the other end never allowed the traffic.
    pub was_blocked: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Shift {
    Opens,
    Closes,
}

impl Shift {
    /// The state that allows the traffic, and the one that does not.
    fn states(self) -> [State; 2] {
        match self {
            Self::Opens => [State::Planned, State::Now],
            Self::Closes => [State::Now, State::Planned],
        }
    }
}

/// What the machines of one entry have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key<'i> {
    cluster: ClusterId,
    piece: Piece,
    expires: Option<&'i String>,
    was_blocked: bool,
}

type Entries<'i> = BTreeMap<Key<'i>, BTreeSet<&'i Who>>;

impl Effect {
    pub fn of(inventory: &Inventory<'_>) -> Self {
        let (changes, mut cells) = (Changes::of(inventory), Cells::new(inventory));
        let (mut opened, mut closed) = (Entries::new(), Entries::new());
        // For each class, the rules whose removal closes something.
        let mut closing = BTreeSet::new();
        for holder in (0..inventory.classes.len()).filter(|id| changes.may_affect(*id)) {
            for (shift, entries) in [(Shift::Opens, &mut opened), (Shift::Closes, &mut closed)] {
                let difference = Difference::new(inventory, holder, shift);
                for rule in difference.rules(|peer| changes.is_regrouped(peer)) {
                    let (cluster, expires) = changes.origin(holder, rule, shift);
                    for piece in difference.pieces(rule, &mut cells) {
                        closing.extend((shift == Shift::Closes).then_some((holder, rule)));
                        let key = Key { cluster, piece, expires, was_blocked: false };
                        entries.entry(key).or_default().insert(&inventory.classes[holder].who);
                    }
                }
            }
        }
        let covered = covered(inventory, &closing, &mut cells);
        let [opened, closed, covered] = [opened, closed, covered].map(|entries| {
            entries.into_iter().map(|(key, who)| Entry::new(inventory, key, &who)).collect()
        });
        Self { opened, closed, covered, doubts: doubts(inventory) }
    }
}

/// The removals that close nothing for any machine that carries their group.
fn covered<'i, 'a>(
    inventory: &'i Inventory<'a>,
    closing: &BTreeSet<(ClassId, &Permission)>,
    cells: &mut Cells<'i, 'a>,
) -> Entries<'i> {
    let mut covered = Entries::new();
    let mut differences = BTreeMap::new();
    for (id, cluster) in inventory.clusters.iter().enumerate() {
        for change in cluster.report.changes.iter().filter(|it| it.action == Action::Revoke) {
            let Some(rule) = change.rule.as_ref().map(|rule| &rule.permission) else { continue };
            let holders: Vec<_> =
                inventory.carriers(cluster.vpc, &change.group, State::Now).collect();
            if holders.is_empty() || holders.iter().any(|holder| closing.contains(&(*holder, rule)))
            {
                continue;
            }
            let was_blocked = holders.iter().any(|&holder| {
                let difference = || Difference::new(inventory, holder, Shift::Closes);
                !differences.entry(holder).or_insert_with(difference).is_covered(rule, cells)
            });
            let key =
                Key { cluster: id, piece: Piece::whole(rule.clone()), expires: None, was_blocked };
            covered
                .entry(key)
                .or_default()
                .extend(holders.iter().map(|it| &inventory.classes[*it].who));
        }
    }
    covered
}

fn doubts(inventory: &Inventory<'_>) -> Vec<String> {
    let changing = inventory.clusters.iter().filter(|it| !it.report.changes.is_empty());
    let unread = changing.filter(|it| inventory.vpcs[it.vpc].is_unread).map(|it| &it.report.name);
    let doubt = |name| {
        format!(
            "in {name}, the VPC's interfaces were not read, so other machines may gain or lose traffic too"
        )
    };
    unread.collect::<BTreeSet<_>>().into_iter().map(doubt).collect()
}

/// What the plan changes, arranged by group.
struct Changes<'i, 'a> {
    inventory: &'i Inventory<'a>,
    by_rule: BTreeMap<(&'i GroupId, &'i Permission), (ClusterId, &'i Change)>,
    /// The groups that some machine gains or loses.
    regrouped: BTreeSet<&'i GroupId>,
}

impl<'i, 'a> Changes<'i, 'a> {
    fn of(inventory: &'i Inventory<'a>) -> Self {
        let mut by_rule = BTreeMap::new();
        for (id, cluster) in inventory.clusters.iter().enumerate() {
            let changes = cluster.report.changes.iter().filter(|it| it.action != Action::Update);
            by_rule.extend(
                changes
                    .filter_map(|it| Some(((&it.group, &it.rule.as_ref()?.permission), (id, it)))),
            );
        }
        let groups = inventory.classes.iter().map(|class| &class.groups);
        let regrouped = groups
            .flat_map(|it| it[State::Now].symmetric_difference(&it[State::Planned]))
            .collect();
        Self { inventory, by_rule, regrouped }
    }

    fn is_regrouped(&self, peer: &Peer) -> bool {
        peer.group().is_some_and(|group| self.regrouped.contains(group))
    }

    fn may_affect(&self, class: ClassId) -> bool {
        let class = &self.inventory.classes[class];
        !self.regrouped.is_empty()
            || class.groups[State::Now].iter().any(|id| self.differs(class.vpc, id))
    }

    fn differs(&self, vpc: VpcId, group: &GroupId) -> bool {
        let [now, planned] = [State::Now, State::Planned]
            .map(|it| self.inventory.snapshot(vpc, it).rules.get(group));
        now != planned
    }

    /// The cluster to list a rule's effect under, and the time until which a new rule is open. A cluster's own
    /// machines are listed under it, and any other under the cluster whose plan has the change.
    fn origin(
        &self,
        holder: ClassId,
        rule: &Permission,
        shift: Shift,
    ) -> (ClusterId, Option<&'i String>) {
        let class = &self.inventory.classes[holder];
        let changes =
            class.groups[shift.states()[0]].iter().filter_map(|id| self.by_rule.get(&(id, rule)));
        let expires = |change: &'i Change| change.rule.as_ref()?.expires.as_ref();
        // Of equal rules on several groups, the one that lasts longest counts.
        let longest =
            changes.max_by_key(|(_, change)| (expires(change).is_none(), expires(change)));
        let is_the_clusters =
            class.who.cluster() == Some(&self.inventory.clusters[class.cluster].report.name);
        match longest {
            Some(&(cluster, change)) => (
                if is_the_clusters { class.cluster } else { cluster },
                expires(change).filter(|_| shift == Shift::Opens),
            ),
            None => (class.cluster, None),
        }
    }
}

impl Entry {
    fn new(inventory: &Inventory<'_>, key: Key<'_>, who: &BTreeSet<&Who>) -> Self {
        let Key { cluster: id, piece, expires, was_blocked } = key;
        let cluster = &inventory.clusters[id];
        let (here, target) = (&cluster.report.name, &cluster.now().target);
        let (mut node_groups, mut others) = (Vec::new(), Vec::new());
        for who in who {
            match who {
                Who::Pool(name, pool) if name == here => node_groups.push(pool.clone()),
                _ => others.push(who.seen_from(here)),
            }
        }
        let peer = &piece.permission.peer;
        let is_own = peer.group().is_some_and(|group| {
            matches!(group, GroupId::Planned(..))
                || matches!(cluster.topology.kind(group), GroupKind::Own | GroupKind::Attached)
        });
        let machines: BTreeSet<_> =
            members(&piece.machines).map(|id| &inventory.classes[id].who).collect();
        let words = Words {
            machines: inventory.describe(id, machines.iter().copied()),
            peer_name: inventory.snapshot(cluster.vpc, State::Now).name_of(peer).map(Into::into),
            peer_is_own: is_own && node_groups.len() == 1 && machines == *who,
            pools_in_cluster: cluster.pools.len(),
            was_blocked,
        };
        Self {
            account: target.account.clone(),
            region: target.region.clone(),
            cluster: here.clone(),
            node_groups,
            others,
            peer_machines: machines.iter().map(|who| who.seen_from(here)).collect(),
            only_peer_machines: !piece.is_for_others_too,
            only_efa: piece.is_only_efa,
            permission: piece.permission,
            except: piece.except,
            expires: expires.cloned(),
            words,
        }
    }
}
