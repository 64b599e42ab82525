//! The keys that name the other end of a connection.

use std::collections::{BTreeMap, BTreeSet};

use super::address::{self, Item, key_of};
use super::fields::Fields;
use super::sets::{Sets, Via};
use super::values::{self, Parsed, not};
use crate::config::{DeclaredPeer, Diagnostic, Pattern, PeerSpec, Span};
use crate::model::{AccountId, Origin, Peer};

/// A rule's peers, or `None` after an error.
pub fn of_rule(fields: &Fields<'_>, sets: &Sets<'_>) -> Option<Vec<DeclaredPeer>> {
    let (fixed, named) = fields.report.clean(|| (fixed(fields, sets), looked_up(fields)))?;
    let mut peers = fixed?;
    peers.extend(named);
    if peers.is_empty() && !fields.is_in_doubt() {
        fields.fail(
            Diagnostic::new("this rule has no peer").fix(
                "add one under `cidr_blocks`, `source_security_group_id` or `source_node_group`",
            ),
        );
    }
    Some(peers)
}

/// Networks, prefix lists and group ids, with sets opened; `None` if a set could not be.
///
/// A set may mix kinds, if it stands under the key for each: so no member is dropped in silence,
/// and none comes in under a key that does not suggest it.
pub fn fixed(fields: &Fields<'_>, sets: &Sets<'_>) -> Option<Vec<DeclaredPeer>> {
    let mut peers = Distinct::default();
    let mut used: BTreeMap<String, (Vec<&str>, &Span)> = BTreeMap::new();
    for key in address::KEYS {
        for (item, place) in fields.placed(key, |text| item_under(key, text)) {
            match item {
                Item::Peer(peer, account) => {
                    peers.add(peer, account, Via::default(), place.origin());
                }
                Item::Set(name) => used.entry(name).or_insert((Vec::new(), place)).0.push(key),
            }
        }
    }
    let mut whole = true;
    for (name, (mut keys, place)) in used {
        keys.dedup();
        let path = fields.path_of(keys[0]);
        let members = sets.open(&path, &name, place);
        whole &= members.is_some();
        for (member, via) in members.unwrap_or_default() {
            let key = key_of(&member.peer);
            if !keys.contains(&key) {
                let (peer, origin) = (&member.peer, &member.origin);
                let message =
                    format!("${name} holds {peer} ({origin}), which this key cannot take");
                let fix = format!("list ${name} under `{key}` too, or split the set");
                fields.report.error(&path, Diagnostic::new(message).fix(fix).at(place));
                keys.push(key);
            }
            peers.add(member.peer.clone(), member.account.clone(), via, member.origin.clone());
        }
    }
    whole.then_some(peers.list)
}

fn item_under(key: &str, text: &str) -> Parsed<Item> {
    match address::item(text) {
        Ok(Item::Peer(peer, _)) if key_of(&peer) != key => {
            let error = Diagnostic::new(format!("{peer} does not belong under this key"));
            Err(error.fix(format!("move it to `{}`", key_of(&peer))))
        }
        Err(_) if key == "source_security_group_id" && !text.contains("sg-") => Err(not(
            text,
            "a security group's id",
            "a name goes under `source_security_group_name`",
        )),
        item => item,
    }
}

#[derive(Default)]
struct Distinct {
    list: Vec<DeclaredPeer>,
    positions: BTreeMap<Peer, usize>,
}

impl Distinct {
    fn add(&mut self, peer: Peer, account: Option<AccountId>, via: Via, origin: Origin) {
        let position = *self.positions.entry(peer.clone()).or_insert(self.list.len());
        match self.list.get_mut(position).map(|known| &mut known.spec) {
            // EC2 needs the account of another account's group, whichever mention gives it.
            Some(PeerSpec::Fixed { account: known @ None, .. }) => *known = account,
            Some(_) => {}
            None => self.list.push(DeclaredPeer {
                spec: PeerSpec::Fixed { peer, account },
                via,
                origin,
            }),
        }
    }
}

/// The peers that only a pass can turn into ids.
fn looked_up(fields: &Fields<'_>) -> Vec<DeclaredPeer> {
    let distinct = |key, parse: fn(&str) -> Parsed<String>| {
        let mut seen = BTreeSet::new();
        fields.placed(key, parse).into_iter().filter(move |(text, _)| seen.insert(text.clone()))
    };
    let names = distinct("source_security_group_name", group_name)
        .map(|(name, place)| (PeerSpec::GroupName(name), place));
    let node_groups = distinct("source_node_group", values::pool_or_glob)
        .map(|(name, place)| (PeerSpec::from(&Pattern::new(&name, Some(place.origin()))), place));
    let lists = distinct("prefix_list_names", list_name)
        .map(|(name, place)| (PeerSpec::ListName(name), place));
    let flags = [
        ("self", PeerSpec::Holder),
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
        .map(|(spec, place)| DeclaredPeer { spec, via: Via::default(), origin: place.origin() })
        .collect()
}

pub fn list_name(text: &str) -> Parsed<String> {
    let is_an_id =
        matches!(address::item(text), Ok(Item::Peer(Peer::PrefixList(_), _) | Item::Set(_)));
    if is_an_id
        || !(1..=values::LONGEST_NAME).contains(&text.len())
        || text.contains(char::is_control)
    {
        return Err(not(
            text,
            "a prefix list's name",
            "give its name; only a rule takes ids, and sets of them, under `prefix_list_ids`",
        ));
    }
    Ok(text.into())
}

fn group_name(text: &str) -> Parsed<String> {
    // EC2 lets no group's name start with `sg-`.
    if text.is_empty() || text.starts_with('$') || text.starts_with("sg-") {
        let fix = "ids, and sets of them, go under `source_security_group_id`";
        return Err(not(text, "a security group's name", fix));
    }
    values::ec2_text(text)
}
