//! Turns rule resources, and the inline blocks of security groups, into drafts.

use std::collections::BTreeSet;

use super::groups::{Groups, Placement, id_of};
use super::resource::{Resource, rule_kind};
use crate::import::FileOptions;
use crate::import::collector::Collector;
use crate::import::draft::{self, Draft, Peer};
use crate::import::rule::{self, Context};
use crate::import::value::{Kind, Value};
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
        drafts: Vec::new(),
        seen: BTreeSet::new(),
        is_only_group: !groups.describes_nodes && groups_with_rules(resources).len() == 1,
    };
    for resource in resources {
        if let Some(direction) = rule_kind(&resource.kind)
            && !reader.collector.is_over_limit()
        {
            reader.standalone(resource, direction);
        }
    }
    for resource in resources {
        reader.inline(resource);
    }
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

struct Reader<'a> {
    groups: &'a Groups,
    options: &'a FileOptions<'a>,
    collector: &'a mut Collector,
    drafts: Vec<Draft>,
    /// The permissions that have a rule resource of their own, by group. A state repeats them as
    /// inline blocks.
    seen: BTreeSet<(String, Direction, BTreeSet<Traffic>, Peer)>,
    /// The source describes no nodes, and has rules for only one group.
    is_only_group: bool,
}

impl Reader<'_> {
    fn standalone(&mut self, resource: &Resource, direction: Option<Direction>) {
        if resource.exists {
            let instances = self.collector.resources.entry(resource.declaration()).or_default();
            instances.insert(resource.address.clone());
        }
        let what = format!("`{}`", resource.address);
        let group = group_of(resource);
        let Some((mut draft, placement)) =
            self.rule(&resource.values, &resource.name, &what, direction, &group)
        else {
            return;
        };
        let body = &draft.body;
        let key = |peer: &Peer| (group.clone(), body.direction, body.traffic.clone(), peer.clone());
        self.seen.extend(body.peers.iter().map(key));

        if matches!(placement, Placement::InPlace | Placement::OnClusterGroup) {
            draft.instances.insert(resource.address.clone());
        }
        self.drafts.push(draft);
    }

    /// A state lists here every rule that the group had when it was refreshed, whoever made it.
    fn inline(&mut self, resource: &Resource) {
        let group = resource.id("id");
        for (direction, block) in inline_blocks(resource) {
            if self.collector.is_over_limit() {
                return;
            }
            let what = format!("an {direction} block of `{}`", resource.address);
            let description = block.get_text("description").unwrap_or_default();
            if let Some(maintainer) = Maintainer::by_description(&description) {
                self.collector.warn(&block.at, format!("{what} is left to the {maintainer}"));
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
                "Inline in `{}`, where Terraform removes every rule that is not: delete its \
                     inline blocks once nodegate has adopted this.",
                resource.address
            ));
            self.drafts.push(draft);
        }
    }

    fn rule(
        &mut self,
        values: &Value,
        name: &str,
        what: &str,
        direction: Option<Direction>,
        group: &str,
    ) -> Option<(Draft, Placement)> {
        let mut scope = Draft::new(String::new(), Direction::Ingress);
        let mut placement = self.groups.place(group, self.options, &mut scope);
        if placement == Placement::NotShownOnNodes {
            let names = self.groups.names(group);
            let is_only_group = self.is_only_group && !self.groups.is_on_control_plane(group);
            if !self.options.accepts_group(&names, is_only_group, self.collector) {
                self.collector.skip_rule(&names, values);
                let peer = |id: &Value| self.groups.peer_on_other_group(id);
                let context =
                    Context { what, direction, protocol: None, is_resource: true, group: &peer };
                let draft = rule::read(values, &context, &mut Collector::default())?;
                self.collector.suggest(&names, Draft { name: name.into(), ..draft });
                return None;
            }
            self.options.assume_node_groups(
                &mut scope,
                &format!("`{}`", names.name.unwrap_or(names.label)),
            );
            placement = Placement::InPlace;
        }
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
            let peer = named(&Value::new(&values.at, kind));
            draft
                .body
                .peers
                .insert(peer.map_err(|problem| self.collector.leave_out(what, &problem)).ok()?);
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
            draft
                .notes
                .insert(format!("Assumed `{glob}` for a node group that is named by a prefix."));
        }
        self.collector.count_draft(&draft);
        Some((draft, placement))
    }
}
