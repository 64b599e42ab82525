//! What an edit of the configuration does, apart from drift: the new configuration's plan, minus the plan of the
//! base (the configuration before the edit).

mod settings;

use std::collections::{BTreeMap, VecDeque};

use serde::ser::{Serialize, SerializeMap, Serializer};

pub use settings::Setting;

use super::effect::Effect;
use super::inventory::Inventory;
use super::{ClusterReport, Report};
use crate::config::Config;
use crate::model::{Action, Change, ClusterName, Target};

pub struct Edit {
    /// The plan as it would be if the fleet were exactly as the base declares it.
    pub report: Report,
    pub traffic: Effect,
    pub settings: Vec<Setting>,
    /// How many of the plan's changes the base would make too.
    pub drift: usize,
}

impl Edit {
    /// `base_fleet` is the base's own plan. It is needed only if [`may_differ_in_scope`] is true.
    pub fn of(base: &Config, config: &Config, plan: &Report, base_fleet: Option<&Report>) -> Self {
        let (mut report, mut drift) = (plan.clone(), 0);
        for region in &mut report.regions {
            // The base would revoke the expired rules too.
            for expiry in &mut region.expiries {
                drift += expiry.changes.len();
                expiry.changes.clear();
                expiry.state = None;
            }
            for cluster in &mut region.clusters {
                if base_fleet
                    .is_none_or(|fleet| may_have_cluster(fleet, &region.target, &cluster.name))
                {
                    drift += subtract_base(cluster);
                }
            }
        }
        let mut settings = settings::changed(base, config, &report);
        for region in base_fleet.iter().flat_map(|fleet| &fleet.regions) {
            for cluster in &region.clusters {
                if !may_have_cluster(plan, &region.target, &cluster.name) {
                    settings.push(settings::dropped(base, &region.target, cluster));
                } else if base.owner != config.owner {
                    settings.retain(|setting| setting.setting != "owner" || setting.note.is_some());
                    settings.push(settings::new_owner(base, config, &region.target, cluster));
                }
            }
        }
        Self { traffic: Effect::of(&Inventory::of(config, &report)), report, settings, drift }
    }
}

/// Whether the two configurations may select different clusters, or have different owners.
pub fn may_differ_in_scope(base: &Config, config: &Config) -> bool {
    let [base, config] = [base, config].map(Config::describe);
    ["owner", "clusters", "regions", "accounts"].iter().any(|key| base[key] != config[key])
}

/// Whether the report has the cluster, or may have it because its region could not be listed.
fn may_have_cluster(report: &Report, target: &Target, name: &ClusterName) -> bool {
    let mut regions = report.regions.iter().filter(|region| {
        (&region.target.account, &region.target.region) == (&target.account, &target.region)
    });
    regions.any(|region| {
        region.listed.is_none() || region.clusters.iter().any(|cluster| cluster.name == *name)
    })
}

/// Keeps the changes that lead from the base's result to the new configuration's. Returns the number of changes
/// that both make.
fn subtract_base(cluster: &mut ClusterReport) -> usize {
    let Some(base) = cluster.base.take() else { return 0 };
    let (Some(state), Some(base_state)) = (&mut cluster.state, base.state) else { return 0 };
    state.snapshot = base_state.after;
    let key = |change: &Change| {
        (
            change.action,
            change.group.clone(),
            change.rule.as_ref().map(|rule| rule.permission.clone()),
            change.network_interface_id.clone(),
        )
    };
    let mut base_changes: BTreeMap<_, VecDeque<Change>> = BTreeMap::new();
    for change in base.changes {
        base_changes.entry(key(&change)).or_default().push_back(change);
    }
    let description_and_expiry = |change: &Change| {
        change.rule.as_ref().map(|rule| (rule.description.clone(), rule.expires.clone()))
    };
    let (mut edit, mut common) = (Vec::new(), 0);
    for change in std::mem::take(&mut cluster.changes) {
        match base_changes.get_mut(&key(&change)).and_then(VecDeque::pop_front) {
            None => edit.push(change),
            Some(same) if description_and_expiry(&same) == description_and_expiry(&change) => {
                common += 1;
            }
            Some(_) => edit.push(Change {
                action: Action::Update,
                reason: "changed by this edit",
                ..change
            }),
        }
    }
    edit.extend(base_changes.into_values().flatten().filter_map(reversed));
    Change::sort(&mut edit);
    cluster.changes = edit;
    common
}

/// Reverses a change that only the base would make, since the edit in effect undoes it.
fn reversed(mut change: Change) -> Option<Change> {
    let (action, reason) = match change.action {
        Action::Authorize => (Action::Revoke, "no longer declared, and already missing from AWS"),
        Action::Revoke => (Action::Authorize, "kept by this edit; the base would remove it"),
        Action::CreateGroup => (Action::DeleteGroup, "no longer needed, and not created yet"),
        Action::DeleteGroup => (Action::CreateGroup, "kept by this edit; the base would delete it"),
        Action::Attach => (Action::Detach, "no longer needed"),
        Action::Detach => (Action::Attach, "kept by this edit"),
        Action::Update => return None,
    };
    if let Some(rule) = &mut change.rule {
        rule.expires = None;
    }
    Some(Change { action, reason, ..change })
}

impl Serialize for Edit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("changes", &self.report.changes().collect::<Vec<_>>())?;
        map.serialize_entry("settings", &self.settings)?;
        map.serialize_entry("traffic", &self.traffic)?;
        map.serialize_entry("drift", &self.drift)?;
        map.end()
    }
}
