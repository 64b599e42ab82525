//! The HTTP server.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::{Daemon, QUICK, config, world};
use crate::harness::Nodegate;

#[test]
fn it_answers_only_reads_of_its_three_paths() {
    let (sim, _) = world();
    let nodegate = Nodegate::new(&sim).config(&config(QUICK, &[22]));
    let daemon = Daemon::start(&nodegate, &[]);
    for path in ["/healthz", "/readyz", "/metrics"] {
        assert_eq!((daemon.request("GET", path).0, daemon.request("POST", path).0), (200, 405));
    }
    assert_eq!(daemon.request("GET", "/").0, 404);
}

#[test]
fn slow_and_silent_clients_stall_neither_passes_nor_probes() {
    let (sim, _) = world();
    let nodegate = Nodegate::new(&sim).config(&config(QUICK, &[22]));
    let daemon = Daemon::start(&nodegate, &[]);
    // More than the server keeps open at once.
    let connect = |_| TcpStream::connect(&daemon.address).unwrap();
    let mut clients: Vec<_> = (0..140).map(connect).collect();
    clients[139].write_all(b"GET /metrics HTTP/1.1\r\nHo").unwrap();

    assert_eq!(daemon.request("GET", "/healthz").0, 200);
    daemon.wait_for_passes(2);
    assert_eq!(clients[0].read(&mut [0]).unwrap(), 0, "the oldest was closed");
    daemon.stop();
}
