//! Rule resources and inline blocks, as drafts.

use std::collections::BTreeSet;

use super::groups::{Groups, Placed, id_of};
use super::resource::{Resource, rule_kind};
use crate::import::Assumed;
use crate::import::draft::{self, Draft, Harvest, Peer};
use crate::import::rule::{self, Context};
use crate::import::value::{Kind, Value};
use crate::model::{Direction, Traffic};
use crate::topology::Maintainer;

pub fn read_resources(
    resources: &[Resource],
    groups: &Groups,
    assumed: &Assumed,
    harvest: &mut Harvest,
) {
    harvest.clusters.extend(groups.clusters.iter().cloned());
    let mut reader = Reader {
        groups,
        assumed,
        harvest,
        drafts: Vec::new(),
        seen: BTreeSet::new(),
        is_sole: !groups.describes_nodes && holders(resources).len() == 1,
    };
    for resource in resources {
        if let Some(direction) = rule_kind(&resource.kind).filter(|_| !reader.harvest.is_full()) {
            reader.standalone(resource, direction);
        }
    }
    for resource in resources.iter().filter(|resource| resource.kind == "aws_security_group") {
        reader.inline(resource);
    }
    let drafts = draft::join(reader.drafts, |body| &mut body.peers, |draft| draft.name.clone());
    let drafts = draft::join(drafts, |body| &mut body.traffic, |draft| draft.name.clone());
    harvest.drafts.extend(draft::join_node_groups(drafts));
}

/// The group of a rule resource. Rules whose group is unknown for one cause are taken to share it.
fn holder(rule: &Resource) -> String {
    match rule.values.get("security_group_id").map(id_of) {
        Some(Ok(id)) => id,
        Some(Err(problem)) if problem.why.starts_with("`var.") => {
            problem.why.split('`').nth(1).unwrap_or_default().into()
        }
        _ => format!("the group of {}", rule.declaration()),
    }
}

fn holders(resources: &[Resource]) -> BTreeSet<String> {
    let has_blocks = |it: &Resource| {
        Direction::BOTH
            .iter()
            .filter_map(|key| it.values.get(&key.to_string()))
            .any(|it| !it.leaves().is_empty())
    };
    let of = |it: &Resource| match rule_kind(&it.kind) {
        Some(_) => Some(holder(it)),
        None => (it.kind == "aws_security_group" && has_blocks(it)).then(|| it.id("id")),
    };
    resources.iter().filter_map(of).collect()
}

struct Reader<'a> {
    groups: &'a Groups,
    assumed: &'a Assumed<'a>,
    harvest: &'a mut Harvest,
    drafts: Vec<Draft>,
    /// The permissions that have a resource to themselves, by group.
    seen: BTreeSet<(String, Direction, BTreeSet<Traffic>, Peer)>,
    /// The source describes no nodes, and has rules for only one group.
    is_sole: bool,
}

impl Reader<'_> {
    fn standalone(&mut self, resource: &Resource, direction: Option<Direction>) {
        if resource.exists {
            let instances = self.harvest.resources.entry(resource.declaration()).or_default();
            instances.insert(resource.address.clone());
        }
        let what = format!("`{}`", resource.address);
        let group = holder(resource);
        let Some((mut draft, placed)) =
            self.rule(&resource.values, &resource.name, &what, direction, &group)
        else {
            return;
        };
        let body = &draft.body;
        let key = |peer: &Peer| (group.clone(), body.direction, body.traffic.clone(), peer.clone());
        self.seen.extend(body.peers.iter().map(key));

        if matches!(placed, Placed::InPlace | Placed::OnClusterGroup) {
            draft.instances.insert(resource.address.clone());
        }
        self.drafts.push(draft);
    }

    /// A state lists here every rule that the group had when it was refreshed, whoever made it.
    fn inline(&mut self, resource: &Resource) {
        let group = resource.id("id");
        for direction in Direction::BOTH {
            let blocks = resource.values.get(&direction.to_string()).map(Value::leaves);
            for block in blocks.unwrap_or_default() {
                if self.harvest.is_full() {
                    return;
                }
                let what = format!("an {direction} block of `{}`", resource.address);
                let description = block.get_text("description").unwrap_or_default();
                if let Some(maintainer) = Maintainer::by_description(&description) {
                    self.harvest.warn(&block.at, format!("{what} is left to the {maintainer}"));
                    continue;
                }
                let Some((mut draft, _)) = self.rule(block, "", &what, Some(direction), &group)
                else {
                    continue;
                };
                let body = &mut draft.body;
                let had_peers = !body.peers.is_empty();
                body.peers.retain(|peer| {
                    !self.seen.contains(&(
                        group.clone(),
                        direction,
                        body.traffic.clone(),
                        peer.clone(),
                    ))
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
    }

    fn rule(
        &mut self,
        values: &Value,
        name: &str,
        what: &str,
        direction: Option<Direction>,
        group: &str,
    ) -> Option<(Draft, Placed)> {
        let mut place = Draft::new(String::new(), Direction::Ingress);
        let mut placed = self.groups.place(group, self.assumed, &mut place);
        if placed == Placed::Unproven {
            let names = self.groups.names(group);
            let is_sole = self.is_sole && !self.groups.is_the_control_planes(group);
            if !self.assumed.takes(&names, is_sole, self.harvest) {
                self.harvest.pass_over(&names, values);
                let peer = |id: &Value| self.groups.nodes_behind(id);
                let context =
                    Context { what, direction, protocol: None, is_resource: true, group: &peer };
                let draft = rule::read(values, &context, &mut Harvest::default())?;
                self.harvest.offer(&names, Draft { name: name.into(), ..draft });
                return None;
            }
            self.assumed.apply(&mut place, &format!("`{}`", names.name.unwrap_or(names.label)));
            placed = Placed::InPlace;
        }
        let named = |id: &Value| self.groups.peer(id, self.groups.cluster_of(group));
        let peer = |id: &Value| if id_of(id)? == group { Ok(Peer::Holder) } else { named(id) };
        let context = Context { what, direction, protocol: None, is_resource: true, group: &peer };
        let mut draft = rule::read(values, &context, self.harvest)?;
        // On another group, `self` would be another peer.
        if placed == Placed::Copied && draft.body.peers.remove(&Peer::Holder) {
            let kind = if group.contains('.') {
                Kind::Reference(group.into())
            } else {
                Kind::Text(group.into())
            };
            let peer = named(&Value::new(&values.at, kind));
            draft
                .body
                .peers
                .insert(peer.map_err(|problem| self.harvest.leave_out(what, &problem)).ok()?);
        }
        draft.name = name.into();
        draft.body.node_groups = place.body.node_groups;
        draft.body.clusters = place.body.clusters;
        draft.body.extra = place.body.extra;
        draft.notes.extend(place.notes);
        if placed == Placed::OnClusterGroup {
            draft.put_on_cluster_group();
        }
        let peers = draft.body.peers.iter();
        let peers = peers
            .filter_map(|peer| if let Peer::NodeGroup(name) = peer { Some(name) } else { None });
        for glob in
            peers.chain(&draft.body.node_groups).filter(|name| self.groups.is_by_prefix(name))
        {
            draft
                .notes
                .insert(format!("Assumed `{glob}` for a node group that is named by a prefix."));
        }
        self.harvest.weigh(&draft);
        Some((draft, placed))
    }
}
