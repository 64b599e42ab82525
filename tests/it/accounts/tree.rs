//! `nodegate accounts`.

use serde_json::json;

use super::{LAB, SANDBOX, SHOP, nodegate, organization};
use crate::harness::Nodegate;
use crate::sim::{ROOT, Sim};

#[test]
fn all_nine_units_are_listed_through_short_and_empty_pages_without_a_configuration() {
    let sim = Sim::start();
    let (app, department) = sim.with_world(|world| {
        let [qa, test, prod] = ["QA", "Test", "Prod"].map(|name| world.add_unit(ROOT, name));
        world.add_unit(&qa, "QA_App");
        world.add_unit(&prod, "Prod_App");
        world.add_unit(&prod, "Prod_App2");
        let app = world.add_unit(&test, "App1");
        world.add_unit(&app, "SubDeptB");
        let department = world.add_unit(&app, "SubDeptA");
        world.add_member(&department, SHOP, "shop");
        (app, department)
    });
    sim.configure(|it| (it.longest_page, it.empty_pages) = (Some(2), true));

    let tree = Nodegate::new(&sim).run_json(&["accounts"]).success().json();
    let units = tree["organizational_units"].as_array().unwrap();
    let paths: Vec<_> = units.iter().map(|unit| unit["path"].as_str().unwrap()).collect();
    let expected = [
        "Root/Prod",
        "Root/Prod/Prod_App",
        "Root/Prod/Prod_App2",
        "Root/QA",
        "Root/QA/QA_App",
        "Root/Test",
        "Root/Test/App1",
        "Root/Test/App1/SubDeptA",
        "Root/Test/App1/SubDeptB",
    ];
    assert_eq!(paths, expected);
    let arn = units[7]["arn"].as_str().unwrap();
    assert!(arn.starts_with("arn:aws:organizations::") && arn.ends_with(&department));
    let unit = json!({
        "id": department, "name": "SubDeptA", "arn": arn,
        "parent_id": app, "parent_name": "App1", "path": expected[7],
    });
    assert_eq!(units[7], unit);
    let account =
        json!({"id": SHOP, "name": "shop", "path": expected[7], "selected": false, "active": true});
    assert_eq!(tree["accounts"][1], account);
}

#[test]
fn a_wide_tree_is_read_within_the_rates_of_organizations() {
    let sim = Sim::start();
    sim.with_world(|world| (0..11).for_each(|n| drop(world.add_unit(ROOT, &format!("Team{n}")))));
    sim.configure(|it| it.enforce_rates = true);
    Nodegate::new(&sim).run(&["accounts"]).success().says("11 organizational units");
    // Unpaced, eight are throttled. A busy machine can bunch up a few.
    assert!(sim.calls().iter().filter(|call| call.was_throttled()).count() <= 4);
}

#[test]
fn the_drawn_tree_marks_what_is_selected() {
    let sim = Sim::start();
    organization(&sim);
    sim.with_world(|world| {
        let unit = world.add_unit(ROOT, "R&D/\x1b[2J");
        world.add_member(&unit, "555555555555", "closed\nshop").state = "SUSPENDED".into();
    });
    let accounts = format!(
        "accounts: {{role: nodegate, organizational_units: Root/Prod, exclude: '{SANDBOX}', \
         ids: ['{LAB}', '999999999999']}}"
    );
    insta::assert_snapshot!(nodegate(&sim, &accounts).run(&["accounts"]).success().stdout);
}

#[test]
fn the_tree_is_still_drawn_beside_a_path_that_matches_nothing() {
    let sim = Sim::start();
    organization(&sim);
    nodegate(&sim, "accounts: {role: nodegate, organizational_units: Root/Prd}")
        .run(&["accounts"])
        .exits(1)
        .says("└── Sandbox")
        .says("did you mean `Root/Prod`?");
}

#[test]
fn an_account_that_may_not_read_the_tree_is_told_who_may() {
    let sim = Sim::start();
    organization(&sim);
    sim.inject(crate::sim::Fault::on("organizations:*").error("AccessDeniedException"));
    let output = Nodegate::new(&sim).run_json(&["accounts"]).exits(1);
    assert_eq!(output.codes("errors"), ["access_denied"]);
    output.says("organizations:ListRoots").says("delegated administrator");
}
