//! `plan --base`.

use insta::assert_snapshot;

use super::{Prod, RULES, rule};
use crate::sim::Fault;

const PLAN: &str = "plan --base base.yaml";

#[test]
fn on_a_drifted_fleet_only_the_edit_shows() {
    let base = [
        rule("old", "db", 80, ""),
        rule("lost", "db", 81, ""),
        rule("text", "db", 82, "description: a"),
    ]
    .concat();
    let prod = Prod::applied(&base);
    prod.nodegate.write("base.yaml", format!("{RULES}{base}"));
    prod.sim.with(|aws| {
        for text in ["22 10.60.192.0/28", "81 10.1.0.0/16", "82 10.1.0.0/16"] {
            aws.remove_rule(&prod.db, &format!("ingress tcp {text}"));
        }
        aws.add_rule(&prod.db, "ingress tcp 1 10.0.0.0/8").tag("nodegate/platform/prod", "1");
    });
    prod.show(&format!("{PLAN} --detailed-exitcode"))
        .success()
        .says("No changes from this edit. Not shown: 4 changes");
    prod.configure(&[rule("new", "db", 83, ""), rule("text", "db", 82, "description: b")].concat());
    assert_snapshot!("base", prod.show(&format!("{PLAN} --detailed-exitcode")).exits(2).stdout);
    let json = prod.show(&format!("{PLAN} --output json")).json();
    assert_eq!(
        [&json["changes"], &json["edit"]["changes"], &json["edit"]["settings"]]
            .map(|it| it.as_array().unwrap().len()),
        [5, 4, 0]
    );
}

#[test]
fn an_edit_that_writes_nothing_today_does_not_read_no_changes() {
    let vendor = rule("vendor", "db", 80, "expires: 2089-01-01T00:00:00Z");
    let prod = Prod::applied(&vendor);
    prod.nodegate.write("base.yaml", format!("{RULES}{vendor}"));
    for (edited, words) in [
        (
            vendor.replace("2089", "2099"),
            "rules.vendor.expires: 2089-01-01T00:00:00Z → 2099-01-01T00:00:00Z: it stays open for longer",
        ),
        (
            format!("{vendor}limits: {{protect_egress: false}}\n"),
            "limits.protect_egress: true → false: a guard is turned off",
        ),
        (format!("{vendor}limits: {{max_revokes: 500}}\n"), "a guard is loosened"),
        (vendor.clone() + &rule("later", "'gpu-*'", 1, ""), "+ rules.later is new"),
    ] {
        prod.configure(&edited);
        for format in ["text", "markdown"] {
            let output = prod
                .show(&format!("{PLAN} --output {format}"))
                .success()
                .says(words)
                .says("1 setting changed");
            assert!(!output.stdout.contains("No changes"), "{output}");
        }
    }
}

#[test]
fn a_dropped_cluster_is_named_with_the_rules_that_it_strands_and_a_new_one_is_all_edit() {
    let prod = Prod::new();
    prod.sim.with(|aws| {
        for name in ["old", "new"] {
            aws.add_cluster(name);
            aws.add_remote_access_node_group(name, "default");
        }
    });
    let base = RULES.replace("[prod]", "[prod, old]");
    prod.nodegate.write("base.yaml", &base);
    prod.nodegate.run(&["--config", "base.yaml", "--once"]).success();
    prod.nodegate.set_config(&RULES.replace("[prod]", "[prod, new]"));
    prod.show(PLAN)
        .success()
        .says("cluster old (111111111111/us-east-1) is dropped: this strands 1 rule")
        .says("This edit: 1 to add");
    prod.nodegate.write("base.yaml", "owner: [");
    prod.nodegate.run(&["plan", "--base", "base.yaml"]).exits(1).says("in `--base`");
}

#[test]
fn a_changed_owner_is_named_as_that_and_drops_no_cluster() {
    let prod = Prod::applied("");
    prod.nodegate.write("base.yaml", RULES);
    prod.nodegate.set_config(&RULES.replace("owner: platform", "owner: network"));
    let plan = prod
        .show(PLAN)
        .success()
        .says("owner: platform → network: the owner changes in cluster prod")
        .says("strands");
    assert!(!plan.stdout.contains("dropped"), "{plan}");
}

#[test]
fn a_dropped_region_that_cannot_be_read_is_not_shown_as_stranding_nothing() {
    let prod = Prod::new();
    prod.nodegate.write("base.yaml", format!("regions: [us-east-1, eu-west-1]\n{RULES}"));
    let outage = Fault::on("eks:*").when(|call| call.region == "eu-west-1");
    prod.sim.inject(outage.error("AccessDeniedException"));
    prod.show(PLAN).success().says("may strand rules that are not listed");
}
