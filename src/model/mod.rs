//! The types that the rest of nodegate shares.

mod addresses;
mod census;
mod change;
mod claim;
mod cluster;
mod code;
mod connection;
mod failure;
mod finding;
mod grant;
mod group;
mod ids;
mod kubernetes;
mod machine;
mod organization;
mod origin;
mod permission;
mod pool;
mod prefix_list;
mod read;
mod rule;
mod snapshot;
pub mod text;
mod traffic;

pub use addresses::{Addresses, Family, Partition};
pub use census::{Census, Detail, Site, SitePool};
pub use change::{Action, Change, RuleText};
pub use claim::{Claim, ClaimKey, Claimant, Source};
pub use cluster::{Cluster, Existence, LaunchTemplate, NodeGroup, Phase, RemoteAccess};
pub use code::Code;
pub use connection::{
    Condition, ConnectionEnd, ConnectionReport, ConnectionResource, ConnectionResources,
    ConnectionSpec, ConnectionState, ConnectionStatus,
};
pub use failure::{Failure, FailureKind, Stopped};
pub use finding::{Finding, Findings, HeldRule, Weight};
pub use grant::GrantNote;
pub use group::{GroupKind, NewGroup, SecurityGroup, Tags, tag};
pub use ids::{
    AccountId, ClusterName, GroupId, InstanceId, InterfaceId, Owner, PrefixListId, Region, RuleId,
    TeamName, VpcId,
};
pub use kubernetes::{
    ApiServer, Caller, KubernetesState, KubernetesStates, NamespacedName, NodePool, NodePools,
    Requirement, Undecoded, UnknownPort, Webhook, Webhooks,
};
pub use machine::{Holder, Identity, Instance, Interface, Machine, Machines};
pub use organization::{Account, Organization, Target, Unit};
pub use origin::Origin;
pub use permission::{Direction, Network, Peer, Permission};
pub use pool::{NodeGroupName, PoolKind};
pub use prefix_list::{PrefixList, PrefixLists};
pub use read::Read;
pub use rule::{LiveRule, NewRule};
pub use snapshot::{Neighbour, Snapshot};
pub use traffic::{Protocol, Traffic, TrafficError};
