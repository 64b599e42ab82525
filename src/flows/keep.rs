//! The rules that would keep blocked connections, as lines to paste.

use std::collections::{BTreeMap, BTreeSet};

use super::hosts::{ClassId, Hosts};
use super::tally::Cut;
use crate::config::{peer_key, rule_text};
use crate::model::{Action, Direction, Network, Peer, Protocol, Traffic, text};

/// A key of a rule, with its value.
type Pair = (&'static str, String);

pub struct Keeping<'a> {
    hosts: &'a Hosts<'a>,
    /// The peers for each place, direction, traffic and kind of peer.
    rules: BTreeMap<(Vec<Pair>, Direction, Traffic, &'static str), BTreeSet<String>>,
}

impl<'a> Keeping<'a> {
    pub fn new(hosts: &'a Hosts<'a>) -> Self {
        Self { hosts, rules: BTreeMap::new() }
    }

    pub fn add(&mut self, cut: &Cut) {
        let (from, to) = match cut.protocol {
            1 => (8, -1),
            58 => (128, -1),
            _ => (cut.port.into(), cut.port.into()),
        };
        let Ok(traffic) = Traffic::new(Protocol::Number(cut.protocol), from, to) else { return };
        let here = cut.closes[0].then_some((cut.class, cut.direction, cut.other));
        let there = cut
            .other
            .filter(|_| cut.closes[1])
            .map(|it| (it, cut.direction.opposite(), Some(cut.class)));
        for (class, direction, other) in here.into_iter().chain(there) {
            let address = Peer::Network(Network::new(cut.address.into()));
            let (key, peer) = other
                .and_then(|it| self.peer(it, class))
                .unwrap_or_else(|| (peer_key(&address), address.to_string()));
            self.rules
                .entry((self.place(class), direction, traffic, key))
                .or_default()
                .insert(peer);
        }
    }

    /// A pool's name, if it has a group to itself or can be given one; else `all`.
    fn selector(&self, id: ClassId) -> Option<String> {
        let class = self.hosts.class(id);
        let topology = &self.hosts.clusters[class.cluster].1;
        let name = class
            .pool
            .as_ref()
            .filter(|it| topology.pools.get(*it).is_some_and(|pool| pool.is_managed))?;
        let is_apart = topology.has_own_group(name) || topology.attachable(name).is_some();
        Some(if is_apart { name.to_string() } else { "all".into() })
    }

    fn place(&self, id: ClassId) -> Vec<Pair> {
        let class = self.hosts.class(id);
        let transition = self.hosts.clusters[class.cluster].0;
        let cluster = &transition.before.cluster;
        let mut revokes =
            transition.changes.iter().filter(|it| it.action == Action::Revoke).map(|it| &it.group);
        let place = match (self.selector(id), revokes.find(|it| class.groups[0].contains(it))) {
            (Some(name), _) => ("node_group", name),
            (None, Some(group)) if Some(group) != cluster.security_group.as_ref() => {
                ("security_group", group.to_string())
            }
            (None, _) => ("security_group", "cluster".into()),
        };
        let narrowing =
            (self.hosts.clusters.len() > 1).then(|| ("cluster", cluster.name.to_string()));
        [place].into_iter().chain(narrowing).collect()
    }

    /// A machine in the VPC is named by what outlasts its address.
    fn peer(&self, id: ClassId, of: ClassId) -> Option<Pair> {
        let class = self.hosts.class(id);
        let pool = self.selector(id).filter(|_| class.cluster == self.hosts.class(of).cluster);
        let group = || {
            Some((
                "source_security_group_id",
                class.groups[0].intersection(&class.groups[1]).next()?.to_string(),
            ))
        };
        pool.map(|name| ("source_node_group", name)).or_else(group)
    }

    pub fn lines(self) -> Vec<String> {
        let line = |((place, direction, traffic, key), peers): (
            (Vec<Pair>, _, Traffic, _),
            BTreeSet<String>,
        )| {
            let place: Vec<_> = place.iter().map(|(key, value)| (*key, value.as_str())).collect();
            let rule = rule_text(&place, direction, traffic, (key, &Vec::from_iter(peers)));
            // The hash keeps its name apart from those that an earlier replay gave.
            format!(
                "keep-{}-{}: {rule}",
                traffic.to_string().replace(' ', "-"),
                &text::fingerprint(&rule)[..4]
            )
        };
        self.rules.into_iter().map(line).collect()
    }
}
