//! Databases, bastions and other ends that are not nodes, in `plan`, `status` and `explain`.

use insta::assert_snapshot;
use serde_json::json;

use super::{Prod, RULES, rule};
use crate::harness::Nodegate;
use crate::sim::{Sim, VPC};

const TO_ORDERS: &str = "  web-to-orders: {security_group: orders-db, type: ingress, protocol: tcp, ports: 5432, description: PostgreSQL, ";

impl Prod {
    /// With a node in each pool, and a database that admits nobody. Returns its group.
    fn add_database(&self) -> String {
        self.sim.with(|aws| {
            for pool in ["web", "db", "default"] {
                aws.add_node("prod", pool);
            }
            let group = aws.add_group("orders-db");
            aws.group(&group).tag("nodegate/allow/platform", "true");
            aws.add_service_interface(VPC, "RDSNetworkInterface", &[&group]);
            group
        })
    }

    fn close_egress(&self) {
        self.sim.with(|aws| {
            for group in [&self.cluster, &self.default] {
                aws.remove_rule(group, "egress all 0.0.0.0/0");
            }
        });
    }
}

#[test]
fn nodes_cannot_reach_a_database_that_admits_nobody() {
    let prod = Prod::applied("");
    let database = prod.add_database();
    let (empty, address) = prod.sim.with(|aws| {
        let carrier = aws.interfaces.values().find(|it| it.groups.contains(&database));
        let address = carrier.unwrap().addresses[0].clone();
        (aws.add_group("no-machine"), address)
    });
    let egress = |peer: &str| {
        let json = prod
            .show(&format!("explain web --peer {peer} --port 5432 --protocol tcp -o json"))
            .json();
        json["node_groups"][0]["answers"][1]["verdict"].clone()
    };
    assert_eq!([&database, &address, &empty].map(|peer| egress(peer)), ["no"; 3]);
    prod.show(&format!("explain web --peer {database} --port 5432"))
        .says("does not allow it: orders-db (RDSNetworkInterface)");

    // The database's own prefix list is opened too.
    prod.sim.with(|aws| {
        let list = aws.add_prefix_list("vpc", 5, &["10.0.0.0/16"]);
        aws.add_rule(&database, &format!("ingress tcp 5432 {list}"));
        aws.group(&database).tags.clear();
    });
    assert_eq!([&database, &address].map(|peer| egress(peer)), ["yes"; 2]);
}

#[test]
fn a_rule_that_the_other_end_blocks_opens_nothing_and_gets_the_rule_that_is_missing() {
    let prod = Prod::applied("");
    prod.add_database();
    prod.close_egress();
    let recipe = format!("{TO_ORDERS}source_node_group: db, expires: 2099-01-01}}\n");
    prod.configure(&recipe);
    let plan = prod.show("plan -o json").success();
    assert_eq!(
        (plan.codes("warnings"), &plan.json()["traffic"]["opened"]),
        (vec!["other_end_blocks".into()], &json!([]))
    );
    assert_eq!(
        prod.nodegate.run_json(&["--once"]).success().codes("warnings"),
        ["other_end_blocks"]
    );
    let status = prod.nodegate.run(&["status"]).success().stdout;
    assert_snapshot!("other_end_blocks", status[status.find("warning[").unwrap()..]);

    let missing = status.lines().find(|line| line.starts_with("  other-end-")).unwrap();
    prod.configure(&format!("{recipe}{missing}\n"));
    prod.show("plan").success().says("opens   egress tcp 5432 to orders-db (RDSNetworkInterface)");
    assert_eq!(prod.nodegate.run_json(&["--once"]).success().codes("warnings"), [""; 0]);
    prod.show(
        "explain --security-group orders-db --peer db --port 5432 --protocol tcp --expect yes",
    )
    .success();
}

#[test]
fn egress_to_a_database_that_does_not_admit_it_is_blocked_whether_by_group_address_or_subnet() {
    let prod = Prod::applied("");
    let database = prod.add_database();
    prod.sim.with(|aws| {
        let interface =
            aws.interfaces.values_mut().find(|it| it.groups.contains(&database)).unwrap();
        interface.addresses = vec!["10.0.7.7".into()];
    });
    let by_group = format!("source_security_group_id: {database}");
    for (peer, is_blocked) in [
        (&*by_group, true),
        ("cidr_blocks: 10.0.7.7", true),
        ("cidr_blocks: 10.0.7.0/24", true),
        ("cidr_blocks: 10.0.0.0/8", false),
    ] {
        prod.configure(&format!(
            "  out: {{node_group: db, type: egress, protocol: tcp, ports: 5432, {peer}}}\n"
        ));
        let warnings = prod.show("plan -o json").success().json()["warnings"].take();
        assert_eq!(warnings.as_array().unwrap().len(), usize::from(is_blocked), "{peer}");
        assert_eq!(
            warnings.to_string().contains("ports: 5432, source_node_group: db}"),
            is_blocked,
            "{peer}"
        );
    }
}

#[test]
fn what_is_suggested_for_a_database_is_valid_and_comes_once() {
    let prod = Prod::applied("");
    let database = prod.add_database();
    let (interface, bastion) = prod.sim.with(|aws| {
        let bastion = aws.add_instance("bastion", &[&prod.cluster]);
        aws.add_rule(&database, &format!("ingress tcp 8080 {}", prod.cluster))
            .tag("nodegate/platform/group/prod", "1");
        let interface =
            aws.interfaces.values().find(|it| it.groups.contains(&database)).unwrap().clone();
        (interface, aws.primary(&bastion).addresses[0].clone())
    });
    let record =
        format!("{} {bastion} {} 40001 8080 6 ACCEPT", interface.id, interface.addresses[0]);
    prod.nodegate.write("flows.log", format!("{}\n{record}\n", super::flows::FIELDS));
    let twice = ["a", "b"].map(|name| {
        format!("  {name}: {{node_group: db, type: egress, protocol: tcp, ports: 5432, source_security_group_id: {database}}}\n")
    });
    prod.configure(&twice.concat());
    let plan = prod.nodegate.run(&["plan", "--flows", "flows.log"]).exits(1).stdout;
    let lines: Vec<_> = plan
        .split_inclusive('\n')
        .filter(|it| it.starts_with("  keep-") || it.starts_with("  other-end-"))
        .collect();
    assert_eq!(lines.len(), 2, "{plan}");
    prod.configure(&(twice.concat() + &lines.concat()));
    prod.show("plan --flows flows.log").success();
}

#[test]
fn a_rule_for_all_draws_no_warning_while_it_lets_something_through() {
    let sim = Sim::start();
    sim.with(|aws| {
        aws.add_mixed_cluster();
        aws.add_own_group_node_group("prod", "db");
    });
    let lockdown = include_str!("../../../config/egress-lockdown.yaml");
    let nodegate = Nodegate::new(&sim).config(&format!("{lockdown}discovery: {{nodes: all}}\n"));
    assert!(!nodegate.run_json(&["plan"]).codes("warnings").contains(&"other_end_blocks".into()));
}

#[test]
fn a_bastion_that_loses_a_shared_groups_rule_is_named_though_the_nodes_keep_theirs() {
    let prod = Prod::new();
    let bastion = prod.sim.with(|aws| {
        let all = aws.add_group("every-node");
        for pool in ["web", "db", "default"] {
            let node = aws.add_node("prod", pool);
            aws.primary(&node).groups.insert(all.clone());
        }
        aws.add_rule(&all, "ingress tcp 9000 10.0.0.0/8");
        aws.add_rule(&prod.cluster, "ingress tcp 9000 10.1.0.0/16")
            .tag("nodegate/platform/prod", "1");
        aws.add_instance("bastion", &[&prod.cluster])
    });
    let plan = prod
        .show("plan")
        .success()
        .says(&format!("bastion ({bastion})"))
        .says("closes  ingress tcp 9000");
    assert!(!plan.stdout.contains("nothing closes"), "{plan}");
}

#[test]
fn a_rule_for_the_vpc_does_not_keep_a_network_load_balancers_clients() {
    for (description, closes) in [("ELB app/shop/1", false), ("ELB net/shop/1", true)] {
        let prod = Prod::applied("");
        prod.sim.with(|aws| {
            let balancer = aws.add_group("balancer");
            aws.open_egress(&balancer);
            aws.add_service_interface(VPC, description, &[&balancer]);
            aws.add_rule(&prod.db, "ingress tcp 30080 10.0.0.0/16");
            aws.add_rule(&prod.db, &format!("ingress tcp 30080 {balancer}"))
                .tag("nodegate/platform/prod", "1");
        });
        let traffic = prod.show("plan -o json").success().json()["traffic"].take();
        assert_eq!(
            [traffic["closed"] != json!([]), traffic["covered"] == json!([])],
            [closes; 2],
            "{description}"
        );
    }
}

#[test]
fn pods_with_the_same_groups_lose_their_traffic_to_each_other() {
    let prod = Prod::applied("");
    prod.sim.with(|aws| {
        let pods = aws.add_group("orders-pods");
        aws.group(&pods).tag("nodegate/allow/platform", "true");
        aws.open_egress(&pods);
        aws.add_rule(&pods, &format!("ingress tcp 7000 {pods}"))
            .tag("nodegate/platform/group/prod", "1");
        [(); 2].map(|()| aws.add_branch_interface(&[&pods]))
    });
    prod.show("plan").success().says("closes  ingress tcp 7000 from pods with orders-pods");
}

#[test]
fn a_rule_for_ipv6_does_not_open_nodes_that_have_no_such_address() {
    let prod = Prod::applied("");
    let node = prod.sim.with(|aws| {
        aws.add_rule(&prod.db, "ingress tcp 22 ::/0");
        aws.add_node("prod", "db")
    });
    let audit = "explain db --port 22 --peer internet --expect no";
    prod.show(audit).success().says("an IP version that these machines lack");
    prod.sim.with(|aws| aws.primary(&node).addresses.push("2001:db8::7".into()));
    prod.show(audit).exits(1);
}

#[test]
fn a_rule_for_addresses_does_not_keep_efa_traffic() {
    let prod = Prod::applied("");
    let nodes = prod.sim.with(|aws| {
        aws.group(&prod.cluster)
            .rules
            .retain(|rule| !rule.permission.egress || rule.permission.peer.contains('/'));
        aws.add_rule(&prod.db, &format!("egress all {}", prod.db))
            .tag("nodegate/platform/prod", "1");
        [aws.add_node("prod", "db"), aws.add_node("prod", "db")]
    });
    prod.show("plan --force").success().says("nothing closes");
    prod.sim.with(|aws| nodes.iter().for_each(|node| aws.primary(node).kind = "efa".into()));
    let traffic = prod.show("plan --force -o json").success().json()["traffic"].take();
    assert_eq!(
        json!([
            traffic["covered"],
            traffic["closed"][0]["node_groups"],
            traffic["closed"][0]["only_efa"]
        ]),
        json!([[], ["db"], true])
    );
}

#[test]
fn a_comment_says_who_gains_access_to_a_database() {
    let prod = Prod::applied("");
    prod.add_database();
    prod.sim.with(|aws| _ = aws.add_instance("bastion", &[&prod.cluster]));
    prod.configure(&format!("{TO_ORDERS}source_node_group: web, allow_shared: true}}\n"));
    assert_snapshot!(
        "database_comment",
        prod.nodegate.run(&["plan", "-o", "markdown"]).success().stdout
    );
}

#[test]
fn any_group_in_the_vpc_can_be_explained_with_all_that_its_machines_carry() {
    let prod = Prod::applied("");
    let database = prod.add_database();
    prod.configure(&format!("{TO_ORDERS}source_node_group: db}}\n"));
    prod.nodegate.run(&["--once"]).success();
    prod.sim.with(|aws| {
        let legacy = aws.add_group("legacy");
        aws.add_rule(&legacy, "ingress tcp 5432 203.0.113.0/24").describe("the old office");
        aws.interfaces
            .values_mut()
            .find(|it| it.groups.contains(&database))
            .unwrap()
            .groups
            .insert(legacy);
        aws.add_cluster("test");
    });
    assert_snapshot!(
        "explain_group",
        prod.show("explain --security-group orders-db").success().stdout
    );
    let audit = "--port 5432 --peer internet --expect no";
    prod.show(&format!("explain --security-group {database} {audit}"))
        .exits(1)
        .says("the old office");
    prod.show("explain --security-group order-db").exits(1).says("did you mean `orders-db`?");

    // Both clusters see the group, and it is explained once.
    prod.nodegate.set_config(&RULES.replace("[prod]", "[prod, test]"));
    let json = prod.show("explain --security-group legacy -o json").success().json();
    assert_eq!(
        (json["security_groups"].as_array().unwrap().len(), &json["node_groups"]),
        (1, &json!([]))
    );
}

#[test]
fn a_policy_covers_other_peoples_rules_on_an_outside_group_that_a_rule_names() {
    let prod = Prod::applied("");
    let database = prod.add_database();
    prod.sim.with(|aws| _ = aws.add_rule(&database, "ingress tcp 5432 0.0.0.0/0"));
    let policy = "policies: {private: {type: ingress, ports: 5432, allow_only: [10.0.0.0/8]}}\n";
    prod.configure(policy);
    assert_eq!(prod.show("plan -o json").success().codes("warnings"), [""; 0]);
    prod.configure(&format!("{TO_ORDERS}source_node_group: db}}\n{policy}"));
    assert_eq!(prod.show("plan -o json").success().codes("warnings"), ["foreign_policy_violation"]);
}

#[test]
fn a_long_name_moves_only_its_own_row_and_ports_are_in_numeric_order() {
    let prod = Prod::applied(
        &[rule("a", "db", 9100, ""), rule("b", "db", 443, ""), rule("c", "db", 10250, "")].concat(),
    );
    prod.sim.with(|aws| {
        let long = format!("batch-{}", "x".repeat(54));
        aws.add_own_group_node_group("prod", &long);
    });
    let fleet = prod.show("explain all").success();
    let line = fleet.stdout.lines().find(|line| line.starts_with("  web ")).unwrap();
    assert!(line.starts_with("  web      all traffic"), "{fleet}");
    let places = ["tcp 443 ", "tcp 5432 ", "tcp 9100 ", "tcp 10250 "]
        .map(|it| fleet.stdout.split_whitespace().collect::<Vec<_>>().join(" ").find(it).unwrap());
    assert!(places.is_sorted(), "{fleet}");
}
