//! What an edit does, apart from drift: the plan of a configuration, less that of its base.

mod settings;

use std::collections::BTreeMap;

use serde::ser::{Serialize, SerializeMap, Serializer};

pub use settings::Setting;

use super::effect::Effect;
use super::inventory::Inventory;
use super::{ClusterReport, Report};
use crate::config::Config;
use crate::model::{Action, Change, ClusterName, Target};

pub struct Edit {
    /// As if the fleet were just as the base declares it.
    pub report: Report,
    pub traffic: Effect,
    pub settings: Vec<Setting>,
    /// How many of the plan's changes the base would make too.
    pub drift: usize,
}

impl Edit {
    /// `base_fleet` is the base's own plan, which is needed only if it [covers others](covers_others).
    pub fn of(base: &Config, config: &Config, plan: &Report, base_fleet: Option<&Report>) -> Self {
        let (mut report, mut drift) = (plan.clone(), 0);
        for region in &mut report.regions {
            // The base would close these too.
            drift +=
                region.expiries.iter_mut().map(|it| it.changes.drain(..).count()).sum::<usize>();
            region.expiries.iter_mut().for_each(|it| it.state = None);
            for cluster in &mut region.clusters {
                if base_fleet.is_none_or(|it| has(it, &region.target, &cluster.name)) {
                    drift += subtract_base(cluster);
                }
            }
        }
        let mut settings = settings::changed(base, config, &report);
        for region in base_fleet.iter().flat_map(|it| &it.regions) {
            for cluster in &region.clusters {
                if !has(plan, &region.target, &cluster.name) {
                    settings.push(settings::dropped(base, &region.target, cluster));
                } else if base.owner != config.owner {
                    settings.retain(|it| it.setting != "owner" || it.note.is_some());
                    settings.push(settings::new_owner(base, config, &region.target, cluster));
                }
            }
        }
        Self { traffic: Effect::of(&Inventory::of(config, &report)), report, settings, drift }
    }
}

/// Whether the two may differ in the clusters that they cover, or in whose rules they keep there.
pub fn covers_others(base: &Config, config: &Config) -> bool {
    let [base, config] = [base, config].map(Config::describe);
    ["owner", "clusters", "regions", "accounts"].iter().any(|key| base[key] != config[key])
}

/// A cluster of a region that could not be listed may be there.
fn has(report: &Report, target: &Target, name: &ClusterName) -> bool {
    let mut regions = report
        .regions
        .iter()
        .filter(|it| (&it.target.account, &it.target.region) == (&target.account, &target.region));
    regions
        .any(|region| region.listed.is_none() || region.clusters.iter().any(|it| it.name == *name))
}

/// Leaves the changes that lead from the base's result to this one, and counts those that both make.
fn subtract_base(cluster: &mut ClusterReport) -> usize {
    let Some(base) = cluster.base.take() else { return 0 };
    let (Some(state), Some(base_state)) = (&mut cluster.state, base.state) else { return 0 };
    state.snapshot = base_state.after;
    let key = |it: &Change| {
        (
            it.action,
            it.group.clone(),
            it.rule.as_ref().map(|rule| rule.permission.clone()),
            it.network_interface_id.clone(),
        )
    };
    let mut theirs: BTreeMap<_, Vec<Change>> = BTreeMap::new();
    for change in base.changes {
        theirs.entry(key(&change)).or_default().push(change);
    }
    let text =
        |it: &Change| it.rule.as_ref().map(|rule| (rule.description.clone(), rule.expires.clone()));
    let (mut edit, mut common) = (Vec::new(), 0);
    for change in std::mem::take(&mut cluster.changes) {
        match theirs.get_mut(&key(&change)).filter(|it| !it.is_empty()).map(|it| it.remove(0)) {
            None => edit.push(change),
            Some(same) if text(&same) == text(&change) => common += 1,
            Some(_) => edit.push(Change {
                action: Action::Update,
                reason: "changed by this edit",
                ..change
            }),
        }
    }
    edit.extend(theirs.into_values().flatten().filter_map(undone));
    Change::sort(&mut edit);
    cluster.changes = edit;
    common
}

/// What the base would do and the edit does not, the edit undoes.
fn undone(mut change: Change) -> Option<Change> {
    let (action, reason) = match change.action {
        Action::Authorize => (Action::Revoke, "no longer declared, and missing already"),
        Action::Revoke => (Action::Authorize, "kept, where the base would remove it"),
        Action::CreateGroup => (Action::DeleteGroup, "no longer needed, and not made yet"),
        Action::DeleteGroup => (Action::CreateGroup, "kept, where the base would delete it"),
        Action::Attach => (Action::Detach, "no longer needed"),
        Action::Detach => (Action::Attach, "kept"),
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
