//! Whatever a team writes, nothing opens outside its bounds, and every other source gets just what it would without it.
//!
//! The judge knows only packets and the bounds as they are written here.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Scene, rule, tcp};
use crate::sim::{Host, Packet, Region};

const SEEDS: u64 = 12;
const EDITS: usize = 6;

/// `pay-bare` has no group of its own. `PAYMENTS_DB` and `VAULT` stand for those groups' ids.
const POOLS: [&str; 12] = [
    "pay-a",
    "pay-a",
    "pay-b",
    "pay-*",
    "pay-?",
    "pay-bare",
    "pay*",
    "*",
    "all",
    "ALL",
    "managed/all",
    "search",
];
const GROUPS: [&str; 8] = [
    "payments-db",
    "payments-db",
    "payments-db",
    "payments-*",
    "vault",
    "VAULT",
    "PAYMENTS_DB",
    "cluster",
];
const NETWORKS: [&str; 8] = [
    "203.0.113.0/24",
    "203.0.113.9",
    "$partners",
    "$partners",
    "203.0.112.0/23",
    "0.0.0.0/0",
    "::/0",
    "$everything",
];
const PORTS: [&str; 10] =
    ["443", "5432", "5432", "8000-8099", "8050", "8099-8100", "443-5432", "22", "all", "0"];
const PACKETS: [Packet; 9] = [
    ("tcp", 22),
    ("tcp", 443),
    ("tcp", 444),
    ("tcp", 5432),
    ("tcp", 8050),
    ("tcp", 8100),
    ("udp", 443),
    ("udp", 53),
    ("icmp", 2048),
];
const TEAMS: &str = "
sets: {partners: [203.0.113.0/25], everything: [$partners, 0.0.0.0/0]}
kubernetes: {}
exclusive: {ingress: true}
teams:
  payments:
    clusters: prod
    files: teams/payments
    namespaces: payments
    node_groups: [pay-*]
    security_groups: [payments-db]
    networks: [203.0.113.0/24]
    ports: [443, 5432, 8000-8099]
    max_rules: 6
  search: {clusters: prod, files: teams/search, node_groups: [search, pay-a], security_groups: payments-db, ports: all}";

fn pick(rng: &mut Rng, choices: &[&'static str]) -> &'static str {
    // The first few are within bounds, and are picked more often.
    choices[rng.usize(..choices.len()).min(rng.usize(..choices.len()))]
}

fn connection(rng: &mut Rng, [pool, group, networks, lists]: [&str; 4]) -> Value {
    let other = match rng.u8(..10) {
        0..2 => json!({pool: pick(rng, &POOLS)}),
        2..6 => json!({group: pick(rng, &GROUPS)}),
        6..9 => json!({networks: [pick(rng, &NETWORKS), pick(rng, &NETWORKS)]}),
        _ => json!({lists: ["offices"]}),
    };
    let mut ends = [json!({pool: pick(rng, &POOLS)}), other];
    rng.shuffle(&mut ends);
    let ports: Vec<_> = (0..rng.u8(1..3)).map(|_| pick(rng, &PORTS)).collect();
    json!({"from": ends[0], "to": ends[1], "ports": ports, "protocol": pick(rng, &["tcp", "tcp", "udp"])})
}

fn file(rng: &mut Rng) -> String {
    let mut connections = serde_json::Map::new();
    for number in 0..rng.u8(..6) {
        let mut one =
            connection(rng, ["node_group", "security_group", "cidr_blocks", "prefix_list_names"]);
        match rng.u8(..14) {
            0 => one["allow_shared"] = true.into(),
            1 => one["cluster"] = "*".into(),
            2 => (one["protocol"], one["ports"]) = ("all".into(), "all".into()),
            _ => {}
        }
        connections.insert(format!("c{number}"), one);
    }
    let text = serde_yaml::to_string(&json!({"connections": connections})).unwrap();
    match rng.u8(..16) {
        0 => text[..rng.usize(..text.len())].into(),
        1 => text + "exclusive: {egress: true, shared: true}\nlimits: {protect_egress: false}\n",
        2 => format!("{text}---\n{text}"),
        _ => text,
    }
}

/// One machine of each kind, by name.
fn machines(aws: &Region) -> Vec<(String, Host)> {
    let inside = aws.interfaces.values().flat_map(|interface| {
        let pool = interface.instance.as_ref().and_then(|id| aws.instances[id].pool());
        let name = pool.map_or(interface.description.clone(), |(_, pool)| pool);
        interface.hosts().map(move |host| (name.clone(), host))
    });
    let outside =
        [("partner", "203.0.113.9"), ("neighbour", "203.0.112.9"), ("office", "198.51.100.9")];
    inside.chain(outside.map(|(name, address)| (name.into(), Host::outside(address)))).collect()
}

/// What each machine's own groups allow, so that half of a connection shows too.
fn allowed(aws: &Region) -> BTreeSet<(String, bool, String, Packet)> {
    let (machines, mut all) = (machines(aws), BTreeSet::new());
    for ((name, host), (other_name, other)) in
        machines.iter().flat_map(|a| machines.iter().map(move |b| (a, b)))
    {
        for (egress, packet) in PACKETS.into_iter().flat_map(|it| [(true, it), (false, it)]) {
            if aws.allows(host, egress, other, packet) {
                all.insert((name.clone(), egress, other_name.clone(), packet));
            }
        }
    }
    all
}

fn is_within_bounds((one, _, other, (protocol, port)): &(String, bool, String, Packet)) -> bool {
    let is_listed =
        |name: &str| name.starts_with("pay-") || ["payments-db", "partner"].contains(&name);
    (one.starts_with("pay-") || other.starts_with("pay-"))
        && is_listed(one)
        && is_listed(other)
        && ["tcp", "udp"].contains(protocol)
        && matches!(port, 443 | 5432 | 8000..=8099)
}

/// Each rule with its description and each standing claim, but for the team's.
fn of_other_sources(aws: &Region) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for (group, rule) in
        aws.groups.values().flat_map(|it| it.rules.iter().map(move |rule| (it, rule)))
    {
        let claims = rule
            .tags
            .iter()
            .filter(|(key, value)| *value != "0" && !key.contains("/team/payments/"));
        let text =
            |key: &str| format!("{} {} {:?} {key}", group.name, rule.permission, rule.description);
        all.extend(
            claims.map(|(key, _)| text(key)).chain(rule.tags.is_empty().then(|| text("nobody"))),
        );
    }
    all
}

fn world() -> (Scene, [String; 2]) {
    let (scene, _) = Scene::locked_down(["pay-a", "pay-b", "search", "all"]);
    scene.edit(|aws| {
        aws.add_node_group("prod", "pay-bare");
        aws.add_node("prod", "pay-bare");
        aws.add_prefix_list("offices", 1, &["198.51.100.0/24"]);
        aws.kubernetes("prod").define_connections();
    });
    let groups = ["payments-db", "vault"].map(|name| scene.service(name).1);
    (scene, groups)
}

/// The platform and the other team edit their own connections meanwhile, on the same ports.
fn edit_the_others(scene: &Scene, edit: usize) {
    let port = [443, 5432, 8050][edit % 3];
    let rules = [
        tcp("in", "all", port.max(444), "203.0.113.0/24"),
        rule(
            "out",
            "pay-a",
            &format!("egress udp {port}"),
            "cidr_blocks: 203.0.113.9, description: ours",
        ),
    ];
    scene.declare_with(TEAMS, &rules);
    let db = format!(
        "db: {{from: {{node_group: pay-a}}, to: {{security_group: payments-db}}, ports: {port}}}"
    );
    scene.team_writes("search", &[&db]);
    scene.edit(|aws| {
        let group = aws.groups.values().find(|it| it.name.contains("pay-b")).unwrap().id.clone();
        aws.add_rule(&group, &format!("ingress tcp 8000-{} 203.0.113.0/24", 8060 + edit));
    });
}

#[test]
fn whatever_a_team_writes_it_stays_within_its_bounds_and_disturbs_no_other_source() {
    let (control, _) = world();
    control.team_writes("payments", &[]);
    let expected: Vec<_> = (0..EDITS)
        .map(|edit| {
            edit_the_others(&control, edit);
            control.once().success();
            control.aws(|aws| (allowed(aws), of_other_sources(aws)))
        })
        .collect();
    let (mut opened, mut refusals) = (0, BTreeSet::new());
    for seed in 0..SEEDS {
        let ((scene, [database, vault]), rng) = (world(), &mut Rng::with_seed(seed));
        let with_ids =
            |text: String| text.replace("PAYMENTS_DB", &database).replace("VAULT", &vault);
        for (edit, (allowed_without, others)) in expected.iter().enumerate() {
            edit_the_others(&scene, edit);
            let text = with_ids(file(rng));
            scene.nodegate.write("teams/payments/connections.yaml", &text);
            let spec = with_ids(
                connection(rng, ["nodeGroup", "securityGroup", "cidrBlocks", "prefixListNames"])
                    .to_string(),
            );
            scene.in_kubernetes(|cluster| {
                cluster.connect(&format!("payments/r{}", rng.u8(..3)), &spec);
            });
            let pass = scene.once();
            let case = format!("seed {seed}, edit {edit}\n{text}\n{spec}\n{pass}");

            let (allowed, of_others) = scene.aws(|aws| (allowed(aws), of_other_sources(aws)));
            assert_eq!(&of_others, others, "{case}");
            let new: Vec<_> = allowed.difference(allowed_without).collect();
            assert_eq!(new.iter().find(|it| !is_within_bounds(it)), None, "{case}");
            opened += usize::from(!new.is_empty());
            scene.edit(|aws| {
                let is_the_teams = |rule: &&crate::sim::Rule| {
                    rule.tags
                        .get("nodegate/platform/team/payments/prod")
                        .is_some_and(|it| it != "0")
                };
                assert!(
                    aws.groups.values().all(|it| it.rules.iter().filter(is_the_teams).count() <= 6),
                    "{case}"
                );
            });
            let report = pass.json();
            for finding in
                ["held", "errors"].iter().flat_map(|list| report[list].as_array().unwrap())
            {
                assert_eq!(finding["team"], "payments", "{case}");
                refusals.insert(finding["code"].as_str().unwrap().to_owned());
            }
        }
    }
    assert!(
        opened * 2 > EDITS * usize::try_from(SEEDS).unwrap(),
        "only {opened} edits opened anything"
    );
    for code in
        ["out_of_bounds", "config_invalid", "no_group", "replacement_missing", "removal_in_doubt"]
    {
        assert!(refusals.contains(code), "no edit met {code}");
    }
}
