//! Policies with `enforce: true`.

use std::collections::BTreeMap;

use super::{OPEN_EGRESS, OPEN_SSH, Scene, actions, approval, for_group, many, rule, tcp};
use crate::sim::Fault;

/// A policy that allows SSH only from `10.0.0.0/8`, with these further keys.
fn no_ssh(keys: &str) -> String {
    format!(
        "policies: {{no-ssh: {{type: ingress, ports: 22, allow_only: 10.0.0.0/8, enforce: true, {keys}}}}}"
    )
}

fn all_rules(scene: &Scene) -> BTreeMap<String, Vec<String>> {
    scene.aws(|aws| aws.groups.keys().map(|id| (id.clone(), aws.rules(id))).collect())
}

#[test]
fn one_policy_closes_ssh_on_every_kind_of_pool_and_touches_nothing_else() {
    let (scene, layout) = Scene::module();
    let (_, database) = scene.service("orders-db");
    let open = scene.aws(|aws| {
        let eks = aws.add_remote_access_node_group("prod", "default");
        aws.add_node("prod", "default");
        let gpu = aws.add_pool_group("prod", "karpenter/gpu");
        aws.add_karpenter_node("prod", "gpu", &[&layout.nodes, &gpu]);
        aws.enable_auto_mode("prod", &["system"]);
        aws.add_auto_node("prod", "system", &[&layout.cluster]);
        let vms = aws.add_group("vms");
        aws.group(&vms).tag("kubernetes.io/cluster/prod", "owned");
        aws.add_self_managed_node("prod", "vms", &[&vms]);
        for group in [&gpu, &layout.cluster, &layout.nodes, &vms] {
            aws.add_rule(group, OPEN_SSH);
        }
        aws.add_rule(&layout.nodes, "ingress tcp 22 10.60.0.0/16").describe("Terraform");
        aws.add_rule(&layout.nodes, "ingress tcp 8080 0.0.0.0/0").describe("Terraform");
        aws.add_rule(&layout.nodes, "ingress tcp 22-443 198.51.100.0/24")
            .describe("elbv2.k8s.aws/targetGroupBinding=shared");
        aws.add_rule(&gpu, "ingress tcp 22 203.0.113.0/24").tag("nodegate/data/prod", "1");
        aws.add_rule(&gpu, "ingress tcp 22 192.0.2.7/32").describe("break glass, 3 May");
        aws.add_rule(&database, OPEN_SSH);
        let balancer = aws.add_group("k8s-elb-a1");
        aws.group(&balancer).tag("kubernetes.io/cluster/prod", "owned");
        aws.add_rule(&balancer, OPEN_SSH);
        [eks, gpu, layout.cluster.clone(), layout.nodes.clone(), vms]
    });
    let rules = [for_group("orders", "orders-db", 5432, "source_node_group: default")];
    let settings = "discovery: {nodes: all}\nexclusive: {keep: [{description: 'break glass*'}]}";
    scene.declare_with(settings, &rules);
    scene.once().success();
    let mut expected = all_rules(&scene);
    for group in &open {
        expected.get_mut(group).unwrap().retain(|rule| rule != OPEN_SSH);
    }

    scene.declare_with(&format!("{settings}\n{}", no_ssh("")), &rules);
    scene.nodegate.run(&["plan"]).success().says("breaks policy `no-ssh`");
    let pass = scene.apply(&[]).success();
    assert_eq!(actions(&pass), ["revoke"; 5]);
    assert_eq!(pass.json()["changes"][0]["policy"], "no-ssh");
    assert_eq!(all_rules(&scene), expected);
    assert_eq!(pass.codes("warnings"), ["foreign_policy_violation"; 5]);
    pass.says("load balancer controller")
        .says("owner `data` has claimed it")
        .says("`exclusive.keep`")
        .says("no node carries that group")
        .says("it is on an outside group");
    scene.assert_converged();
}

#[test]
fn a_shared_group_is_closed_only_if_the_policy_selects_all_that_carry_it_managed_or_not() {
    let (scene, layout) = Scene::module();
    let own = scene.aws(|aws| {
        let own = aws.add_pool_group("prod", "karpenter/gpu");
        aws.add_karpenter_node("prod", "gpu", &[&layout.nodes, &own]);
        aws.add_rule(&layout.nodes, OPEN_SSH);
        aws.add_rule(&own, OPEN_SSH);
        own
    });
    scene.declare_with(&no_ssh("node_group: web"), &[]);
    scene.apply(&[]).success().says("also carried by `karpenter/gpu`");
    assert!(scene.sim.has(&layout.nodes, OPEN_SSH));

    scene.declare_with(&no_ssh(""), &[]);
    scene.apply(&[]).success().says("nodegate may not write to that group");
    assert!(!scene.sim.has(&layout.nodes, OPEN_SSH) && scene.sim.has(&own, OPEN_SSH));
}

#[test]
fn a_group_that_a_cluster_outside_the_file_carries_is_left() {
    let (scene, layout) = Scene::module();
    scene.edit(|aws| {
        aws.add_cluster("other");
        aws.add_template_node_group("other", "web", &[&layout.nodes]);
        aws.add_node("other", "web");
        aws.add_rule(&layout.nodes, OPEN_SSH);
    });
    scene.declare_with(&no_ssh(""), &[]);
    scene.apply(&[]).success().says("of cluster other");
    assert!(scene.sim.has(&layout.nodes, OPEN_SSH));
}

#[test]
fn a_wider_rule_needs_approval_and_holds_neither_ssh_nor_an_edit() {
    const RANGE: &str = "ingress tcp 20-25 0.0.0.0/0";
    let (scene, group) = Scene::with_default();
    scene.edit(|aws| _ = aws.add_rule(&group, RANGE));
    scene.declare(&many(11));
    scene.once().success();

    scene.declare_with(&no_ssh(""), &[]);
    let pass = scene.apply(&[]).exits(1).says("20-21").says("23-25");
    assert_eq!(pass.codes("held"), ["mass_removal", "wider_than_policy"]);
    assert!(!scene.sim.has(&group, OPEN_SSH));
    let pass = scene.apply(&["--approve", &approval(&pass)]).exits(1);
    assert!(scene.ours(&group).is_empty() && scene.sim.has(&group, RANGE));
    scene.apply(&["--approve", &approval(&pass)]).success();
    assert!(!scene.sim.has(&group, RANGE));
}

#[test]
fn a_rule_is_not_wider_if_the_policys_ports_cover_it_together_or_exclusive_mode_takes_it() {
    let (scene, group) = Scene::with_default();
    let policy = "policies: {old: {type: ingress, ports: [21, 22, 23], deny: true, enforce: true}}";
    scene.edit(|aws| _ = aws.add_rule(&group, "ingress tcp 21-23 0.0.0.0/0"));
    scene.declare_with(policy, &[]);
    assert_eq!(actions(&scene.apply(&[]).success()), ["revoke"; 2]);
    scene.edit(|aws| _ = aws.add_rule(&group, "ingress tcp 21-24 0.0.0.0/0"));
    scene.declare_with(&format!("{policy}\nexclusive: {{ingress: true}}"), &[]);
    assert_eq!(actions(&scene.apply(&[]).success()), ["revoke"]);
}

#[test]
fn a_policy_without_a_direction_closes_ssh_and_keeps_the_default_egress() {
    let (scene, group) = Scene::with_default();
    scene.declare_with(&no_ssh("").replace("type: ingress, ", ""), &[]);
    assert_eq!(actions(&scene.apply(&[]).exits(1).says("give it a `type`")), ["revoke"]);
    assert!(!scene.sim.has(&group, OPEN_SSH));
    assert!(scene.sim.has(&group, OPEN_EGRESS) && scene.sim.has(&scene.shared, OPEN_EGRESS));
}

#[test]
fn a_lifeline_needs_approval() {
    const HTTPS: &str = "ingress tcp 443 0.0.0.0/0";
    let (scene, layout) = Scene::module();
    scene.edit(|aws| {
        let control_plane = aws.cluster("prod").control_plane_groups[0].clone();
        aws.group(&control_plane).rules.retain(|rule| rule.permission.egress);
        aws.add_rule(&layout.cluster, HTTPS);
    });
    scene.declare_with(&no_ssh("").replace("22", "443"), &[]);
    let pass = scene.apply(&[]).exits(1);
    assert_eq!(pass.codes("held"), ["lifeline_loss"]);
    assert!(scene.passes(&scene.node("web"), &scene.control_plane(), 443));
    scene.apply(&["--approve", &approval(&pass)]).success();
    assert!(!scene.sim.has(&layout.cluster, HTTPS));
}

#[test]
fn a_prefix_list_goes_by_its_entries_and_stays_if_they_cannot_be_read() {
    let (scene, group) = Scene::with_default();
    let [private, public, hidden] = scene.aws(|aws| {
        aws.remove_rule(&group, OPEN_SSH);
        let private = aws.add_prefix_list("vpn", 1, &["10.1.0.0/16"]);
        let public = aws.add_prefix_list("offices", 2, &["10.1.0.0/16", "192.0.2.0/24"]);
        [private, public, "pl-0404".into()].map(|list| {
            let rule = format!("ingress tcp 22 {list}");
            aws.add_rule(&group, &rule);
            rule
        })
    });
    scene.declare_with(&no_ssh(""), &[]);
    let fault = Fault::on("ec2:GetManagedPrefixListEntries").error("UnauthorizedOperation");
    let fault = scene.sim.inject(fault);
    assert_eq!(scene.nodegate.run_json(&["--once", "--force"]).exits(1).json()["changed"], false);
    fault.lift();
    scene.apply(&["--force"]).success().says("entries of pl-0404 could not be read");
    assert_eq!([private, public, hidden].map(|it| scene.sim.has(&group, &it)), [true, false, true]);
}

#[test]
fn a_misspelt_name_never_removes_more_than_the_right_one() {
    for (keys, stays_on_web, held) in [
        ("except: bastion", false, &[][..]),
        ("except: basiton", false, &["removal_in_doubt"]),
        ("except: 'bastoin*'", false, &["removal_in_doubt"]),
        ("node_group: wbe", true, &[]),
        ("labels: {tier: wbe}", true, &[]),
        ("cluster: prd", true, &[]),
        ("region: us-eats-1", true, &[]),
    ] {
        let scene = Scene::new();
        let [web, bastion] = ["web", "bastion"]
            .map(|name| scene.aws(|aws| aws.add_remote_access_node_group("prod", name)));
        scene.declare_with(&format!("clusters: ['pro*']\n{}", no_ssh(keys)), &[]);
        assert_eq!(scene.apply(&["--force"]).codes("held"), held, "{keys}");
        assert!(scene.sim.has(&bastion, OPEN_SSH), "{keys}");
        assert_eq!(scene.sim.has(&web, OPEN_SSH), stays_on_web, "{keys}");
    }
}

#[test]
fn ssh_stays_until_its_declared_replacement_is_in_place() {
    let (scene, group) = Scene::with_default();
    let refused = rule("ssh", "all", "ingress tcp 22", "source_security_group_id: sg-404");
    scene.declare_with(&no_ssh(""), &[refused]);
    assert_eq!(scene.once().exits(1).codes("held"), ["replacement_missing"]);
    assert!(scene.sim.has(&group, OPEN_SSH));
    scene.declare_with(&no_ssh(""), &[tcp("ssh", "all", 22, "10.60.0.0/16")]);
    assert_eq!(actions(&scene.apply(&[]).success()), ["authorize", "revoke"]);
}

#[test]
fn a_node_groups_update_does_not_keep_ssh_open() {
    let (scene, layout) = Scene::module();
    scene.edit(|aws| {
        aws.add_rule(&layout.nodes, OPEN_SSH);
        aws.node_group("prod", "web").status("UPDATING");
    });
    scene.declare_with(&no_ssh("node_group: web"), &[]);
    assert_eq!(scene.apply(&[]).exits(1).codes("held"), ["node_group_updating"]);
    scene.declare_with(&no_ssh(""), &[]);
    assert_eq!(actions(&scene.apply(&[]).success()), ["revoke"]);
}

#[test]
fn only_a_pass_enforces_and_only_a_policy_that_is_an_error() {
    let (scene, group) = Scene::with_default();
    scene.declare_with(&no_ssh(""), &[]);
    let grant = "grant --node-group default --port 80 --peer 10.0.0.1 --for 1h --yes";
    scene.nodegate.run(&grant.split(' ').collect::<Vec<_>>()).success();
    scene.nodegate.run(&["release", "--yes"]).success();
    scene.declare_with(&format!("paused: prod\n{}", no_ssh("")), &[]);
    assert_eq!(scene.once().exits(1).codes("held"), ["paused"]);
    scene.declare_with(&no_ssh("severity: warn"), &[]);
    assert_eq!(scene.once().exits(1).codes("errors"), ["config_invalid"]);
    assert!(scene.sim.has(&group, OPEN_SSH));
}
