//! Managed prefix lists.

use super::{Addresses, Network, Peer, PrefixListId, Read, Region};
use std::collections::BTreeMap;
use std::sync::Arc;

pub type PrefixLists = Read<BTreeMap<PrefixListId, Arc<PrefixList>>>;

impl PrefixLists {
    /// `None` if the list is not known, whatever the cause.
    pub fn get(&self, id: &PrefixListId) -> Option<&PrefixList> {
        self.whole()?.get(id).map(AsRef::as_ref)
    }

    /// `None` if the list, or its entries, have not been read.
    pub fn entries(&self, id: &PrefixListId) -> Option<&[Network]> {
        self.get(id)?.entries.as_deref()
    }

    /// Those of a network or a prefix list. `None` for a group, and for a list whose entries are unknown.
    pub fn addresses_of(&self, peer: &Peer) -> Option<Addresses> {
        match peer {
            Peer::Network(network) => Some([*network].into_iter().collect()),
            Peer::PrefixList(id) => Some(self.entries(id)?.iter().copied().collect()),
            Peer::Group(_) => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PrefixList {
    pub id: PrefixListId,
    pub name: String,
    /// Absent for AWS's own lists.
    pub max_entries: Option<usize>,
    /// Read only where something judges or shows them. The pass fills this in.
    pub entries: Option<Vec<Network>>,
}

impl PrefixList {
    /// The names that EC2 may have for what `prefix_list_names` calls so.
    pub fn names_for(written: &str, region: &Region) -> Vec<String> {
        match written.strip_prefix("aws/") {
            Some(service) => {
                [region.as_str(), "global"].map(|it| format!("com.amazonaws.{it}.{service}")).into()
            }
            None => vec![written.into()],
        }
    }
}
