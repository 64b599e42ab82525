//! Turns rule resources, and the inline blocks of security groups, into drafts.

use std::collections::BTreeSet;

use super::built_in::BuiltInRules;
use super::groups::{Groups, Placement, id_of};
use super::resource::{Resource, rule_kind};
use crate::import::FileOptions;
use crate::import::collector::Collector;
use crate::import::draft::{self, Body, Draft, Peer};
use crate::import::messages::{Topic, finding};
use crate::import::rule::{self, Context};
use crate::import::value::{Kind, Problem, Value};
use crate::model::{Direction, Traffic};
use crate::topology::Maintainer;

pub fn read_resources(
    resources: &[Resource],
    groups: &Groups,
    options: &FileOptions,
    collector: &mut Collector,
) {
    collector.clusters.extend(groups.clusters.iter().cloned());
    let mut reader = Reader {
        groups,
        options,
        collector,
        built_in: BuiltInRules::new(resources),
        drafts: Vec::new(),
        seen: BTreeSet::new(),
        is_only_group: !groups.describes_nodes && groups_with_rules(resources).len() == 1,
    };
    for resource in resources {
        if reader.collector.is_over_limit() {
            break;
        }
        if let Some(problem) = &resource.unexpanded {
            reader.unexpanded(resource, problem);
        } else if let Some(direction) = rule_kind(&resource.kind) {
            reader.standalone(resource, direction);
        }
    }
    for resource in resources.iter().filter(|resource| resource.unexpanded.is_none()) {
        reader.inline(resource);
    }
    reader.built_in.report(reader.collector);
    let drafts = draft::join(reader.drafts, |body| &mut body.peers, |draft| draft.name.clone());
    let drafts = draft::join(drafts, |body| &mut body.traffic, |draft| draft.name.clone());
    collector.drafts.extend(draft::join_node_groups(drafts));
}

/// Identifies the group that a rule resource is on. Rules that take their group from the same unset
/// variable are on the same group.
fn group_of(rule: &Resource) -> String {
    match rule.values.get("security_group_id").map(id_of) {
        Some(Ok(id)) => id,
        Some(Err(problem)) if problem.why.starts_with("`var.") => {
            problem.why.split('`').nth(1).unwrap_or_default().into()
        }
        _ => format!("the group of {}", rule.declaration()),
    }
}

fn groups_with_rules(resources: &[Resource]) -> BTreeSet<String> {
    let mut groups = BTreeSet::new();
    for resource in resources {
        if rule_kind(&resource.kind).is_some() {
            groups.insert(group_of(resource));
        } else if !inline_blocks(resource).is_empty() {
            groups.insert(resource.id("id"));
        }
    }
    groups
}

/// The `ingress` and `egress` blocks of a resource, if it is a security group.
fn inline_blocks(resource: &Resource) -> Vec<(Direction, &Value)> {
    let mut blocks = Vec::new();
    for direction in Direction::BOTH {
        if resource.kind == "aws_security_group"
            && let Some(list) = resource.values.get(&direction.to_string())
        {
            blocks.extend(list.leaves().into_iter().map(|block| (direction, block)));
        }
    }
    blocks
}

type PermissionOnGroup = (String, Direction, BTreeSet<Traffic>, Peer);

fn permissions(group: &str, draft: &Draft) -> impl Iterator<Item = PermissionOnGroup> {
    let Body { direction, traffic, peers, .. } = &draft.body;
    peers.iter().map(move |peer| (group.to_owned(), *direction, traffic.clone(), peer.clone()))
}

/// Reads a rule on `group` only to compare it with others, so its peer groups stay ids.
fn read_with_ids(values: &Value, direction: Option<Direction>, group: &str) -> Option<Draft> {
    let peer = |id: &Value| {
        let id = id_of(id)?;
        Ok(if id == group { Peer::SameGroup } else { Peer::GroupId(id) })
    };
    let context = Context { what: "", direction, protocol: None, is_resource: true, group: &peer };
    rule::read_quietly(values, &context)
}

struct Reader<'a> {
    groups: &'a Groups,
    options: &'a FileOptions<'a>,
    collector: &'a mut Collector,
    built_in: BuiltInRules,
    drafts: Vec<Draft>,
    /// The permissions that have a rule resource of their own, which a state repeats as inline
    /// blocks. A peer group is recorded both by its id and as the peer that it is imported as.
    seen: BTreeSet<PermissionOnGroup>,
    /// The source describes no nodes, and has rules for only one group.
    is_only_group: bool,
}

impl Reader<'_> {
    fn standalone(&mut self, resource: &Resource, direction: Option<Direction>) {
        if resource.exists {
            let declared = self.collector.resources.entry(resource.declaration()).or_default();
            declared.instances.insert(resource.address.clone());
            declared.is_in_eks_module = self.built_in.is_in_eks_module(resource);
        }
        let what = format!("`{}`", resource.address);
        let group = group_of(resource);
        if let Some(draft) = read_with_ids(&resource.values, direction, &group) {
            self.seen.extend(permissions(&group, &draft));
        }
        if self.built_in.skip(resource, &resource.values, &group) {
            return;
        }
        let Some((mut draft, placement)) =
            self.rule(&resource.values, &resource.name, &what, direction, &group)
        else {
            return;
        };
        self.seen.extend(permissions(&group, &draft));
        if matches!(placement, Placement::InPlace | Placement::OnClusterGroup) {
            draft.instances.insert(resource.address.clone());
        }
        self.drafts.push(draft);
    }

    /// Reads the inline blocks of a security group. A state lists there every rule that the group
    /// had when it was last refreshed, whoever created the rule.
    fn inline(&mut self, resource: &Resource) {
        let group = resource.id("id");
        for (direction, block) in inline_blocks(resource) {
            if self.collector.is_over_limit() {
                return;
            }
            if self.repeats_rule_resources(block, direction, &group) {
                continue;
            }
            let what = format!("an {direction} block of `{}`", resource.address);
            if self.built_in.skip(resource, block, &group) {
                rule::warn_if_open(block, &what, Some(direction), self.collector);
                continue;
            }
            let description = block.get_text("description").unwrap_or_default();
            if let Some(maintainer) = Maintainer::by_description(&description) {
                let message = format!(
                    "{}: {what} is not imported, because the {maintainer} manages it",
                    block.at
                );
                self.collector.report(Topic::Skipped, finding(message));
                rule::warn_if_open(block, &what, Some(direction), self.collector);
                continue;
            }
            let Some((mut draft, _)) = self.rule(block, "", &what, Some(direction), &group) else {
                continue;
            };
            let body = &mut draft.body;
            let had_peers = !body.peers.is_empty();
            body.peers.retain(|peer| {
                !self.seen.contains(&(group.clone(), direction, body.traffic.clone(), peer.clone()))
            });
            if had_peers && body.peers.is_empty() {
                continue;
            }
            draft.notes.insert(format!(
                "This rule is inline in `{}`, and Terraform removes every rule that those blocks \
                 do not list. Delete the inline blocks once nodegate has adopted the rules.",
                resource.address
            ));
            self.drafts.push(draft);
        }
    }

    /// Reports a resource whose `count` or `for_each` is unknown. That is an error only if its
    /// rules might have been imported. Otherwise they are skipped, like any others on their group.
    fn unexpanded(&mut self, resource: &Resource, problem: &Problem) {
        let values = &resource.values;
        let (group, rules, may_be_on_nodes) = if let Some(direction) = rule_kind(&resource.kind) {
            let is_known = values.get("security_group_id").is_some_and(|id| id_of(id).is_ok());
            (group_of(resource), vec![(direction, values)], !is_known)
        } else {
            let blocks = inline_blocks(resource)
                .into_iter()
                .map(|(direction, block)| (Some(direction), block));
            let is_tagged =
                values.get("tags").is_some_and(|tags| self.options.may_be_tagged_for_nodes(tags));
            (
                resource.id("id"),
                blocks.collect(),
                is_tagged || self.groups.has_instance_on_nodes(&resource.address),
            )
        };
        let is_imported = self.place(&group).is_some();
        let what = format!("`{}`", resource.address);
        if is_imported || may_be_on_nodes {
            self.collector.leave_out(&what, problem);
        } else {
            for (_, rule) in &rules {
                self.collector.skip_rule(&self.groups.names(&group), rule);
            }
        }
        for (direction, rule) in rules {
            rule::warn_if_open(rule, &what, direction, self.collector);
        }
    }

    /// Says where the rules of `group` go. The draft holds only their selectors and notes. Returns
    /// `None` if the group's rules are skipped.
    fn place(&mut self, group: &str) -> Option<(Draft, Placement)> {
        let mut scope = Draft::new(String::new(), Direction::Ingress);
        let placement = self.groups.place(group, self.options, &mut scope);
        if placement != Placement::NotShownOnNodes {
            return Some((scope, placement));
        }
        let names = self.groups.names(group);
        let is_only_group = self.is_only_group && !self.groups.is_on_control_plane(group);
        if !self.options.accepts_group(&names, is_only_group, self.collector) {
            return None;
        }
        self.options
            .assume_node_groups(&mut scope, &format!("`{}`", names.name.unwrap_or(names.label)));
        Some((scope, Placement::InPlace))
    }

    /// Whether every permission of an inline block also has a resource of its own.
    fn repeats_rule_resources(&self, block: &Value, direction: Direction, group: &str) -> bool {
        let Some(draft) = read_with_ids(block, Some(direction), group) else { return false };
        !draft.body.peers.is_empty()
            && permissions(group, &draft).all(|permission| self.seen.contains(&permission))
    }

    /// Reads a rule on `group`, and says which nodes it is for. Returns `None` if the rule is
    /// skipped or cannot be read.
    fn rule(
        &mut self,
        values: &Value,
        name: &str,
        what: &str,
        direction: Option<Direction>,
        group: &str,
    ) -> Option<(Draft, Placement)> {
        let Some((scope, placement)) = self.place(group) else {
            let names = self.groups.names(group);
            self.collector.skip_rule(&names, values);
            rule::warn_if_open(values, what, direction, self.collector);
            let peer = |id: &Value| self.groups.peer_on_other_group(id);
            let context =
                Context { what, direction, protocol: None, is_resource: true, group: &peer };
            let draft = rule::read_quietly(values, &context)?;
            self.collector.suggest(&names, Draft { name: name.into(), ..draft });
            return None;
        };
        let named = |id: &Value| self.groups.peer(id, self.groups.cluster_of(group));
        let peer = |id: &Value| if id_of(id)? == group { Ok(Peer::SameGroup) } else { named(id) };
        let context = Context { what, direction, protocol: None, is_resource: true, group: &peer };
        let mut draft = rule::read(values, &context, self.collector)?;
        // On another group, `self` would be another peer.
        if placement == Placement::Copied && draft.body.peers.remove(&Peer::SameGroup) {
            let kind = if group.contains('.') {
                Kind::Reference(group.into())
            } else {
                Kind::Text(group.into())
            };
            match named(&Value::new(&values.at, kind)) {
                Ok(peer) => {
                    draft.body.peers.insert(peer);
                }
                Err(problem) => {
                    self.collector.leave_out(what, &problem);
                    return None;
                }
            }
        }
        draft.name = name.into();
        draft.body.node_groups = scope.body.node_groups;
        draft.body.clusters = scope.body.clusters;
        draft.body.extra = scope.body.extra;
        draft.notes.extend(scope.notes);
        if placement == Placement::OnClusterGroup {
            draft.put_on_cluster_group();
        }
        let peers = draft.body.peers.iter();
        let peers = peers
            .filter_map(|peer| if let Peer::NodeGroup(name) = peer { Some(name) } else { None });
        for glob in
            peers.chain(&draft.body.node_groups).filter(|name| self.groups.is_prefix_glob(name))
        {
            draft.notes.insert(format!(
                "Assumed the glob `{glob}`, because Terraform adds a suffix to that node \
                     group's name."
            ));
        }
        self.collector.count_draft(&draft);
        Some((draft, placement))
    }
}
