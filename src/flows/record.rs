//! One record of a flow log.

use std::net::IpAddr;
use std::str::FromStr;

use crate::model::Protocol;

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

/// The names in older definitions of Athena's table.
const OTHER_NAMES: [(&str, &str); 6] = [
    ("sourceaddress", "srcaddr"),
    ("destinationaddress", "dstaddr"),
    ("sourceport", "srcport"),
    ("destinationport", "dstport"),
    ("starttime", "start"),
    ("endtime", "end"),
];

pub const TCP: u8 = 6;
const UDP: u8 = 17;
/// The ICMP type of a ping. A log gives no type, and a ping is the kind that begins something.
pub fn echo_request(protocol: u8) -> Option<u16> {
    match Protocol::Number(protocol) {
        Protocol::ICMP => Some(8),
        Protocol::ICMPV6 => Some(128),
        _ => None,
    }
}

#[derive(Clone, Debug)]
pub struct Format {
    /// For each column, its place in [`NAMES`], or the one past them.
    columns: Vec<usize>,
    is_of_a_transit_gateway: bool,
}

pub enum Line<'a> {
    Accepted(Record<'a>),
    /// Rejected, `NODATA`, or a fragment.
    Nothing,
    Skipped,
    /// A transit gateway has no security groups, and its records name no interface of a machine.
    Elsewhere,
}

pub struct Record<'a> {
    pub interface: &'a str,
    pub instance: &'a str,
    /// `Some(true)` if it says that the packets left the interface.
    is_outgoing: Option<bool>,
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

impl Record<'_> {
    /// Which of its two ends the interface is, if it says: 0 for the source.
    pub fn logged_at(&self) -> Option<usize> {
        self.is_outgoing.map(|is_outgoing| usize::from(!is_outgoing))
    }

    pub fn has_ports(&self) -> bool {
        matches!(self.protocol, TCP | UDP)
    }
}

impl Default for Format {
    fn default() -> Self {
        DEFAULT.parse().expect("the default format has what is needed")
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(fields: &str) -> Result<Self, String> {
        Self::of(fields.split_ascii_whitespace())
    }
}

/// Its letters alone: S3 writes `log-status`, Athena `log_status`, Logs Insights `logStatus`, and a format's
/// definition `${log-status}`.
fn letters(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_ascii_lowercase()
}

/// Its place in [`NAMES`].
fn field(name: &str) -> Option<usize> {
    let name = letters(name);
    let name =
        OTHER_NAMES.iter().find(|(other, _)| *other == name).map_or(&*name, |(_, ours)| ours);
    NAMES.iter().position(|ours| letters(ours) == name)
}

impl Format {
    pub fn is_header<'a>(mut words: impl Iterator<Item = &'a str> + Clone) -> bool {
        let is_a_value = |word: &str| word.starts_with(|c: char| c.is_ascii_digit());
        words.clone().any(|word| field(word).is_some()) && !words.any(is_a_value)
    }

    pub fn of<'a>(names: impl Iterator<Item = &'a str> + Clone) -> Result<Self, String> {
        let mut columns: Vec<_> =
            names.clone().map(|name| field(name).unwrap_or(NAMES.len())).collect();
        // The packets' own addresses do as well as the interface's.
        for (logged, of_packets) in [("srcaddr", "pkt-srcaddr"), ("dstaddr", "pkt-dstaddr")] {
            if let Some(logged) = field(logged).filter(|it| !columns.contains(it))
                && let Some(column) = columns.iter_mut().find(|it| Some(**it) == field(of_packets))
            {
                *column = logged;
            }
        }
        let mut all = names;
        let is_of_a_transit_gateway = all.any(|name| letters(name).starts_with("tgw"));
        let missing: Vec<_> =
            (0..NEEDED).filter(|it| !columns.contains(it)).map(|it| NAMES[it]).collect();
        if !missing.is_empty() && !is_of_a_transit_gateway {
            return Err(format!(
                "its header lacks {}, without which no record can be judged",
                missing.join(", ")
            ));
        }
        Ok(Self { columns, is_of_a_transit_gateway })
    }

    /// `-` stands for a field that is absent.
    pub fn read<'a>(&self, values: impl Iterator<Item = &'a str>) -> Result<Line<'a>, String> {
        let (mut fields, mut count) = (["-"; NAMES.len() + 1], 0);
        for value in values {
            fields[self.columns.get(count).copied().unwrap_or(NAMES.len())] = value;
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
        let is_a_header = || field(source).is_some();
        match (status, action) {
            ("SKIPDATA", _) => return Ok(Line::Skipped),
            ("NODATA", _) | ("OK" | "-", "REJECT") => return Ok(Line::Nothing),
            ("OK" | "-", "-") if self.is_of_a_transit_gateway && !is_a_header() => {
                return Ok(Line::Elsewhere);
            }
            ("-", "-") if source == "-" && interface.starts_with("eni-") => {
                return Ok(Line::Nothing);
            }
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
            |name, text| if matches!(protocol, TCP | UDP) { parse(name, text) } else { Ok(0) };
        let ports = [port_of("srcport", source_port)?, port_of("dstport", port)?];
        // The later fragments of a packet have no ports. The first has a record of its own.
        if matches!(protocol, TCP | UDP) && ports == [0, 0] {
            return Ok(Line::Nothing);
        }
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
            ports,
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
