//! A rule with a time closes wherever it stands, whoever makes the pass and whatever else is wrong.

use super::{CLAIM, GRANT_CLAIM, PAST, Scene, config, tcp};
use crate::sim::{ACCOUNT, Fault};

const VENDOR: &str = "ingress tcp 8443 192.0.2.7/32";

const LAPSED: &str = "grant:2020-01-01T00:00:00Z";

fn vendor(node_group: &str, date: &str) -> String {
    tcp("vendor", node_group, 8443, &format!("192.0.2.7, expires: {date}"))
}

#[test]
fn the_time_goes_on_the_claim_and_any_owners_pass_closes_the_rule() {
    let scene = Scene::new();
    scene.edit(|aws| _ = aws.add_node_group("prod", "web"));
    scene.declare(&[vendor("all", "2099-01-31T18:00:00+01:00")]);
    assert_eq!(scene.apply(&[]).success().json()["changes"][0]["expires"], "2099-01-31T17:00:00Z");
    assert_eq!(
        scene.aws(|aws| aws.rule(&scene.shared, VENDOR).tags[CLAIM].clone()),
        "until:2099-01-31T17:00:00Z"
    );
    scene.edit(|aws| {
        aws.delete_node_group("prod", "web").unwrap();
        aws.rule(&scene.shared, VENDOR).tag(CLAIM, PAST);
    });
    scene.nodegate.set_config(&config("other", "paused: prod", &[]));
    assert_eq!(scene.apply(&[]).exits(1).codes("held"), ["paused"]);
    scene.nodegate.set_config(&config("other", "", &[]));
    scene.sim.inject(Fault::on("ec2:DescribeInstances").error("Unsupported"));
    scene.once().exits(1);
    assert!(!scene.sim.has(&scene.shared, VENDOR));
}

#[test]
fn it_closes_on_a_group_that_has_lost_its_tag_and_its_nodes() {
    let scene = Scene::new();
    let own = scene.aws(|aws| aws.add_own_group_node_group("prod", "db"));
    scene.declare(&[vendor("d*", "2099-01-31")]);
    scene.once().success();
    scene.edit(|aws| {
        aws.delete_node_group("prod", "db").unwrap();
        aws.group(&own).tags.clear();
        aws.rule(&own, VENDOR).tag(CLAIM, PAST);
    });
    scene.declare(&[vendor("d*", "2020-01-01")]);
    scene.apply(&[]).success();
    assert!(!scene.sim.has(&own, VENDOR));
}

#[test]
fn putting_a_time_on_a_claim_is_never_drift_a_hold_or_an_error() {
    let (scene, group) = Scene::with_default();
    scene.edit(|aws| _ = aws.add_rule(&group, VENDOR).tag(CLAIM, "1"));
    scene.declare_with("paused: prod", &[vendor("all", "2099-01-31")]);
    scene.once().success();
    scene.declare(&[vendor("all", "2099-01-31")]);
    scene.nodegate.run(&["status"]).success();
    scene.nodegate.run(&["plan", "--detailed-exitcode"]).success();
    let denial = scene.sim.inject(Fault::on("ec2:CreateTags").error("UnauthorizedOperation"));
    assert_eq!(scene.once().success().codes("warnings"), ["access_denied"]);
    denial.lift();
    scene.once().success();
    assert_eq!(
        scene.aws(|aws| aws.rule(&group, VENDOR).tags[CLAIM].clone()),
        "until:2099-01-31T00:00:00Z"
    );
}

#[test]
fn a_refused_rule_or_a_failed_description_keeps_out_no_other_and_keeps_none_open() {
    let (scene, group) = Scene::with_default();
    scene.edit(|aws| {
        aws.add_rule(&group, VENDOR).tag(CLAIM, "1");
        aws.add_rule(&group, "ingress tcp 82 10.2.0.0/16").tag(CLAIM, "1").describe("old");
    });
    scene
        .sim
        .inject(Fault::on("ec2:Authorize*").mentioning("10.1.0.0/16").error("InvalidParameter"));
    scene.sim.inject(Fault::on("ec2:*Description*").error("UnauthorizedOperation"));

    let good = [81, 82].map(|port| tcp(&format!("r{port}"), "all", port, "10.2.0.0/16"));
    scene.declare(
        &[&good[..], &[tcp("bad", "all", 80, "10.1.0.0/16"), vendor("all", "2020-01-01")]].concat(),
    );
    assert_eq!(scene.once().exits(1).codes("errors"), ["rule_refused", "access_denied"]);
    assert_eq!(scene.ours(&group), ["ingress tcp 81 10.2.0.0/16", "ingress tcp 82 10.2.0.0/16"]);
}

#[test]
fn it_stays_open_for_a_paused_cluster_that_has_claimed_it_and_the_hold_says_so() {
    let (scene, _) = Scene::with_default();
    let (_, database) = scene.service("orders-db");
    scene.edit(|aws| {
        aws.add_cluster("staging");
        aws.add_rule(&database, VENDOR).tag("nodegate/other/group/staging", PAST);
    });
    scene.declare_with("clusters: [prod, staging]\npaused: staging", &[]);
    scene.once().exits(1).says("cluster staging is paused, and the rule is claimed for it");
    assert!(scene.sim.has(&database, VENDOR));
}

#[test]
fn a_grant_closes_whichever_other_read_fails() {
    for action in [
        "eks:ListClusters",
        "eks:DescribeCluster",
        "eks:ListNodegroups",
        "eks:DescribeNodegroup",
        "ec2:DescribeSecurityGroups",
        "ec2:DescribeInstances",
        "ec2:DescribeNetworkInterfaces",
    ] {
        let (scene, group) = Scene::with_default();
        let kubelet = "ingress tcp 10250 10.0.0.0/8";
        scene.edit(|aws| _ = aws.add_rule(&group, kubelet).tag(GRANT_CLAIM, LAPSED));
        scene.declare(&[]);
        scene.sim.inject(Fault::on(action).error("UnauthorizedOperation"));
        assert_eq!(scene.once().json()["summary"]["revoke"], 1, "{action}");
        assert!(!scene.sim.has(&group, kubelet), "{action}");
    }
}

#[test]
fn a_grant_closes_though_it_is_the_control_planes_only_way_to_the_kubelets() {
    let scene = Scene::new();
    let kubelet = "ingress tcp 10250 10.0.0.0/8";
    let group = scene.aws(|aws| {
        let group = aws.add_pool_group("prod", "web");
        aws.add_template_node_group("prod", "web", &[&group]);
        aws.add_node("prod", "web");
        aws.add_rule(&group, kubelet).tag(GRANT_CLAIM, LAPSED);
        group
    });
    assert!(scene.passes(&scene.control_plane(), &scene.node("web"), 10250));
    scene.declare(&[]);
    scene.apply(&[]).success();
    assert!(!scene.sim.has(&group, kubelet));
}

#[test]
fn a_grant_closes_on_a_group_that_only_a_bastion_still_carries_and_in_a_cluster_that_left_the_file()
{
    let (scene, group) = Scene::with_default();
    let (orphan, staging) = scene.aws(|aws| {
        let (orphan, staging) = (aws.add_group("orphan"), aws.add_cluster("staging"));
        aws.add_instance("bastion", &[&orphan]);
        aws.add_rule(&orphan, VENDOR).tag(GRANT_CLAIM, LAPSED);
        aws.add_rule(&staging, VENDOR).tag("nodegate/platform/grant/staging", LAPSED);
        // Another owner's, in a cluster that this file does not select.
        aws.add_rule(&staging, "ingress tcp 1 10.0.0.0/8").tag("nodegate/b/grant/staging", LAPSED);
        (orphan, staging)
    });
    scene.declare(&[]);
    assert_eq!(scene.apply(&[]).success().json()["summary"]["revoke"], 2);
    assert!([group, orphan, staging].iter().all(|it| !scene.sim.has(it, VENDOR)));
}

#[test]
fn an_expired_lifeline_waits_when_a_read_that_the_guards_need_fails() {
    for action in ["ec2:DescribeInstances", "ec2:DescribeNetworkInterfaces", "eks:DescribeCluster"]
    {
        let scene = Scene::new();
        let kubelet = "ingress tcp 10250 10.0.0.0/16";
        let group = scene.aws(|aws| {
            let group = aws.add_pool_group("prod", "karpenter/gpu");
            aws.add_karpenter_node("prod", "gpu", &[&group]);
            for rule in [kubelet, VENDOR] {
                aws.add_rule(&group, rule).tag(CLAIM, PAST);
            }
            group
        });
        scene.declare_with("discovery: {nodes: all}", &[]);
        let fault = scene.sim.inject(Fault::on(action).error("UnauthorizedOperation"));
        assert_eq!(scene.once().exits(1).codes("held"), ["removal_in_doubt"], "{action}");
        assert_eq!(scene.sim.rules(&group), [kubelet], "{action}");
        fault.lift();
        assert_eq!(scene.apply(&[]).exits(1).codes("held"), ["lifeline_loss"]);
    }
}

#[test]
fn a_pause_of_a_similar_cluster_keeps_no_grant_open_in_an_outage_and_a_proven_typo_does() {
    let eks_is_down = || Fault::on("eks:*").error("AccessDeniedException");
    for (paused, outage, stays) in [
        ("prod2", Some(eks_is_down().region("eu-west-1")), false),
        ("prod2", Some(eks_is_down()), false),
        ("prod2", None, false),
        ("prdo", None, true),
    ] {
        let (scene, group) = Scene::with_default();
        scene.sim.with_at(ACCOUNT, "eu-west-1", |aws| _ = aws.add_cluster("prod2"));
        scene.edit(|aws| _ = aws.add_rule(&group, VENDOR).tag(GRANT_CLAIM, LAPSED));
        scene.declare_with(&format!("regions: [us-east-1, eu-west-1]\npaused: {paused}"), &[]);
        let _outage = outage.map(|fault| scene.sim.inject(fault));
        let pass = scene.once();
        assert_eq!(scene.sim.has(&group, VENDOR), stays, "{paused}\n{pass}");
        if stays {
            pass.says("in case it is meant by `paused`, where `prdo` matches no cluster");
        }
    }
}

#[test]
fn an_expired_lifeline_of_a_cluster_that_left_the_file_is_held_for_that_cluster() {
    let scene = Scene::new();
    let kubelet = "ingress tcp 10250 10.0.0.0/16";
    let group = scene.aws(|aws| {
        aws.add_cluster("staging");
        let group = aws.add_pool_group("prod", "web");
        aws.add_template_node_group("prod", "web", &[&group]);
        aws.add_node("prod", "web");
        aws.add_rule(&group, kubelet).tag(CLAIM, PAST);
        group
    });
    scene.declare_with("clusters: staging", &[]);
    let pass = scene.apply(&[]).exits(1);
    assert_eq!(pass.codes("held"), ["lifeline_loss"]);
    assert_eq!(pass.json()["held"][0]["cluster"], "prod");
    assert!(scene.sim.has(&group, kubelet));
}
