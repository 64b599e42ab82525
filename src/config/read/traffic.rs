//! Reads `protocol` together with `ports`, or with `from_port` and `to_port`.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use super::fields::Fields;
use super::values::{self, Parsed, decimal, invalid, is_all};
use super::{MAX_PERMISSIONS, too_many_permissions};
use crate::config::{Diagnostic, TrafficFilter};
use crate::model::{Protocol, Traffic};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Ports {
    All,
    Between(i32, i32),
}

/// -1 for both ends, which is how EC2 writes "any ICMP type and code".
const ANY: Ports = Ports::Between(-1, -1);

/// A rule's traffic. The result is empty after an error.
pub fn of_rule(fields: &Fields<'_>) -> Vec<Traffic> {
    read(fields, None)
}

/// Like [`of_rule`], but the protocol defaults to TCP.
pub fn of_connection(fields: &Fields<'_>) -> Vec<Traffic> {
    read(fields, Some(Protocol::TCP))
}

/// Parses a port, a range or `all`, for TCP or UDP.
pub fn on_ports(protocol: Protocol, text: &str) -> Parsed<Traffic> {
    traffic(protocol, range(text)?)
}

pub fn port_range(text: &str) -> Parsed<RangeInclusive<i32>> {
    let (from, to) = on_ports(Protocol::TCP, text)?.ports().unwrap_or_default();
    Ok(from..=to)
}

fn read(fields: &Fields<'_>, default_protocol: Option<Protocol>) -> Vec<Traffic> {
    let Some((mut protocols, ports)) = protocols_and_ports(fields) else { return Vec::new() };
    if !fields.mentions("protocol") {
        protocols.extend(default_protocol);
    }
    if ports.is_empty() && protocols.iter().any(|protocol| protocol.has_ports()) {
        if !fields.was_rejected(ports_key(fields)) {
            let error = Diagnostic::new("TCP and UDP need ports");
            fields.fail_on("protocol", error.fix("add `ports: 443`, or `ports: all`"));
        }
        return Vec::new();
    }
    let traffic = combine(fields, &protocols, ports);
    if traffic.iter().any(|entry| [Traffic::tcp(0), Traffic::udp(0)].contains(entry)) {
        let warning = Diagnostic::new("this opens only port 0, which nothing uses");
        fields.warn_on(ports_key(fields), warning.fix("for every port, write `ports: all`"));
    }
    traffic
}

pub fn filter(fields: &Fields<'_>) -> TrafficFilter {
    let direction = fields.one("type", values::direction);
    let (mut protocols, ports) = protocols_and_ports(fields).unwrap_or_default();
    if protocols.is_empty() && !ports.is_empty() {
        protocols = TrafficFilter::PORT_PROTOCOLS.into();
    }
    let traffic = (!protocols.is_empty()).then(|| combine(fields, &protocols, ports));
    TrafficFilter { direction, traffic }
}

/// The key under which to report an error about the ports.
fn ports_key(fields: &Fields<'_>) -> &'static str {
    ["from_port", "to_port"].into_iter().find(|key| fields.mentions(key)).unwrap_or("ports")
}

fn protocols_and_ports(fields: &Fields<'_>) -> Option<(BTreeSet<Protocol>, BTreeSet<Ports>)> {
    fields.report.unless_errors(|| {
        let protocols = fields.many("protocol", protocol).into_iter().collect();
        let mut ports: BTreeSet<Ports> = fields.many("ports", range).into_iter().collect();
        if ports_key(fields) != "ports" {
            if !ports.is_empty() {
                let error =
                    Diagnostic::new("`ports` cannot be combined with `from_port` or `to_port`");
                fields.fail_on("ports", error.fix("keep one of the two forms"));
            }
            ports.extend(from_and_to(fields));
        }
        (protocols, ports)
    })
}

fn from_and_to(fields: &Fields<'_>) -> Option<Ports> {
    for (given, other) in [("from_port", "to_port"), ("to_port", "from_port")] {
        if !fields.mentions(other) {
            let error = Diagnostic::new(format!("`{given}` also needs `{other}`"));
            fields.fail_on(given, error.fix("give both, or use `ports`"));
        }
    }
    let end = |text: &str| if is_all(text) { Ok(None) } else { number(text).map(Some) };
    let (from, to) = (fields.one("from_port", end), fields.one("to_port", end));
    Some(match (from?, to?) {
        (None, None) => Ports::All,
        (from, to) => Ports::Between(from.unwrap_or(-1), to.unwrap_or(-1)),
    })
}

fn protocol(text: &str) -> Parsed<Protocol> {
    let is_ambiguous_number = text.parse::<u8>().is_ok() && decimal::<u8>(text).is_none();
    Protocol::parse(text).filter(|_| !is_ambiguous_number).ok_or_else(|| {
        invalid(
            text,
            "a protocol",
            "write tcp, udp, icmp, icmpv6, all, or a number such as 50 for ESP",
        )
    })
}

fn number(text: &str) -> Parsed<i32> {
    let number = if text == "-1" { Some(-1) } else { decimal::<u16>(text).map(i32::from) };
    number.ok_or_else(|| {
        invalid(
            text,
            "a port",
            "write a number from 0 to 65535 in plain digits, with no zero in front",
        )
    })
}

fn range(text: &str) -> Parsed<Ports> {
    match text.split_once('-') {
        _ if is_all(text) => Ok(Ports::All),
        Some((from, to)) if !from.is_empty() => {
            Ok(Ports::Between(number(from.trim())?, number(to.trim())?))
        }
        _ => number(text).map(|port| Ports::Between(port, port)),
    }
}

fn combine(
    fields: &Fields<'_>,
    protocols: &BTreeSet<Protocol>,
    mut ports: BTreeSet<Ports>,
) -> Vec<Traffic> {
    if ports.is_empty() {
        ports.insert(Ports::All);
    }
    if protocols.len() * ports.len() > MAX_PERMISSIONS {
        fields.fail(too_many_permissions());
        return Vec::new();
    }
    let key = ports_key(fields);
    let checked = |protocol: Protocol, ports: Ports| {
        // For ICMP the two numbers are a type and a code, and ICMPv6 numbers its types differently.
        // So they cannot be shared with any other protocol.
        if protocol.is_icmp() && ![Ports::All, ANY].contains(&ports) {
            if protocols.len() > 1 {
                let message = format!(
                    "{protocol} takes a type and a code, so it cannot be listed with another protocol"
                );
                return Err(Diagnostic::new(message).fix("give it a rule of its own"));
            } else if key == "ports" {
                return Err(Diagnostic::new(format!("{protocol} has no ports"))
                    .fix("give the type as `from_port` and the code, or -1, as `to_port`"));
            }
        }
        traffic(protocol, ports)
    };
    let pairs =
        protocols.iter().flat_map(|protocol| ports.iter().map(move |range| (*protocol, *range)));
    match pairs.map(|(protocol, range)| checked(protocol, range)).collect::<Parsed<BTreeSet<_>>>() {
        Ok(traffic) => traffic.into_iter().collect(),
        Err(error) => {
            fields.fail_on(key, error);
            Vec::new()
        }
    }
}

fn traffic(protocol: Protocol, ports: Ports) -> Parsed<Traffic> {
    let Ports::Between(from, to) = ports else { return Ok(Traffic::whole(protocol)) };
    // Tools such as Terraform require ports for every protocol, and people fill in these.
    let is_placeholder = matches!((from, to), (0, 0 | 65535) | (-1, -1));
    if !protocol.has_ports() && !protocol.is_icmp() && !is_placeholder {
        let message = format!(
            "protocol `{protocol}` has no ports: EC2 would ignore them and allow all of it"
        );
        return Err(Diagnostic::new(message).fix("use `protocol: [tcp, udp]`, or remove the ports"));
    }
    Traffic::new(protocol, from, to).map_err(|error| {
        let fix = match protocol {
            _ if protocol.is_icmp() => "`from_port` is the type and `to_port` the code: 8 and -1",
            _ if from < 0 || to < 0 => "for every port, write `ports: all`",
            _ => "put the lower port first",
        };
        Diagnostic::new(format!("{protocol} from {from} to {to}: {error}")).fix(fix)
    })
}
