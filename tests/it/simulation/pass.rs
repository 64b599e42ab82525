//! What one pass was asked to do, was shown and has done: all that the checks know of it.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use nodegate::model::{Code, Finding};

use super::cloud::plain_permission;
use super::declared::Declared;
use super::history::Command;
use super::timeline::Version;
use super::write::Write;
use crate::sim::kubernetes::{Kubernetes, Objects};
use crate::sim::{Group, Instance, Interface, NodeGroup, Rule};

#[expect(clippy::struct_excessive_bools, reason = "each is a separate fact about the pass")]
pub struct Pass {
    /// For `grant`, its one rule is the grant.
    pub declared: Rc<Declared>,
    pub command: Command,
    pub force: bool,
    /// The holds whose approval ids it was given.
    pub approved: Vec<Finding>,
    /// It may know of EKS from earlier passes.
    pub is_a_daemons: bool,
    pub started: Version,
    /// On the simulation's clock.
    pub started_at: u64,

    /// Each whole listing, in order, and whether it was true.
    pub shown: Vec<(Shown, bool)>,
    pub was_lied_to: bool,
    pub has_had_a_failure: bool,
    /// Each cluster and resource for which a request to Kubernetes failed.
    pub unread: BTreeSet<(String, &'static str)>,
    pub writes: Vec<Attempt>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Shown {
    /// Of this cluster.
    NodeGroups(String, BTreeMap<String, NodeGroup>),
    Groups(BTreeMap<String, Group>),
    /// By group.
    Rules(BTreeMap<String, Vec<Rule>>),
    Machines(BTreeMap<String, (Instance, Vec<Interface>)>),
    Clusters(Vec<String>),
    /// Of this prefix list.
    Entries(String, Vec<String>),
    /// Of this cluster and resource.
    Objects(String, &'static str, Objects),
}

#[derive(Clone)]
pub struct Attempt {
    pub write: Write,
    /// The rules that it made or revoked, if it took effect.
    pub applied: Option<Vec<Rule>>,
    /// The error code that the pass got, if any.
    pub error: Option<String>,
    /// The pass cannot know from the reply whether it took effect.
    pub in_doubt: bool,
}

impl Pass {
    pub fn note(&mut self, shown: Shown, is_true: bool) {
        self.shown.push((shown, is_true));
    }

    /// Corrects the cluster's last listing of node groups with the description of one.
    pub fn note_node_group(
        &mut self,
        cluster: &str,
        name: &str,
        found: Option<&NodeGroup>,
        is_true: bool,
    ) {
        for (shown, was_true) in self.shown.iter_mut().rev() {
            if let Shown::NodeGroups(of, node_groups) = shown
                && of == cluster
            {
                node_groups.remove(name);
                node_groups.extend(found.map(|node_group| (name.into(), node_group.clone())));
                *was_true &= is_true;
                return;
            }
        }
    }

    /// A read of one namespace leaves what earlier reads showed of the others.
    pub fn note_objects(
        &mut self,
        (cluster, resource, namespace): (&str, &'static str, Option<&str>),
        now: &Kubernetes,
    ) {
        let mut objects = now.objects_of(resource).unwrap_or_default();
        let earlier = self.shown.iter().rev().find_map(|(shown, _)| match shown {
            Shown::Objects(of, kind, objects) if of == cluster && *kind == resource => {
                Some(objects)
            }
            _ => None,
        });
        if let Some((earlier, namespace)) = earlier.zip(namespace) {
            let is_read = |key: &String| key.split('/').next() == Some(namespace);
            let kept = earlier.iter().filter(|(key, _)| !is_read(key));
            let read = objects.iter().filter(|(key, _)| is_read(key));
            objects =
                Arc::new(kept.chain(read).map(|(key, it)| (key.clone(), it.clone())).collect());
        }
        self.note(Shown::Objects(cluster.into(), resource, objects), true);
    }

    /// A cluster that a listing lacks can still be found by its attached groups.
    pub fn note_cluster(&mut self, name: &str) {
        for (shown, _) in &mut self.shown {
            if let Shown::Clusters(names) = shown
                && !names.iter().any(|it| it == name)
            {
                names.push(name.into());
            }
        }
    }

    /// The last listing was by id. With clusters that are read side by side, it may have completed the false
    /// listing of the VPC, and not the one that came just before it.
    pub fn complete_false_listing(&mut self, ids: &[String]) {
        let mut found = self.last_groups();
        found.retain(|id, _| ids.contains(id));
        let position = self.shown.iter().position(|it| matches!(it, (Shown::Groups(_), false)));
        if let Some(position) = position
            && let (Shown::Groups(mut groups), _) = self.shown[position].clone()
        {
            groups.extend(found);
            self.shown.insert(position + 1, (Shown::Groups(groups), false));
        }
    }

    pub fn last_groups(&self) -> BTreeMap<String, Group> {
        let groups = self.shown.iter().rev().find_map(|(shown, _)| match shown {
            Shown::Groups(groups) => Some(groups.clone()),
            _ => None,
        });
        groups.unwrap_or_default()
    }

    pub fn has_listed_rules(&self) -> bool {
        self.shown.iter().any(|(shown, _)| matches!(shown, Shown::Rules(_)))
    }

    /// How many listings have had the group's rules.
    pub fn reads_of(&self, group: &str) -> usize {
        self.shown
            .iter()
            .filter(|(shown, _)| matches!(shown, Shown::Rules(rules) if rules.contains_key(group)))
            .count()
    }

    /// The approved holds of one kind that listed this rule.
    pub fn approvals_of<'a>(
        &'a self,
        code: Code,
        rule: &'a Rule,
    ) -> impl Iterator<Item = &'a Finding> {
        self.approved.iter().filter(move |hold| {
            hold.code == code
                && hold.permissions.iter().any(|held| {
                    held.rule_id.as_ref().is_some_and(|id| id.as_str() == rule.id)
                        && plain_permission(&held.permission) == rule.permission
                })
        })
    }

    pub fn may_pass(&self, guard: Code, rule: &Rule) -> bool {
        self.force || self.approvals_of(guard, rule).next().is_some()
    }
}
