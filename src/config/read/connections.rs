//! Reads one connection, from a file or from a `Connection` resource.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::address::{self, Item};
use super::fields::{Fields, Report};
use super::values::{self, Parsed, invalid, is_made_of};
use super::{MAX_PERMISSIONS, peers, rules, selectors, too_many_permissions, traffic};
use crate::config::yaml::Entry;
use crate::config::{
    Connection, DeclaredPeer, Diagnostic, End, Pattern, Patterns, PeerSpec, Scope, SetMembers,
    keys, quote,
};
use crate::model::{ConnectionEnd, ConnectionSpec, Origin, Peer, Traffic};

/// The keys of an end.
#[derive(Clone, Copy)]
enum EndKey {
    NodeGroup,
    SecurityGroup,
    CidrBlocks,
    PrefixListNames,
}

const END_KEYS: [(EndKey, &str); 4] = [
    (EndKey::NodeGroup, "node_group"),
    (EndKey::SecurityGroup, "security_group"),
    (EndKey::CidrBlocks, "cidr_blocks"),
    (EndKey::PrefixListNames, "prefix_list_names"),
];

/// Returns `None` after reporting an error.
pub fn from_file(report: &Report, entry: &Entry, sets: &SetMembers) -> Option<Connection> {
    let path = format!("connections.{}", entry.key);
    let fields = Fields::open(report, path, &entry.key_span, &keys::CONNECTION, &entry.value)?;
    let connection = report.unless_errors(|| {
        if !is_made_of(&entry.key, "-_.", 63) {
            fields.fail(invalid(
                &entry.key,
                "a connection's name",
                "use up to 63 letters, digits and `-_.`",
            ));
        }
        let (from, to) = (end_in_a_file(&fields, "from", sets), end_in_a_file(&fields, "to", sets));
        Some(Connection {
            name: entry.key.as_str().into(),
            origin: entry.key_span.origin(),
            traffic: traffic::of_connection(&fields),
            scope: selectors::scope(&fields),
            description: fields.one("description", description).flatten(),
            expires: fields.one("expires", values::time),
            allow_shared: fields.one("allow_shared", values::flag),
            from: from?,
            to: to?,
        })
    });
    let connection = connection.flatten()?;
    if connection.traffic.is_empty() {
        return None;
    }
    if let Err(error) = check(&connection) {
        fields.fail(error);
        return None;
    }
    Some(connection)
}

fn end_in_a_file(connection: &Fields<'_>, key: &str, sets: &SetMembers) -> Option<End> {
    let fields = connection.section(key, &keys::END)?;
    let given: Vec<_> = END_KEYS.into_iter().filter(|(_, name)| fields.mentions(name)).collect();
    let [(key, name)] = given[..] else {
        let fix =
            "give it one of `node_group`, `security_group`, `cidr_blocks` and `prefix_list_names`";
        fields.fail(Diagnostic::new("an end must have exactly one key").fix(fix));
        return None;
    };
    let texts = fields.many_with_spans(name, |text| Ok(text.to_owned()));
    let texts = texts.iter().map(|(text, span)| (text.as_str(), span.origin()));
    end(key, texts, sets).map_err(|error| fields.fail_on(name, error)).ok()
}

/// An error's message starts with the path of the field, such as `spec.ports`.
pub fn from_resource(
    name: &str,
    origin: &Origin,
    spec: &ConnectionSpec,
    sets: &SetMembers,
) -> Parsed<Connection> {
    let in_field = |field| move |error: Diagnostic| error.for_key(field);
    let description = spec.description.as_deref().map(|text| description(text.trim())).transpose();
    let expires = spec.expires.as_deref().map(|text| values::time(text.trim())).transpose();
    let connection = Connection {
        name: name.into(),
        origin: origin.clone(),
        from: end_in_a_resource(&spec.from, origin, sets).map_err(in_field("spec.from"))?,
        to: end_in_a_resource(&spec.to, origin, sets).map_err(in_field("spec.to"))?,
        traffic: traffic_of_resource(spec).map_err(in_field("spec.ports"))?,
        scope: Scope::default(),
        description: description.map_err(in_field("spec.description"))?.flatten(),
        expires: expires.map_err(in_field("spec.expires"))?,
        allow_shared: None,
    };
    check(&connection).map(|()| connection)
}

pub fn traffic_of_resource(spec: &ConnectionSpec) -> Parsed<Vec<Traffic>> {
    let parse = |port: &_| traffic::on_ports(spec.protocol.into(), &ToString::to_string(port));
    let traffic: BTreeSet<_> = spec.ports.iter().map(parse).collect::<Parsed<_>>()?;
    if traffic.is_empty() {
        return Err(Diagnostic::new("this is empty").fix("list at least one port"));
    }
    Ok(traffic.into_iter().collect())
}

fn end_in_a_resource(written: &ConnectionEnd, origin: &Origin, sets: &SetMembers) -> Parsed<End> {
    let ConnectionEnd { node_group, security_group, cidr_blocks, prefix_list_names } = written;
    let mut given = vec![
        (EndKey::NodeGroup, node_group.as_slice()),
        (EndKey::SecurityGroup, security_group.as_slice()),
        (EndKey::CidrBlocks, cidr_blocks.as_slice()),
        (EndKey::PrefixListNames, prefix_list_names.as_slice()),
    ];
    given.retain(|(_, texts)| !texts.is_empty());
    let [(key, texts)] = given[..] else {
        let fix = "give it one of `nodeGroup`, `securityGroup`, `cidrBlocks` and `prefixListNames`";
        return Err(Diagnostic::new("an end must have exactly one field").fix(fix));
    };
    end(key, texts.iter().map(|text| (text.trim(), origin.clone())), sets)
}

fn end<'t>(
    key: EndKey,
    texts: impl Iterator<Item = (&'t str, Origin)>,
    sets: &SetMembers,
) -> Parsed<End> {
    let mut seen = BTreeSet::new();
    let texts = texts.filter(|(text, _)| seen.insert(*text));
    Ok(match key {
        EndKey::NodeGroup => {
            let pattern =
                |(text, origin)| Ok(Pattern::new(&values::pool_or_glob(text)?, Some(origin)));
            let patterns = Patterns(texts.map(pattern).collect::<Parsed<_>>()?);
            if patterns.0.len() > 1 && patterns.iter().any(Pattern::is_all) {
                return Err(selectors::all_with_other_names());
            }
            End::NodeGroups(patterns)
        }
        EndKey::SecurityGroup => End::SecurityGroups(
            texts.map(|(text, _)| selectors::named_group(text)).collect::<Parsed<_>>()?,
        ),
        EndKey::CidrBlocks => End::Addresses(networks(texts, sets)?),
        EndKey::PrefixListNames => {
            let list = |(text, origin)| {
                let spec = PeerSpec::PrefixListName(peers::list_name(text)?);
                Ok(DeclaredPeer { spec, via: [].into(), origin })
            };
            End::Addresses(texts.map(list).collect::<Parsed<_>>()?)
        }
    })
}

/// Reads IPv4 and IPv6 networks, expands sets, and drops duplicates.
pub fn networks<'t>(
    texts: impl Iterator<Item = (&'t str, Origin)>,
    sets: &SetMembers,
) -> Parsed<Vec<DeclaredPeer>> {
    let (mut networks, mut seen) = (Vec::new(), BTreeSet::new());
    for (text, origin) in texts {
        let (peers, via): (Vec<_>, Arc<[Arc<str>]>) = match address::item(text)? {
            Item::Peer(peer, _) => (vec![peer], [].into()),
            Item::Set(name) => {
                let members = sets.expand(&name);
                if members.is_empty() {
                    let message = format!("there is no set named {}, or it is empty", quote(&name));
                    let fix = "check the name against the configuration's `sets`";
                    return Err(Diagnostic::new(message).fix(fix));
                }
                (members.into_iter().map(|(peer, _)| peer.clone()).collect(), [name.into()].into())
            }
        };
        if !peers.iter().all(|peer| matches!(peer, Peer::Network(_))) {
            let fix = "list only networks here, and sets that hold only networks";
            return Err(invalid(text, "a network or a set of networks", fix));
        }
        for peer in peers.iter().filter(|peer| seen.insert((*peer).clone())) {
            let spec = PeerSpec::Fixed { peer: peer.clone(), account: None };
            networks.push(DeclaredPeer { spec, via: via.clone(), origin: origin.clone() });
        }
        if networks.len() > MAX_PERMISSIONS {
            return Err(too_many_permissions());
        }
    }
    Ok(networks)
}

fn description(text: &str) -> Parsed<Option<Arc<str>>> {
    values::ec2_text(text).map(|text| (!text.is_empty()).then(|| text.into()))
}

/// Checks the conditions that involve more than one key.
fn check(connection: &Connection) -> Parsed<()> {
    let ends = connection.ends();
    if !ends.iter().any(|end| matches!(end, End::NodeGroups(_))) {
        return Err(Diagnostic::new("neither end is a node group")
            .fix("name a node group in `from` or in `to`"));
    }
    if ends.iter().any(|end| end.entry_count() * connection.traffic.len() > MAX_PERMISSIONS) {
        return Err(too_many_permissions());
    }
    let has_a_group_as_peer = ends.iter().all(|end| end.addresses().is_empty());
    if has_a_group_as_peer && connection.description.as_ref().is_some_and(|text| text.contains('&'))
    {
        return Err(rules::ampersand_with_group_peer());
    }
    Ok(())
}
