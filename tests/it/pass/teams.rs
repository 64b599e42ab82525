//! Teams that declare connections in files of their own, within bounds.

use super::{Scene, actions, approval, rule, tcp};
use crate::sim::{Fault, Host};

pub(super) const PAYMENTS: &str = "payments: {clusters: prod, files: teams/payments, node_groups: [pay*], \
    security_groups: [payments-db], networks: [203.0.113.0/24], ports: [443, 5432, 8000-8099]}";
const SEARCH: &str = "search: {clusters: prod, files: teams/search, node_groups: [pay, search], \
    security_groups: [payments-db], ports: [5432]}";
const DB: &str = "db: {from: {node_group: pay}, to: {security_group: payments-db}, ports: 5432}";
const PARTNER: &str =
    "partner: {from: {node_group: pay}, to: {cidr_blocks: 203.0.113.9}, ports: 443}";

/// The pools `pay` and `search`, and the database `payments-db`.
pub(super) struct Shop {
    pub scene: Scene,
    pub pay: String,
    database: Host,
    pub database_group: String,
}

impl Shop {
    pub fn new() -> Self {
        let (scene, [pay, _]) = Scene::locked_down(["pay", "search"]);
        let (database, database_group) = scene.service("payments-db");
        Self { scene, pay, database, database_group }
    }

    /// With the connection `db` of `payments` in place.
    fn running() -> Self {
        let shop = Self::new();
        shop.scene.bound(&[PAYMENTS, SEARCH]);
        shop.scene.team_writes("payments", &[DB]);
        shop.scene.team_writes("search", &[]);
        shop.scene.apply(&[]).success();
        assert!(shop.reaches_the_database("pay"));
        shop
    }

    pub fn reaches_the_database(&self, pool: &str) -> bool {
        self.scene.passes(&self.scene.node(pool), &self.database, 5432)
    }

    pub fn has_no_rule(&self) -> bool {
        self.scene.sim.rules(&self.pay).is_empty()
            && self.scene.sim.rules(&self.database_group).is_empty()
    }
}

impl Scene {
    fn bound(&self, teams: &[&str]) {
        self.bound_with("", teams, &[]);
    }

    pub(super) fn bound_with(&self, settings: &str, teams: &[&str], rules: &[String]) {
        self.declare_with(&format!("{settings}\nteams: {{{}}}", teams.join(", ")), rules);
    }

    pub(super) fn team_writes(&self, team: &str, connections: &[&str]) {
        let text = format!("connections: {{\n  {}\n}}\n", connections.join(",\n  "));
        self.nodegate.write(&format!("teams/{team}/connections.yaml"), text);
    }
}

#[test]
fn a_team_opens_and_closes_its_own_connection_under_its_own_claim() {
    let shop = Shop::running();
    let Shop { scene, pay, database_group, .. } = &shop;
    assert!(!shop.reaches_the_database("search"));
    let egress = format!("egress tcp 5432 {database_group}");
    assert_eq!(scene.claim(pay, &egress, "nodegate/platform/team/payments/prod"), "1");
    scene.assert_converged();
    scene
        .nodegate
        .run(&["explain", "pay", "--output", "csv"])
        .success()
        .says("team/payments/db/egress");
    scene.team_writes("payments", &[]);
    scene.apply(&[]).success();
    assert!(shop.has_no_rule());
}

#[test]
fn two_teams_with_the_same_connection_can_each_drop_it() {
    for (first, second) in [("payments", "search"), ("search", "payments")] {
        let shop = Shop::running();
        shop.scene.team_writes("search", &[DB]);
        shop.scene.apply(&[]).success();
        shop.scene.team_writes(first, &[]);
        assert_eq!(actions(&shop.scene.apply(&[]).success()), ["update"; 2]);
        assert!(shop.reaches_the_database("pay"));
        shop.scene.team_writes(second, &[]);
        shop.scene.apply(&[]).success();
        assert!(shop.has_no_rule());
    }
}

#[test]
fn tightening_any_bound_or_deleting_the_team_closes_what_it_had_even_if_its_file_is_broken() {
    let tighter = [
        PAYMENTS.replace("5432, ", ""),
        PAYMENTS.replace("[pay*]", "[search]"),
        PAYMENTS.replace("[payments-db]", "[]"),
        PAYMENTS.replace("clusters: prod", "clusters: staging"),
        SEARCH.into(),
    ];
    for (team, is_broken) in tighter.iter().flat_map(|it| [(it, false), (it, true)]) {
        let shop = Shop::running();
        shop.scene.edit(|aws| _ = aws.add_cluster("staging"));
        if is_broken {
            shop.scene.nodegate.write("teams/payments/connections.yaml", "connections: {");
        }
        shop.scene.bound(&[team]);
        shop.scene.apply(&[]);
        assert!(shop.has_no_rule(), "{team}");
    }
}

#[test]
fn lowering_max_rules_closes_the_connections_beyond_it() {
    let shop = Shop::running();
    shop.scene.team_writes("payments", &[DB, PARTNER]);
    shop.scene.once().success();
    shop.scene.bound(&[&PAYMENTS.replace("ports:", "max_rules: 1, ports:")]);
    assert_eq!(shop.scene.apply(&[]).exits(1).codes("held"), ["out_of_bounds"]);
    assert_eq!(shop.scene.sim.rules(&shop.pay).len(), 1);
    assert!(shop.reaches_the_database("pay"));
}

#[test]
fn a_teams_rule_does_not_stand_in_for_the_nodes_way_out() {
    let Shop { scene, .. } = &Shop::running();
    let way_out = rule("apis", "pay", "egress tcp 443", "cidr_blocks: 0.0.0.0/0");
    scene.bound_with("", &[PAYMENTS], &[way_out]);
    scene.team_writes("payments", &[DB, PARTNER]);
    scene.once().success();
    scene.bound(&[PAYMENTS]);
    assert_eq!(scene.apply(&[]).exits(1).codes("held"), ["egress_loss"]);
}

#[test]
fn taking_allow_shared_away_closes_what_was_on_a_shared_group() {
    let scene = Scene::new();
    scene.edit(|aws| _ = aws.add_node_group("prod", "pay"));
    let (before, shared) =
        (scene.all_rules(), PAYMENTS.replace("ports:", "allow_shared: true, ports:"));
    let inbound = "in: {from: {cidr_blocks: 203.0.113.0/24}, to: {node_group: pay}, ports: 8000}";
    scene.team_writes("payments", &[inbound]);
    scene.bound(&[&shared]);
    assert_eq!(actions(&scene.apply(&[]).success()), ["authorize"]);

    // The control plane carries that group too.
    scene.team_writes(
        "payments",
        &[inbound, &inbound.replace("in:", "api:").replace("8000", "443")],
    );
    assert_eq!(scene.apply(&[]).exits(1).codes("held"), ["opens_api_server"]);
    scene.bound(&[PAYMENTS]);
    assert_eq!(scene.apply(&[]).exits(1).codes("held"), ["no_group"; 2]);
    assert_eq!(scene.all_rules(), before);
}

#[test]
fn a_typo_in_the_bounds_closes_nothing() {
    for (right, wrong) in [("clusters: prod", "clusters: prd"), ("[pay*]", "[pya]")] {
        let shop = Shop::running();
        shop.scene.bound(&[&PAYMENTS.replace(right, wrong)]);
        shop.scene.apply(&[]).exits(1).says("in the bounds of team `payments`");
        assert!(shop.reaches_the_database("pay"));
    }
}

#[test]
fn a_bad_edit_is_no_outage_and_holds_only_the_rules_on_its_ports() {
    for (right, wrong, code) in [
        ("5432", "[5432, 22]", "out_of_bounds"),
        ("payments-db", "orders-db", "out_of_bounds"),
        ("node_group: pay", "node_group: '*'", "out_of_bounds"),
        ("node_group: pay", "node_group: payy", "no_match"),
        ("5432", "5432, cluster: prd", "out_of_bounds"),
    ] {
        let shop = Shop::running();
        shop.scene.team_writes("payments", &[DB, PARTNER]);
        shop.scene.once().success();
        shop.scene.team_writes("payments", &[&DB.replace(right, wrong)]);
        let pass = shop.scene.apply(&[]).exits(1);
        assert!(pass.codes("held").contains(&code.into()), "{pass}");
        assert_eq!(actions(&pass), ["revoke"], "the deleted connection goes");
        assert!(shop.reaches_the_database("pay"), "{wrong}");
    }
}

#[test]
fn a_refusal_is_the_same_whether_or_not_the_group_exists() {
    let shop = Shop::running();
    shop.scene.team_writes(
        "payments",
        &[DB, &DB.replace("db: ", "peek: ").replace("payments-db", "vault")],
    );
    let without = shop.scene.once().exits(1).json()["held"].clone();
    shop.scene.service("vault");
    assert_eq!(shop.scene.once().json()["held"], without);
    assert_eq!(
        (&without[0]["code"], &without[0]["team"]),
        (&"out_of_bounds".into(), &"payments".into())
    );
}

#[test]
fn each_kind_of_broken_file_is_an_error_for_that_team_alone_and_closes_nothing() {
    let level = |n: u8| format!("x-{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(5));
    let bomb = (1..9).map(level).collect::<Vec<_>>().concat();
    let whole = format!("connections:\n  {DB}\n");
    let shop = Shop::running();
    let scene = &shop.scene;
    for (port, (text, words)) in (1000..).zip([
        (String::new(), "the file is empty"),
        ("connections:\n".into(), "missing or blank"),
        (whole[..40].into(), "not valid YAML"),
        ("connections:\n  db:\n    from: {node_group: pay}\n".into(), "`to` is missing"),
        (format!("{whole}  {DB}\n"), "twice"),
        (format!("{whole}exclusive: {{egress: true}}\n"), "`exclusive` is not allowed"),
        (format!("{whole}limits: {{protect_egress: false}}\n"), "`limits` is not allowed"),
        (format!("teams: {{payments: {{ports: all}}}}\n{whole}"), "`teams` is not allowed"),
        (whole.replace("5432", "5432, adopt: true"), "unknown key `adopt`"),
        (whole.replace("5432", "5432, organizational_unit: Root/Nope"), "may not select"),
        (whole.replace("payments-db", "sg-payments"), "is not an id"),
        (format!("{whole}#{}", "x".repeat(600_000)), "512 KiB"),
        (format!("x-0: &a0 [a]\n{bomb}{whole}"), "limit"),
    ]) {
        scene.nodegate.write("teams/payments/connections.yaml", text);
        scene.bound_with("", &[PAYMENTS, SEARCH], &[tcp("web", "search", port, "10.0.0.0/8")]);
        let pass = scene.once().exits(1).says(words);
        assert_eq!(pass.json()["errors"][0]["team"], "payments");
        assert_eq!(
            actions(&pass).len(),
            if port == 1000 { 1 } else { 2 },
            "the platform's edit goes ahead"
        );
        assert!(shop.reaches_the_database("pay"), "{words}");
        for command in ["validate", "plan", "status"] {
            scene.nodegate.run(&[command, "--team", "payments"]).exits(1);
            scene.nodegate.run(&[command, "--team", "search"]).success();
        }
    }
    std::fs::remove_dir_all(scene.nodegate.folder().join("teams/payments")).unwrap();
    scene.once().exits(1).says("could not read teams/payments");
    assert!(shop.reaches_the_database("pay"));
}

#[test]
fn the_team_flag_shows_only_that_teams_part() {
    let Shop { scene, .. } = &Shop::running();
    scene.bound_with(
        "",
        &[PAYMENTS, SEARCH],
        &[tcp("typo", "nope", 80, "10.0.0.0/8"), tcp("new", "pay", 81, "10.0.0.0/8")],
    );
    scene.team_writes("search", &[&DB.replace("5432", "22")]);
    scene.nodegate.run(&["plan", "--team", "payments", "--detailed-exitcode"]).success();
    scene.nodegate.run(&["validate", "--team", "search"]).exits(1).says("may not use tcp 22");
    scene.nodegate.run(&["status", "--team", "paymnets"]).exits(1).says("did you mean `payments`?");

    scene.team_writes("payments", &[PARTNER]);
    let plan =
        scene.nodegate.run_json(&["plan", "--team", "payments", "--detailed-exitcode"]).exits(2);
    assert_eq!(actions(&plan), ["revoke", "authorize", "revoke"]);
    let status = scene.nodegate.run_json(&["status", "--team", "payments"]).exits(1).json();
    assert_eq!(status["clusters"][0]["connections"][0]["state"], "pending");
    scene.once();
    insta::assert_snapshot!(
        "status_of_a_team",
        scene.nodegate.run(&["status", "--team", "payments"]).success().stdout
    );
    insta::assert_snapshot!(
        "status_of_a_refused_team",
        scene.nodegate.run(&["status", "--team", "search"]).exits(1).stdout
    );
}

#[test]
fn the_team_flag_shows_a_stranded_rule_and_a_connection_that_is_for_nowhere() {
    let Shop { scene, database_group, .. } = &Shop::running();
    scene.edit(|aws| aws.group(database_group).tags.clear());
    scene.team_writes("payments", &[&PARTNER.replace("443", "443, region: eu-north-1")]);
    scene.once().success();
    let warnings = |team| scene.nodegate.run_json(&["status", "--team", team]).codes("warnings");
    assert_eq!(warnings("payments"), ["no_match", "stranded"]);
    assert_eq!(warnings("search"), [""; 0]);
}

#[test]
fn twelve_greedy_teams_leave_room_for_the_platform_and_for_a_grant() {
    let (scene, [pay]) = Scene::locked_down(["pay"]);
    let names: Vec<_> = (0..12).map(|n| format!("team-{n}")).collect();
    let bounds = |name| {
        format!(
            "{name}: {{clusters: prod, files: teams/{name}, node_groups: pay, networks: 10.0.0.0/8, ports: all}}"
        )
    };
    let teams: Vec<_> = names.iter().map(bounds).collect();
    for (number, name) in names.iter().enumerate() {
        let connection = |n| {
            format!(
                "c{n}: {{from: {{cidr_blocks: 10.{}.0.0/16}}, to: {{node_group: pay}}, ports: {}}}",
                number + 1,
                8000 + n
            )
        };
        let connections: Vec<_> = (0..30).map(connection).collect();
        scene.team_writes(name, &connections.iter().map(String::as_str).collect::<Vec<_>>());
    }
    let teams: Vec<_> = teams.iter().map(String::as_str).collect();
    scene.bound_with("", &teams, &[tcp("web", "pay", 80, "10.0.0.0/8")]);
    scene.apply(&[]).exits(1).says("teams may not use the last 5").says("its limit is 20");
    assert!(scene.sim.has(&pay, "ingress tcp 80 10.0.0.0/8"));
    assert_eq!(scene.sim.rules(&pay).len(), 55);

    let grant = "grant --node-group pay --port 20,21,22,23,24 --peer 10.9.0.9 --for 1h --yes";
    scene.nodegate.run(&grant.split(' ').collect::<Vec<_>>()).success();
    assert_eq!(scene.sim.rules(&pay).len(), 60);
    assert_eq!(scene.once().json()["changed"], false, "no team loses its place to the grant");
}

#[test]
fn a_connection_that_fits_only_at_one_end_opens_neither() {
    let shop = Shop::new();
    shop.scene.edit(|aws| {
        for n in 0..55 {
            aws.add_rule(&shop.database_group, &format!("ingress tcp {n} 10.0.0.0/8"));
        }
    });
    shop.scene.bound(&[PAYMENTS]);
    shop.scene.team_writes("payments", &[DB]);
    let pass = shop.scene.apply(&[]).exits(1);
    assert_eq!((pass.codes("held"), actions(&pass).len()), (vec!["group_full".into()], 0));
}

#[test]
fn a_new_connection_waits_while_the_size_of_a_prefix_list_on_its_group_is_unknown() {
    let shop = Shop::new();
    let (list, details) = shop.scene.aws(|aws| {
        let list = aws.add_prefix_list("offices", 10, &["10.9.0.0/16"]);
        aws.add_rule(&shop.database_group, &format!("ingress tcp 22 {list}"));
        aws.prefix_lists.remove_entry(&list).unwrap()
    });
    shop.scene.bound(&[PAYMENTS]);
    shop.scene.team_writes("payments", &[DB]);
    let pass = shop.scene.apply(&[]).exits(1).says(&format!("{list}, which EC2 does not show"));
    assert_eq!((pass.codes("held"), actions(&pass).len()), (vec!["not_written".into()], 0));

    shop.scene.edit(|aws| _ = aws.prefix_lists.insert(list, details));
    assert_eq!(shop.scene.once().json()["changed"], true);
}

#[test]
fn a_team_cannot_hold_the_platforms_removal_but_its_failed_add_does() {
    for has_a_group in [false, true] {
        let scene = Scene::new();
        scene.edit(|aws| {
            if has_a_group {
                aws.add_own_group_node_group("prod", "pay");
            } else {
                aws.add_node_group("prod", "pay");
            }
            aws.add_node("prod", "pay");
        });
        let wide = rule("wide", "all", "ingress tcp 8000", "cidr_blocks: 203.0.113.0/24");
        scene.declare(&[wide]);
        scene.once().success();
        scene.bound(&[PAYMENTS]);
        scene.team_writes(
            "payments",
            &["in: {from: {cidr_blocks: 203.0.113.9}, to: {node_group: pay}, ports: 8000}"],
        );
        scene.sim.inject(Fault::on("ec2:Authorize*").error("InvalidParameterValue"));
        scene.once().exits(1);
        assert_eq!(
            scene.passes(&Host::outside("203.0.113.9"), &scene.node("pay"), 8000),
            has_a_group
        );
    }
}

#[test]
fn a_teams_mass_removal_has_an_approval_of_its_own_and_holds_no_other_team() {
    let shop = Shop::running();
    let ports: Vec<_> = (8000..8011).collect();
    shop.scene.team_writes("payments", &[&PARTNER.replace("443", &format!("{ports:?}"))]);
    shop.scene.team_writes("search", &[DB]);
    shop.scene.once().success();
    shop.scene.team_writes("payments", &[]);
    shop.scene.team_writes("search", &[]);
    let pass = shop.scene.apply(&[]).exits(1);
    assert_eq!(pass.json()["held"][0]["team"], "payments");
    assert!(!shop.reaches_the_database("pay"));
    shop.scene.apply(&["--approve", &approval(&pass)]).success();
    assert!(shop.has_no_rule());
}

#[test]
fn a_team_neither_adopts_nor_describes_other_peoples_rules() {
    let Shop { scene, pay, .. } = &Shop::new();
    scene.edit(|aws| _ = aws.add_rule(pay, "egress tcp 443 203.0.113.9/32"));
    let platforms =
        rule("z", "pay", "egress tcp 8000", "cidr_blocks: 203.0.113.9, description: ours");
    scene.bound_with("adopt: true", &[PAYMENTS], std::slice::from_ref(&platforms));
    scene.team_writes("payments", &[&PARTNER.replace("443", "[443, 8000], description: theirs")]);
    scene.once().success();
    let described =
        scene.aws(|aws| aws.rule(pay, "egress tcp 8000 203.0.113.9/32").description.clone());
    assert_eq!(described.as_deref(), Some("ours"));
    scene.team_writes("payments", &[]);
    scene.once().success();
    assert_eq!(scene.sim.rules(pay).len(), 2);
}

#[test]
fn a_teams_file_may_not_be_part_of_the_configuration_too() {
    let Shop { scene, .. } = &Shop::running();
    let both = ["validate", "--config", "nodegate.yaml", "--config", "teams/payments"];
    scene.nodegate.run(&both).exits(1).says("the platform's full powers");
}

#[test]
fn a_link_from_a_teams_folder_to_the_configuration_is_that_teams_error() {
    let Shop { scene, .. } = &Shop::running();
    let folder = scene.nodegate.folder().join("teams/payments");
    std::fs::remove_dir_all(&folder).unwrap();
    std::os::unix::fs::symlink("../nodegate.yaml", folder).unwrap();
    scene.nodegate.run(&["validate", "--team", "search"]).success();
    scene.nodegate.run(&["validate", "--team", "payments"]).exits(1).says("is not allowed");
}

#[test]
fn a_prefix_list_is_one_of_a_teams_rules_however_large_it_is() {
    let Shop { scene, .. } = &Shop::new();
    scene.edit(|aws| _ = aws.add_prefix_list("offices", 25, &["198.51.100.0/24"]));
    scene.bound(&[&PAYMENTS.replace("ports:", "prefix_list_names: offices, ports:")]);
    let inbound = "in: {from: {prefix_list_names: offices}, to: {node_group: pay}, ports: 443}";
    scene.team_writes("payments", &[inbound]);
    assert_eq!(actions(&scene.apply(&[]).success()), ["authorize"]);
}

#[test]
fn release_hands_over_and_removes_teams_rules_and_import_leaves_them_out() {
    let shop = Shop::running();
    let imported = shop
        .scene
        .nodegate
        .run(&["import", "--live", "--config", "nodegate.yaml"])
        .exits(1)
        .says("not imported")
        .says("a pass with the result would revoke");
    assert!(!imported.stdout.contains("5432"), "{imported}");
    shop.scene.edit(|aws| _ = aws.group(&shop.database_group).tag("nodegate/allow/next", "true"));
    shop.scene.nodegate.run(&["release", "--to", "next", "--yes"]).success();
    let egress = format!("egress tcp 5432 {}", shop.database_group);
    assert_eq!(shop.scene.claim(&shop.pay, &egress, "nodegate/next/team/payments/prod"), "1");
    shop.scene.nodegate.set_config("owner: next\nclusters: prod\nrules: {}");
    shop.scene.nodegate.run(&["release", "--yes"]).success();
    assert!(shop.has_no_rule());
}
