use insta::assert_snapshot;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Prod, RULES, rule};
use crate::sim::Fault;

/// Each node group's name and state.
fn states(status: &Value) -> Vec<String> {
    let clusters = status["clusters"].as_array().unwrap().iter();
    let node_groups = clusters.flat_map(|it| it["node_groups"].as_array().into_iter().flatten());
    node_groups.map(|it| format!("{} {}", it["name"], it["state"]).replace('"', "")).collect()
}

#[test]
fn a_fleet_that_is_as_declared_shows_where_each_node_groups_rules_live() {
    let prod = Prod::applied("");
    assert_snapshot!("status_as_declared", prod.show("status").success().stdout);
    assert_snapshot!("status_json", prod.show("status --output json").success().stdout);
}

#[test]
fn a_missing_rule_is_pending_on_its_node_group_alone() {
    let prod = Prod::applied("");
    prod.sim.with(|aws| aws.remove_rule(&prod.db, "ingress tcp 5432 sg-12345"));
    let status = prod.show("status --output json").exits(1).json();
    assert_eq!(states(&status), ["db pending", "default ok", "web ok"]);
    let db = &status["clusters"][0]["node_groups"][0];
    assert_eq!((&db["in_place"], &db["missing"]), (&json!(1), &json!(1)));
}

#[test]
fn a_rule_that_is_yet_to_be_removed_is_not_as_declared_either() {
    let prod = Prod::applied(&rule("old", "default", 80, ""));
    prod.configure("");
    let status = prod.show("status --output json").exits(1).json();
    assert_eq!(states(&status), ["db ok", "default pending", "web ok"]);
}

#[test]
fn holds_and_stranded_rules_are_shown_below_the_node_groups() {
    let prod = Prod::applied("");
    prod.configure(&(rule("http", "web", 8080, "") + &rule("metrics", "db", 9100, "")));
    prod.sim.with(|aws| {
        let old = aws.add_group("old-nodes");
        aws.add_rule(&old, "ingress tcp 22 10.0.0.0/8").tag("nodegate/platform/prod", "1");
    });
    assert_snapshot!("status_in_trouble", prod.show("status").exits(1).stdout);
}

#[test]
fn a_cluster_that_is_no_longer_selected_does_not_look_empty() {
    let prod = Prod::applied("");
    prod.sim.with(|aws| {
        aws.add_cluster("staging");
        let group = aws.add_remote_access_node_group("staging", "default");
        aws.add_rule(&group, "ingress tcp 22 10.0.0.0/8").tag("nodegate/platform/staging", "1");
    });
    prod.show("status").success().says("not in `clusters`");
}

#[test]
fn an_attached_group_says_how_many_nodes_carry_it() {
    let prod = Prod::with_one_node_lacking_the_attached_group();
    prod.show("status").exits(1).says("(attached, 7 of 8 nodes)");
    prod.sim.inject(Fault::on("ec2:DescribeInstances").error("UnauthorizedOperation"));
    prod.show("status").exits(1).says("(attached, nodes not read)");
}

#[test]
fn a_paused_cluster_is_as_declared_until_a_change_waits() {
    let prod = Prod::applied("");
    prod.configure("paused: [prod]\n");
    prod.show("status").success().says("  paused\n");
    prod.sim.with(|aws| aws.remove_rule(&prod.default, "ingress tcp 22 10.60.192.0/28"));
    let status = prod.show("status --output json").exits(1);
    assert_eq!(status.codes("held"), ["paused"]);
    assert_eq!(states(&status.json())[1], "default paused");
}

#[test]
fn a_node_group_that_is_being_created_is_not_yet_as_declared() {
    let prod = Prod::applied("");
    prod.sim.with(|aws| aws.add_node_group("prod", "new").status("CREATING").remote_access = true);
    let status = prod.show("status --output json").exits(1).json();
    assert_eq!(states(&status), ["db ok", "default ok", "new creating", "web ok"]);
}

#[test]
fn rules_that_expire_are_listed_with_the_soonest_first() {
    let expiring = |name, port, minutes| {
        let time = Timestamp::now() + SignedDuration::from_mins(minutes);
        rule(name, "db", port, &format!("expires: '{time}'"))
    };
    let others = expiring("audit", 81, 10 * 24 * 60 + 50) + &expiring("vendor", 82, 5 * 60 + 50);
    let prod = Prod::applied(&(others.clone() + &expiring("debug", 83, 60)));
    prod.configure(&(others + &expiring("debug", 83, -60) + &expiring("gone", 84, -60)));

    let status = prod.show("status").exits(1).stdout;
    let lines = status.lines().skip_while(|line| *line != "Rules that expire").skip(1);
    let lines: Vec<_> =
        lines.take_while(|line| !line.is_empty()).map(|it| it[..33].trim()).collect();
    assert_eq!(
        lines,
        ["debug   expired, still in place", "vendor  in 5 hours", "audit   in 10 days"]
    );
}

#[test]
fn a_cluster_that_cannot_be_read_is_never_taken_to_be_as_declared() {
    let prod = Prod::applied("");
    prod.nodegate.set_config(&RULES.replace("[prod]", "[prod, staging]"));
    prod.sim.with(|aws| {
        aws.add_cluster("staging");
        // So that the group is known to be `prod`'s without asking the other cluster.
        aws.group(&prod.db).tag("nodegate/cluster", "prod");
    });
    prod.sim.inject(
        Fault::on("eks:DescribeCluster").mentioning("staging").error("AccessDeniedException"),
    );
    prod.show("status").exits(1).says("could not be read").says("Not known to be as declared.");
    let status = prod.show("status --output json").json();
    assert_eq!(status["clusters"][1]["node_groups"], Value::Null);
    prod.show("status --cluster prod").success();
}

#[test]
fn the_longest_names_still_fit() {
    let prod = Prod::new();
    for length in [34, 50, 63] {
        let name = "n".repeat(length);
        let group = prod.sim.with(|aws| aws.add_remote_access_node_group("prod", &name));
        prod.show("status").says(&name).says(&group);
    }
}

#[test]
fn it_says_what_it_did_not_check() {
    let prod = Prod::applied(
        &super::rule("gpu", "karpenter/gpu", 9400, "allow_shared: true")
            .replace("}\n", "}\ndiscovery: {nodes: all}\n"),
    );
    let status =
        prod.show("status").success().says("not checked: rule `gpu` is for `karpenter/gpu`");
    assert!(!status.stdout.contains("All is as declared"), "{status}");

    prod.nodegate.set_config("owner: nobody\nclusters: staging-*\nrules: {}\n");
    let status = prod.show("status").exits(1).says("no cluster was checked");
    assert!(!status.stdout.contains("All is as declared"), "{status}");
}
