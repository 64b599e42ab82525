//! Leader election.

use std::time::Instant;

use serde_json::json;

use super::lease_api::{LeaseApi, Link};
use super::{Daemon, NEVER, SSH, config, world};
use crate::harness::Nodegate;
use crate::sim::events::QUEUE;
use crate::sim::{Fault, Sim};

fn replica(sim: &Sim, link: &Link, seconds: &str) -> (Daemon, Nodegate) {
    let nodegate = Nodegate::new(sim).config(&config(NEVER, &[22]));
    let kubeconfig = nodegate.write("kubeconfig", &link.kubeconfig);
    let nodegate = nodegate.env("KUBECONFIG", kubeconfig).env("NODEGATE_LEASE_SECONDS", seconds);
    (Daemon::start(&nodegate, &["--leader-elect", "--events-queue", QUEUE]), nodegate)
}

#[test]
fn a_standby_calls_no_aws_and_takes_over_at_once_from_a_leader_that_stops() {
    let ((sim, group), api) = (world(), LeaseApi::start());
    // It would outlast the test, so only giving it up lets the other in.
    let (first, _files) = replica(&sim, &api.link(), "3600");
    first.wait_for_log("first pass done");
    let name = api.with(|store| store.lease.as_ref().unwrap()["metadata"]["name"].clone());
    assert_eq!(name, "nodegate-platform");

    let (second, _files) = replica(&sim, &api.link(), "4");
    second.wait_for_log("standing by");
    assert_eq!(second.metric("nodegate_leader"), Some(0));
    assert_eq!(second.metric("nodegate_aws_calls_total"), None);
    assert_eq!(second.request("GET", "/readyz").0, 200);

    sim.with(|aws| aws.remove_rule(&group, SSH));
    first.stop();
    second.wait_until("the second has repaired the drift", || sim.has(&group, SSH));
}

#[test]
fn a_leader_that_is_cut_off_stops_in_the_middle_of_a_pass_and_resumes_later() {
    let ((sim, group), api) = (world(), LeaseApi::start());
    let hang = sim.inject(Fault::on("ec2:DescribeSecurityGroupRules").hang());
    let link = api.link();
    let (daemon, _files) = replica(&sim, &link, "4");
    daemon.wait_until("the pass is under way", || hang.hits() > 0);

    link.set_connected(false);
    daemon.wait_until("its term has ended", || {
        let log = daemon.log();
        log.rfind("cannot hold the lease") > log.rfind("leading")
    });
    hang.lift();
    daemon.wait_for_metric("nodegate_leader", Some(0));
    assert!(sim.writes().is_empty(), "{}", daemon.log());

    link.set_connected(true);
    daemon.wait_until("it leads again", || sim.has(&group, SSH));
}

#[test]
fn a_silent_holder_is_waited_out_by_the_local_clock_even_if_its_lease_is_deleted() {
    let ((sim, group), api) = (world(), LeaseApi::start());
    // By its own clock this holder's time was up long ago.
    let spec = json!({
        "holderIdentity": "other",
        "leaseDurationSeconds": 4,
        "renewTime": "2020-01-01T00:00:00.000000Z",
    });
    api.with(|store| store.put(json!({"metadata": {"name": "nodegate-platform"}, "spec": spec})));
    let start = Instant::now();
    let (daemon, _files) = replica(&sim, &api.link(), "3");
    daemon.wait_for_log("standing by");
    api.with(|store| store.lease = None);

    daemon.wait_until("it has taken over", || sim.has(&group, SSH));
    assert!((sim.calls()[0].at - start).as_secs() >= 4);
    assert!(api.with(|store| store.holder()).is_some_and(|holder| holder != "other"));
}
