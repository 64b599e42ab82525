//! Parses the peers that need no lookup in AWS: networks, prefix list ids and security group ids.

use std::net::IpAddr;

use ipnet::IpNet;

use super::values::{self, Parsed, decimal, invalid};
use crate::config::{Diagnostic, quote};
use crate::model::{AccountId, GroupId, Network, Peer, PrefixListId};

/// The keys under which these peers are written.
pub const KEYS: [&str; 4] =
    ["cidr_blocks", "ipv6_cidr_blocks", "prefix_list_ids", "source_security_group_id"];

pub enum Item {
    /// A peer, and its account if it was written as `ACCOUNT/sg-…`.
    Peer(Peer, Option<AccountId>),
    /// A set's name, without the `$`.
    Set(String),
}

pub fn item(text: &str) -> Parsed<Item> {
    if let Some(name) = text.strip_prefix('$') {
        return Ok(Item::Set(name.into()));
    }
    let lower = text.to_ascii_lowercase();
    if lower.starts_with("pl-") {
        return Ok(Item::Peer(Peer::PrefixList(PrefixListId::new(id(&lower)?)), None));
    }
    let (account, group) = match lower.split_once('/') {
        Some((account, group)) if group.starts_with("sg-") => {
            (Some(values::account(account)?), group)
        }
        _ if lower.starts_with("sg-") => (None, lower.as_str()),
        _ => return Ok(Item::Peer(Peer::Network(network(text)?), None)),
    };
    Ok(Item::Peer(Peer::Group(GroupId::new(id(group)?)), account))
}

/// AWS has lengthened its ids before, so this accepts any plausible length.
fn id(text: &str) -> Parsed<&str> {
    let (prefix, digits) = text.split_at(3);
    if (1..=64).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(text);
    }
    Err(invalid(text, "an id", format!("an id is `{prefix}` and then hex digits")))
}

fn network(text: &str) -> Parsed<Network> {
    let (address, length) = text.split_once('/').map_or((text, None), |(a, b)| (a, Some(b)));
    // The standard library refuses `010.0.0.1`, which other programs read as octal.
    let Ok(address) = address.parse::<IpAddr>() else {
        return Err(
            if text.starts_with(|c: char| c.is_ascii_digit()) && text.contains(['.', ':']) {
                invalid(
                    text,
                    "a network",
                    "write it as `10.0.0.0/16`, with no zeros in front of a number",
                )
            } else {
                let fix = "write a network, an id (`sg-…`, `pl-…`), or a set as `$name`";
                invalid(text, "a network, an id or a set", fix)
            },
        );
    };
    let host = IpNet::from(address);
    let Some(length) = length else {
        if address.is_unspecified() {
            return Err(Diagnostic::new(format!("{} needs a prefix length", quote(text)))
                .fix(format!("for anywhere, write `{address}/0`")));
        }
        return Ok(Network::new(host));
    };
    let Some(net) = decimal(length).and_then(|length| IpNet::new(address, length).ok()) else {
        let fix =
            format!("the prefix length after the `/` must be from 0 to {}", host.prefix_len());
        return Err(invalid(text, "a network", fix));
    };
    if net != net.trunc() {
        return Err(Diagnostic::new(format!("{} has host bits set", quote(text)))
            .fix(format!("write `{host}` for the host, or `{}` for the network", net.trunc())));
    }
    Ok(Network::new(net))
}
