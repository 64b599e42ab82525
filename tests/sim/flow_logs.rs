//! Connections, as VPC flow logs record them.

use std::fmt::Write;

use super::{ACCOUNT, Host, Packet, Region};

pub const HEADER: &str = "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end action log-status tcp-flags\n";
/// 2026-12-01T00:00:00Z.
pub const START: u64 = 1_796_083_200;

pub struct Connection {
    pub from: Host,
    pub to: Host,
    pub packet: Packet,
}

impl Connection {
    /// The request and the reply, on one interface.
    pub fn records(&self, interface: &str, client_port: u64, time: u64) -> String {
        let (from, to, (protocol, port)) = (self.from.address, self.to.address, self.packet);
        let (number, flags) = if protocol == "tcp" { (6, [3, 19]) } else { (17, [0, 0]) };
        let mut out = String::new();
        for (ends, flags) in [
            format!("{from} {to} {client_port} {port}"),
            format!("{to} {from} {port} {client_port}"),
        ]
        .iter()
        .zip(flags)
        {
            writeln!(
                out,
                "3 {ACCOUNT} {interface} {ends} {number} 12 4096 {} {time} ACCEPT OK {flags}",
                time - 50
            )
            .unwrap();
        }
        out
    }
}

/// A week of two nodes, a file for each day. They call each other, AWS and a resolver every hour;
/// the first also sends mail every six hours, and calls a partner's API each night.
pub fn week(aws: &mut Region, nodes: [&str; 2]) -> (Vec<String>, Vec<Connection>) {
    let interfaces = nodes.map(|node| aws.primary(node).clone());
    let host = |node: usize| interfaces[node].hosts().next().unwrap();
    let mut habits = vec![
        (0, Host::outside("198.51.100.25"), ("tcp", 25), 6),
        (0, Host::outside("203.0.113.80"), ("tcp", 8443), 24),
    ];
    for node in 0..2 {
        habits.extend([
            (node, host(1 - node), ("tcp", 8080), 1),
            (node, Host::outside("192.0.2.10"), ("tcp", 443), 1),
            (node, Host::outside("10.0.200.2"), ("udp", 53), 1),
        ]);
    }
    let (mut days, mut all) = (vec![HEADER.to_owned(); 7], Vec::new());
    for (node, to, packet, every) in habits {
        let connection = Connection { from: host(node), to, packet };
        for hour in (0..7 * 24).step_by(every) {
            let time = START + hour * 3600 + 60;
            days[usize::try_from(hour / 24).unwrap()] +=
                &connection.records(&interfaces[node].id, 40_000 + hour, time);
        }
        all.push(connection);
    }
    (days, all)
}

/// The same log in the default format, which does not show who began a connection.
pub fn without_flags(log: &str) -> String {
    log.lines().map(|line| line.rsplit_once(' ').unwrap().0.to_owned() + "\n").collect()
}

pub fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    std::io::Write::write_all(&mut encoder, text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}
