//! The top-level `connections`, judged by the packets that pass.

use super::{OPEN_EGRESS, Scene, actions, rule};
use crate::sim::{Host, VPC};

const ORDERS: &str =
    "orders: {from: {node_group: web-*}, to: {security_group: orders-db}, ports: 5432}";

impl Scene {
    /// Each pool has a node and a group of its own, and nothing may leave the cluster. Gives those groups.
    pub(super) fn locked_down<const N: usize>(pools: [&str; N]) -> (Self, [String; N]) {
        let scene = Self::new();
        let groups = scene.aws(|aws| {
            aws.remove_rule(&scene.shared, OPEN_EGRESS);
            pools.map(|pool| {
                let group = aws.add_own_group_node_group("prod", pool);
                aws.group(&group).rules.clear();
                aws.add_node("prod", pool);
                group
            })
        });
        (scene, groups)
    }

    /// Every rule of every group, with its group.
    pub(super) fn all_rules(&self) -> Vec<(String, Vec<String>)> {
        self.aws(|aws| aws.groups.keys().map(|id| (id.clone(), aws.rules(id))).collect())
    }

    fn connect(&self, connections: &[&str]) {
        self.declare_with(&format!("connections: {{{}}}", connections.join(", ")), &[]);
    }

    fn withdraw_consent(&self, group: &str) {
        self.edit(|aws| aws.group(group).tags.clear());
    }
}

#[test]
fn one_connection_lets_one_pool_reach_its_database_and_deleting_it_leaves_nothing() {
    let (scene, [web, _]) = Scene::locked_down(["web-blue", "batch"]);
    let (database, group) = scene.service("orders-db");
    let before = scene.all_rules();
    let reaches = |pool| scene.passes(&scene.node(pool), &database, 5432);
    assert!(!reaches("web-blue"));

    scene.connect(&[ORDERS]);
    assert_eq!(actions(&scene.apply(&[]).success()), ["authorize", "authorize"]);
    assert_eq!(["web-blue", "batch"].map(reaches), [true, false]);
    assert!(!scene.passes(&scene.node("web-blue"), &database, 5433));
    assert!(!scene.passes(&database, &scene.node("web-blue"), 5432));
    let key = "nodegate/platform/connections/prod";
    assert_eq!(scene.claim(&web, &format!("egress tcp 5432 {group}"), key), "1");
    assert_eq!(scene.claim(&group, &format!("ingress tcp 5432 {web}"), key), "1");
    scene.assert_converged();
    scene.nodegate.run(&["status"]).success().says("web-* to orders-db on tcp 5432");
    scene
        .nodegate
        .run(&["explain", "web-blue", "--output", "csv"])
        .success()
        .says("connections/orders/egress");

    scene.connect(&[]);
    scene.apply(&[]).success();
    assert_eq!(scene.all_rules(), before);
}

#[test]
fn every_kind_of_end_works_in_both_directions() {
    let (scene, _) = Scene::locked_down(["web", "api"]);
    let (scraper, group) = scene.service("scraper");
    scene.edit(|aws| _ = aws.add_prefix_list("offices", 2, &["198.51.100.0/24"]));
    scene.declare_with(
        &format!(
            "sets: {{partners: [203.0.113.0/24, '2001:db8::/32']}}
connections:
  pools: {{from: {{node_group: web}}, to: {{node_group: api}}, ports: 8000-8099}}
  scrape: {{from: {{security_group: {group}}}, to: {{node_group: [web, api]}}, ports: 9100}}
  out: {{from: {{node_group: api}}, to: {{cidr_blocks: $partners}}, protocol: [tcp, udp], ports: 443}}
  in: {{from: {{prefix_list_names: offices}}, to: {{node_group: web}}, ports: 8443}}"
        ),
        &[],
    );
    // Without this, the cluster security group lets the pools reach each other.
    scene.edit(|aws| aws.group(&scene.shared).rules.clear());
    scene.apply(&[]).success();
    let (web, api) = (scene.node("web"), scene.node("api"));
    let (partner, office) = (Host::outside("203.0.113.9"), Host::outside("198.51.100.9"));
    for (from, to, port) in [
        (&web, &api, 8050),
        (&scraper, &web, 9100),
        (&scraper, &api, 9100),
        (&api, &partner, 443),
        (&office, &web, 8443),
    ] {
        assert!(scene.passes(from, to, port) && !scene.passes(to, from, port), "{port}");
    }
    assert!(!scene.passes(&web, &partner, 443) && !scene.passes(&office, &api, 8443));
    scene.assert_converged();
}

#[test]
fn a_group_without_consent_is_checked_and_never_written_to() {
    let (scene, [web]) = Scene::locked_down(["web-blue"]);
    let (database, group) = scene.service("orders-db");
    scene.withdraw_consent(&group);
    scene.connect(&[ORDERS]);
    let pass = scene.apply(&[]).exits(1).says("nodegate/allow/platform").says(&web);
    assert_eq!(pass.codes("held"), ["other_end_blocks"]);
    assert_eq!(scene.sim.rules(&group), [""; 0]);

    let list = scene.aws(|aws| aws.add_prefix_list("vpc", 1, &["10.0.0.0/16"]));
    for (peer, passes) in
        [(&*web, true), ("10.0.0.0/16", true), (&list, true), ("10.9.0.0/16", false)]
    {
        let keepers = format!("ingress tcp 5000-6000 {peer}");
        scene.edit(|aws| _ = aws.add_rule(&group, &keepers));
        assert_eq!(scene.passes(&scene.node("web-blue"), &database, 5432), passes);
        scene.once().exits((!passes).into());
        scene.edit(|aws| aws.remove_rule(&group, &keepers));
    }
}

#[test]
fn another_group_of_the_same_machines_may_let_it_in_and_one_machine_that_blocks_it_is_reported() {
    let (scene, _) = Scene::locked_down(["web-blue"]);
    let group = scene.aws(|aws| {
        let (group, base) = (aws.add_group("orders-db"), aws.add_group("base"));
        aws.add_rule(&base, "ingress tcp 5432 10.0.0.0/8");
        aws.add_service_interface(VPC, "the writer", &[&group, &base]);
        group
    });
    scene.connect(&[ORDERS]);
    scene.apply(&[]).success();
    scene.edit(|aws| _ = aws.add_service_interface(VPC, "a replica", &[&group]));
    assert_eq!(scene.once().exits(1).codes("held"), ["other_end_blocks"]);
}

#[test]
fn an_address_in_the_vpc_is_checked_too() {
    // The subnet also has nodes, which admit each other.
    for length in [32, 17] {
        let (scene, [web]) = Scene::locked_down(["web"]);
        let (cache, group) = scene.service("cache");
        let network = ipnet::IpNet::new(cache.address, length).unwrap().trunc();
        assert_eq!(network.contains(&scene.node("web").address), length == 17);
        scene.connect(&[&format!(
            "cache: {{from: {{node_group: web}}, to: {{cidr_blocks: {network}}}, ports: 6379}}"
        )]);
        assert_eq!(scene.apply(&[]).exits(1).codes("held"), ["other_end_blocks"]);
        scene.edit(|aws| _ = aws.add_rule(&group, &format!("ingress tcp 6379 {web}")));
        scene.assert_converged();
    }
}

#[test]
fn a_pool_without_a_group_of_its_own_needs_attach_or_allow_shared() {
    for (settings, more, batch_too) in
        [("attach: true", "", false), ("", ", allow_shared: true", true)]
    {
        let scene = Scene::new();
        let (database, _) = scene.service("orders-db");
        for pool in ["web-blue", "batch"] {
            scene.edit(|aws| _ = aws.add_node_group("prod", pool));
            scene.edit(|aws| _ = aws.add_node("prod", pool));
        }
        scene.connect(&[ORDERS]);
        assert_eq!(scene.apply(&[]).exits(1).codes("held"), ["no_group", "peer_unresolved"]);
        let orders = ORDERS.replace("5432", &format!("5432{more}"));
        scene.declare_with(&format!("{settings}\nconnections: {{{orders}}}"), &[]);
        scene.once().success();
        let reaches = |pool| scene.passes(&scene.node(pool), &database, 5432);
        assert_eq!(["web-blue", "batch"].map(reaches), [true, batch_too]);
        scene.assert_converged();
    }
}

#[test]
fn it_is_for_the_clusters_that_have_its_node_groups_and_a_typo_closes_nothing() {
    let (scene, _) = Scene::locked_down(["web"]);
    let (database, _) = scene.service("orders-db");
    scene.edit(|aws| _ = aws.add_cluster_in("vpc-0000000000000000b", "staging"));
    let declare = |pool| {
        let orders = ORDERS.replace("web-*", pool);
        scene.declare_with(&format!("clusters: [prod, staging]\nconnections: {{{orders}}}"), &[]);
    };
    declare("web");
    scene.apply(&[]).success();
    declare("wbe");
    assert_eq!(
        scene.once().exits(1).says("did you mean `web`?").codes("errors"),
        ["unknown_node_group"]
    );
    assert!(scene.passes(&scene.node("web"), &database, 5432));
}

#[test]
fn a_rule_and_a_connection_for_the_same_traffic_keep_it_for_each_other() {
    let (scene, [web]) = Scene::locked_down(["web-blue"]);
    let (database, group) = scene.service("orders-db");
    let by_hand = [
        rule("out", "web-blue", "egress tcp 5432", "source_security_group_name: orders-db"),
        super::for_group("in", "orders-db", 5432, "source_node_group: web-blue"),
    ];
    scene.declare(&by_hand);
    scene.once().success();
    scene.connect(&[ORDERS]);
    assert!(actions(&scene.apply(&[]).success()).iter().all(|it| it == "update"));
    assert!(scene.passes(&scene.node("web-blue"), &database, 5432));
    scene.connect(&[]);
    scene.once().success();
    assert_eq!([scene.sim.rules(&web), scene.sim.rules(&group)].concat(), [""; 0]);
}

#[test]
fn policies_and_expiry_apply_to_both_ends() {
    let (scene, _) = Scene::locked_down(["web-blue"]);
    scene.service("orders-db");
    let before = scene.all_rules();
    let policy = "policies: {no-postgres: {ports: 5432, deny: true}}";
    scene.declare_with(&format!("{policy}\nconnections: {{{ORDERS}}}"), &[]);
    scene.nodegate.run(&["validate"]).exits(1).says("connections/orders/egress breaks the policy");
    assert_eq!(scene.apply(&[]).exits(1).codes("held"), ["policy_violation"; 2]);

    for (expires, rules) in [("2999-01-01", 2), ("2020-01-01", 0)] {
        scene.connect(&[&ORDERS.replace("5432", &format!("5432, expires: {expires}"))]);
        scene.apply(&[]).success();
        let count = |all: &[(String, Vec<String>)]| all.iter().map(|it| it.1.len()).sum::<usize>();
        assert_eq!(count(&scene.all_rules()) - count(&before), rules);
    }
}

#[test]
fn deleting_one_connection_of_many_pools_is_no_mass_removal_but_deleting_many_is() {
    let pools: [String; 12] = std::array::from_fn(|n| format!("web-{n}"));
    let (scene, _) = Scene::locked_down(pools.each_ref().map(String::as_str));
    scene.service("orders-db");
    scene.connect(&[ORDERS]);
    scene.once().success();
    scene.connect(&[]);
    assert_eq!(actions(&scene.once().success()).len(), 24);

    let ports: Vec<_> = (5000..5011).collect();
    scene.connect(&[&ORDERS.replace("web-*", "web-0").replace("5432", &format!("{ports:?}"))]);
    scene.once().success();
    scene.connect(&[]);
    assert!(scene.once().exits(1).codes("held").iter().all(|it| it == "mass_removal"));
}
