//! Tracks the rules that each security group has once every task has run, and turns them into
//! drafts.

use std::collections::BTreeMap;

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
    /// A task that was left out may give it rules.
    is_unread: bool,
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
                is_unread: false,
            });
        }
        &mut self.all[index]
    }

    /// Records a group's name and tags. Messages use `label` if `arguments` give no name.
    pub fn add(&mut self, key: &str, arguments: &Value, label: &str) {
        let group = self.entry(key, label);
        if let Some(name) = arguments.get_text("name") {
            group.names = GroupNames { label: name.clone(), name: Some(name), address: None };
        }
        if arguments.get("tags").is_some() {
            group.tags = arguments.tags().collect();
        }
    }

    pub fn add_rules(&mut self, key: &str, list: RuleList) {
        self.entry(key, key).lists.push(list);
    }

    pub fn note_unread(&mut self, key: &str) {
        self.entry(key, key).is_unread = true;
    }

    /// A task removes the rules that it does not list. If it only may, they are not imported either.
    pub fn purge(
        &mut self,
        key: &str,
        direction: Direction,
        by: &Origin,
        is_certain: bool,
        collector: &mut Collector,
    ) {
        let Some(&index) = self.index_by_key.get(key) else { return };
        let Group { names, lists, .. } = &mut self.all[index];
        for list in lists.extract_if(.., |list| list.direction == direction) {
            let what = format!("this list of {direction} rules of `{}`", names.label);
            if is_certain {
                let message = format!(
                    "{}: {what} is not imported, because the task at {by} replaces it",
                    list.rules.at
                );
                collector.report(Topic::Skipped, finding(message));
            } else {
                collector.leave_out(
                    what,
                    &Problem::unresolved(&list.rules.at, format!("the task at {by} may purge it")),
                );
            }
        }
    }

    pub fn into_drafts(self, options: &FileOptions, collector: &mut Collector) {
        let node_groups = self.all.iter().filter_map(|group| {
            Some((group.names.name.as_deref()?, options.tagged_node_group(&group.tags)?))
        });
        let node_groups: BTreeMap<_, _> = node_groups.collect();
        let is_tagged_for_nodes = |group: &Group| {
            options.tagged_node_group(&group.tags).is_some()
                || group.tags.get(tag::CLUSTER).is_some()
        };
        let describes_nodes = self.describes_nodes || self.all.iter().any(is_tagged_for_nodes);
        let is_only_group = !describes_nodes
            && self.all.iter().filter(|group| group.is_unread || !group.lists.is_empty()).count()
                == 1;

        let mut drafts = Vec::new();
        for group in self.all.iter().filter(|group| !group.lists.is_empty()) {
            let is_imported = is_tagged_for_nodes(group)
                || options.accepts_group(&group.names, is_only_group, collector);
            for (list, rule) in group
                .lists
                .iter()
                .flat_map(|list| list.rules.leaves().into_iter().map(move |rule| (list, rule)))
            {
                if collector.is_over_limit() {
                    return;
                }
                if is_imported || rule.get("node_group").is_some() {
                    drafts.extend(group.import_rule(list, rule, options, collector));
                    continue;
                }
                collector.skip_rule(&group.names, rule);
                let (what, rule) = (group.describe(list), split_lists(rule));
                rule::warn_if_open(&rule, &what, Some(list.direction), collector);
                if let Some(mut draft) = rule::read_quietly(&rule, &context(&what, list)) {
                    let as_node_group = |peer: &Peer| match peer {
                        Peer::GroupName(name) => {
                            Some(Peer::NodeGroup((*node_groups.get(name.as_str())?).into()))
                        }
                        _ => None,
                    };
                    draft.body.peers = draft.body.peers.iter().filter_map(as_node_group).collect();
                    collector.suggest(&group.names, draft);
                }
            }
        }
        collector.drafts.extend(draft::join_node_groups(drafts));
    }
}

impl Group {
    /// What messages call a rule of `list`.
    fn describe(&self, list: &RuleList) -> String {
        format!("an {} rule of `{}`", list.direction, self.names.label)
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
