//! Finds the machine that has an interface or an address, and caches the index of its rules.

use std::net::IpAddr;
use std::sync::OnceLock;

use foldhash::HashMap;

use super::by_address::ByAddress;
use super::rule_index::RuleIndex;
use crate::model::{Addresses, ClusterName, Direction, Family, InstanceId};
use crate::report::inventory::{ClassId, Inventory, State, VpcId};

pub struct Hosts<'i> {
    pub inventory: &'i Inventory<'i>,
    /// Keyed by each interface's id, and for a primary interface also by its instance's id.
    by_id: HashMap<&'i str, Host>,
    vpcs: Vec<Vpc>,
    classes: Vec<ClassDetails<'i>>,
    /// The public IPv4 addresses. Traffic to one of these never matches a rule for a group.
    public: ByAddress<()>,
}

pub struct Host {
    pub class: ClassId,
    pub addresses: ByAddress<()>,
}

struct Vpc {
    machines: ByAddress<ClassId>,
    /// The addresses that a machine of this VPC may have had.
    range: ByAddress<()>,
}

struct ClassDetails<'i> {
    /// The first class of the same pool or machine, which stands for all of them where traffic is summed.
    representative: ClassId,
    belongs_to_a_cluster: bool,
    /// Indexed by direction. Each is built when a record first needs it.
    rule_indexes: [OnceLock<RuleIndex<'i>>; 2],
}

/// One end of a logged connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LoggedEnd {
    Known(ClassId),
    /// The address is in this VPC's range, and no machine has it now. It may have been any of them.
    Gone(VpcId),
    Outside,
}

impl LoggedEnd {
    /// A number that is unique to this value, and quicker to hash.
    pub fn key(self) -> usize {
        match self {
            Self::Outside => 0,
            Self::Known(class) => 2 * class + 1,
            Self::Gone(vpc) => 2 * vpc + 2,
        }
    }
}

impl<'i> Hosts<'i> {
    pub fn of(inventory: &'i Inventory<'i>) -> Self {
        let mut by_id = HashMap::default();
        for &(interface, class) in inventory.vpcs.iter().flat_map(|vpc| &vpc.interfaces) {
            let mut ids = vec![interface.id.as_str()];
            if interface.is_primary() {
                ids.extend(interface.instance().map(InstanceId::as_str));
            }
            for id in ids {
                by_id.insert(
                    id,
                    Host { class, addresses: interface.addresses.iter().copied().collect() },
                );
            }
        }
        let vpcs = inventory.vpcs.iter().map(|vpc| {
            let machines = (vpc.interfaces.iter()).flat_map(|(interface, class)| {
                interface.addresses.iter().map(|address| (*address, *class))
            });
            Vpc {
                machines: machines.collect(),
                range: vpc.neighbourhood.possible.networks().collect(),
            }
        });

        let classes = inventory.classes.iter().map(|class| {
            let cluster = &inventory.clusters[class.cluster];
            ClassDetails {
                representative: inventory.classes_of(class.vpc, &class.machine)[0],
                belongs_to_a_cluster: class.machine.cluster() == Some(&cluster.report.name)
                    || class.groups[State::Now]
                        .iter()
                        .any(|group| cluster.topology.groups.contains_key(group)),
                rule_indexes: Default::default(),
            }
        });
        let public = Addresses::public().only(Family::V4).networks().collect();
        Self { inventory, by_id, vpcs: vpcs.collect(), classes: classes.collect(), public }
    }

    pub fn host(&self, id: &str) -> Option<&Host> {
        self.by_id.get(id)
    }

    pub fn vpc_count(&self) -> usize {
        self.vpcs.len()
    }

    /// Who has the address, as seen from this VPC.
    pub fn end_at(&self, vpc: VpcId, address: IpAddr) -> LoggedEnd {
        let Vpc { machines, range } = &self.vpcs[vpc];
        match machines.get(address) {
            Some(class) => LoggedEnd::Known(*class),
            None if range.has(address) => LoggedEnd::Gone(vpc),
            None => LoggedEnd::Outside,
        }
    }

    pub fn is_public(&self, address: IpAddr) -> bool {
        self.public.has(address)
    }

    pub fn representative(&self, class: ClassId) -> ClassId {
        self.classes[class].representative
    }

    /// Whether the end is a cluster's node or control plane, or carries a group that a plan may write to.
    pub fn belongs_to_a_cluster(&self, end: LoggedEnd) -> bool {
        matches!(end, LoggedEnd::Known(class) if self.classes[class].belongs_to_a_cluster)
    }

    pub fn rule_index(&self, class: ClassId, direction: Direction) -> &RuleIndex<'i> {
        self.classes[class].rule_indexes[direction as usize]
            .get_or_init(|| RuleIndex::of(self.inventory, class, direction))
    }

    /// The class of a known end. For a machine that no longer exists: each class that it may have had, and that
    /// loses some traffic.
    pub fn possible_classes(&self, end: LoggedEnd, direction: Direction) -> Vec<ClassId> {
        match end {
            LoggedEnd::Known(class) => vec![class],
            LoggedEnd::Gone(vpc) => {
                let may_lose = |id: &ClassId| {
                    self.inventory.classes[*id].vpc == vpc
                        && self.classes[*id].belongs_to_a_cluster
                        && self.rule_index(*id, direction).loses_something
                };
                (0..self.classes.len()).filter(may_lose).collect()
            }
            LoggedEnd::Outside => Vec::new(),
        }
    }

    /// The clusters whose VPC's interfaces could not be listed.
    pub fn unread_clusters(&self) -> Vec<ClusterName> {
        let clusters = self.inventory.clusters.iter();
        clusters
            .filter(|cluster| self.inventory.vpcs[cluster.vpc].is_unread)
            .map(|cluster| cluster.report.name.clone())
            .collect()
    }
}
