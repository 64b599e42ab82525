//! Whose an interface or an address is.

use std::net::IpAddr;
use std::sync::OnceLock;

use foldhash::HashMap;

use super::by_address::ByAddress;
use super::gates::Gate;
use crate::model::{Addresses, ClusterName, Direction, Family, InstanceId};
use crate::report::inventory::{ClassId, Inventory, State, VpcId};

pub struct Hosts<'i> {
    pub inventory: &'i Inventory<'i>,
    /// By an interface's id, and by its instance's for a primary one.
    by_id: HashMap<&'i str, Host>,
    vpcs: Vec<Vpc>,
    classes: Vec<Class<'i>>,
    /// No machine that carries a group is reached at one of these.
    public: ByAddress<()>,
}

pub struct Host {
    pub class: ClassId,
    pub addresses: ByAddress<()>,
}

struct Vpc {
    machines: ByAddress<ClassId>,
    /// Where a machine that has gone may have been.
    range: ByAddress<()>,
}

struct Class<'i> {
    /// The first class of the same pool or machine.
    first_alike: ClassId,
    is_the_clusters: bool,
    /// For ingress and egress. Each is made when a record first needs it.
    gates: [OnceLock<Gate<'i>>; 2],
}

/// One end of a logged connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LoggedEnd {
    Known(ClassId),
    /// It may have been any machine of this VPC, and is none of them now.
    Gone(VpcId),
    Outside,
}

impl LoggedEnd {
    /// Different for each, and quicker to hash.
    pub fn number(self) -> usize {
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
            let instance =
                interface.instance().filter(|_| interface.is_primary()).map(InstanceId::as_str);
            for id in instance.into_iter().chain([interface.id.as_str()]) {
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
            Class {
                first_alike: inventory.classes_of(class.vpc, &class.who)[0],
                is_the_clusters: class.who.cluster() == Some(&cluster.report.name)
                    || class.groups[State::Now]
                        .iter()
                        .any(|it| cluster.topology.groups.contains_key(it)),
                gates: Default::default(),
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

    /// Who has an address, as seen from a VPC.
    pub fn at(&self, vpc: VpcId, address: IpAddr) -> LoggedEnd {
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

    pub fn first_alike(&self, class: ClassId) -> ClassId {
        self.classes[class].first_alike
    }

    /// Whether it is a cluster's node or control plane, or carries a group that a plan may write to.
    pub fn is_the_clusters(&self, end: LoggedEnd) -> bool {
        matches!(end, LoggedEnd::Known(class) if self.classes[class].is_the_clusters)
    }

    pub fn gate(&self, class: ClassId, direction: Direction) -> &Gate<'i> {
        self.classes[class].gates[direction as usize]
            .get_or_init(|| Gate::of(self.inventory, class, direction))
    }

    /// The classes that the end is, or that it may have been and that lose some traffic.
    pub fn classes_of(&self, end: LoggedEnd, direction: Direction) -> Vec<ClassId> {
        match end {
            LoggedEnd::Known(class) => vec![class],
            LoggedEnd::Gone(vpc) => {
                let may_lose = |id: &ClassId| {
                    self.inventory.classes[*id].vpc == vpc
                        && self.classes[*id].is_the_clusters
                        && self.gate(*id, direction).loses_something
                };
                (0..self.classes.len()).filter(may_lose).collect()
            }
            LoggedEnd::Outside => Vec::new(),
        }
    }

    /// Those whose VPC's interfaces could not be listed.
    pub fn unread_clusters(&self) -> Vec<ClusterName> {
        let clusters = self.inventory.clusters.iter();
        clusters
            .filter(|it| self.inventory.vpcs[it.vpc].is_unread)
            .map(|it| it.report.name.clone())
            .collect()
    }
}
