//! Trouble in one cluster or region, and repairs in the others. The trouble never ends, so a
//! repair that waited for it would never come.

use jiff::{SignedDuration, Timestamp};

use super::{Daemon, NEVER, QUICK, SSH, config, rule, world};
use crate::harness::Nodegate;
use crate::sim::{ACCOUNT, Fault, Sim};

/// Adds the cluster `prod-busy`: 20 node groups with groups of their own, and one without.
fn add_sibling(sim: &Sim) -> Vec<String> {
    sim.with(|aws| {
        aws.add_cluster("prod-busy");
        aws.add_node_group("prod-busy", "bare");
        (0..20).for_each(|_| drop(aws.add_node("prod-busy", "bare")));
        (0..20).map(|n| aws.add_own_group_node_group("prod-busy", &format!("pool-{n}"))).collect()
    })
}

const TIMED: &str = "ingress tcp 8080 10.0.0.0/8";

fn expiring_soon() -> String {
    let time = Timestamp::now() + SignedDuration::from_secs(6);
    rule(8080, &format!("node_group: default, expires: {time}"))
}

#[test]
fn a_sibling_that_hangs_is_throttled_or_is_attaching_delays_no_repair_and_no_expiry() {
    let troubles: [fn(Vec<String>) -> Fault; 3] = [
        |_| Fault::on("eks:DescribeNodegroup").mentioning("prod-busy").hang(),
        |groups| {
            Fault::on_writes()
                .when(move |call| groups.iter().any(|it| call.mentions(it)))
                .throttle()
        },
        |_| Fault::on("ec2:ModifyNetworkInterfaceAttribute").hang(),
    ];
    for trouble in troubles {
        let (sim, group) = world();
        // A group that names no cluster is held until every cluster that may own it has been read.
        sim.with(|aws| _ = aws.group(&group).tag("nodegate/cluster", "prod"));
        let trouble = sim.inject(trouble(add_sibling(&sim)));
        let yaml = config(&format!("{QUICK}\nattach: true"), &[])
            + &rule(22, "node_group: [default, pool-*, bare]");
        let nodegate = Nodegate::new(&sim).config(&(yaml + &expiring_soon()));
        let daemon = Daemon::start(&nodegate, &[]);
        daemon.wait_until("the trouble has begun", || trouble.hits() > 0);
        for _ in 0..3 {
            daemon.wait_until("the rule is there", || sim.has(&group, SSH));
            sim.with(|aws| aws.remove_rule(&group, SSH));
        }
        daemon.wait_until("the other has expired", || sim.rules(&group) == [SSH]);
        assert_eq!(
            daemon.metric(r#"nodegate_errors cluster="prod-busy""#),
            None,
            "it waited for the failure"
        );
    }
}

#[test]
fn a_rule_expires_while_its_own_cluster_hangs() {
    for hanging in ["eks:ListNodegroups", "ec2:Authorize*"] {
        let (sim, group) = world();
        let nodegate = Nodegate::new(&sim).config(&(config(QUICK, &[22]) + &expiring_soon()));
        let daemon = Daemon::start(&nodegate, &[]);
        daemon.wait_for_log("first pass done");
        sim.inject(Fault::on(hanging).hang());
        sim.with(|aws| aws.remove_rule(&group, SSH));
        daemon.wait_until("the rule has expired", || !sim.has(&group, TIMED));
        assert_eq!(daemon.metric("nodegate_errors"), None, "it waited for {hanging} to fail");
    }
}

#[test]
fn regions_that_hang_hold_a_bounded_number_of_connections() {
    let regions = ["us-east-2", "us-west-1", "us-west-2", "eu-west-1", "eu-west-2", "eu-west-3"];
    let (sim, group) = world();
    for region in regions {
        sim.with_at(ACCOUNT, region, |aws| {
            for cluster in (0..20).map(|n| format!("prod-{n}")) {
                aws.add_cluster(&cluster);
                (0..10).for_each(|n| _ = aws.add_node_group(&cluster, &format!("pool-{n}")));
            }
        });
    }
    let hang = sim
        .inject(Fault::on("eks:DescribeNodegroup").when(|call| call.region != "us-east-1").hang());
    let settings = format!("{NEVER}\nregions: [us-east-1, {}]", regions.join(", "));
    let nodegate = Nodegate::new(&sim).config(&config(&settings, &[22]));
    let daemon = Daemon::start(&nodegate, &[]);
    daemon.wait_until("each region has used its share", || hang.hits() >= 6 * 64);
    // Without the limit, each region would start 16 more every two seconds.
    std::thread::sleep(std::time::Duration::from_secs(3));
    let open = sim.calls().into_iter().filter(|it| it.outcome == crate::sim::Outcome::Pending);
    let first = open.filter(|it| it.region == regions[0]).collect::<Vec<_>>();
    assert_eq!(first.iter().filter(|it| (it.at - first[0].at).as_secs() < 19).count(), 64);
    assert!(sim.has(&group, SSH));
}
