//! The daemon with a queue: from an event's arrival to the repair, and from an expiry to the revoke.

use std::process::{Child, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::measure::Unit::Seconds;
use crate::measure::{Bench, Cost, Row, percentile_99};
use crate::passes::{NODEGATE, converge};
use crate::sim::Fault;
use crate::sim::events::{self, QUEUE};
use crate::workload::{self, NODE_GROUPS};

const DRIFTS: usize = 200;
/// The daemon follows one event in 10 s for each cluster, after a burst. A drift makes two, its own and the
/// repair's, so at this pace 38 clusters stay within that limit.
const BETWEEN_DRIFTS: Duration = Duration::from_millis(550);
const RULE: &str = "ingress tcp 8000 10.0.0.0/16";
const EXPIRIES: i64 = 10;

struct Daemon {
    bench: Bench,
    groups: Vec<String>,
    process: Child,
}

pub fn rows() -> Vec<Row> {
    let row = |work: &str, seconds| Row::new(work, Cost { wall: Some(seconds), ..Cost::default() });
    let apart = Daemon::start(true, None);
    let calm = apart.repairs(DRIFTS);
    apart.make_trouble();
    let (troubled, late) = (apart.repairs(DRIFTS), apart.expiries());
    drop(apart);
    vec![
        row("From an event to the repair, 99th percentile", calm).at_most(1.0, Seconds),
        row("The same, while one cluster hangs and one is throttled", troubled)
            .at_most(1.5, Seconds),
        row("The latest of ten expiries, in the same trouble", late).at_most(2.0, Seconds),
        row(
            "From an event to the repair, all 40 clusters in one VPC, slowest of 20",
            Daemon::start(false, None).repairs(20),
        )
        .at_most(1.0, Seconds),
    ]
}

pub fn enforcement() -> Vec<Row> {
    let policy =
        json!({"type": "ingress", "ports": 23, "allow_only": "10.0.0.0/8", "enforce": true});
    let seconds = Daemon::start(true, Some(policy)).closings(100);
    let cost = Cost { wall: Some(seconds), ..Cost::default() };
    let work = "From an event to the removal of a rule that breaks a policy, 99th percentile";
    vec![Row::new(work, cost).at_most(1.0, Seconds)]
}

impl Daemon {
    /// 1,000 groups and 3,000 nodes. Each of the daemon's own writes comes back as an event.
    fn start(in_own_vpcs: bool, policy: Option<Value>) -> Self {
        let bench = Bench::new();
        let groups = bench.sim.with(|aws| {
            for n in (0..1000 / NODE_GROUPS).filter(|_| in_own_vpcs) {
                aws.add_cluster_in(&format!("vpc-{n:08x}"), &format!("cluster-{n}"));
            }
            workload::build(aws, 1000, 3)
        });
        let mut config = workload::config("all");
        config["policies"] = policy.into_iter().map(|it| ("only", it)).collect();
        converge(&bench, &config);
        config["interval"] = json!("15m");
        bench.write("nodegate.yaml", config.to_string());
        let echo = Fault::on_writes()
            .after(|world, call| world.queue.waiting.push_back(events::echo(call).to_string()));
        bench.sim.inject(echo);
        let mut command = bench.command(NODEGATE);
        let process =
            command.args(["--events-queue", QUEUE]).stderr(Stdio::null()).spawn().unwrap();
        sleep(Duration::from_secs(12));
        Self { bench, groups, process }
    }

    fn drift(&self, group: &str) {
        self.bench.sim.with(|aws| aws.remove_rule(group, RULE));
        self.bench.sim.send(&events::revoked_from(group));
    }

    fn wait_until(&self, group: &str, rule: &str, is_there: bool) {
        let start = Instant::now();
        while self.bench.sim.has(group, rule) != is_there {
            assert!(start.elapsed() < Duration::from_mins(1), "nothing happened on {group}");
            sleep(Duration::from_millis(5));
        }
    }

    fn repairs(&self, count: usize) -> f64 {
        self.time_in_turns(count, |group| {
            self.drift(group);
            self.wait_until(group, RULE, true);
        })
    }

    fn closings(&self, count: usize) -> f64 {
        const TELNET: &str = "ingress tcp 23 0.0.0.0/0";
        self.time_in_turns(count, |group| {
            self.bench.sim.with(|aws| _ = aws.add_rule(group, TELNET));
            self.bench.sim.send(&events::added_to(group));
            self.wait_until(group, TELNET, false);
        })
    }

    /// The 99th percentile of some work on a group, in each cluster by turns but the first two.
    fn time_in_turns(&self, count: usize, work: impl Fn(&str)) -> f64 {
        let groups = &self.groups[2 * NODE_GROUPS..];
        let time = |turn: usize| {
            let start = Instant::now();
            work(&groups[turn * (NODE_GROUPS + 1) % groups.len()]);
            let took = start.elapsed();
            sleep(BETWEEN_DRIFTS.saturating_sub(took));
            took.as_secs_f64()
        };
        percentile_99((0..count).map(time).collect())
    }

    fn make_trouble(&self) {
        let sim = &self.bench.sim;
        sim.inject(Fault::on("eks:DescribeNodegroup").mentioning("cluster-0").hang());
        let throttled = self.groups[NODE_GROUPS..2 * NODE_GROUPS].to_vec();
        sim.inject(
            Fault::on_writes()
                .when(move |call| throttled.iter().any(|it| call.mentions(it)))
                .throttle(),
        );
        self.groups[..2 * NODE_GROUPS].iter().for_each(|group| self.drift(group));
    }

    /// Of another owner's grants, each in a cluster of its own.
    fn expiries(&self) -> f64 {
        const GRANT: &str = "ingress tcp 23 10.0.0.0/8";
        let late = |turn: i64| {
            let cluster = usize::try_from(turn).unwrap() + 2;
            let group = &self.groups[cluster * NODE_GROUPS];
            let end = Timestamp::from_second(Timestamp::now().as_second()).unwrap()
                + SignedDuration::from_secs(3);
            let (key, claim) =
                (format!("nodegate/oncall/cluster-{cluster}"), format!("grant:{end}"));
            self.bench.sim.with(|aws| _ = aws.add_rule(group, GRANT).tag(&key, &claim));
            self.bench.sim.send(&events::added_to(group));
            self.wait_until(group, GRANT, false);
            Timestamp::now().duration_since(end).as_secs_f64()
        };
        (0..EXPIRIES).map(late).fold(0.0, f64::max)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}
