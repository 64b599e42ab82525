//! Tracks the rules that each security group has once every task has run, and turns them into
//! drafts.

use std::collections::BTreeMap;

use super::rule_lists;
use crate::import::FileOptions;
use crate::import::collector::Collector;
use crate::import::draft::{self, Draft, Peer};
use crate::import::messages::{Topic, finding};
use crate::import::other_groups::GroupNames;
use crate::import::rule::{self, Context};
use crate::import::value::{Evaluated, Kind, Problem, Value};
use crate::model::{Direction, Origin, Protocol, Tags, tag};

#[derive(Default)]
pub struct Groups {
    /// The groups, in the order in which the input first mentions them.
    all: Vec<Group>,
    index_by_key: BTreeMap<String, usize>,
    /// Whether the input has a task that creates a node group.
    pub describes_nodes: bool,
}

struct Group {
    names: GroupNames,
    tags: Tags,
    lists: Vec<RuleList>,
    uncertain: Vec<Uncertain>,
}

/// Rules that a group may or may not end up with. That is an error only if nodes may carry it.
struct Uncertain {
    what: String,
    problem: Problem,
    lists: Vec<RuleList>,
    /// The tags that the same task would give the group.
    tags: Option<Value>,
}

pub struct RuleList {
    pub rules: Value,
    pub direction: Direction,
    pub note: Option<String>,
}

impl Groups {
    fn entry(&mut self, key: &str, label: &str) -> &mut Group {
        let index = *self.index_by_key.entry(key.into()).or_insert(self.all.len());
        if index == self.all.len() {
            let names = GroupNames { label: label.into(), name: None, address: None };
            self.all.push(Group {
                names,
                tags: Tags::default(),
                lists: Vec::new(),
                uncertain: Vec::new(),
            });
        }
        &mut self.all[index]
    }

    /// Records a group's name and tags. Messages use `label` if `arguments` give no name.
    pub fn add(&mut self, key: &str, arguments: &Value, label: &str) {
        let group = self.entry(key, label);
        group.set_name(arguments);
        if arguments.get("tags").is_some() {
            group.tags = arguments.tags().collect();
        }
    }

    pub fn add_rules(&mut self, key: &str, list: RuleList) {
        self.entry(key, key).lists.push(list);
    }

    /// Records a task that may not run, or whose arguments cannot be read.
    pub fn add_uncertain_task(
        &mut self,
        key: &str,
        arguments: &Value,
        what: &str,
        problem: Problem,
    ) {
        let group = self.entry(key, key);
        group.set_name(arguments);
        let (lists, tags) = (rule_lists(arguments).collect(), arguments.get("tags").cloned());
        group.uncertain.push(Uncertain { what: what.into(), problem, lists, tags });
    }

    /// Drops the earlier rules of a group, because the task at `by` removes the rules that it does
    /// not list. If it is not certain to, those rules become uncertain.
    pub fn purge(
        &mut self,
        key: &str,
        direction: Direction,
        by: &Origin,
        is_certain: bool,
        collector: &mut Collector,
    ) {
        let Some(&index) = self.index_by_key.get(key) else { return };
        let Group { names, lists, uncertain, .. } = &mut self.all[index];
        for list in lists.extract_if(.., |list| list.direction == direction) {
            let what = format!("this list of {direction} rules of `{}`", names.label);
            if is_certain {
                let message = format!(
                    "{}: {what} is not imported, because the task at {by} replaces it",
                    list.rules.at
                );
                collector.report(Topic::Skipped, finding(message));
            } else {
                let problem =
                    Problem::unresolved(&list.rules.at, format!("the task at {by} may purge it"));
                uncertain.push(Uncertain { what, problem, lists: vec![list], tags: None });
            }
        }
    }

    pub fn into_drafts(self, options: &FileOptions, collector: &mut Collector) {
        let node_group_by_name: BTreeMap<_, _> = self
            .all
            .iter()
            .filter_map(|group| {
                Some((group.names.name.as_deref()?, options.tagged_node_group(&group.tags)?))
            })
            .collect();
        let is_tagged_for_nodes = |group: &Group| {
            options.tagged_node_group(&group.tags).is_some()
                || group.tags.get(tag::CLUSTER).is_some()
        };
        let describes_nodes = self.describes_nodes || self.all.iter().any(is_tagged_for_nodes);
        let with_rules: Vec<_> = self
            .all
            .iter()
            .filter(|group| !group.lists.is_empty() || !group.uncertain.is_empty())
            .collect();
        let is_only_group = !describes_nodes && with_rules.len() == 1;

        let mut drafts = Vec::new();
        for group in with_rules {
            let is_imported = is_tagged_for_nodes(group)
                || options.accepts_group(&group.names, is_only_group, collector);
            for (list, rule) in each_rule(&group.lists) {
                if collector.is_over_limit() {
                    return;
                }
                if is_imported || rule.get("node_group").is_some() {
                    drafts.extend(group.import_rule(list, rule, options, collector));
                } else {
                    collector.skip_rule(&group.names, rule);
                    group.warn_if_open(list, rule, collector);
                    group.suggest_rule(list, rule, &node_group_by_name, collector);
                }
            }
            for uncertain in &group.uncertain {
                group.report_uncertain(uncertain, is_imported, options, collector);
            }
        }
        collector.drafts.extend(draft::join_node_groups(drafts));
    }
}

fn each_rule(lists: &[RuleList]) -> impl Iterator<Item = (&RuleList, &Value)> {
    lists.iter().flat_map(|list| list.rules.leaves().into_iter().map(move |rule| (list, rule)))
}

impl Group {
    fn set_name(&mut self, arguments: &Value) {
        if let Some(name) = arguments.get_text("name") {
            self.names = GroupNames { label: name.clone(), name: Some(name), address: None };
        }
    }

    /// What messages call a rule of `list`.
    fn describe(&self, list: &RuleList) -> String {
        format!("an {} rule of `{}`", list.direction, self.names.label)
    }

    fn warn_if_open(&self, list: &RuleList, rule: &Value, collector: &mut Collector) {
        rule::warn_if_open(
            &split_lists(rule),
            &self.describe(list),
            Some(list.direction),
            collector,
        );
    }

    /// Suggests a skipped rule, if it admits the security group of a node group.
    fn suggest_rule(
        &self,
        list: &RuleList,
        rule: &Value,
        node_group_by_name: &BTreeMap<&str, &str>,
        collector: &mut Collector,
    ) {
        let what = self.describe(list);
        let Some(mut draft) = rule::read_quietly(&split_lists(rule), &context(&what, list)) else {
            return;
        };
        let as_node_group = |peer: &Peer| match peer {
            Peer::GroupName(name) => {
                Some(Peer::NodeGroup((*node_group_by_name.get(name.as_str())?).into()))
            }
            _ => None,
        };
        draft.body.peers = draft.body.peers.iter().filter_map(as_node_group).collect();
        collector.suggest(&self.names, draft);
    }

    /// Reports an error if the rules might have been imported, and otherwise skips them.
    fn report_uncertain(
        &self,
        uncertain: &Uncertain,
        is_imported: bool,
        options: &FileOptions,
        collector: &mut Collector,
    ) {
        let may_be_for_nodes = is_imported
            || self.names.name.is_none()
            || uncertain.tags.as_ref().is_some_and(|tags| options.may_be_tagged_for_nodes(tags))
            || each_rule(&uncertain.lists).any(|(_, rule)| rule.get("node_group").is_some());
        if may_be_for_nodes {
            collector.leave_out(&uncertain.what, &uncertain.problem);
        }
        for (list, rule) in each_rule(&uncertain.lists) {
            if collector.is_over_limit() {
                return;
            }
            if !may_be_for_nodes {
                collector.skip_rule(&self.names, rule);
            }
            self.warn_if_open(list, rule, collector);
        }
    }

    fn import_rule(
        &self,
        list: &RuleList,
        rule: &Value,
        options: &FileOptions,
        collector: &mut Collector,
    ) -> Option<Draft> {
        let mut draft =
            rule::read(&split_lists(rule), &context(&self.describe(list), list), collector)?;
        if let Some(name) = &self.names.name
            && draft.body.peers.remove(&Peer::GroupName(name.clone()))
        {
            draft.body.peers.insert(Peer::SameGroup);
        }
        match options.tagged_node_group(&self.tags) {
            _ if !draft.body.node_groups.is_empty() => {}
            Some(node_group) => draft.add_node_group(node_group),
            None => options.assume_node_groups(&mut draft, &format!("`{}`", self.names.label)),
        }
        draft.notes.extend(list.note.clone());
        collector.count_draft(&draft);
        Some(draft)
    }
}

fn context<'a>(what: &'a str, list: &RuleList) -> Context<'a> {
    Context {
        what,
        direction: Some(list.direction),
        protocol: Some(Protocol::TCP),
        is_resource: false,
        group: &peer_group,
    }
}

/// Ansible writes another account's group as `ACCOUNT/ID/NAME`, and nodegate as `ACCOUNT/ID`.
fn peer_group(id: &Value) -> Evaluated<Peer> {
    Ok(Peer::GroupId(id.text()?.trim().split('/').take(2).collect::<Vec<_>>().join("/")))
}

/// Ansible accepts comma-separated text wherever it expects a list.
fn split_lists(rule: &Value) -> Value {
    let Ok(map) = rule.map() else { return rule.clone() };
    let split = |key: &str, value: &Value| match &value.kind {
        Kind::Text(text) if text.contains(',') && !key.ends_with("desc") => {
            Value::of_list(&value.at, text.split(',').map(|part| Value::of_text(&value.at, part)))
        }
        _ => value.clone(),
    };
    Value::of_map(
        &rule.at,
        map.iter().map(|(key, value)| (key.clone(), split(key, value))).collect(),
    )
}
