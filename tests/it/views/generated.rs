//! `plan`, `explain` and the suggested rules on generated fleets, against the judge of single packets.
//!
//! Two clusters share a VPC with a database and a bastion. Each has a pool with a group of its own, one without,
//! and one at zero. `NODEGATE_FLEETS` sets how many fleets there are.

use std::collections::BTreeSet;
use std::fmt::Write;

use fastrand::Rng;
use serde_json::Value;

use super::judge::{Machine, Worlds};
use crate::harness::Nodegate;
use crate::sim::flow_logs::{Connection, HEADER, START};
use crate::sim::{Host, Interface, Packet, Region, Sim, VPC};

const CLUSTERS: [&str; 2] = ["prod", "test"];
const PACKETS: [Packet; 6] =
    [("tcp", 22), ("tcp", 443), ("tcp", 5432), ("tcp", 8080), ("tcp", 50051), ("udp", 53)];
const OUTSIDERS: [&str; 3] = ["10.0.99.9", "10.60.0.5", "192.0.2.7"];

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("NODEGATE_FLEETS").map_or(6, |it| it.parse().unwrap())
}

/// With one generated file applied, and an edit of it in `nodegate.yaml`.
struct Fleet {
    sim: Sim,
    nodegate: Nodegate,
    rng: Rng,
    edited: String,
    database: String,
    bastion: String,
}

impl Fleet {
    fn new(seed: u64) -> Self {
        let (sim, mut rng) = (Sim::start(), Rng::with_seed(seed));
        let (database, bastion, addresses) = sim.with(|aws| build(aws, &mut rng));
        let peers = [
            "cidr_blocks: 10.0.0.0/16".into(),
            "cidr_blocks: 10.0.0.0/8".into(),
            "cidr_blocks: 192.0.2.0/24".into(),
            format!("cidr_blocks: {}", addresses[0]),
            format!("cidr_blocks: {}", addresses[1]),
            format!("source_security_group_id: {database}"),
            format!("source_security_group_id: {bastion}"),
            "source_node_group: web".into(),
            "source_node_group: all".into(),
            "source_control_plane: true".into(),
            "self: true".into(),
        ];
        let rules: Vec<_> =
            (0..14).map(|number| format!("  r{number}: {}\n", rule(&mut rng, &peers))).collect();
        let (attach, is_locked) = (rng.u8(..3) == 0, rng.u8(..3));
        let [first, edited] = [is_locked == 2, is_locked > 0].map(|is_locked| {
            let some: String = rules.iter().filter(|_| rng.u8(..3) > 0).cloned().collect();
            let exclusive = if is_locked { "exclusive: {egress: true, shared: true}\n" } else { "" };
            format!("owner: platform\nclusters: [prod, test]\nattach: {attach}\n{exclusive}rules:\n{some}")
        });
        let nodegate = Nodegate::new(&sim).config(&first);
        nodegate.run(&["--once", "--force"]);
        nodegate.set_config(&edited);
        Self { sim, nodegate, rng, edited, database, bastion }
    }

    /// The region with a node in each pool that is at zero.
    fn with_every_pool_running(&self) -> Region {
        let mut aws = self.sim.with(|aws| aws.clone());
        for (cluster, address) in CLUSTERS.into_iter().zip(["10.0.0.201", "10.0.0.202"]) {
            let node = aws.add_node(cluster, "idle");
            aws.primary(&node).addresses = vec![address.into()];
        }
        aws
    }

    fn apply(&self) -> Region {
        self.nodegate.run(&["--once", "--force"]);
        self.with_every_pool_running()
    }
}

/// Returns the groups of the database and the bastion, and their addresses.
fn build(aws: &mut Region, rng: &mut Rng) -> (String, String, [String; 2]) {
    let mut shared = Vec::new();
    for cluster in CLUSTERS {
        let group = if rng.bool() {
            aws.add_module_cluster(cluster).nodes
        } else {
            aws.add_cluster(cluster)
        };
        aws.add_template_node_group(cluster, "api", &[&group]);
        for pool in ["web", "idle"] {
            let own = aws.add_group(&format!("{cluster}-{pool}"));
            aws.group(&own).tag("nodegate/node-group", pool);
            aws.add_template_node_group(cluster, pool, &[&group, &own]);
        }
        for pool in ["web", "web", "api", "api"] {
            aws.add_node(cluster, pool);
        }
        shared.push(group);
    }
    let [database, bastion] = ["orders-db", "ops"].map(|name| aws.add_group(name));
    aws.group(&database).tag("nodegate/allow/platform", "true");
    for (group, rule) in [
        (&database, "ingress tcp 5432 10.0.0.0/16".into()),
        (&database, format!("ingress tcp 5432 {}", shared[0])),
        (&bastion, "egress all 0.0.0.0/0".into()),
        (&bastion, format!("ingress tcp 22 {}", shared[1])),
        (&shared[0], "ingress tcp 8000-9000 10.0.0.0/8".into()),
    ] {
        if rng.bool() {
            aws.add_rule(group, &rule);
        }
    }
    let interface = aws.add_service_interface(VPC, "RDSNetworkInterface", &[&database]);
    let groups = [bastion.as_str(), &shared[0]];
    let instance = aws.add_instance("bastion", &groups[..rng.usize(1..=2)]);
    let addresses = [
        aws.interface(&interface).addresses[0].clone(),
        aws.primary(&instance).addresses[0].clone(),
    ];
    (database, bastion, addresses)
}

fn rule(rng: &mut Rng, peers: &[String]) -> String {
    let traffic = [
        "tcp, ports: 22",
        "tcp, ports: 5432",
        "tcp, ports: 5000-9000",
        "udp, ports: 53",
        "tcp, ports: 443",
        "all",
    ];
    let (traffic, cluster) = (rng.choice(traffic).unwrap(), rng.choice(["'*'", "prod"]).unwrap());
    if rng.u8(..5) == 0 {
        let peer = rng.choice(["web", "idle", "api, allow_shared: true"]).unwrap();
        return format!(
            "{{security_group: orders-db, cluster: {cluster}, type: ingress, protocol: {traffic}, source_node_group: {peer}}}"
        );
    }
    let pools = rng.choice(["all", "web", "idle", "api, allow_shared: true"]).unwrap();
    let (direction, peer) =
        (rng.choice(["ingress", "egress"]).unwrap(), rng.choice(peers).unwrap());
    format!(
        "{{node_group: {pools}, cluster: {cluster}, type: {direction}, protocol: {traffic}, {peer}}}"
    )
}

fn machines(aws: &Region) -> Vec<Machine> {
    let name = |interface: &Interface| match (
        &interface.instance,
        interface.description.strip_prefix("Amazon EKS "),
    ) {
        (_, Some(cluster)) => format!("the control plane of cluster {cluster}"),
        (None, None) => "orders-db (RDSNetworkInterface)".into(),
        (Some(id), None) => match aws.instances[id].node_group() {
            Some((cluster, pool)) => format!("{pool} of cluster {cluster}"),
            None => format!("bastion ({id})"),
        },
    };
    aws.interfaces
        .values()
        .flat_map(|it| it.hosts().map(|host| Machine { name: name(it), host }))
        .collect()
}

#[test]
fn every_opens_closes_and_nothing_closes_is_what_single_packets_show() {
    let (mut differing, mut covered) = (0, 0);
    for seed in seeds() {
        let fleet = Fleet::new(seed);
        let effect = fleet.nodegate.run_json(&["plan", "--force"]).json()["traffic"].take();
        let (before, after) = (fleet.with_every_pool_running(), fleet.apply());
        let (machines, outsiders) = (machines(&before), OUTSIDERS.map(Host::outside).into());
        let worlds =
            Worlds { before: &before, after: &after, machines, outsiders, packets: PACKETS.into() };
        differing += worlds.check_effect(&effect, &format!("seed {seed}"));
        covered += effect["covered"].as_array().unwrap().len();
    }
    assert!(differing > 500 && covered > 2, "too few cases: {differing} differ, {covered} stay");
}

#[test]
fn every_yes_and_no_is_what_single_packets_show() {
    let mut verdicts = Vec::new();
    for seed in seeds() {
        let mut fleet = Fleet::new(seed);
        let before = fleet.with_every_pool_running();
        let address_of = |name: &str| {
            machines(&before).iter().find(|it| it.name.starts_with(name)).unwrap().host.address
        };
        let peers = [
            fleet.database.clone(),
            fleet.bastion.clone(),
            address_of("orders-db").to_string(),
            address_of("bastion").to_string(),
            address_of("api").to_string(),
            "web".into(),
            "idle".into(),
            "eks/control-plane".into(),
            OUTSIDERS[2].into(),
        ];
        let mut asked = Vec::new();
        for _ in 0..8 {
            let (peer, packet, is_after) = (
                fleet.rng.choice(&peers).unwrap(),
                fleet.rng.choice(PACKETS).unwrap(),
                fleet.rng.bool(),
            );
            let subject = if fleet.rng.u8(..4) == 0 { "--security-group=orders-db" } else { "all" };
            let after = if is_after { " --after" } else { "" };
            let question = format!(
                "explain {subject} --peer {peer} --protocol {} --port {}{after}",
                packet.0, packet.1
            );
            let json =
                fleet.nodegate.run_json(&question.split(' ').collect::<Vec<_>>()).success().json();
            asked.push((question, peer, packet, is_after, json));
        }
        // Without `--force`, as `--after` leaves out what is held.
        fleet.nodegate.run(&["--once"]);
        let after = fleet.with_every_pool_running();
        for (question, peer, packet, is_after, json) in asked {
            let exposures = ["node_groups", "security_groups"]
                .map(|list| json[list].as_array().cloned().unwrap_or_default());
            for exposure in exposures.concat() {
                let context = format!(
                    "seed {seed}: {question}, for {} in {}",
                    exposure["name"], exposure["cluster"]
                );
                verdicts.extend(check_answers(
                    if is_after { &after } else { &before },
                    &exposure,
                    peer,
                    packet,
                    &context,
                ));
            }
        }
    }
    let count = |word: &str| verdicts.iter().filter(|it| *it == word).count();
    assert!(
        count("yes") > 40 && count("no") > 40 && count("unknown") * 20 < verdicts.len(),
        "{verdicts:?}"
    );
}

/// Returns the verdicts.
fn check_answers(
    aws: &Region,
    exposure: &Value,
    peer: &str,
    packet: Packet,
    context: &str,
) -> Vec<String> {
    let (machines, cluster) = (machines(aws), exposure["cluster"].as_str().unwrap());
    let hosts = |name: &str| -> Vec<Host> {
        let in_the_cluster = format!(
            "{} of cluster {cluster}",
            name.replace("eks/control-plane", "the control plane")
        );
        let is_meant = |it: &&Machine| {
            it.name == in_the_cluster
                || it.host.groups.contains(name)
                || it.host.address.to_string() == name
        };
        let found: Vec<_> = machines.iter().filter(is_meant).map(|it| it.host.clone()).collect();
        if found.is_empty() { vec![Host::outside(name)] } else { found }
    };
    let (ours, theirs) =
        (hosts(exposure["id"].as_str().or(exposure["name"].as_str()).unwrap()), hosts(peer));
    let check = |answer: &Value| {
        let (senders, receivers) =
            if answer["type"] == "egress" { (&ours, &theirs) } else { (&theirs, &ours) };
        let pairs = senders.iter().flat_map(|from| receivers.iter().map(move |to| (from, to)));
        let passing: BTreeSet<_> = pairs.map(|(from, to)| aws.passes(from, to, packet)).collect();
        let verdict = answer["verdict"].as_str().unwrap();
        let expected = match Vec::from_iter(passing)[..] {
            [true] => "yes",
            [false] => "no",
            _ => "partly",
        };
        assert!(
            verdict == expected || verdict == "unknown",
            "{context}: {answer} should be {expected}"
        );
        verdict.to_owned()
    };
    exposure["answers"].as_array().unwrap().iter().map(check).collect()
}

#[test]
fn pasted_rules_are_valid_keep_the_logged_traffic_and_change_no_other_cluster() {
    let mut pasted = 0;
    for seed in seeds() {
        let fleet = Fleet::new(seed);
        let before = fleet.sim.with(|aws| aws.clone());
        let (log, connections) = traffic_of_prod(&before);
        fleet.nodegate.write("flows.log", log);
        let changes_in_test = || {
            fleet.nodegate.run_json(&["plan", "--cluster", "test", "--force"]).json()["changes"]
                .take()
        };
        let (without, mut lines) = (changes_in_test(), Vec::new());
        // As the manual says, it plans again. A pasted rule can give a pool an attached group, which then takes
        // that pool's other rules off a shared group.
        for _ in 0..2 {
            lines.extend(suggested_lines(
                &fleet
                    .nodegate
                    .run_json(&["plan", "--cluster", "prod", "--flows", "flows.log"])
                    .json(),
            ));
            fleet.nodegate.set_config(
                &lines.iter().fold(fleet.edited.clone(), |file, line| format!("{file}  {line}\n")),
            );
            fleet.nodegate.run(&["validate"]).success();
        }
        pasted += lines.iter().filter(|line| !line.starts_with('#')).count();
        assert_eq!(changes_in_test(), without, "seed {seed}");

        fleet.nodegate.run(&["--once", "--cluster", "prod", "--force"]);
        let after = fleet.sim.with(|aws| aws.clone());
        for Connection { from, to, packet } in &connections {
            let passes = after.passes(&after.as_it_has(from), &after.as_it_has(to), *packet);
            // Nothing may be written to the bastion's own group, and a comment says so.
            let is_excused = || {
                lines.iter().any(|line| {
                    line.starts_with('#')
                        && line.contains("bastion")
                        && line.contains(" needs ")
                        && line.contains(&format!("{} {}", packet.0, packet.1))
                })
            };
            assert!(
                passes || is_excused(),
                "seed {seed}: {packet:?} from {from:?} to {to:?}, with\n{}",
                lines.join("\n")
            );
        }
    }
    assert!(pasted > 20, "too few cases: {pasted} rules");
}

fn suggested_lines(plan: &Value) -> Vec<String> {
    let findings = ["held", "warnings"].iter().flat_map(|list| plan[list].as_array().unwrap());
    let lists =
        findings.map(|finding| &finding["suggested_rules"]).chain([&plan["flows"]["rules"]]);
    lists.filter_map(Value::as_array).flatten().map(|line| line.as_str().unwrap().into()).collect()
}

/// A log of one connection on each port that is open, between every two ends but the other cluster's.
fn traffic_of_prod(aws: &Region) -> (String, Vec<Connection>) {
    let machines = machines(aws);
    let mut seen = BTreeSet::new();
    let machines =
        machines.iter().filter(|it| !it.name.ends_with("of cluster test") && seen.insert(&it.name));
    let ends: Vec<_> =
        machines.map(|it| it.host.clone()).chain([Host::outside(OUTSIDERS[2])]).collect();
    let (mut log, mut connections) = (HEADER.to_owned(), Vec::new());
    for (from, to) in ends.iter().flat_map(|from| ends.iter().map(move |to| (from, to))) {
        for packet in
            PACKETS.into_iter().filter(|it| from.address != to.address && aws.passes(from, to, *it))
        {
            let connection = Connection { from: from.clone(), to: to.clone(), packet };
            let is_an_end = |it: &&Interface| {
                it.hosts().any(|host| [from.address, to.address].contains(&host.address))
            };
            for interface in aws.interfaces.values().filter(is_an_end) {
                log.write_str(&connection.records(&interface.id, 40_000, START)).unwrap();
            }
            connections.push(connection);
        }
    }
    (log, connections)
}
