//! The grants that are on the rules of a fleet, whichever owner made them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::as_text;
use crate::model::{
    AccountId, Claim, ClusterName, GroupId, NodeGroupName, Permission, Region, Snapshot,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Grant {
    pub account: AccountId,
    pub region: Region,
    pub cluster: ClusterName,
    pub node_groups: Vec<NodeGroupName>,
    #[serde(rename = "security_group_id")]
    pub group: GroupId,
    #[serde(flatten)]
    pub permission: Permission,
    pub owner: String,
    /// The caller and the reason are read from the rule's description.
    pub caller: Option<String>,
    pub reason: Option<String>,
    #[serde(serialize_with = "as_text")]
    pub expires: Timestamp,
    pub expired: bool,
}

impl Grant {
    /// The grants of one cluster, with `node_groups` left empty. An expired grant is left out if something else
    /// keeps its rule open.
    pub fn all_in(snapshot: &Snapshot, now: Timestamp) -> Vec<Self> {
        let mut grants = Vec::new();
        for rule in snapshot.rules.values().flat_map(|rules| rules.iter()) {
            let mut expiry_by_owner = BTreeMap::new();
            for (claimant, claim) in rule.tags.claims() {
                if let Claim::Grant(end) = claim
                    && claimant.is_for(&snapshot.cluster.name)
                    && (end > now || rule.has_expired(now))
                {
                    expiry_by_owner
                        .entry(claimant.owner)
                        .and_modify(|latest| *latest = end.max(*latest))
                        .or_insert(end);
                }
            }
            grants.extend(expiry_by_owner.into_iter().map(|(owner, expires)| {
                let note = rule.grant_note(owner);
                Self {
                    account: snapshot.target.account.clone(),
                    region: snapshot.target.region.clone(),
                    cluster: snapshot.cluster.name.clone(),
                    node_groups: Vec::new(),
                    group: rule.group.clone(),
                    permission: rule.permission.clone(),
                    owner: owner.into(),
                    caller: note.caller.map(Into::into),
                    reason: note.reason.map(Into::into),
                    expires,
                    expired: expires <= now,
                }
            }));
        }
        grants
    }
}
