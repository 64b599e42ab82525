//! Reads one rule, whether its keys are Terraform's, Ansible's or nodegate's own.

use std::collections::BTreeSet;

use super::collector::Collector;
use super::draft::{ALL, Draft, Peer};
use super::value::{Evaluated, Problem, Value};
use super::yaml_text;
use crate::config::MAX_PERMISSIONS;
use crate::model::{Direction, Network, Protocol, Traffic};

/// What the surroundings of a rule say about it.
pub struct Context<'a> {
    /// How messages name the rule.
    pub what: &'a str,
    /// The direction of a rule that has no `type`.
    pub direction: Option<Direction>,
    /// The protocol of a rule that names none.
    pub protocol: Option<Protocol>,
    /// Whether unknown keys are ignored, as a Terraform resource has many that are not part of its
    /// rule. Otherwise they are copied, and the configuration parser accepts or refuses them.
    pub is_resource: bool,
    /// Turns a security group's id, or a reference to one, into a peer.
    pub group: &'a dyn Fn(&Value) -> Evaluated<Peer>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Field {
    Type,
    Protocol,
    From,
    To,
    Ports,
    Network,
    PrefixList,
    Group,
    GroupName,
    NodeGroup,
    SameGroup,
    ClusterGroup,
    Description,
}

impl Field {
    fn named(key: &str) -> Option<Self> {
        Some(match key {
            "type" => Self::Type,
            "protocol" | "ip_protocol" | "proto" => Self::Protocol,
            "from_port" | "icmp_type" => Self::From,
            "to_port" | "icmp_code" => Self::To,
            "ports" => Self::Ports,
            "cidr_blocks" | "ipv6_cidr_blocks" | "cidr_ipv4" | "cidr_ipv6" | "cidr_ip" => {
                Self::Network
            }
            "prefix_list_ids" | "prefix_list_id" | "ip_prefix" => Self::PrefixList,
            "source_security_group_id"
            | "referenced_security_group_id"
            | "security_groups"
            | "group_id" => Self::Group,
            "source_security_group_name" | "group_name" => Self::GroupName,
            "source_node_group" => Self::NodeGroup,
            "self" => Self::SameGroup,
            "source_cluster_security_group" => Self::ClusterGroup,
            "description" | "rule_desc" => Self::Description,
            _ => return None,
        })
    }
}

/// Whether a value looks like a rule. `ports` and `group_name` are common in other data too, so
/// they only count together.
pub fn is_rule(value: &Value) -> bool {
    let Ok(map) = value.map() else { return false };
    let is_typical = |key: &str| {
        key == "proto"
            || matches!(Field::named(key), Some(Field::From | Field::Network | Field::PrefixList))
    };
    let has_peer_group = map.contains_key("group_id") || map.contains_key("group_name");
    map.keys().any(|key| is_typical(key)) || (map.contains_key("ports") && has_peer_group)
}

/// Reads a rule. If any part of it cannot be read, this reports each such part and returns `None`.
pub fn read(rule: &Value, context: &Context, collector: &mut Collector) -> Option<Draft> {
    let mut reader = Reader { rule, context, problems: Vec::new() };
    let draft = reader.draft(collector);
    for problem in &reader.problems {
        if !collector.is_over_limit() {
            collector.leave_out(context.what, problem);
        }
    }
    if reader.problems.is_empty() {
        return draft;
    }
    warn_if_open(rule, context.what, context.direction, collector);
    None
}

/// Reads a rule that is not being imported, so its problems are not reported.
pub fn read_quietly(rule: &Value, context: &Context) -> Option<Draft> {
    read(rule, context, &mut Collector::default())
}

/// Warns if a rule that is not imported is open to the internet. The parts of it that can be read
/// are enough: `["0.0.0.0/0", var.unknown]` is open whatever the variable holds.
pub fn warn_if_open(
    rule: &Value,
    what: &str,
    direction: Option<Direction>,
    collector: &mut Collector,
) {
    let context = Context {
        what,
        direction,
        protocol: Some(Protocol::TCP),
        is_resource: true,
        group: &|id| id.text().map(Peer::GroupId),
    };
    let mut reader = Reader { rule, context: &context, problems: Vec::new() };
    if reader.direction().is_ok()
        && let Some(draft) = reader.draft(&mut Collector::default())
    {
        collector.warn_if_open(&draft);
    }
}

struct Reader<'a> {
    rule: &'a Value,
    context: &'a Context<'a>,
    problems: Vec<Problem>,
}

impl<'a> Reader<'a> {
    fn record_problem<T>(&mut self, outcome: Evaluated<T>) -> Option<T> {
        outcome.map_err(|problem| self.problems.push(problem)).ok()
    }

    fn draft(&mut self, collector: &mut Collector) -> Option<Draft> {
        let map = self.record_problem(self.rule.map())?;
        let direction = self.record_problem(self.direction());
        let source = format!("{}: {}", self.rule.at, self.context.what);
        let mut draft = Draft::new(source, direction.unwrap_or(Direction::Ingress));
        let traffic = self.traffic(&mut draft.notes);
        draft.body.traffic = self.record_problem(traffic).unwrap_or_default();

        for (key, value) in map.iter().filter(|(_, value)| !value.is_null()) {
            match Field::named(key) {
                Some(_) if value.is_blank() => {}
                Some(Field::Description) => match value.text() {
                    Ok(text) => draft.body.description = Some(text),
                    Err(problem) => {
                        collector.leave_out(
                            format!("the description of {}", self.context.what),
                            &problem,
                        );
                    }
                },
                Some(field) => {
                    for leaf in value.leaves() {
                        let peer = self.peer(field, leaf, &mut draft.notes);
                        draft.body.peers.extend(self.record_problem(peer).flatten());
                    }
                }
                // Ansible's `group_desc` describes a peer group that it may have to create.
                None if self.context.is_resource || &**key == "group_desc" => {}
                None => {
                    self.record_problem(copy_other_key(key, value, &mut draft));
                }
            }
        }
        self.record_problem(self.check_size(draft.body.traffic.len() * draft.body.peers.len()));
        Some(draft)
    }

    fn check_size(&self, permissions: usize) -> Evaluated<()> {
        if permissions > MAX_PERMISSIONS {
            let why = format!("it expands to more than the limit of {MAX_PERMISSIONS} permissions");
            return Err(Problem::too_large(&self.rule.at, why));
        }
        Ok(())
    }

    /// The value of a field that a rule has at most once.
    fn single(&self, field: Field) -> Evaluated<Option<&'a Value>> {
        let entries = self.rule.map()?.iter();
        let mut given =
            entries.filter(|(key, value)| Field::named(key) == Some(field) && !value.is_blank());
        match (given.next(), given.next()) {
            (Some((one, _)), Some((other, value))) => {
                Err(Problem::invalid(&value.at, format!("it has both `{one}` and `{other}`")))
            }
            (first, _) => Ok(first.map(|(_, value)| value)),
        }
    }

    fn missing(&self, what: &str) -> Problem {
        Problem::invalid(&self.rule.at, format!("it has no {what}"))
    }

    fn direction(&self) -> Evaluated<Direction> {
        let Some(value) = self.single(Field::Type)? else {
            return self.context.direction.ok_or_else(|| self.missing("`type`"));
        };
        let text = value.text()?;
        let named =
            |direction: &Direction| text.trim().eq_ignore_ascii_case(&direction.to_string());
        Direction::BOTH.into_iter().find(named).ok_or_else(|| value.expected("ingress or egress"))
    }

    fn traffic(&self, notes: &mut BTreeSet<String>) -> Evaluated<BTreeSet<Traffic>> {
        let protocol = |value: &Value| {
            Protocol::parse(&value.text()?).ok_or_else(|| value.expected("a protocol"))
        };
        let protocols: BTreeSet<Protocol> = match self.single(Field::Protocol)? {
            Some(value) => value.leaves().into_iter().map(protocol).collect::<Evaluated<_>>()?,
            None => self.context.protocol.into_iter().collect(),
        };
        if protocols.is_empty() {
            return Err(self.missing("protocol"));
        }
        self.check_icmp_keys(&protocols)?;
        let ranges = self.ranges()?;
        self.check_size(protocols.len() * ranges.len())?;
        let mut traffic = BTreeSet::new();
        for protocol in protocols {
            if ranges.is_empty() && protocol.has_ports() {
                return Err(self.missing("ports"));
            }
            if ranges.is_empty() {
                traffic.insert(Traffic::whole(protocol));
            }
            for &range in &ranges {
                let one = match range {
                    None => Traffic::whole(protocol),
                    Some((from, to)) => Traffic::new(protocol, from, to).map_err(|error| {
                        Problem::invalid(
                            &self.rule.at,
                            format!("{protocol} {from} to {to}: {error}"),
                        )
                    })?,
                };
                let names_specific_ports = |range| !matches!(range, (0 | -1, 0 | -1 | 65535));
                if one.ports().is_none() && range.is_some_and(names_specific_ports) {
                    notes.insert(format!(
                        "The input gives ports, but EC2 ignores them for protocol {protocol}, \
                         so every port is open."
                    ));
                }
                traffic.insert(one);
            }
        }
        Ok(traffic)
    }

    /// Ansible refuses `icmp_type` and `icmp_code` with another protocol, or mixed with ports.
    fn check_icmp_keys(&self, protocols: &BTreeSet<Protocol>) -> Evaluated<()> {
        let first_set = |keys: [&'static str; 2]| {
            keys.into_iter().find(|key| self.rule.get(key).is_some_and(|value| !value.is_blank()))
        };
        let Some(icmp_key) = first_set(["icmp_type", "icmp_code"]) else { return Ok(()) };
        let why = if let Some(other) = protocols.iter().find(|protocol| !protocol.is_icmp()) {
            format!("`{icmp_key}` needs `proto: icmp` or `icmpv6`, not {other}")
        } else if let Some(port_key) = first_set(["from_port", "to_port"]) {
            format!("it has both `{icmp_key}` and `{port_key}`")
        } else {
            return Ok(());
        };
        Err(Problem::invalid(&self.rule.at, why))
    }

    /// The port ranges, or ICMP's type and code. `None` stands for `all`.
    fn ranges(&self) -> Evaluated<BTreeSet<Option<(i32, i32)>>> {
        let (from, to) = (self.single(Field::From)?, self.single(Field::To)?);
        let range = match (self.single(Field::Ports)?, from, to) {
            (Some(ports), None, None) => return ports.leaves().into_iter().map(range).collect(),
            (Some(ports), ..) => {
                return Err(Problem::invalid(
                    &ports.at,
                    "it has both `ports` and a range of its own, such as `from_port` and `to_port`",
                ));
            }
            (None, None, None) => return Ok(BTreeSet::new()),
            (None, Some(from), Some(to)) => match (port(from)?, port(to)?) {
                (None, None) => None,
                (Some(from), Some(to)) => Some((from, to)),
                _ => {
                    return Err(Problem::invalid(
                        &to.at,
                        "only one end of its port range is `all`",
                    ));
                }
            },
            (None, Some(from), None) if self.rule.get("icmp_type").is_some() => {
                port(from)?.map(|kind| (kind, -1))
            }
            _ => return Err(Problem::invalid(&self.rule.at, "its port range has only one end")),
        };
        Ok([range].into())
    }

    fn peer(
        &self,
        field: Field,
        value: &Value,
        notes: &mut BTreeSet<String>,
    ) -> Evaluated<Option<Peer>> {
        let word = || value.text().map(|text| text.trim().to_owned());
        Ok(match field {
            Field::Network => Some(Peer::Network(network(value, notes)?)),
            Field::PrefixList => Some(Peer::PrefixList(word()?)),
            Field::Group => Some((self.context.group)(value)?),
            Field::GroupName => Some(Peer::GroupName(word()?)),
            Field::NodeGroup => Some(Peer::NodeGroup(word()?)),
            Field::SameGroup => value.bool()?.then_some(Peer::SameGroup),
            Field::ClusterGroup => value.bool()?.then_some(Peer::ClusterGroup),
            _ => None,
        })
    }
}

/// Copies a key that is not about traffic or peers, such as `node_group` or `expires`.
fn copy_other_key(key: &str, value: &Value, draft: &mut Draft) -> Evaluated<()> {
    let names = match key {
        "node_group" => &mut draft.body.node_groups,
        "cluster" => &mut draft.body.clusters,
        _ => {
            draft.body.extra.insert(key.into(), yaml_text::flow(value)?);
            return Ok(());
        }
    };
    for leaf in value.leaves() {
        let name = leaf.text()?.trim().to_owned();
        let is_all = key == "node_group" && name.eq_ignore_ascii_case(ALL);
        names.insert(if is_all { ALL.into() } else { name });
    }
    if names.is_empty() {
        return Err(Problem::invalid(&value.at, format!("its `{key}` is an empty list")));
    }
    Ok(())
}

/// Reads a port. `None` stands for `all`.
fn port(value: &Value) -> Evaluated<Option<i32>> {
    let text = value.text()?;
    if text.trim().eq_ignore_ascii_case(ALL) {
        return Ok(None);
    }
    text.trim().parse().map(Some).map_err(|_| value.expected("a port"))
}

/// Reads `22`, `8000-8099` or `all`.
fn range(value: &Value) -> Evaluated<Option<(i32, i32)>> {
    let text = value.text()?;
    let ends = text.split_once('-').map(|(from, to)| (from.trim().parse(), to.trim().parse()));
    match ends {
        Some((Ok(from), Ok(to))) => Ok(Some((from, to))),
        _ => Ok(port(value)?.map(|port| (port, port))),
    }
}

fn network(value: &Value, notes: &mut BTreeSet<String>) -> Evaluated<Network> {
    let text = value.text()?;
    let text = text.trim();
    let written = Network::as_written(text).ok_or_else(|| value.expected("a network"))?;
    let network = Network::new(written);
    if network.get() != written {
        notes.insert(format!("{text} has host bits, which EC2 masks: it means {network}."));
    }
    Ok(network)
}
