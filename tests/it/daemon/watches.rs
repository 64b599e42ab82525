//! Changes in Kubernetes wake the daemon. The timer plays no part.

use serde_json::json;

use super::{Daemon, NEVER};
use crate::harness::Nodegate;
use crate::sim::kubernetes::{Kubernetes, NODE_POOLS};
use crate::sim::{Fault, Layout, Sim};

struct Scene {
    sim: Sim,
    layout: Layout,
    daemon: Daemon,
    _nodegate: Nodegate,
}

impl Scene {
    /// A daemon that opens webhooks, and is watching.
    fn start(more: &str) -> Self {
        let sim = Sim::start();
        let layout = sim.with(|aws| {
            let layout = aws.add_module_cluster("prod");
            aws.add_template_node_group("prod", "web", &[&layout.nodes]);
            layout
        });
        let config = format!(
            "owner: platform\nclusters: prod\n{NEVER}\nkubernetes: {{webhooks: open}}\n{more}"
        );
        let nodegate = Nodegate::new(&sim).config(&config);
        let daemon = Daemon::start(&nodegate, &[]);
        daemon.wait_until("it watches", || sim.watches() > 0);
        Self { sim, layout, daemon, _nodegate: nodegate }
    }

    fn edit(&self, work: impl FnOnce(&mut Kubernetes)) {
        self.sim.with(|aws| work(aws.kubernetes("prod")));
    }

    /// Of those that the module does not open.
    #[track_caller]
    fn wait_for_ports(&self, ports: &[u16]) {
        self.daemon.wait_until(&format!("just {ports:?} are open"), || {
            let rules = self.sim.with(|aws| aws.group(&self.layout.nodes).rules.clone());
            let ours = rules.iter().filter(|rule| !rule.tags.is_empty());
            let rule = |port| format!("ingress tcp {port} {}", self.layout.control_plane);
            ours.map(|rule| rule.permission.to_string()).eq(ports.iter().map(rule))
        });
    }
}

#[test]
fn it_opens_a_new_webhooks_port_follows_it_and_closes_it() {
    let scene = Scene::start("rules: {}");
    scene.edit(|cluster| cluster.install_webhook("istio", 15017));
    scene.wait_for_ports(&[15017]);
    scene.edit(|cluster| cluster.add_service("istio", 15018));
    scene.wait_for_ports(&[15018]);
    scene.edit(|cluster| cluster.add_service("istio", "https"));
    scene.daemon.wait_for_log("webhook_port_unknown");
    scene.edit(|cluster| cluster.set_pods("istio", 15019, &["10.0.9.9"]));
    scene.wait_for_ports(&[15019]);
    scene.edit(|cluster| cluster.uninstall_webhook("istio"));
    scene.wait_for_ports(&[]);
    scene.daemon.stop();
}

#[test]
fn after_a_410_it_sees_what_it_missed_and_watches_again() {
    let scene = Scene::start("rules: {}");
    let outage = scene.sim.inject(Fault::on("kubernetes:watch*").error("Expired"));
    scene.sim.expire_watches();
    scene.daemon.wait_until("a watch has been refused", || outage.hits() > 0);
    scene.edit(|cluster| cluster.install_webhook("istio", 15017));
    outage.lift();
    scene.wait_for_ports(&[15017]);
    scene.edit(|cluster| cluster.uninstall_webhook("istio"));
    scene.wait_for_ports(&[]);
}

#[test]
fn after_a_restore_of_etcd_it_follows_the_restored_objects() {
    let scene = Scene::start("rules: {}");
    let definition = |service: &str| {
        let webhook = json!({"clientConfig": {"service": {"namespace": service, "name": service}}});
        json!({"metadata": {"name": "a.example"}, "spec": {"conversion": {"webhook": webhook}}})
    };
    scene.edit(|cluster| {
        cluster.add_service("old", 7000);
        cluster.add_service("new", 7001);
        cluster.apply("customresourcedefinitions", definition("old"));
    });
    let backup = scene.sim.with(|aws| aws.kubernetes("prod").clone());
    scene.edit(|cluster| cluster.apply("customresourcedefinitions", definition("new")));
    scene.wait_for_ports(&[7001]);

    // The versions go back, and the API server's restart ends the watches.
    scene.edit(|cluster| *cluster = backup);
    scene.sim.expire_watches();
    scene.wait_for_ports(&[7000]);
    scene.edit(|cluster| cluster.add_service("old", 7002));
    scene.wait_for_ports(&[7002]);
}

#[test]
fn a_new_pool_gets_its_rules_even_if_karpenter_came_after_the_daemon() {
    let scene = Scene::start(
        "discovery: {nodes: all}\nrules: {metrics: {node_group: all, labels: {accelerator: gpu}, \
         type: ingress, protocol: tcp, ports: 9400, cidr_blocks: 10.70.0.0/24}}",
    );
    for name in ["gpu", "more-gpus"] {
        let own = scene.sim.with(|aws| aws.add_pool_group("prod", &format!("karpenter/{name}")));
        scene.edit(|cluster| {
            let definition =
                json!({"metadata": {"name": format!("{NODE_POOLS}.karpenter.sh")}, "spec": {}});
            if name == "gpu" {
                cluster.apply("customresourcedefinitions", definition);
            }
            cluster.add_node_pool(&format!("karpenter/{name}"), &[("accelerator", "gpu")], &[&own]);
        });
        let has_it = || scene.sim.has(&own, "ingress tcp 9400 10.70.0.0/24");
        scene.daemon.wait_until("the pool has its rule", has_it);
    }
}

#[test]
fn services_that_no_webhook_names_wake_nothing() {
    let scene = Scene::start("rules: {}");
    scene.edit(|cluster| cluster.install_webhook("istio", 15017));
    scene.wait_for_ports(&[15017]);
    scene.sim.take_calls();
    for n in 0..20 {
        scene.edit(|cluster| cluster.add_service(&format!("shop-{n}"), 7000));
        // Long enough for a pass to start, if each were to get one.
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    let reads = scene.sim.count("kubernetes:list validating*");
    assert!(reads < 5, "only the passes for the webhook may still be under way, but {reads} read");
}

#[test]
fn a_cluster_that_cannot_be_read_is_reported_once_and_followed_when_it_is_back() {
    let scene = Scene::start("rules: {}");
    scene.edit(|cluster| cluster.install_webhook("istio", 15017));
    scene.wait_for_ports(&[15017]);
    scene.sim.inject(Fault::on("kubernetes:*").error("Unauthorized"));
    scene.edit(|cluster| cluster.install_webhook("istio", 15018));
    scene.daemon.wait_for_log("kubernetes_unread");
    scene.wait_for_ports(&[15017]);
    scene.sim.lift_faults();
    scene.wait_for_ports(&[15018]);
    let has_ended = || scene.daemon.history("kubernetes_unread") == ["started", "ended"];
    scene.daemon.wait_until("the error has ended", has_ended);
}
