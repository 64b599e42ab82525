//! The region with its whole past, which stale reads answer from and the checks look into.

use std::collections::BTreeMap;

use super::write::Write;
use crate::sim::{Answer, Cluster, Group, Interface, Region, Rule};

/// How many changes the region has been through.
pub type Version = usize;

pub struct Timeline {
    now: Region,
    /// For each change, what it replaced. Whole copies would cost more than all the passes do.
    undo: Vec<Undo>,
}

enum Undo {
    Groups(Vec<Group>),
    Interface(Interface),
    All(Box<Region>),
}

impl Timeline {
    pub fn new(now: Region) -> Self {
        Self { now, undo: Vec::new() }
    }

    pub fn now(&self) -> &Region {
        &self.now
    }

    pub fn version(&self) -> Version {
        self.undo.len()
    }

    pub fn change<T>(&mut self, change: impl FnOnce(&mut Region) -> T) -> T {
        let before = self.now.clone();
        let result = change(&mut self.now);
        if self.now != before {
            self.undo.push(Undo::All(Box::new(before)));
        }
        result
    }

    /// Gives the rules that it made or revoked, and the id of a group that it made.
    pub fn apply(&mut self, write: &Write) -> Answer<(Vec<Rule>, String)> {
        let touched = |keep: &dyn Fn(&Group) -> bool| {
            Undo::Groups(self.now.groups.values().filter(|it| keep(it)).cloned().collect())
        };
        let undo = match write {
            Write::Authorize { group, .. }
            | Write::Revoke { group, .. }
            | Write::Strip { group, .. }
            | Write::Modify { group, .. }
            | Write::DeleteGroup(group) => touched(&|it| it.id == *group),
            Write::Claim { rules, .. } => {
                touched(&|it| it.rules.iter().any(|it| rules.contains(&it.id)))
            }
            Write::SetGroups { interface, .. } if self.now.interfaces.contains_key(interface) => {
                Undo::Interface(self.now.interfaces[interface].clone())
            }
            _ => Undo::All(Box::new(self.now.clone())),
        };
        let result = write.apply(&mut self.now)?;
        self.undo.push(undo);
        Ok(result)
    }

    pub fn at(&self, version: Version) -> Region {
        let mut region = self.now.clone();
        for later in (version..self.version()).rev() {
            self.step_back(&mut region, later);
        }
        region
    }

    /// Turns the region as it was at `version + 1` into that at `version`.
    fn step_back(&self, region: &mut Region, version: Version) {
        match &self.undo[version] {
            Undo::Groups(groups) => {
                region.groups.extend(groups.iter().map(|it| (it.id.clone(), it.clone())));
            }
            Undo::Interface(it) => drop(region.interfaces.insert(it.id.clone(), it.clone())),
            Undo::All(all) => region.clone_from(all),
        }
    }

    /// Every state that EKS has been in.
    pub fn eks_states(&self) -> Vec<&BTreeMap<String, Cluster>> {
        let mut states = vec![&self.now.clusters];
        for undo in self.undo.iter().rev() {
            if let Undo::All(all) = undo {
                states.push(&all.clusters);
            }
        }
        states.dedup();
        states
    }
}
