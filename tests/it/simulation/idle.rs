//! What the daemon's loop costs in an hour in which nothing happens, on the virtual clock.

use std::cell::RefCell;
use std::pin::pin;
use std::rc::Rc;

use futures::stream;
use nodegate::config::Sources;

use super::daemon;
use super::declared::Declared;
use super::history::Run;
use super::job::Job;
use super::stage::Stage;
use crate::sim::{ACCOUNT, REGION, Region};

const HOUR: u64 = 3_600_000;
/// A long poll lasts 15 s. The template's heartbeat adds a poll and a delete every 5 minutes.
const QUEUE_CALLS: usize = 240 + 2 * 12;

#[test]
fn an_idle_hour_at_a_thousand_groups_and_the_advised_interval_costs_under_eight_thousand_calls() {
    let mut aws = Region::new(ACCOUNT, REGION);
    for cluster in (0..40).map(|n| format!("idle-{n}")) {
        aws.add_cluster(&cluster);
        for name in (0..25).map(|n| format!("pool-{n}")) {
            let group = aws.add_remote_access_node_group(&cluster, &name);
            for port in 8000..8035 {
                aws.add_rule(&group, &format!("ingress tcp {port} 10.0.0.0/8"))
                    .tag(&format!("nodegate/idle/{cluster}"), "1");
            }
            (0..3).for_each(|_| drop(aws.add_node(&cluster, &name)));
        }
    }
    let ports: Vec<_> = (8000..8035).collect();
    let rule = format!(
        "{{node_group: all, type: ingress, protocol: tcp, ports: {ports:?}, cidr_blocks: 10.0.0.0/8}}"
    );
    let text = format!("{{owner: idle, clusters: idle-*, interval: 15m, rules: {{all: {rule}}}}}");
    let config = Sources::from_text("nodegate.yaml", &text).parse().unwrap().0;

    let stage = Rc::new(RefCell::new(Stage::new(aws, false)));
    // The checks' own configuration names none of these clusters.
    let declared = Declared { owner: "idle".into(), ..Declared::default() };
    let run = Run { daemon_turns: Some(usize::MAX), ..Run::default() };
    let job =
        Job { config, ..Job::new(Rc::clone(&stage), &declared, &run, &Rc::default()).unwrap() };
    let daemon = pin!(daemon::run(job, Rc::default(), stream::pending()));
    Stage::run_in_order_of_time(&stage, daemon, |stage| stage.clock >= HOUR - 1000);

    let stage = stage.borrow();
    let reads = stage.calls.len();
    println!("{reads} reads, and {QUEUE_CALLS} calls to the queue");
    assert_eq!(stage.aws.version(), 0, "it wrote");
    assert!((4 * 1000..=8000 - QUEUE_CALLS).contains(&reads), "{reads}");
}
