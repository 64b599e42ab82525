//! The grants that are on the rules of a fleet, whichever owner made them.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::as_text;
use crate::model::{AccountId, Claim, ClusterName, GroupId, NodeGroupName, Permission, Region};
use crate::place::Situation;

#[derive(Serialize)]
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
    /// The rule's description.
    pub reason: Option<Arc<str>>,
    #[serde(serialize_with = "as_text")]
    pub expires: Timestamp,
    pub expired: bool,
}

/// Those of one cluster. One that has run out is left out if something else keeps its rule.
pub(super) fn of(situation: Situation<'_>) -> Vec<Grant> {
    let Situation { snapshot, topology, now, .. } = situation;
    let mut grants = Vec::new();
    for rule in snapshot.rules.values().flat_map(|rules| rules.iter()) {
        let mut ends = BTreeMap::new();
        for (claimant, claim) in rule.tags.claims() {
            if let Claim::Grant(end) = claim
                && claimant.is_for(&snapshot.cluster.name)
                && (end > now || situation.claims(rule).has_expired)
            {
                ends.entry(claimant.owner).and_modify(|it| *it = end.max(*it)).or_insert(end);
            }
        }
        grants.extend(ends.into_iter().map(|(owner, expires)| Grant {
            account: snapshot.target.account.clone(),
            region: snapshot.target.region.clone(),
            cluster: snapshot.cluster.name.clone(),
            node_groups: topology.pools_on(&rule.group).to_vec(),
            group: rule.group.clone(),
            permission: rule.permission.clone(),
            owner: owner.into(),
            reason: rule.description.clone(),
            expires,
            expired: expires <= now,
        }));
    }
    grants
}
