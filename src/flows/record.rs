//! One line of a flow log.

use std::net::IpAddr;
use std::str::FromStr;

const DEFAULT: &str = "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end action log-status";

/// The fields that are used, by their names in a header. The first seven are needed.
const NAMES: [&str; 15] = [
    "interface-id",
    "srcaddr",
    "dstaddr",
    "srcport",
    "dstport",
    "protocol",
    "action",
    "log-status",
    "pkt-srcaddr",
    "pkt-dstaddr",
    "tcp-flags",
    "flow-direction",
    "instance-id",
    "start",
    "end",
];
const NEEDED: usize = 7;

pub struct Format {
    /// For each column, its place in [`NAMES`], or the one past them.
    columns: Vec<usize>,
    is_of_a_transit_gateway: bool,
}

pub enum Line<'a> {
    Accepted(Record<'a>),
    /// Rejected, or `NODATA`.
    Nothing,
    Skipped,
    /// A transit gateway has no security groups, and its records name no interface of a machine.
    Elsewhere,
}

pub struct Record<'a> {
    pub interface: &'a str,
    pub instance: &'a str,
    /// `Some(true)` if it says that the packets left the interface.
    pub is_outgoing: Option<bool>,
    /// The source and the destination. For a pod, these show its node's address.
    pub logged: [IpAddr; 2],
    /// The same as the packets had them, which is what a security group sees.
    pub addresses: [IpAddr; 2],
    pub ports: [u16; 2],
    pub protocol: u8,
    pub flags: u16,
    /// In Unix seconds; 0 if the log has no time.
    pub time: u32,
}

impl Default for Format {
    fn default() -> Self {
        Self::of(DEFAULT).expect("the default format has what is needed")
    }
}

/// Athena spells them with `_`, and the format's definition inside `${}`.
fn names(line: &str) -> impl Iterator<Item = String> {
    line.split_ascii_whitespace()
        .map(|it| it.trim_matches(['$', '{', '}']).replace('_', "-").to_ascii_lowercase())
}

impl Format {
    pub fn is_header(line: &str) -> bool {
        names(line).any(|name| NAMES.contains(&name.as_str()))
    }

    pub fn of(header: &str) -> Result<Self, String> {
        let mut names: Vec<_> = names(header).collect();
        for name in ["srcaddr", "dstaddr"] {
            let packets = names.iter().position(|it| it.strip_prefix("pkt-") == Some(name));
            if let Some(column) = packets.filter(|_| !names.iter().any(|it| it == name)) {
                names[column] = name.into();
            }
        }
        let is_of_a_transit_gateway = names.iter().any(|it| it.starts_with("tgw-"));
        let missing: Vec<_> = NAMES[..NEEDED]
            .iter()
            .copied()
            .filter(|name| !names.iter().any(|it| it == name))
            .collect();
        if !missing.is_empty() && !is_of_a_transit_gateway {
            return Err(format!(
                "its header lacks {}, without which no record can be judged",
                missing.join(", ")
            ));
        }
        let columns = names
            .iter()
            .map(|name| NAMES.iter().position(|it| it == name).unwrap_or(NAMES.len()))
            .collect();
        Ok(Self { columns, is_of_a_transit_gateway })
    }

    pub fn read<'a>(&self, line: &'a str) -> Result<Line<'a>, String> {
        let (mut fields, mut count) = (["-"; NAMES.len() + 1], 0);
        for word in line.split_ascii_whitespace() {
            fields[self.columns.get(count).copied().unwrap_or(NAMES.len())] = word;
            count += 1;
        }
        if count != self.columns.len() {
            return Err(format!(
                "it has {count} fields, and the format has {}",
                self.columns.len()
            ));
        }
        let [
            interface,
            source,
            destination,
            source_port,
            port,
            protocol,
            action,
            status,
            packet_source,
            packet_destination,
            flags,
            direction,
            instance,
            start,
            end,
            _,
        ] = fields;
        match (status, action) {
            ("SKIPDATA", _) => return Ok(Line::Skipped),
            ("NODATA", _) | ("OK" | "-", "REJECT") => return Ok(Line::Nothing),
            ("OK" | "-", "-") if self.is_of_a_transit_gateway && !Self::is_header(line) => {
                return Ok(Line::Elsewhere);
            }
            ("-", "-") if source == "-" => return Ok(Line::Nothing),
            ("OK" | "-", "ACCEPT") => {}
            ("OK" | "-", _) => return Err(wrong("action", action)),
            _ => return Err(wrong("log-status", status)),
        }
        let logged = [parse("srcaddr", source)?, parse("dstaddr", destination)?];
        let original = |name, text, same, logged| {
            if text == same { Ok(logged) } else { parse_or(name, text, logged) }
        };
        let protocol = parse("protocol", protocol)?;
        let port_of =
            |name, text| if matches!(protocol, 6 | 17) { parse(name, text) } else { Ok(0) };
        Ok(Line::Accepted(Record {
            interface,
            instance,
            is_outgoing: match direction {
                "egress" => Some(true),
                "ingress" => Some(false),
                "-" => None,
                _ => return Err(wrong("flow-direction", direction)),
            },
            logged,
            addresses: [
                original("pkt-srcaddr", packet_source, source, logged[0])?,
                original("pkt-dstaddr", packet_destination, destination, logged[1])?,
            ],
            ports: [port_of("srcport", source_port)?, port_of("dstport", port)?],
            protocol,
            flags: parse_or("tcp-flags", flags, 0)?,
            time: if end == "-" { parse_or("start", start, 0)? } else { parse("end", end)? },
        }))
    }
}

fn parse<T: FromStr>(name: &str, text: &str) -> Result<T, String> {
    text.parse().map_err(|_| wrong(name, text))
}

fn parse_or<T: FromStr>(name: &str, text: &str, absent: T) -> Result<T, String> {
    if text == "-" { Ok(absent) } else { parse(name, text) }
}

#[cold]
fn wrong(name: &str, text: &str) -> String {
    format!("`{}` is no {name}", text.chars().take(60).collect::<String>())
}
