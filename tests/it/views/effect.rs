//! The effect in `plan`, as it is printed. `planner/effect.rs` checks that it is right.

use insta::assert_snapshot;

use super::{Prod, rule};

#[test]
fn a_plan_says_what_opens_what_closes_and_what_stays_open() {
    let prod = Prod::applied(
        &[rule("wide", "db", 80, "").replace("[80]", "[80-90]"), rule("twice", "db", 9100, "")]
            .concat(),
    );
    prod.sim.with(|aws| _ = aws.add_rule(&prod.cluster, "ingress tcp 9000-9200 10.0.0.0/8"));
    let long =
        format!("expires: 2099-01-01T00:00:00Z, description: {}end", "for the vendor ".repeat(6));
    prod.configure(
        &[
            rule("wide", "db", 80, "").replace("[80]", "[80-85]"),
            rule("vendor", "all", 8443, &long),
        ]
        .concat(),
    );
    assert_snapshot!("effect", prod.show("plan").success().stdout);
    let traffic = prod.show("plan --output json").json()["traffic"].clone();
    assert_eq!(
        traffic["closed"],
        serde_json::json!([{"account": "111111111111", "region": "us-east-1", "cluster": "prod", "node_groups": ["db"], "type": "ingress", "protocol": "tcp", "from_port": 86, "to_port": 90, "peer": "10.1.0.0/16"}])
    );
    assert_eq!(traffic["opened"][0]["expires"], "2099-01-01T00:00:00Z");
}

#[test]
fn a_group_that_is_yet_to_be_attached_opens_its_rule_for_its_pool_alone() {
    let prod = Prod::applied("");
    prod.sim.with(|aws| {
        let node = aws.add_node("prod", "web");
        aws.add_pod_interface(&node);
        aws.add_node_group("prod", "idle");
    });
    prod.configure(&format!("{}attach: true\n", rule("http", "[web, idle]", 8080, "")));
    let traffic = prod.show("plan --output json").success().json()["traffic"].clone();
    assert_eq!(
        (&traffic["opened"][0]["node_groups"], &traffic["opened"][0]["from_port"]),
        (&serde_json::json!(["idle", "web"]), &8080.into())
    );
    assert_eq!(
        ["opened", "closed", "covered"].map(|it| traffic[it].as_array().unwrap().len()),
        [1, 0, 0]
    );
}
