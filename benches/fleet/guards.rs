//! What the guards cost where they have most to judge: a lockdown of a large VPC.

use std::fs;
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::measure::Unit::{Cpu, Mib, Seconds};
use crate::measure::{Bench, Cost, Row};
use crate::passes::NODEGATE;
use crate::sim::{Region, VPC};
use crate::workload::{self, NODE_GROUPS};

const LOCKDOWN: &str = include_str!("../../config/egress-lockdown.yaml");

pub fn rows() -> Vec<Row> {
    let times = |row: Row, cost: f64, most: f64, (base, of): (&Cost, &str)| {
        let ratio = cost / base.cpu.unwrap();
        row.target(format!("{most} times the CPU of {of} (it is {ratio:.1})"), ratio <= most)
    };
    let file = lockdown_file("");
    let [apart, together] = [true, false].map(|it| lockdown(|aws| fleet(aws, it), &file));
    // A rule from each pool to each would not fit in a group, and these pools share the cluster group anyway.
    let by_shared_group = file.replace("    source_node_group: all\n", "    self: true\n");
    let [few, many] = [25, 250].map(|count| lockdown(|aws| pools(aws, count), &by_shared_group));
    let (cpu_together, cpu_of_many) = (together.cpu.unwrap(), many.cpu.unwrap());
    vec![
        times(
            Row::new("Plan a lockdown of 40 clusters of 25 pools, in one VPC", together),
            cpu_together,
            2.0,
            (&apart, "40 VPCs"),
        ),
        times(
            Row::new("Plan a lockdown of one cluster of 250 pools", many),
            cpu_of_many,
            15.0,
            (&few, "25 pools"),
        ),
        Row::new(
            "Plan a lockdown of 1,000 self-managed nodes, each with its own `Name`",
            lockdown(named_nodes, &file),
        )
        .at_most(1.0, Cpu),
        Row::new("Plan `source_node_group: all` over 250 pools", all_to_all()).at_most(3.0, Cpu),
    ]
}

pub fn daemon_rows() -> Vec<Row> {
    vec![standing_hold(), grant_beside_a_lockdown()]
}

fn fleet(aws: &mut Region, in_own_vpcs: bool) {
    for n in (0..40).filter(|_| in_own_vpcs) {
        aws.add_cluster_in(&format!("vpc-{n:08x}"), &format!("cluster-{n}"));
    }
    workload::build(aws, 40 * NODE_GROUPS, 3);
}

fn pools(aws: &mut Region, count: usize) {
    aws.add_cluster("cluster-0");
    for name in (0..count).map(|n| format!("pool-{n}")) {
        aws.add_remote_access_node_group("cluster-0", &name);
        (0..3).for_each(|_| drop(aws.add_node("cluster-0", &name)));
    }
}

fn named_nodes(aws: &mut Region) {
    let shared = aws.add_cluster("cluster-0");
    for n in 0..1000 {
        let node = aws.add_self_managed_node("cluster-0", "none", &[&shared]);
        let tags = &mut aws.instances.get_mut(&node).unwrap().tags;
        tags.remove("aws:autoscaling:groupName");
        tags.insert("Name".into(), format!("node-{n}"));
    }
}

/// The example, for every cluster and kind of node.
fn lockdown_file(settings: &str) -> String {
    LOCKDOWN.replace(
        "clusters: [prod]",
        &format!("clusters: cluster-*\ndiscovery: {{nodes: all}}\n{settings}"),
    )
}

/// The best of three runs. It must have got as far as removing the default egress.
fn lockdown(build: impl Fn(&mut Region), file: &str) -> Cost {
    let (cost, plan) = plan(build, file);
    assert!(plan.contains("closes  egress all traffic to 0.0.0.0/0"), "{plan}");
    cost
}

fn all_to_all() -> Cost {
    let rule = json!({"node_group": "all", "type": "ingress", "protocol": "tcp", "ports": 9100, "source_node_group": "all"});
    let config = json!({"owner": "bench", "clusters": "cluster-*", "limits": {"rules_per_group": 300}, "rules": {"scrape": rule}});
    let (cost, plan) = plan(|aws| pools(aws, 250), &config.to_string());
    assert!(plan.contains("Plan: 62500 to add"), "{plan}");
    cost
}

fn plan(build: impl Fn(&mut Region), config: &str) -> (Cost, String) {
    let bench = Bench::new();
    bench.sim.with(build);
    bench.write("nodegate.yaml", config);
    bench.start_clock();
    let runs = (0..3).map(|_| bench.run_to(0, &[NODEGATE, "plan"]));
    runs.min_by(|a, b| a.0.cpu.unwrap().total_cmp(&b.0.cpu.unwrap())).unwrap()
}

/// Exclusive mode would take the default egress from every cluster, and is held. The second pass.
fn standing_hold() -> Row {
    const INTERFACES: usize = 50_000;
    let bench = Bench::new();
    let listed = bench.sim.with(|aws| {
        workload::build(aws, 16 * NODE_GROUPS, 3);
        let groups: Vec<_> = (0..100).map(|n| aws.add_group(&format!("service-{n}"))).collect();
        for n in aws.interfaces.len()..INTERFACES {
            aws.add_service_interface(VPC, &format!("service {n}"), &[&groups[n % groups.len()]]);
        }
        aws.interfaces.len()
    });
    let exclusive = json!({"egress": true, "shared": true});
    let config = json!({"owner": "bench", "clusters": "cluster-*", "interval": "5s", "exclusive": exclusive, "rules": {}});
    bench.write("nodegate.yaml", config.to_string());
    bench.start_clock();
    let mut daemon = bench.command(NODEGATE).stderr(Stdio::null()).spawn().unwrap();
    while bench.sim.count("eks:ListClusters") < 4 {
        assert!(daemon.try_wait().unwrap().is_none(), "the daemon ended");
        sleep(Duration::from_millis(200));
    }
    let status = fs::read_to_string(format!("/proc/{}/status", daemon.id())).unwrap();
    daemon.kill().unwrap();
    daemon.wait().unwrap();

    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let kib: f64 = peak.trim_end_matches("kB").trim().parse().unwrap();
    let calls = bench.sim.take_calls();
    let mut passes = calls
        .chunk_by(|_, next| next.action != "eks:ListClusters")
        .filter(|pass| pass[0].service() == "eks");
    let second = passes.nth(1).unwrap();
    let is_a_first_page = |call: &&crate::sim::Call| {
        call.action == "ec2:DescribeNetworkInterfaces"
            && call.param("NextToken").is_none()
            && !call.was_throttled()
    };
    let listings = second.iter().filter(is_a_first_page).count();
    assert_eq!(listed, INTERFACES);
    let cost = Cost { mib: Some(kib / 1024.0), calls: second.to_vec(), ..Cost::default() };
    Row::new("A daemon's pass with a standing hold, 16 clusters, 50,000 interfaces", cost)
        .at_most(256.0, Mib)
        .target("one listing of interfaces".into(), listings == 1)
}

/// A grant expires each second, from before the daemon starts to plan until it is well into its writes.
fn grant_beside_a_lockdown() -> Row {
    const GRANTS: i64 = 20;
    let bench = Bench::new();
    let grant = |n: i64| format!("ingress tcp {} 10.0.0.0/8", 7000 + n);
    let group = bench.sim.with(|aws| {
        fleet(aws, false);
        aws.add_cluster_in("vpc-00000001", "cluster-other");
        aws.add_remote_access_node_group("cluster-other", "pool")
    });
    let start = Timestamp::from_second(Timestamp::now().as_second() + 3).unwrap();
    let end = |n| start + SignedDuration::from_secs(n);
    for n in 0..GRANTS {
        let claim = format!("grant:{}", end(n));
        bench.sim.with(|aws| {
            _ = aws
                .add_rule(&group, &grant(n))
                .tag("nodegate/platform/grant/cluster-other", &claim);
        });
    }
    bench.write("nodegate.yaml", lockdown_file("interval: 15m"));
    bench.start_clock();
    let mut daemon = bench.command(NODEGATE).stderr(Stdio::null()).spawn().unwrap();
    let began = Instant::now();
    let late = |n| {
        while bench.sim.has(&group, &grant(n)) {
            assert!(began.elapsed() < Duration::from_mins(2), "a grant is still open");
            sleep(Duration::from_millis(5));
        }
        Timestamp::now().duration_since(end(n)).as_secs_f64()
    };
    let latest = (0..GRANTS).map(late).fold(0.0, f64::max);
    daemon.kill().unwrap();
    daemon.wait().unwrap();
    assert!(bench.sim.count("ec2:AuthorizeSecurityGroupEgress") > 40, "the lockdown had not begun");
    let cost = Cost { wall: Some(latest), ..Cost::default() };
    Row::new(
        "The latest of 20 grants in another cluster, while the daemon locks those 40 down",
        cost,
    )
    .at_most(2.0, Seconds)
}
