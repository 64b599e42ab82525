//! An API server that cannot be read closes nothing that may depend on it, and holds nothing else.

use std::net::TcpListener;

use serde_json::json;

use super::webhooks::{GUARD, ISTIO, OPEN, from_the_control_plane};
use super::{Scene, tcp};
use crate::sim::kubernetes::{SERVICES, WEBHOOKS};
use crate::sim::{Fault, REGION, ROOT, Sim};

const VPN: &str = "10.60.0.0/16";

#[test]
fn without_the_key_no_command_calls_a_cluster() {
    let (scene, _) = Scene::with_istio();
    scene.declare_with("discovery: {nodes: all}", &[tcp("ssh", "all", 22, VPN)]);
    for command in ["plan", "--once", "status", "doctor", "explain web", "release --yes"] {
        scene.sim.take_calls();
        scene.nodegate.run(&command.split(' ').collect::<Vec<_>>());
        assert!(scene.sim.count("ec2:*") > 0, "{command}");
        assert_eq!(scene.sim.count("kubernetes:*"), 0, "{command}");
    }
}

#[test]
fn only_the_listed_clusters_are_read_and_none_that_is_being_created_or_deleted() {
    let (scene, _) = Scene::with_istio();
    scene.edit(|aws| {
        for (name, status) in [("new", "CREATING"), ("old", "DELETING"), ("staging", "ACTIVE")] {
            aws.add_cluster(name);
            aws.cluster(name).status = status.into();
        }
    });
    scene.declare_with("clusters: ['*']\nkubernetes: {clusters: [prod, new, old]}", &[]);
    scene.once().success().says(ISTIO);
    let calls = scene.sim.calls();
    let mut calls = calls.iter().filter(|call| call.action.starts_with("kubernetes:"));
    assert!(calls.all(|call| call.param("cluster") == Some("prod")));
}

#[test]
fn a_misspelt_cluster_is_an_error_and_closes_no_port() {
    let (scene, _) = Scene::with_istio_opened();
    for clusters in ["prod", "'*'"] {
        let settings =
            format!("clusters: {clusters}\nkubernetes: {{webhooks: open, clusters: prd}}");
        scene.declare_with(&settings, &[]);
        scene.once().exits(1).says("prd");
        assert!(scene.control_plane_reaches(15017));
    }
}

/// The pass says why it cannot read, keeps the webhook's port, and makes the edits that cannot concern a webhook.
#[track_caller]
fn only_what_depends_on_it_waits(break_it: impl FnOnce(&Scene), words: [&str; 2]) {
    let (scene, layout) = Scene::with_istio_opened();
    let declared = from_the_control_plane("vault", "8200");
    scene.declare_with(OPEN, &[declared, tcp("old", "all", 80, VPN)]);
    scene.once().success();

    scene.in_kubernetes(|cluster| cluster.uninstall_webhook("istio"));
    break_it(&scene);
    scene.declare_with(OPEN, &[tcp("new", "all", 81, VPN)]);
    let pass = scene.once().exits(1).says(words[0]).says(words[1]);
    assert_eq!(pass.codes("errors"), ["kubernetes_unread"]);
    assert_eq!(pass.codes("held"), ["removal_in_doubt"]);
    assert!(scene.control_plane_reaches(15017) && scene.control_plane_reaches(8200));
    let has = |port| scene.sim.has(&layout.nodes, &format!("ingress tcp {port} {VPN}"));
    assert!(has(81) && !has(80));

    scene.sim.lift_faults();
    scene.in_kubernetes(|cluster| cluster.endpoint = None);
    scene.apply(&[]).success();
    assert!(!scene.control_plane_reaches(15017) && !scene.control_plane_reaches(8200));
}

fn fail(action: &str, code: &str) -> impl FnOnce(&Scene) {
    move |scene| _ = scene.sim.inject(Fault::on(action).error(code))
}

#[test]
fn when_it_answers_401() {
    only_what_depends_on_it_waits(fail("kubernetes:*", "Unauthorized"), ["401", "access entry"]);
    let without_entries = |scene: &Scene| {
        scene.in_kubernetes(|cluster| cluster.lacks_access_entries = true);
        fail("kubernetes:*", "Unauthorized")(scene);
    };
    only_what_depends_on_it_waits(without_entries, ["401", "aws-auth"]);
}

#[test]
fn when_it_answers_403_for_one_kind() {
    let forbidden = fail("kubernetes:list apiservices", "Forbidden");
    only_what_depends_on_it_waits(forbidden, ["list apiservices", "nodegate rbac"]);
}

#[test]
fn when_a_kind_that_every_cluster_has_is_not_found() {
    let not_found = fail("kubernetes:list validating*", "NotFound");
    only_what_depends_on_it_waits(not_found, ["404", "validatingwebhookconfigurations"]);
}

#[test]
fn when_it_is_unreachable() {
    let closed_port = |scene: &Scene| {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        scene.in_kubernetes(|cluster| cluster.endpoint = Some((format!("http://{address}"), None)));
    };
    only_what_depends_on_it_waits(closed_port, ["Unreachable", "can reach http://127.0.0.1"]);
}

#[test]
fn when_it_hangs() {
    let hang = |scene: &Scene| _ = scene.sim.inject(Fault::on("kubernetes:*").hang());
    only_what_depends_on_it_waits(hang, ["Timeout", "can reach"]);
}

#[test]
fn a_proxy_that_cannot_be_used_is_named_without_its_password() {
    let (scene, _) = Scene::with_istio();
    scene.in_kubernetes(|cluster| cluster.endpoint = Some(("https://localhost:9".into(), None)));
    scene.declare_with(GUARD, &[]);
    let nodegate = scene.nodegate.env("HTTPS_PROXY", "socks5://me:hunter2@127.0.0.1:9");
    let plan = nodegate.run(&["plan"]).exits(1).says("HTTPS_PROXY");
    assert!(!plan.to_string().contains("hunter2"), "{plan}");
}

#[test]
fn one_that_hangs_delays_no_other_cluster() {
    let (scene, _) = Scene::with_istio();
    scene.edit(|aws| _ = aws.add_cluster("a-slow-one"));
    let hang = scene.sim.inject(Fault::on("kubernetes:*").mentioning("a-slow-one").hang());
    scene.declare_with(&format!("clusters: '*'\n{OPEN}"), &[]);
    let pass = scene.nodegate.spawn(&["--once"]);
    pass.wait_until("the other's port is open", || {
        hang.hits() > 0 && scene.control_plane_reaches(15017)
    });
    hang.lift();
    // Had the pass waited for the slow one to time out, that would be an error.
    pass.wait().success();
}

#[test]
fn a_listing_that_expires_midway_is_never_taken_for_the_whole() {
    let (scene, _) = Scene::with_istio_opened();
    scene.in_kubernetes(|cluster| cluster.install_webhook("a-first-page", 8200));
    scene.sim.configure(|it| it.longest_page = Some(1));
    let later_pages = Fault::on("kubernetes:list*").when(|call| call.param("continue").is_some());
    scene.sim.inject(later_pages.error("Expired"));
    scene.once().exits(1).says("410");
    assert!(scene.control_plane_reaches(15017));
    scene.sim.lift_faults();
    scene.apply(&[]).success();
    assert!(scene.control_plane_reaches(15017) && scene.control_plane_reaches(8200));
}

#[test]
fn a_webhook_that_comes_back_during_a_pass_keeps_its_port() {
    let (scene, _) = Scene::with_istio_opened();
    scene.in_kubernetes(|cluster| cluster.uninstall_webhook("istio"));
    scene.sim.inject(Fault::on("kubernetes:list validating*").nth(1).after(|world, call| {
        world.at(&call.account, &call.region).kubernetes("prod").install_webhook("istio", 15017);
    }));
    scene.once();
    assert!(scene.control_plane_reaches(15017));
}

#[test]
fn an_object_that_cannot_be_decoded_affects_only_itself() {
    for (resource, key, field) in
        [(WEBHOOKS, "/istio", "webhooks"), (SERVICES, "istio/istio", "spec")]
    {
        let (scene, _) = Scene::with_istio();
        scene.in_kubernetes(|cluster| cluster.install_webhook("old", 7000));
        scene.declare_with(OPEN, &[]);
        scene.once().success();
        scene.in_kubernetes(|cluster| {
            cluster.edit(resource, key, |object| object[field] = json!(17));
            cluster.uninstall_webhook("old");
            cluster.install_webhook("new", 7001);
        });
        let pass = scene.apply(&[]).exits(1).says("`istio` cannot be decoded");
        assert_eq!(pass.codes("errors"), ["kubernetes_unread"]);
        let ports = [15017, 7000, 7001];
        assert_eq!(ports.map(|it| scene.control_plane_reaches(it)), [true, false, true], "{pass}");
    }
}

#[test]
fn a_grant_begins_and_ends_while_the_cluster_cannot_be_read() {
    let (scene, _) = Scene::with_istio();
    scene.declare_with(GUARD, &[]);
    fail("kubernetes:*", "Unauthorized")(&scene);
    let grant = |flags: &str| {
        let line = format!("grant --node-group all --port 7000 --peer 10.0.0.0/16 --yes {flags}");
        scene.nodegate.run(&line.split(' ').collect::<Vec<_>>()).success()
    };
    grant("--for 1h --reason outage");
    assert!(scene.control_plane_reaches(7000));
    grant("--end");
    assert!(!scene.control_plane_reaches(7000));
}

#[test]
fn each_accounts_cluster_is_read_with_that_accounts_role() {
    const SHOP: &str = "222222222222";
    let scene = Scene::new();
    scene.sim.with_world(|world| _ = world.add_member(ROOT, SHOP, "shop"));
    let layout = scene.sim.with_at(SHOP, REGION, |aws| {
        let layout = aws.add_module_cluster("prod");
        aws.add_template_node_group("prod", "web", &[&layout.nodes]);
        aws.kubernetes("prod").install_webhook("istio", 15017);
        layout
    });
    scene.declare_with(&format!("accounts: {{role: nodegate, ids: '{SHOP}'}}\n{OPEN}"), &[]);
    scene.apply(&[]).success();
    assert!(scene.sim.has(&layout.nodes, &format!("ingress tcp 15017 {}", layout.control_plane)));
    let calls = scene.sim.calls();
    let mut calls = calls.iter().filter(|call| call.action.starts_with("kubernetes:"));
    assert!(calls.all(|call| call.key == Sim::access_key(SHOP)));
}
