//! The order of a flow log's fields, and the parsing of one record.

use std::str::FromStr;

use super::record::{DESTINATION, Line, Record, SOURCE, TCP, UDP};

const DEFAULT_FORMAT: &str = "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end action log-status";

/// The fields that nodegate uses, by their names in a header. The first [`REQUIRED_FIELDS`] must be present.
const FIELDS: [&str; 15] = [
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
const REQUIRED_FIELDS: usize = 7;

/// The names in older definitions of Athena's table.
const ALIASES: [(&str, &str); 6] = [
    ("sourceaddress", "srcaddr"),
    ("destinationaddress", "dstaddr"),
    ("sourceport", "srcport"),
    ("destinationport", "dstport"),
    ("starttime", "start"),
    ("endtime", "end"),
];

#[derive(Clone, Debug)]
pub struct Format {
    /// For each column, the index of its field in [`FIELDS`], or `FIELDS.len()` if it is not used.
    columns: Vec<usize>,
    is_transit_gateway: bool,
}

impl Default for Format {
    fn default() -> Self {
        DEFAULT_FORMAT.parse().expect("the default format has what is needed")
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(fields: &str) -> Result<Self, String> {
        Self::of(fields.split_ascii_whitespace())
    }
}

/// Keeps only a name's letters and digits, in lower case. S3 writes `log-status`, Athena `log_status`, Logs
/// Insights `logStatus`, and a format's definition `${log-status}`.
fn normalize(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_ascii_lowercase()
}

/// The index of this field in [`FIELDS`].
fn field_index(name: &str) -> Option<usize> {
    let name = normalize(name);
    let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(&*name, |(_, known)| known);
    FIELDS.iter().position(|known| normalize(known) == name)
}

impl Format {
    pub fn is_header<'a>(mut words: impl Iterator<Item = &'a str> + Clone) -> bool {
        let is_a_value = |word: &str| word.starts_with(|c: char| c.is_ascii_digit());
        words.clone().any(|word| field_index(word).is_some()) && !words.any(is_a_value)
    }

    pub fn of<'a>(mut names: impl Iterator<Item = &'a str> + Clone) -> Result<Self, String> {
        let mut columns: Vec<_> =
            names.clone().map(|name| field_index(name).unwrap_or(FIELDS.len())).collect();
        // `pkt-srcaddr` and `pkt-dstaddr` can stand in for a missing `srcaddr` and `dstaddr`.
        for (logged, of_packets) in [("srcaddr", "pkt-srcaddr"), ("dstaddr", "pkt-dstaddr")] {
            if let Some(logged) = field_index(logged).filter(|index| !columns.contains(index))
                && let Some(column) =
                    columns.iter_mut().find(|column| Some(**column) == field_index(of_packets))
            {
                *column = logged;
            }
        }

        let is_transit_gateway = names.any(|name| normalize(name).starts_with("tgw"));
        let missing: Vec<_> = (0..REQUIRED_FIELDS)
            .filter(|index| !columns.contains(index))
            .map(|index| FIELDS[index])
            .collect();
        if !missing.is_empty() && !is_transit_gateway {
            return Err(format!(
                "its header lacks {}, which nodegate needs to judge a record",
                missing.join(", ")
            ));
        }
        Ok(Self { columns, is_transit_gateway })
    }

    /// Parses one record. A field that is absent is `-`.
    pub fn read<'a>(&self, values: impl Iterator<Item = &'a str>) -> Result<Line<'a>, String> {
        let (mut fields, mut count) = (["-"; FIELDS.len() + 1], 0);
        for value in values {
            fields[self.columns.get(count).copied().unwrap_or(FIELDS.len())] = value;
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
            destination_port,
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
        let is_a_header = || field_index(source).is_some();
        match (status, action) {
            ("SKIPDATA", _) => return Ok(Line::SkipData),
            ("NODATA", _) | ("OK" | "-", "REJECT") => return Ok(Line::NoConnection),
            ("OK" | "-", "-") if self.is_transit_gateway && !is_a_header() => {
                return Ok(Line::TransitGateway);
            }
            ("-", "-") if source == "-" && interface.starts_with("eni-") => {
                return Ok(Line::NoConnection);
            }
            ("OK" | "-", "ACCEPT") => {}
            ("OK" | "-", _) => return Err(invalid_value("action", action)),
            _ => return Err(invalid_value("log-status", status)),
        }
        let logged = [parse("srcaddr", source)?, parse("dstaddr", destination)?];
        // The two addresses are usually the same, and comparing is quicker than parsing again.
        let packet_address = |name, text, logged_text, logged| {
            if text == logged_text { Ok(logged) } else { parse_or(name, text, logged) }
        };
        let protocol = parse("protocol", protocol)?;
        let port_of =
            |name, text| if matches!(protocol, TCP | UDP) { parse(name, text) } else { Ok(0) };
        let ports = [port_of("srcport", source_port)?, port_of("dstport", destination_port)?];
        // The later fragments of a packet have no ports. The first has a record of its own.
        if matches!(protocol, TCP | UDP) && ports == [0, 0] {
            return Ok(Line::NoConnection);
        }
        Ok(Line::Accepted(Record {
            interface,
            instance,
            logged_at: match direction {
                "egress" => Some(SOURCE),
                "ingress" => Some(DESTINATION),
                "-" => None,
                _ => return Err(invalid_value("flow-direction", direction)),
            },
            logged,
            addresses: [
                packet_address("pkt-srcaddr", packet_source, source, logged[SOURCE])?,
                packet_address(
                    "pkt-dstaddr",
                    packet_destination,
                    destination,
                    logged[DESTINATION],
                )?,
            ],
            ports,
            protocol,
            flags: parse_or("tcp-flags", flags, 0)?,
            time: if end == "-" { parse_or("start", start, 0)? } else { parse("end", end)? },
        }))
    }
}

fn parse<T: FromStr>(name: &str, text: &str) -> Result<T, String> {
    text.parse().map_err(|_| invalid_value(name, text))
}

fn parse_or<T: FromStr>(name: &str, text: &str, absent: T) -> Result<T, String> {
    if text == "-" { Ok(absent) } else { parse(name, text) }
}

#[cold]
fn invalid_value(name: &str, text: &str) -> String {
    format!("`{}` is not a valid {name}", text.chars().take(60).collect::<String>())
}
