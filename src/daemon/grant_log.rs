//! Logs when each grant starts and ends, as the passes see it. `nodegate grant` often runs on a
//! laptop, whose log nobody keeps.

use std::collections::BTreeSet;

use jiff::Timestamp;
use tracing::info;

use crate::model::Snapshot;
use crate::report::Grant;

/// The grants that one cluster had at its last pass.
#[derive(Default)]
pub struct GrantLog(BTreeSet<Grant>);

impl GrantLog {
    pub fn update(&mut self, snapshot: &Snapshot, now: Timestamp) {
        // An expired grant counts as open until its rule is removed.
        let grants = Grant::all_in(snapshot, now).into_iter();
        let mut grants: BTreeSet<_> =
            grants.map(|grant| Grant { expired: false, ..grant }).collect();
        // A grant that is absent may still be open, if a read failed or passes no longer read its
        // group.
        let may_be_unseen = |grant: &&Grant| {
            snapshot.doubt().is_some()
                || (snapshot.rules_of(&grant.group).is_none() && grant.expires > now)
        };
        grants.extend(self.0.iter().filter(may_be_unseen).cloned());
        for grant in self.0.difference(&grants) {
            let is_replaced = grants.iter().any(|other| {
                (&other.group, &other.permission, &other.owner)
                    == (&grant.group, &grant.permission, &grant.owner)
            });
            log(
                grant,
                "ended",
                if is_replaced { "a grant is replaced" } else { "a grant has ended" },
            );
        }
        for grant in grants.difference(&self.0) {
            log(grant, "started", "a grant is open");
        }
        self.0 = grants;
    }
}

fn log(grant: &Grant, state: &str, message: &str) {
    info!(
        kind = "grant",
        state,
        account = grant.account.as_str(),
        region = grant.region.as_str(),
        cluster = grant.cluster.as_str(),
        security_group_id = grant.group.to_string(),
        permission = grant.permission.to_string(),
        owner = grant.owner,
        caller = grant.caller,
        grant_reason = grant.reason,
        expires = grant.expires.to_string(),
        "{message}"
    );
}
