//! The README's example on the demo's cluster, with `--once` and as a daemon.

use super::Daemon;
use crate::harness::Nodegate;
use crate::sim::{Host, Region, Sim};

const CONFIG: &str = include_str!("../../../config/nodegate.yaml");

/// The pools whose nodes admit the VPN on SSH, and those that admit the application on its port.
fn open_pools(aws: &Region) -> [Vec<String>; 2] {
    let app = Host { groups: ["sg-12345".into()].into(), ..Host::outside("172.16.0.9") };
    [(Host::outside("10.60.192.5"), 22), (app, 5432)].map(|(client, port)| {
        let admits = |id: &str| {
            let interface =
                aws.interfaces.values().find(|it| it.instance.as_deref() == Some(id)).unwrap();
            interface.hosts().all(|node| aws.allows(&node, false, &client, ("tcp", port)))
        };
        let mut pools: Vec<_> = aws
            .instances
            .values()
            .filter(|node| admits(&node.id))
            .map(|node| node.pool().unwrap().1)
            .collect();
        pools.sort();
        pools
    })
}

#[test]
fn rules_for_all_and_for_some_land_drift_is_repaired_and_a_further_pass_writes_nothing() {
    let every_pool = [
        "auto/general-purpose",
        "default",
        "karpenter/gpu",
        "karpenter/spot",
        "self-managed/legacy",
    ];
    for is_a_daemon in [false, true] {
        let sim = Sim::start();
        sim.with(Region::add_mixed_cluster);
        let nodegate = Nodegate::new(&sim).config(&format!("{CONFIG}\n{}\n", super::QUICK));
        let daemon = is_a_daemon.then(|| Daemon::start(&nodegate, &[]));
        let pass = || match &daemon {
            Some(daemon) => daemon.wait_for_passes(2),
            None => _ = nodegate.run(&["--once"]).success(),
        };
        for _ in 0..2 {
            pass();
            assert_eq!(sim.with(|aws| open_pools(aws)), [&every_pool[..], &["default"]]);
            assert_eq!(
                sim.take_calls().iter().filter(|call| call.is_write()).count(),
                4,
                "one for each group"
            );
            pass();
            assert_eq!(sim.writes().len(), 0);
            sim.with(|aws| {
                aws.groups
                    .values_mut()
                    .for_each(|group| group.rules.retain(|rule| rule.tags.is_empty()));
            });
        }
    }
}
