//! `Connection` resources, and their status.

use super::teams::{PAYMENTS, Shop};
use super::{actions, tcp};
use crate::sim::kubernetes::{CONNECTIONS, EVENTS, Kubernetes};
use crate::sim::{Call, Fault};

const DB: &str = "{from: {nodeGroup: pay}, to: {securityGroup: payments-db}, ports: [5432]}";
const KEY: &str = "payments/db";
const READY: [&str; 1] = ["Ready=True Ready"];

fn team() -> String {
    PAYMENTS.replace("files: teams/payments", "namespaces: [payments]")
}

impl Shop {
    /// With the connection `payments/db` in place.
    fn with_a_resource() -> Self {
        let shop = Self::new();
        shop.scene.bound_with("kubernetes: {}", &[&team()], &[]);
        shop.scene.in_kubernetes(|cluster| {
            cluster.define_connections();
            cluster.connect(KEY, DB);
        });
        shop.scene.apply(&[]).success();
        assert!(shop.reaches_the_database("pay"));
        assert_eq!(shop.conditions(KEY), READY);
        shop
    }

    fn conditions(&self, key: &str) -> Vec<String> {
        self.scene.aws(|aws| aws.kubernetes("prod").conditions(key))
    }

    fn message(&self, key: &str) -> String {
        self.scene.aws(|aws| aws.kubernetes("prod").get(CONNECTIONS, key).unwrap()["status"]["conditions"][0]["message"].to_string())
    }

    fn writes_to_kubernetes(&self) -> usize {
        self.scene.sim.count("kubernetes:patch*") + self.scene.sim.count("kubernetes:create*")
    }
}

fn stalled(reason: &str) -> [String; 2] {
    [format!("Ready=False {reason}"), format!("Stalled=True {reason}")]
}

#[test]
fn only_a_change_is_written_and_only_by_a_pass() {
    let shop = Shop::with_a_resource();
    let scene = &shop.scene;
    let events = || {
        scene.aws(|aws| {
            aws.kubernetes("prod").all(EVENTS).map(|it| it["type"].clone()).collect::<Vec<_>>()
        })
    };
    assert_eq!(events(), ["Normal"]);
    scene.assert_converged();
    assert_eq!(shop.writes_to_kubernetes(), 0);

    scene.in_kubernetes(|cluster| cluster.connect(KEY, &DB.replace("5432", "5432, 22")));
    for command in ["plan", "status", "--once --dry-run", "explain pay"] {
        scene.nodegate.run(&command.split(' ').collect::<Vec<_>>());
    }
    assert_eq!(shop.writes_to_kubernetes(), 0);
    scene.once().exits(1);
    assert_eq!(shop.conditions(KEY), stalled("OutOfBounds"));
    assert!(shop.message(KEY).contains("may not use tcp 22. Fix: keep within 443, 5432"));
    assert!(shop.reaches_the_database("pay"));
    scene.once().exits(1);
    assert_eq!(events(), ["Normal", "Warning"]);

    scene.in_kubernetes(|cluster| cluster.connect(KEY, DB));
    scene.once().success();
    assert_eq!(shop.conditions(KEY), READY);
    scene.in_kubernetes(|cluster| cluster.delete(CONNECTIONS, KEY));
    scene.apply(&[]).success();
    assert!(shop.has_no_rule());
}

#[test]
fn each_bad_resource_is_stalled_by_itself_and_opens_nothing() {
    let shop = Shop::with_a_resource();
    let before = shop.scene.all_rules();
    let other = DB.replace("5432", "8000");
    let bad = [
        ("payments/typo", other.replace("ports", "expire: 2030-01-01, ports"), "ConfigInvalid"),
        ("payments/null", other.replace("ports", "expires: null, ports"), "ConfigInvalid"),
        (
            "payments/two",
            other.replace("{nodeGroup: pay", "{cidrBlocks: [203.0.113.9], nodeGroup: pay"),
            "ConfigInvalid",
        ),
        ("payments/port", other.replace("8000", "70000"), "ConfigInvalid"),
        (
            "payments/text",
            other.replace("ports", "description: \"a\\u001b[31m\", ports"),
            "ConfigInvalid",
        ),
        ("payments/all", other.replace("nodeGroup: pay", "nodeGroup: all"), "OutOfBounds"),
        ("payments/old", other.replace("ports", "expires: 2020-01-01, ports"), "Expired"),
        ("elsewhere/db", other.clone(), "OutOfBounds"),
    ];
    shop.scene
        .in_kubernetes(|cluster| bad.iter().for_each(|(key, spec, _)| cluster.connect(key, spec)));
    shop.scene.apply(&[]).exits(1);
    for (key, _, reason) in &bad {
        assert_eq!(shop.conditions(key), stalled(reason), "{key}");
    }
    assert!(!shop.message("payments/text").contains(r"\u001b"));
    assert_eq!(shop.conditions(KEY), READY);
    assert_eq!(shop.scene.all_rules(), before);
}

#[test]
fn ready_is_true_only_while_the_traffic_passes() {
    let shop = Shop::with_a_resource();
    let Shop { scene, database_group: group, .. } = &shop;
    let lose_the_rule = || scene.edit(|aws| aws.group(group).rules.clear());
    lose_the_rule();
    scene.sim.inject(Fault::on("ec2:Authorize*").error("UnauthorizedOperation"));
    scene.once().exits(1);
    assert_eq!(shop.conditions(KEY), ["Ready=False NotWritten"]);
    scene.sim.lift_faults();

    scene.bound_with("kubernetes: {}\npaused: prod", &[&team()], &[]);
    scene.once().exits(1);
    assert_eq!(shop.conditions(KEY), ["Ready=False Paused"]);

    scene.bound_with("kubernetes: {}", &[&team()], &[]);
    scene.edit(|aws| aws.group(group).tags.clear());
    scene.once().exits(1);
    assert_eq!(shop.conditions(KEY), stalled("OtherEndBlocks"));
    scene.edit(|aws| _ = aws.add_rule(group, "ingress tcp 5432 10.0.0.0/16"));
    scene.once().success();
    assert_eq!(shop.conditions(KEY), READY);

    scene.in_kubernetes(|cluster| {
        cluster.connect("payments/soon", &DB.replace("pay}", "pay-next}"));
    });
    scene.once().exits(1);
    assert_eq!(shop.conditions("payments/soon"), ["Ready=False NoMatch"]);
}

#[test]
fn a_resource_whose_team_is_deleted_closes_and_stops_being_ready() {
    let shop = Shop::with_a_resource();
    shop.scene.declare_with("kubernetes: {}", &[]);
    shop.scene.once().success().says("no team has the namespace `payments`");
    assert!(shop.has_no_rule());
    assert_eq!(shop.conditions(KEY), stalled("OutOfBounds"));
}

#[test]
fn another_owner_leaves_the_status_alone() {
    let shop = Shop::with_a_resource();
    for teams in ["{}", "{other: {clusters: prod, namespaces: other}}"] {
        shop.scene
            .nodegate
            .set_config(&format!("owner: other\nclusters: prod\nkubernetes: {{}}\nteams: {teams}"));
        shop.scene.once().success();
        assert_eq!(shop.conditions(KEY), READY);
    }
}

#[test]
fn a_deleted_definition_or_an_outage_closes_nothing_and_holds_no_other_source() {
    let breaks: [fn(&Shop); 4] = [
        |shop| shop.scene.in_kubernetes(Kubernetes::begin_undefining_connections),
        |shop| shop.scene.in_kubernetes(Kubernetes::undefine_connections),
        |shop| {
            _ = shop.scene.sim.inject(Fault::on("kubernetes:list connections").error("Forbidden"));
        },
        |shop| {
            // It is deleted and made again between the first look at it and the listing.
            shop.scene.sim.inject(Fault::on("kubernetes:list connections").times(1).before(
                |world, _| {
                    let cluster = world.home().kubernetes("prod");
                    cluster.undefine_connections();
                    cluster.define_connections();
                },
            ));
        },
    ];
    for break_it in breaks {
        let shop = Shop::with_a_resource();
        shop.scene.bound_with(
            "kubernetes: {}",
            &[&team()],
            &[tcp("old", "pay", 80, "192.0.2.0/24")],
        );
        shop.scene.once().success();
        shop.scene.bound_with("kubernetes: {}", &[&team()], &[]);
        break_it(&shop);
        let pass = shop.scene.once().exits(1);
        assert_eq!(
            (pass.codes("errors"), actions(&pass)),
            (vec!["kubernetes_unread".into()], vec!["revoke".into()])
        );
        assert!(shop.reaches_the_database("pay"));
    }
}

#[test]
fn the_oldest_resource_gets_the_last_slot_and_keeps_it() {
    let shop = Shop::with_a_resource();
    shop.scene.bound_with(
        "kubernetes: {}",
        &[&team().replace("ports:", "max_rules: 2, ports:")],
        &[],
    );
    for (key, port) in [("payments/z", "8000"), ("payments/a", "8001")] {
        shop.scene.in_kubernetes(|cluster| cluster.connect(key, &DB.replace("5432", port)));
    }
    shop.scene.apply(&[]).exits(1);
    assert_eq!(shop.conditions("payments/z"), READY);
    assert_eq!(shop.conditions("payments/a"), stalled("OutOfBounds"));
    // An older one that grows does not push it out.
    shop.scene.in_kubernetes(|cluster| cluster.connect(KEY, &DB.replace("5432", "5432, 8002")));
    assert_eq!(shop.scene.apply(&[]).json()["changed"], false);
    assert_eq!(shop.conditions("payments/z"), READY);
}

#[test]
fn statuses_that_are_refused_do_not_starve_an_older_one() {
    let shop = Shop::with_a_resource();
    shop.scene.in_kubernetes(|cluster| {
        cluster.connect(KEY, &DB.replace("5432", "22"));
        (0..20).for_each(|number| cluster.connect(&format!("payments/newer-{number}"), DB));
    });
    let is_newer = |call: &Call| format!("{call:?}").contains("newer-");
    shop.scene.sim.inject(Fault::on("kubernetes:patch*").when(is_newer).error("Forbidden"));
    assert_eq!(shop.scene.once().exits(1).codes("errors"), ["status_not_written"]);
    assert_eq!(shop.conditions(KEY)[0], "Ready=False OutOfBounds");
}

#[test]
fn a_status_that_cannot_be_written_is_an_error_and_a_lost_event_is_none() {
    let shop = Shop::with_a_resource();
    let scene = &shop.scene;
    scene.in_kubernetes(|cluster| cluster.connect("payments/more", &DB.replace("5432", "8000")));
    let denial = scene.sim.inject(Fault::on("kubernetes:patch*").error("Forbidden"));
    assert_eq!(scene.once().exits(1).says("nodegate rbac").codes("errors"), ["status_not_written"]);
    denial.lift();
    scene.sim.inject(Fault::on("kubernetes:create*").error("Forbidden"));
    scene.once().success();
    assert_eq!(shop.conditions("payments/more"), READY);
}
