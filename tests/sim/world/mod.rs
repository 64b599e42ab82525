//! What the simulated AWS holds, and how it changes. Nothing here knows of HTTP.

mod ec2;
mod fixtures;
pub mod kubernetes;
mod layouts;
mod machines;
mod organization;
mod packets;
mod region;
mod rule;

use std::collections::BTreeMap;

pub use ec2::{no_interface, no_prefix_list, no_rule};
pub use layouts::Layout;
pub use organization::{Member, Organization, ROOT, Trust, Unit};
pub use packets::*;
pub use region::{
    Cluster, Group, Instance, Interface, NodeGroup, PrefixList, Region, Template, TemplateVersion,
};
pub use rule::{PeerKind, Permission, Rule, RuleRequest};

/// The account and region of `Sim::env`, and the VPC of fixtures that name none.
pub const ACCOUNT: &str = "111111111111";
pub const REGION: &str = "us-east-1";
pub const VPC: &str = "vpc-0a1b2c3d4e5f60718";

pub type Tags = BTreeMap<String, String>;

pub fn tags(pairs: &[(&str, &str)]) -> Tags {
    pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
}

/// An error reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub code: String,
    pub message: String,
}

pub type Answer<T> = Result<T, Refusal>;

impl Refusal {
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new("InvalidParameterValue", message)
    }

    pub fn missing(parameter: &str) -> Self {
        Self::new("MissingParameter", format!("The request must contain the parameter {parameter}"))
    }
}

#[derive(Clone, Debug, Default)]
pub struct World {
    pub accounts: BTreeMap<String, Account>,
    /// `None` until a unit or member is added. [`ACCOUNT`] manages it.
    pub organization: Option<Organization>,
    pub queue: super::events::Queue,
    /// The last part of the ARN that STS gives for the caller, if it is not `user/simulated`.
    pub caller: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Account {
    pub regions: BTreeMap<String, Region>,
    pub trust: Trust,
}

impl World {
    /// An account, which exists from its first mention.
    pub fn account(&mut self, id: &str) -> &mut Account {
        self.accounts.entry(id.into()).or_default()
    }

    /// A region of an account. It is empty at its first mention.
    pub fn at(&mut self, account: &str, region: &str) -> &mut Region {
        let regions = &mut self.account(account).regions;
        regions.entry(region.into()).or_insert_with(|| Region::new(account, region))
    }

    /// [`REGION`] of [`ACCOUNT`].
    pub fn home(&mut self) -> &mut Region {
        self.at(ACCOUNT, REGION)
    }
}

/// A hash that is the same in every run and release, so that ids and orders can be replayed.
pub fn scramble(salt: u64, text: &str) -> u64 {
    let mut hash = salt.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    for byte in text.as_bytes() {
        hash = (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3);
    }
    hash = (hash ^ (hash >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    hash ^ (hash >> 27)
}
