//! Reads the keys that name a rule's peers.

use std::collections::{BTreeMap, BTreeSet};

use super::address::{self, Item};
use super::fields::Fields;
use super::sets::{Sets, Via};
use super::values::{self, Parsed, invalid};
use crate::config::{DeclaredPeer, Diagnostic, Pattern, PeerSpec, Span, peer_key};
use crate::model::{AccountId, Origin, Peer};

/// A rule's peers, or `None` after an error.
pub fn of_rule(fields: &Fields<'_>, sets: &Sets<'_>) -> Option<Vec<DeclaredPeer>> {
    let (fixed, named) =
        fields.report.unless_errors(|| (fixed(fields, sets), looked_up(fields)))?;
    let mut peers = fixed?;
    peers.extend(named);
    if peers.is_empty() && !fields.has_rejected_keys() {
        fields.fail(
            Diagnostic::new("this rule has no peer").fix(
                "add one under `cidr_blocks`, `source_security_group_id` or `source_node_group`",
            ),
        );
    }
    Some(peers)
}

/// Reads networks, prefix list ids and group ids, and expands sets. Returns `None` if a set could
/// not be expanded.
///
/// A set may mix kinds of peer, but must then be listed under the key for each kind. That way no
/// member is dropped silently, and none gets in under a key for another kind.
pub fn fixed(fields: &Fields<'_>, sets: &Sets<'_>) -> Option<Vec<DeclaredPeer>> {
    let mut peers = UniquePeers::default();
    // For each set, the keys that list it and the span of its first use.
    let mut used_sets: BTreeMap<String, (Vec<&str>, &Span)> = BTreeMap::new();
    for key in address::KEYS {
        for (item, span) in fields.many_with_spans(key, |text| item_under(key, text)) {
            match item {
                Item::Peer(peer, account) => {
                    peers.add(peer, account, Via::default(), span.origin());
                }
                Item::Set(name) => used_sets.entry(name).or_insert((Vec::new(), span)).0.push(key),
            }
        }
    }
    let mut all_expanded = true;
    for (name, (mut keys, span)) in used_sets {
        keys.dedup();
        let path = fields.path_of(keys[0]);
        let members = sets.expand(&path, &name, span);
        all_expanded &= members.is_some();
        for (member, via) in members.unwrap_or_default() {
            let key = peer_key(&member.peer);
            if !keys.contains(&key) {
                let (peer, origin) = (&member.peer, &member.origin);
                let message = format!(
                    "${name} contains {peer} ({origin}), which does not belong under this key"
                );
                let fix = format!("list ${name} under `{key}` too, or split the set");
                fields.report.error(&path, Diagnostic::new(message).fix(fix).at(span));
                // Report each kind only once.
                keys.push(key);
            }
            peers.add(member.peer.clone(), member.account.clone(), via, member.origin.clone());
        }
    }
    all_expanded.then_some(peers.list)
}

fn item_under(key: &str, text: &str) -> Parsed<Item> {
    match address::item(text) {
        Ok(Item::Peer(peer, _)) if peer_key(&peer) != key => {
            let error = Diagnostic::new(format!("{peer} does not belong under this key"));
            Err(error.fix(format!("move it to `{}`", peer_key(&peer))))
        }
        Err(_) if key == "source_security_group_id" && !text.contains("sg-") => Err(invalid(
            text,
            "a security group's id",
            "a name goes under `source_security_group_name`",
        )),
        item => item,
    }
}

#[derive(Default)]
struct UniquePeers {
    list: Vec<DeclaredPeer>,
    positions: BTreeMap<Peer, usize>,
}

impl UniquePeers {
    fn add(&mut self, peer: Peer, account: Option<AccountId>, via: Via, origin: Origin) {
        let position = *self.positions.entry(peer.clone()).or_insert(self.list.len());
        match self.list.get_mut(position).map(|existing| &mut existing.spec) {
            // EC2 needs the account of a group in another account, so keep it if any duplicate
            // gives it.
            Some(PeerSpec::Fixed { account: existing @ None, .. }) => *existing = account,
            Some(_) => {}
            None => self.list.push(DeclaredPeer {
                spec: PeerSpec::Fixed { peer, account },
                via,
                origin,
            }),
        }
    }
}

/// Reads the peers that must be looked up in AWS.
fn looked_up(fields: &Fields<'_>) -> Vec<DeclaredPeer> {
    let distinct = |key, parse: fn(&str) -> Parsed<String>| {
        let mut seen = BTreeSet::new();
        fields
            .many_with_spans(key, parse)
            .into_iter()
            .filter(move |(text, _)| seen.insert(text.clone()))
    };
    let names = distinct("source_security_group_name", group_name)
        .map(|(name, span)| (PeerSpec::GroupName(name), span));
    let node_groups = distinct("source_node_group", values::pool_or_glob)
        .map(|(name, span)| (PeerSpec::from(&Pattern::new(&name, Some(span.origin()))), span));
    let lists = distinct("prefix_list_names", list_name)
        .map(|(name, span)| (PeerSpec::PrefixListName(name), span));
    let flags = [
        ("self", PeerSpec::SelfGroup),
        ("source_cluster_security_group", PeerSpec::ClusterGroup),
        ("source_control_plane", PeerSpec::ControlPlane),
    ]
    .into_iter()
    .filter(|(key, _)| fields.flag(key))
    .filter_map(|(key, spec)| Some((spec, &fields.entry(key)?.key_span)));
    names
        .chain(node_groups)
        .chain(lists)
        .chain(flags)
        .map(|(spec, span)| DeclaredPeer { spec, via: Via::default(), origin: span.origin() })
        .collect()
}

pub fn list_name(text: &str) -> Parsed<String> {
    let is_an_id =
        matches!(address::item(text), Ok(Item::Peer(Peer::PrefixList(_), _) | Item::Set(_)));
    if is_an_id
        || !(1..=values::MAX_NAME_LENGTH).contains(&text.len())
        || text.contains(char::is_control)
    {
        return Err(invalid(
            text,
            "a prefix list's name",
            "write the list's name; in a rule, ids and sets go under `prefix_list_ids`",
        ));
    }
    Ok(text.into())
}

fn group_name(text: &str) -> Parsed<String> {
    // EC2 does not allow a group's name to start with `sg-`.
    if text.is_empty() || text.starts_with('$') || text.starts_with("sg-") {
        let fix = "ids, and sets of them, go under `source_security_group_id`";
        return Err(invalid(text, "a security group's name", fix));
    }
    values::ec2_text(text)
}
