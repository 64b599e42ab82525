//! The result of replaying flow logs against a plan. These types are also its JSON.

mod findings;

use std::collections::BTreeSet;

use serde::Serialize;

use super::as_text;
use crate::model::{AccountId, ClusterName, Direction, NodeGroupName, Protocol, Region};

/// A cluster, and one of its pools.
pub type PoolId = (AccountId, Region, ClusterName, NodeGroupName);

#[derive(Default, Serialize)]
pub struct Replay {
    /// Nothing is blocked, nothing is in doubt, and everything could be read. See [`Replay::conclude`].
    pub all_clear: bool,
    pub files: usize,
    #[serde(flatten)]
    pub counts: Counts,
    /// The connections that pass now and would be blocked. The entry with the most connections is first.
    pub blocked: Vec<Entry>,
    /// Connections that could depend on a rule that goes. The log does not show whether they do.
    pub unclear: Vec<Entry>,
    /// Lines for `rules` that would keep what is blocked.
    pub rules: Vec<String>,
    /// The logs are known to miss some traffic. A warning gives the details.
    #[serde(skip)]
    pub has_gaps: bool,
    /// The pools that have at least one accepted record.
    #[serde(skip)]
    pub pools_seen: BTreeSet<PoolId>,
    #[serde(skip)]
    pub problems: Vec<Problem>,
    /// The files that have exactly as many rows as a query returns at most, and so may be truncated.
    #[serde(skip)]
    pub cut_short: Vec<String>,
    /// The clusters whose VPC's interfaces could not be listed.
    #[serde(skip)]
    pub unread: Vec<ClusterName>,
}

/// Why a file could not be read, or not all of it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub message: String,
    pub fix: &'static str,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Counts {
    /// All records that could be parsed.
    pub records: u64,
    /// Accepted records that have a machine of the clusters at one end, from an interface that still exists.
    pub judged: u64,
    /// The judged records that today's rules are not known to allow.
    pub unexplained: u64,
    /// The accepted records that were not judged.
    pub unattributed: u64,
    /// The unattributed records whose interface is in none of the clusters' VPCs now.
    pub gone: u64,
    /// `SKIPDATA`: AWS lost flows there.
    pub skipped: u64,
    /// Records that could not be parsed, plus one for each file that could not be read to its end.
    pub unreadable: u64,
}

#[derive(Serialize)]
pub struct Entry {
    pub account: AccountId,
    pub region: Region,
    pub cluster: ClusterName,
    pub node_groups: Vec<NodeGroupName>,
    /// The pool or other machine at the end from which the connections are reported.
    pub machine: String,
    #[serde(rename = "type", serialize_with = "as_text")]
    pub direction: Direction,
    #[serde(serialize_with = "as_text")]
    pub protocol: Protocol,
    pub port: Option<u16>,
    /// Where the direction is in doubt: the server's port if the other end began the connection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_port: Option<u16>,
    /// An address, a pool, or the smallest network that holds all of many addresses. An unclear entry gives one of
    /// its peers as an example.
    pub peer: String,
    /// The machine that has the address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer_name: Option<String>,
    /// How many addresses, if `peer` stands for many.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peers: Option<u64>,
    pub connections: u64,
    pub last_seen: Option<String>,
    pub certainty: Certainty,
    /// It is blocked only once a hold or a pause is lifted.
    pub held: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt: Option<Doubt>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Certainty {
    /// The log does not show who began these connections.
    Likely,
    Certain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    /// The plan removes a rule for a group, and it is not known whether the peer carried that group.
    UnknownPeer,
    /// The machine no longer exists, and may have been like one that loses this traffic.
    MachineGone,
    /// Some type of ICMP is blocked, and a log does not give the type.
    IcmpType,
    /// The connection is blocked only if the less likely end is its client.
    Direction,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.records += other.records;
        self.judged += other.judged;
        self.unexplained += other.unexplained;
        self.unattributed += other.unattributed;
        self.gone += other.gone;
        self.skipped += other.skipped;
        self.unreadable += other.unreadable;
    }
}

impl Entry {
    /// `egress tcp 5432 to orders-db (RDSNetworkInterface) at 10.0.3.7`
    pub fn traffic(&self) -> String {
        let Self { direction, protocol, peer, .. } = self;
        let traffic = match self.port {
            Some(port) => format!("{protocol} {port}"),
            None if protocol.has_ports() => format!("{protocol} on other ports"),
            None if protocol.is_icmp() => protocol.to_string(),
            None => format!("protocol {protocol}"),
        };
        let peer = match (self.peers, &self.peer_name) {
            (Some(number), _) => format!("{number} addresses in {peer}"),
            (None, Some(name)) => format!("{name} at {peer}"),
            (None, None) => peer.clone(),
        };
        format!("{direction} {traffic} {} {peer}", direction.preposition())
    }
}
