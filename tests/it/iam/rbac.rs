//! `rbac` prints just what nodegate asks of a cluster, and `doctor` names what is missing there.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{enforce, policy};
use crate::daemon::Daemon;
use crate::harness::Nodegate;
use crate::sim::{Fault, Sim};

const GUARD: &str = "owner: platform\nclusters: prod\nkubernetes: {}\nrules: {}\n";

/// It needs a status, and no rule.
const EXPIRED: &str =
    "{from: {nodeGroup: web}, to: {nodeGroup: web}, ports: [80], expires: 2020-01-01}";
const TEAM: &str = "teams: {payments: {clusters: prod, namespaces: payments}}";

/// With a webhook, and a pool of each kind.
fn cluster() -> Sim {
    let sim = Sim::start();
    sim.with(|aws| {
        let layout = aws.add_module_cluster("prod");
        aws.add_template_node_group("prod", "web", &[&layout.nodes]);
        aws.enable_auto_mode("prod", &[]);
        let cluster = aws.kubernetes("prod");
        cluster.install_webhook("istio", 15017);
        cluster.add_node_pool("karpenter/spot", &[], &[&layout.nodes]);
        cluster.add_node_pool("auto/batch", &[], &[&layout.nodes]);
    });
    sim
}

/// Each as the simulator logs it: `kubernetes:VERB RESOURCE`.
fn printed(config: &str) -> BTreeSet<String> {
    let yaml = Nodegate::offline().config(config).run(&["rbac"]).success().stdout;
    let role =
        Value::deserialize(serde_yaml::Deserializer::from_str(&yaml).next().unwrap()).unwrap();
    let words = |list: &Value| serde_json::from_value::<Vec<String>>(list.clone()).unwrap();
    let mut permissions = BTreeSet::new();
    for rule in role["rules"].as_array().unwrap() {
        for verb in words(&rule["verbs"]) {
            let resources = words(&rule["resources"]).into_iter();
            permissions.extend(resources.map(|resource| format!("kubernetes:{verb} {resource}")));
        }
    }
    permissions
}

fn called(sim: &Sim) -> BTreeSet<String> {
    let actions = sim.calls().into_iter().map(|call| call.action);
    actions.filter(|action| action.starts_with("kubernetes:")).collect()
}

#[test]
fn the_role_reads_well_and_needs_the_key() {
    let rbac = |config: &str| Nodegate::offline().config(config).run(&["rbac"]);
    insta::assert_snapshot!(
        "rbac",
        rbac(&format!("{GUARD}discovery: {{nodes: all}}")).success().stdout
    );
    rbac("owner: platform\nclusters: prod\nrules: {}").exits(1).says("`kubernetes: {}`");
}

#[test]
fn the_daemon_uses_every_permission_and_no_other_and_doctor_tries_each() {
    let nodes =
        ["managed", "[managed, karpenter]", "all"].map(|it| format!("discovery: {{nodes: {it}}}"));
    for more in nodes.iter().map(String::as_str).chain([TEAM]) {
        let config = format!("{GUARD}{more}");
        let (sim, printed) = (cluster(), printed(&config));
        if more == TEAM {
            sim.with(|aws| {
                aws.kubernetes("prod").define_connections();
                aws.kubernetes("prod").connect("payments/db", EXPIRED);
            });
        }
        let nodegate = Nodegate::new(&sim).config(&config);
        nodegate.run(&["doctor"]).success();
        assert_eq!(called(&sim), printed);

        sim.take_calls();
        let daemon = Daemon::start(&nodegate, &[]);
        daemon.wait_until("it has used them all", || called(&sim).is_superset(&printed));
        assert_eq!(called(&sim), printed);
    }
}

#[test]
fn doctor_tells_the_endpoint_the_access_entry_and_each_permission_apart() {
    let sim = cluster();
    let nodegate = Nodegate::new(&sim).config(GUARD);
    let failed = || {
        let diagnosis = nodegate.run_json(&["doctor"]).exits(1).json();
        sim.lift_faults();
        let checks = diagnosis["checks"].as_array().unwrap().iter();
        checks
            .filter(|it| it["result"] == "failed")
            .map(|it| it["action"].clone())
            .collect::<Value>()
    };
    for permission in printed(GUARD) {
        sim.inject(Fault::on(&permission).error("Forbidden"));
        assert_eq!(failed(), json!([permission.trim_start_matches("kubernetes:")]));
    }
    sim.inject(Fault::on("kubernetes:*").error("Unauthorized"));
    insta::assert_snapshot!("doctor_without_an_access_entry", nodegate.run(&["doctor"]).stdout);
    assert_eq!(failed(), json!(["sign in with an access entry"]));
    sim.inject(Fault::on("kubernetes:*").lose_reply());
    assert_eq!(failed(), json!(["reach the Kubernetes endpoint"]));
}

#[test]
fn the_iam_policy_lets_webhooks_be_opened_and_closed_at_both_ends() {
    let (sim, config) = (cluster(), GUARD.replace("{}\nrules", "{webhooks: open}\nrules"));
    let cluster_group = sim.with(|aws| aws.cluster("prod").security_group.clone().unwrap());
    sim.with(|aws| aws.remove_rule(&cluster_group, "egress all 0.0.0.0/0"));
    let (policy, nodegate) = (policy(&config, &[]), Nodegate::new(&sim).config(&config));
    let denied = enforce(&sim, &policy);
    nodegate.run(&["--once"]).success();
    sim.with(|aws| aws.kubernetes("prod").uninstall_webhook("istio"));
    nodegate.run(&["--once"]).success();
    assert_eq!(sim.writes().iter().map(|it| &it.action).collect::<BTreeSet<_>>().len(), 4);
    assert_eq!(*denied.lock().unwrap(), [""; 0]);
}

#[test]
fn doctor_finds_that_the_definition_of_connection_is_missing() {
    let sim = cluster();
    Nodegate::new(&sim)
        .config(&format!("{GUARD}{TEAM}"))
        .run(&["doctor"])
        .exits(1)
        .says("nodegate crd");
}

#[test]
fn the_iam_policy_for_a_team_allows_all_that_its_bounds_do_before_it_has_declared_anything() {
    let sim = cluster();
    sim.with(|aws| {
        aws.add_own_group_node_group("prod", "pay");
        let database = aws.add_group("payments-db");
        aws.group(&database).tag("nodegate/allow/platform", "true");
        aws.kubernetes("prod").define_connections();
    });
    let config = format!(
        "{GUARD}{}",
        TEAM.replace("}}", ", node_groups: pay, security_groups: payments-db, ports: all}}")
    );
    let (policy, nodegate) = (policy(&config, &[]), Nodegate::new(&sim).config(&config));
    let denied = enforce(&sim, &policy);
    let spec = "{from: {nodeGroup: pay}, to: {securityGroup: payments-db}, ports: [5432]}";
    sim.with(|aws| aws.kubernetes("prod").connect("payments/db", spec));
    nodegate.run(&["--once"]).success();
    sim.with(|aws| aws.kubernetes("prod").delete("connections", "payments/db"));
    nodegate.run(&["--once"]).success();
    assert_eq!(sim.writes().iter().map(|it| &it.action).collect::<BTreeSet<_>>().len(), 4);
    assert_eq!(*denied.lock().unwrap(), [""; 0]);
}
