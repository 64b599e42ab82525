//! How calls go out: their pace, their number at once, and their retries.

use std::time::{Duration, Instant};

use super::{SSH, cluster, nodegate};
use crate::harness::Nodegate;
use crate::sim::{ACCOUNT, Fault, REGION, Sim};

#[test]
fn throttling_beyond_the_usual_three_attempts_is_waited_out() {
    let sim = Sim::start();
    let group = cluster(&sim, ACCOUNT, REGION);
    sim.inject(Fault::on("ec2:Authorize*").times(3).throttle());
    sim.inject(Fault::on("eks:DescribeNodegroup").times(1).throttle());
    nodegate(&sim, "").without_env("AWS_MAX_ATTEMPTS").run(&["--once"]).success();
    assert!(sim.has(&group, SSH));
}

#[test]
fn a_fault_gets_three_attempts_or_as_many_as_the_environment_says() {
    let sim = Sim::start();
    sim.inject(Fault::on("eks:ListClusters").error("ServerException"));
    nodegate(&sim, "").without_env("AWS_MAX_ATTEMPTS").run(&["plan"]).exits(1);
    assert_eq!(sim.count("eks:ListClusters"), 3);
    nodegate(&sim, "").env("AWS_MAX_ATTEMPTS", "1").run(&["plan"]).exits(1);
    assert_eq!(sim.count("eks:ListClusters"), 4);
}

#[test]
fn writes_keep_to_the_configured_share_of_the_published_rate() {
    let sim = Sim::start();
    sim.with(|aws| {
        aws.add_cluster("prod");
        for n in 0..6 {
            aws.add_remote_access_node_group("prod", &format!("pool-{n}"));
        }
    });
    // Four writes at once, then one every two seconds. A busy machine can only make it longer.
    let start = Instant::now();
    nodegate(&sim, "limits: {api_rate: 0.1}").run(&["--once"]).success();
    assert_eq!(sim.writes().len(), 6);
    assert!(sim.writes()[5].at - start >= Duration::from_secs(4));
}

#[test]
fn a_cluster_whose_calls_all_hang_does_not_starve_the_next() {
    let sim = Sim::start();
    sim.with(|aws| {
        aws.add_cluster("hung");
        for n in 0..20 {
            aws.add_node_group("hung", &format!("pool-{n}"));
        }
    });
    let group = cluster(&sim, ACCOUNT, REGION);
    let hang = sim.inject(Fault::on("eks:DescribeNodegroup").mentioning("hung").hang());
    let behind = sim.inject(Fault::on("eks:ListNodegroups").mentioning("prod").hang());
    let config = format!("owner: platform\nclusters: [hung, prod]{}", super::RULES);
    let nodegate = Nodegate::new(&sim).config(&config);
    let pass = nodegate.spawn(&["--once"]);
    pass.wait_until("every place is taken", || hang.hits() >= 16);
    behind.lift();
    pass.wait_until("the other cluster has its rule", || sim.has(&group, SSH));
    // None of the hung calls had to time out first.
    assert!(hang.hits() <= 20);
}
