//! Webhook ports: a blocked one is named, one in use is a lifeline, and `webhooks: open` keeps them open.

use serde_json::{Value, json};

use super::layouts::{LAYOUTS, build, offered_rules};
use super::{CLAIM, PAST, Scene, approval, rule};
use crate::harness::Output;
use crate::sim::kubernetes::{Kubernetes, SERVICES, SLICES, WEBHOOKS};
use crate::sim::{Host, Layout, VPC};

pub(super) const GUARD: &str = "kubernetes: {}";
pub(super) const OPEN: &str = "kubernetes: {webhooks: open}";
pub(super) const ISTIO: &str = "the webhook `validate.istio.example` of `istio`";

impl Scene {
    /// As Terraform's module makes it, with a webhook on a port that the module does not open.
    pub(super) fn with_istio() -> (Self, Layout) {
        let (scene, layout) = Self::module();
        scene.in_kubernetes(|cluster| cluster.install_webhook("istio", 15017));
        (scene, layout)
    }

    /// The same after a pass with `webhooks: open`.
    pub(super) fn with_istio_opened() -> (Self, Layout) {
        let (scene, layout) = Self::with_istio();
        scene.declare_with(OPEN, &[]);
        scene.once().success();
        assert!(scene.control_plane_reaches(15017));
        (scene, layout)
    }

    pub(super) fn in_kubernetes(&self, work: impl FnOnce(&mut Kubernetes)) {
        self.edit(|aws| work(aws.kubernetes("prod")));
    }

    /// The node of the node group `web`.
    pub(super) fn control_plane_reaches(&self, port: i32) -> bool {
        self.passes(&self.control_plane(), &self.node("web"), port)
    }
}

pub(super) fn from_the_control_plane(name: &str, ports: &str) -> String {
    rule(name, "all", &format!("ingress tcp {ports}"), "source_control_plane: true")
}

fn rules_in_warnings(output: &Output) -> Vec<String> {
    let json = output.json();
    let warnings = json["warnings"].as_array().unwrap().iter();
    let lines = warnings.filter_map(|it| it["suggested_rules"].as_array()).flatten();
    lines.map(|line| format!("  {}", line.as_str().unwrap())).collect()
}

fn service(name: &str) -> Value {
    json!({"namespace": name, "name": name})
}

#[test]
fn a_blocked_webhook_is_named_with_its_target_port_and_the_rule_that_opens_it() {
    let (scene, _) = Scene::with_istio();
    scene.in_kubernetes(|cluster| cluster.install_webhook("load-balancers", 9443));
    scene.declare_with(GUARD, &[]);
    insta::assert_snapshot!("webhook_blocked", scene.nodegate.run(&["plan"]).success().stdout);
    let warned = scene.apply(&[]).success();
    assert_eq!(warned.codes("warnings"), ["webhook_blocked"]);
    assert!(scene.sim.writes().is_empty() && !scene.control_plane_reaches(15017));

    scene.declare_with(GUARD, &rules_in_warnings(&warned));
    assert_eq!(scene.apply(&[]).success().codes("warnings"), [""; 0]);
    assert!(scene.control_plane_reaches(15017));
}

#[test]
fn open_opens_a_port_follows_its_change_and_closes_it_with_its_last_webhook() {
    let (scene, layout) = Scene::with_istio();
    let before = scene.sim.rules(&layout.nodes);
    scene.declare_with(OPEN, &[]);
    assert_eq!(scene.apply(&[]).success().codes("warnings"), [""; 0]);
    assert!(scene.control_plane_reaches(15017));
    assert!(!scene.passes(&Host::outside("10.0.200.1"), &scene.node("web"), 15017));
    scene.assert_converged();

    scene.in_kubernetes(|cluster| {
        cluster.install_webhook("istio", 15018);
        cluster.install_webhook("istio-canary", 15018);
    });
    scene.apply(&[]).success();
    assert!(scene.control_plane_reaches(15018) && !scene.control_plane_reaches(15017));

    scene.in_kubernetes(|cluster| cluster.uninstall_webhook("istio"));
    scene.apply(&[]).success();
    assert!(scene.control_plane_reaches(15018));
    scene.in_kubernetes(|cluster| cluster.uninstall_webhook("istio-canary"));
    scene.apply(&[]).success();
    assert_eq!(scene.sim.rules(&layout.nodes), before);
}

#[test]
fn on_every_layout_open_reaches_every_node_and_leaves_nothing_behind() {
    for layout in LAYOUTS {
        let scene = build(layout);
        let groups =
            || scene.aws(|aws| aws.groups.keys().map(|id| aws.rules(id)).collect::<Vec<_>>());
        let before = groups();
        scene.in_kubernetes(|cluster| cluster.install_webhook("vault", 820));
        scene.declare_with(&format!("{OPEN}\ndiscovery: {{nodes: all}}"), &[]);
        let pass = scene.apply(&[]).success();
        assert!(!pass.codes("warnings").contains(&"webhook_blocked".into()), "{layout}: {pass}");
        let nodes: Vec<_> = scene.aws(|aws| {
            let ids: Vec<_> = aws.instances.keys().cloned().collect();
            ids.iter().map(|id| aws.primary(id).hosts().next().unwrap()).collect()
        });
        let control_plane = scene.control_plane();
        assert!(nodes.iter().all(|node| scene.passes(&control_plane, node, 820)), "{layout}");
        scene.in_kubernetes(|cluster| cluster.uninstall_webhook("vault"));
        scene.apply(&[]).success();
        assert_eq!(groups(), before, "{layout}");
    }
}

#[test]
fn a_rule_that_someone_else_made_outlasts_the_webhook() {
    let (scene, layout) = Scene::module();
    let before = scene.sim.rules(&layout.nodes);
    scene.in_kubernetes(|cluster| cluster.install_webhook("load-balancers", 9443));
    scene.declare_with(OPEN, &[]);
    scene.apply(&[]).success();
    scene.in_kubernetes(|cluster| cluster.uninstall_webhook("load-balancers"));
    scene.apply(&[]).success();
    assert_eq!(scene.sim.rules(&layout.nodes), before);
}

#[test]
fn a_port_that_the_file_declares_too_stays_until_both_have_let_go() {
    let (scene, _) = Scene::with_istio_opened();
    let declared = [from_the_control_plane("istio", "15017")];
    for rules in [&declared[..], &[], &declared] {
        scene.declare_with(OPEN, rules);
        scene.apply(&[]).success();
        assert!(scene.control_plane_reaches(15017));
    }
    scene.in_kubernetes(|cluster| cluster.uninstall_webhook("istio"));
    scene.apply(&[]).success();
    assert!(scene.control_plane_reaches(15017));
    scene.declare_with(OPEN, &[]);
    scene.apply(&[]).success();
    assert!(!scene.control_plane_reaches(15017));
}

#[test]
fn deleting_the_only_rule_that_a_webhook_needs_is_held_and_names_the_webhook() {
    let (scene, _) = Scene::with_istio();
    let (wide, spare) =
        (from_the_control_plane("wide", "15000-15100"), from_the_control_plane("spare", "7000"));
    scene.declare_with(GUARD, &[wide.clone(), spare]);
    scene.apply(&[]).success();
    scene.declare_with(GUARD, &[wide]);
    scene.apply(&[]).success();
    assert!(!scene.control_plane_reaches(7000), "no webhook needs it");

    scene.declare_with(GUARD, &[]);
    let held = scene.apply(&[]).exits(1).says(ISTIO);
    assert_eq!(held.codes("held"), ["lifeline_loss"]);
    assert!(scene.control_plane_reaches(15017));

    scene.declare_with(GUARD, &[from_the_control_plane("narrow", "15017")]);
    scene.apply(&[]).success();
    assert!(scene.control_plane_reaches(15017) && !scene.control_plane_reaches(15018));

    scene.declare_with(GUARD, &[]);
    let id = approval(&scene.apply(&[]).exits(1));
    assert_eq!(scene.apply(&["--approve", &id]).success().codes("warnings"), ["webhook_blocked"]);
}

#[test]
fn taking_out_the_key_and_a_rule_for_the_same_port_at_once_is_held() {
    let (scene, _) = Scene::with_istio_opened();
    scene.declare_with(OPEN, &[from_the_control_plane("istio", "15017")]);
    scene.apply(&[]).success();
    scene.declare(&[]);
    scene.apply(&[]).exits(1).says("opened for a webhook");
    assert!(scene.control_plane_reaches(15017));
}

#[test]
fn leaving_open_is_held_until_the_port_is_declared_or_its_removal_approved() {
    let elsewhere = "clusters: '*'\nkubernetes: {webhooks: open, clusters: staging}";
    for (settings, words) in
        [(GUARD, ISTIO), ("", "opened for a webhook"), (elsewhere, "opened for a webhook")]
    {
        for is_declared in [true, false] {
            let (scene, _) = Scene::with_istio_opened();
            scene.edit(|aws| _ = aws.add_cluster("staging"));
            scene.declare_with(settings, &[]);
            let held = scene.apply(&[]).exits(1).says(words);
            assert_eq!(held.codes("held"), ["lifeline_loss"]);
            assert!(scene.control_plane_reaches(15017));
            if is_declared {
                scene.declare_with(settings, &offered_rules(&held));
                scene.apply(&[]).success();
            } else {
                scene.apply(&["--approve", &approval(&held)]).success();
            }
            assert_eq!(scene.control_plane_reaches(15017), is_declared);
        }
    }
}

#[test]
fn exclusive_mode_keeps_the_rule_by_address_that_a_webhook_needs() {
    let (scene, layout) = Scene::with_istio();
    scene.edit(|aws| {
        aws.add_rule(&layout.nodes, "ingress tcp 15017 10.0.0.0/16");
        aws.add_rule(&layout.nodes, "ingress tcp 15018 10.0.0.0/16");
    });
    let exclusive = "exclusive: {ingress: true, shared: true}";
    let rules = [from_the_control_plane("kubelet", "10250")];
    scene.declare_with(&format!("{GUARD}\n{exclusive}"), &rules);
    let held = scene.apply(&[]).exits(1).says(ISTIO);
    assert_eq!(held.codes("held"), ["lifeline_loss"]);
    assert!(offered_rules(&held).concat().contains(&layout.control_plane), "{held}");
    assert!(scene.control_plane_reaches(15017));

    scene.declare_with(&format!("{OPEN}\n{exclusive}"), &rules);
    scene.apply(&[]).success();
    assert!(!scene.sim.has(&layout.nodes, "ingress tcp 15017 10.0.0.0/16"));
    assert!(scene.control_plane_reaches(15017) && !scene.control_plane_reaches(15018));
}

#[test]
fn a_lockdown_keeps_the_control_planes_egress_to_a_webhook() {
    let lockdown = "owner: platform\nclusters: prod\nexclusive: {egress: true, shared: true}\nrules:
  https: {node_group: all, type: egress, protocol: tcp, ports: 443, cidr_blocks: 0.0.0.0/0}
  vpc: {node_group: all, type: egress, protocol: [tcp, udp], ports: [53, 4443, 6443, 8443, 10250], cidr_blocks: 10.0.0.0/16}
  among-web: {node_group: web, allow_shared: true, type: egress, protocol: all, self: true}";
    let (scene, _) = Scene::module();
    // These nodes carry the cluster security group, so `exclusive` takes the control plane's egress with theirs.
    scene.edit(|aws| _ = aws.add_node_group("prod", "bare"));
    scene.in_kubernetes(|cluster| cluster.install_webhook("istio", 9443));
    scene.nodegate.set_config(&format!("{GUARD}\n{lockdown}"));
    let held = scene.apply(&[]).exits(1).says(ISTIO);
    assert!(scene.control_plane_reaches(9443));
    assert!(offered_rules(&held).concat().contains("9443"), "{held}");

    scene.nodegate.set_config(&format!("{OPEN}\n{lockdown}"));
    scene.apply(&[]).success();
    assert!(scene.control_plane_reaches(9443));
    assert!(!scene.sim.has(&scene.shared, super::OPEN_EGRESS));
    scene.in_kubernetes(|cluster| cluster.install_webhook("vault", 8200));
    scene.apply(&[]).success();
    assert!(scene.control_plane_reaches(8200));
    scene.assert_converged();
}

#[test]
fn an_expired_rule_that_a_webhook_needs_is_held_and_any_other_closes() {
    let (scene, layout) = Scene::with_istio();
    let live = |port| format!("ingress tcp {port} {}", layout.control_plane);
    scene.edit(|aws| {
        for port in [15017, 7000] {
            aws.add_rule(&layout.nodes, &live(port)).tag(CLAIM, PAST);
        }
    });
    scene.declare_with(GUARD, &[]);
    scene.once().exits(1).says(ISTIO);
    assert!(scene.control_plane_reaches(15017) && !scene.control_plane_reaches(7000));
}

#[test]
fn mutating_webhooks_extension_apis_and_conversions_count_too() {
    let (scene, _) = Scene::module();
    scene.in_kubernetes(|cluster| {
        for (name, port) in [("vault", 8200), ("metrics", 10251), ("certs", 10260), ("shop", 7000)] {
            cluster.add_service(name, port);
        }
        let webhook = json!({"name": "inject.vault.example", "clientConfig": {"service": service("vault")}});
        cluster.apply(
            "mutatingwebhookconfigurations",
            json!({"metadata": {"name": "vault"}, "webhooks": [webhook]}),
        );
        let api = |name, service| json!({"metadata": {"name": name}, "spec": {"service": service}});
        cluster.apply("apiservices", api("v1beta1.metrics.k8s.io", service("metrics")));
        cluster.apply("apiservices", api("v1.apps", Value::Null));
        let conversion = json!({"strategy": "Webhook", "webhook": {"clientConfig": {"service": service("certs")}}});
        cluster.apply(
            "customresourcedefinitions",
            json!({"metadata": {"name": "issuers.certs.example"}, "spec": {"conversion": conversion}}),
        );
    });
    scene.sim.configure(|it| it.longest_page = Some(1));
    scene.declare_with(GUARD, &[]);
    scene
        .apply(&[])
        .says("the webhook `inject.vault.example` of `vault`")
        .says("the APIService `v1beta1.metrics.k8s.io`")
        .says("the conversion webhook of `issuers.certs.example`");
    scene.declare_with(OPEN, &[]);
    scene.apply(&[]).success();
    let ports = [8200, 10251, 10260, 7000, 8081];
    assert_eq!(ports.map(|it| scene.control_plane_reaches(it)), [true, true, true, false, false]);
    assert!(!scene.sim.calls().iter().any(|call| call.param("namespace") == Some("shop")));
}

#[test]
fn webhooks_that_lead_to_no_pod_of_the_cluster_are_skipped() {
    let (scene, _) = Scene::module();
    scene.in_kubernetes(|cluster| {
        let by_url =
            json!({"name": "a.example", "clientConfig": {"url": "https://127.0.0.1:23443/mutate"}});
        cluster
            .apply(WEBHOOKS, json!({"metadata": {"name": "pod-identity"}, "webhooks": [by_url]}));
        cluster.install_webhook("outside", 7000);
        cluster.edit(SERVICES, "outside/outside", |it| it["spec"]["type"] = json!("ExternalName"));
        let eks = json!({"namespace": "kube-system", "name": "eks-extension-metrics-api"});
        let ports = json!([{"port": 443, "targetPort": 7001}]);
        cluster.apply(SERVICES, json!({"metadata": eks, "spec": {"ports": ports}}));
        let api =
            json!({"metadata": {"name": "v1.metrics.eks.amazonaws.com"}, "spec": {"service": eks}});
        cluster.apply("apiservices", api);
    });
    scene.declare_with(OPEN, &[]);
    assert_eq!(scene.apply(&[]).success().codes("warnings"), [""; 0]);
    assert_eq!(scene.sim.writes().len(), 0);
}

#[test]
fn a_named_port_without_pods_closes_nothing_of_its_own_and_stops_no_other_from_closing() {
    let (scene, _) = Scene::module();
    scene.in_kubernetes(|cluster| {
        cluster.install_webhook("istio", "https");
        cluster.install_webhook("vault", 8200);
    });
    scene.declare_with(OPEN, &[]);
    assert_eq!(scene.apply(&[]).success().codes("warnings"), ["webhook_port_unknown"]);
    scene.in_kubernetes(|cluster| cluster.set_pods("istio", 15017, &["10.0.9.9"]));
    scene.apply(&[]).success();

    scene.in_kubernetes(|cluster| {
        cluster.set_pods("istio", 0, &[]);
        cluster.uninstall_webhook("vault");
    });
    scene.apply(&[]).success().says("has no pod from which to read the number");
    assert!(scene.control_plane_reaches(15017) && !scene.control_plane_reaches(8200));

    scene.in_kubernetes(|cluster| cluster.uninstall_webhook("istio"));
    scene.apply(&[]).success();
    assert!(!scene.control_plane_reaches(15017));
}

#[test]
fn under_guard_an_unknown_port_holds_what_could_carry_it_and_nothing_else() {
    let (scene, _) = Scene::module();
    scene.in_kubernetes(|cluster| cluster.install_webhook("istio", "https"));
    let istio = from_the_control_plane("istio", "15017");
    let others =
        [super::tcp("ssh", "all", 22, "10.0.0.0/8"), super::tcp("vpn", "all", 80, "10.60.0.0/16")];
    scene.declare_with(GUARD, &[&others[..], std::slice::from_ref(&istio)].concat());
    scene.apply(&[]).success();
    scene.declare_with(GUARD, &[istio]);
    scene.apply(&[]).success();
    scene.declare_with(GUARD, &[]);
    scene.apply(&[]).exits(1).says(ISTIO).says("whose port is unknown");
    assert!(scene.control_plane_reaches(15017));
}

#[test]
fn a_missing_service_holds_only_the_rules_that_name_the_control_plane() {
    let (scene, _) = Scene::with_istio();
    let istio = from_the_control_plane("istio", "15017");
    scene.declare_with(GUARD, &[istio.clone(), super::tcp("app", "all", 80, "10.0.0.0/8")]);
    scene.apply(&[]).success();
    scene.in_kubernetes(|cluster| cluster.delete(SERVICES, "istio/istio"));
    scene.declare_with(GUARD, &[istio]);
    scene.apply(&[]).success();
    scene.declare_with(GUARD, &[]);
    scene.apply(&[]).exits(1).says(ISTIO).says("the Service does not exist");
    assert!(scene.control_plane_reaches(15017));
}

#[test]
fn an_unknown_port_is_kept_for_its_service_whichever_object_names_that() {
    let (scene, _) = Scene::module();
    let configuration = |name: &str| {
        let webhook = |it| json!({"name": it, "clientConfig": {"service": service(it)}});
        json!({"metadata": {"name": name}, "webhooks": [webhook("named"), webhook("numbered")]})
    };
    scene.in_kubernetes(|cluster| {
        cluster.add_service("named", "https");
        cluster.set_pods("named", 15017, &["10.0.9.9"]);
        cluster.add_service("numbered", 7001);
        cluster.apply(WEBHOOKS, configuration("both"));
    });
    scene.declare_with(OPEN, &[]);
    scene.apply(&[]).success();
    scene.in_kubernetes(|cluster| {
        cluster.set_pods("named", 0, &[]);
        cluster.add_service("numbered", 7002);
        cluster.delete(WEBHOOKS, "/both");
        cluster.apply(WEBHOOKS, configuration("renamed"));
    });
    scene.apply(&[]).success();
    assert_eq!([15017, 7001, 7002].map(|it| scene.control_plane_reaches(it)), [true, false, true]);
}

#[test]
fn two_owners_keep_an_unknown_port_that_their_rules_description_does_not_name() {
    let (scene, _) = Scene::with_istio();
    let both_make_a_pass = || {
        for owner in ["platform", "security"] {
            scene.nodegate.set_config(&super::config(owner, OPEN, &[]));
            scene.once().success();
        }
    };
    both_make_a_pass();
    scene.in_kubernetes(|cluster| {
        cluster.install_webhook("canary", "https");
        cluster.set_pods("canary", 15017, &["10.0.9.9"]);
    });
    both_make_a_pass();
    scene.in_kubernetes(|cluster| {
        cluster.uninstall_webhook("istio");
        cluster.set_pods("canary", 0, &[]);
    });
    both_make_a_pass();
    assert!(scene.control_plane_reaches(15017));
    scene.in_kubernetes(|cluster| cluster.uninstall_webhook("canary"));
    both_make_a_pass();
    assert!(!scene.control_plane_reaches(15017));
}

#[test]
fn a_service_without_a_selector_has_the_port_of_its_endpoints_and_keeps_it_without_them() {
    let (scene, _) = Scene::module();
    scene.in_kubernetes(|cluster| {
        cluster.install_webhook("manual", 7000);
        cluster.edit(SERVICES, "manual/manual", |it| it["spec"]["selector"] = Value::Null);
        cluster.set_pods("manual", 7443, &["10.0.9.9"]);
        cluster
            .edit(SLICES, "manual/manual-slice", |it| it["endpoints"][0]["nodeName"] = Value::Null);
    });
    scene.declare_with(OPEN, &[]);
    scene.apply(&[]).success();
    scene.in_kubernetes(|cluster| cluster.set_pods("manual", 0, &[]));
    assert_eq!(scene.apply(&[]).success().codes("warnings"), ["webhook_port_unknown"]);
    assert!(scene.control_plane_reaches(7443) && !scene.control_plane_reaches(7000));
}

#[test]
fn a_port_that_was_opened_for_a_webhook_still_follows_it_after_an_import() {
    let (scene, _) = Scene::with_istio_opened();
    let import = ["import", "--live", "--cluster", "prod", "--owner", "platform"];
    let imported = scene.nodegate.run(&import).success().says("comes and goes with a webhook");
    scene.nodegate.set_config(&imported.stdout);
    scene.once().success();
    assert!(scene.control_plane_reaches(15017));
    scene.in_kubernetes(|cluster| cluster.uninstall_webhook("istio"));
    scene.once().success();
    assert!(!scene.control_plane_reaches(15017));
}

#[test]
fn a_pod_with_groups_of_its_own_is_judged_by_those() {
    let (scene, _) = Scene::with_istio_opened();
    let (pods, address) = scene.aws(|aws| {
        let pods = aws.add_group_in(VPC, "istio-pods");
        let interface = aws.add_branch_interface(&[&pods]);
        (pods, aws.interface(&interface).hosts().next().unwrap().address.to_string())
    });
    scene.in_kubernetes(|cluster| cluster.set_pods("istio", 15017, &[&address]));
    assert_eq!(scene.apply(&[]).success().codes("warnings"), ["webhook_blocked"]);
    scene.edit(|aws| _ = aws.add_rule(&pods, "ingress tcp 15017 10.0.0.0/16"));
    assert_eq!(scene.apply(&[]).success().codes("warnings"), [""; 0]);
}

#[test]
fn a_policy_keeps_a_webhook_from_opening_a_forbidden_port() {
    let (scene, _) = Scene::with_istio();
    scene.in_kubernetes(|cluster| cluster.install_webhook("sneaky", 22));
    let policy = "policies: {no-ssh: {type: ingress, protocol: tcp, ports: 22, deny: true}}";
    scene.declare_with(&format!("{OPEN}\n{policy}"), &[]);
    scene
        .apply(&[])
        .exits(1)
        .says("`sneaky`")
        .says("forbids ingress tcp 22 from the control plane");
    assert!(scene.control_plane_reaches(15017) && !scene.control_plane_reaches(22));
}

#[test]
fn one_uninstall_is_no_mass_removal_however_many_node_groups_there_are() {
    let (scene, layout) = Scene::with_istio();
    scene.edit(|aws| {
        // Without its egress to anywhere, the cluster security group needs a rule for each node group.
        aws.remove_rule(&layout.cluster, super::OPEN_EGRESS);
        for name in (0..14).map(|n| format!("pool-{n}")) {
            let group = aws.add_pool_group("prod", &name);
            aws.add_template_node_group("prod", &name, &[&group]);
            aws.add_node("prod", &name);
        }
    });
    scene.declare_with(OPEN, &[]);
    scene.apply(&[]).success();
    let is_open = || scene.passes(&scene.control_plane(), &scene.node("pool-3"), 15017);
    assert!(is_open());
    scene.in_kubernetes(|cluster| cluster.uninstall_webhook("istio"));
    scene.apply(&[]).success();
    assert!(!is_open());
}

#[test]
fn a_grant_opens_no_webhook_and_release_removes_what_was_opened() {
    let (scene, _) = Scene::with_istio_opened();
    scene.in_kubernetes(|cluster| cluster.install_webhook("vault", 8200));
    let grant = "grant --node-group all --port 22 --peer 203.0.113.7 --for 1h --reason x --yes";
    scene.nodegate.run(&grant.split(' ').collect::<Vec<_>>()).success();
    assert!(scene.control_plane_reaches(15017) && !scene.control_plane_reaches(8200));

    let held = scene.nodegate.run_json(&["release", "--yes"]).exits(1).says(ISTIO);
    scene.nodegate.run(&["release", "--yes", "--approve", &approval(&held)]).success();
    assert!(!scene.control_plane_reaches(15017));
}

#[test]
fn status_shows_each_webhook_with_its_port_and_whether_it_is_open() {
    let (scene, _) = Scene::with_istio();
    scene.in_kubernetes(|cluster| {
        cluster.install_webhook("load-balancers", 9443);
        cluster.install_webhook("certs", "https");
    });
    scene.declare_with(GUARD, &[]);
    insta::assert_snapshot!("status_of_webhooks", scene.nodegate.run(&["status"]).stdout);
    let expected = json!([
        {"service": "certs/certs", "objects": ["certs"], "ports": [], "state": "unknown"},
        {"service": "istio/istio", "objects": ["istio"], "ports": [15017], "state": "blocked"},
        {"service": "load-balancers/load-balancers", "objects": ["load-balancers"], "ports": [9443], "state": "open"},
    ]);
    assert_eq!(scene.nodegate.run_json(&["status"]).json()["clusters"][0]["webhooks"], expected);
}

#[test]
fn names_from_kubernetes_stay_text() {
    let (scene, layout) = Scene::module();
    scene.in_kubernetes(|cluster| {
        cluster.add_service("istio", 15017);
        let webhook =
            |service| json!({"name": "a\u{1b}[2J\n<b>", "clientConfig": {"service": service}});
        let strange = json!({"namespace": "../secrets", "name": "x?watch=1"});
        let webhooks = [webhook(service("istio")), webhook(strange)];
        cluster.apply(WEBHOOKS, json!({"metadata": {"name": "Zo\u{eb}'s"}, "webhooks": webhooks}));
    });
    scene.declare_with(GUARD, &[]);
    for command in [&["plan"][..], &["status"], &["plan", "--output", "markdown"]] {
        let output = scene.nodegate.run(command).says("Zo\u{eb}");
        assert!(!output.stdout.contains('\u{1b}') && !output.stdout.contains("\n<b>"), "{output}");
    }
    scene.declare_with(OPEN, &[]);
    scene.apply(&[]).success();
    assert!(scene.sim.has(&layout.nodes, &format!("ingress tcp 15017 {}", layout.control_plane)));
    assert_eq!(scene.sim.count("kubernetes:watch*"), 0);
}
