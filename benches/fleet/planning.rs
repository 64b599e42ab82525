//! The planner alone, in this process, on snapshots that are already in memory.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use nodegate::config::{Config, Sources};
use nodegate::model::{
    AccountId, ClaimKey, Cluster, ClusterName, Direction, Existence, GroupId, LiveRule, Network,
    NodeGroup, NodeGroupName, Peer, Permission, Phase, Read, Region, RemoteAccess, RuleId,
    SecurityGroup, Snapshot, Source, Tags, Target, Traffic, VpcId,
};
use nodegate::plan::{History, Intent, plan};

use crate::measure::Unit::Seconds;
use crate::measure::{Cost, Row};
use crate::workload::{self, NODE_GROUPS};

pub fn rows() -> Vec<Row> {
    let row = |(work, applied, dropped, steps, most)| {
        let mut config = workload::config("all");
        config["rules"].as_object_mut().unwrap().remove(dropped);
        let config = Sources::from_text("nodegate.yaml", &config.to_string()).parse().unwrap().0;
        let [small, large] = [1000, 10_000].map(|groups| seconds(&config, groups, applied, steps));
        let cost = Cost { wall: Some(large), ..Cost::default() };
        let growth = large / small;
        Row::new(format!("Planning alone, 10,000 groups, {work}"), cost)
            .at_most(most, Seconds)
            .target(format!("12 times the time of 1,000 (it is {growth:.1})"), growth <= 12.0)
    };
    [
        ("all to add", false, "", workload::rules().count(), 1.0),
        ("nothing to do", true, "", 0, 1.0),
        // It is egress on 443, so every guard has to look at it.
        ("a removal on each", true, "rule-34", 1, 2.0),
    ]
    .map(row)
    .into()
}

/// The best of five runs.
fn seconds(config: &Config, groups: usize, applied: bool, steps_each: usize) -> f64 {
    let snapshots: Vec<_> =
        (0..groups / NODE_GROUPS).map(|number| snapshot(config, number, applied)).collect();
    let (intent, history, now) = (Intent::default(), History::default(), Timestamp::now());
    let run = |_| {
        let start = Instant::now();
        let plans = snapshots.iter().map(|it| plan(config, it, &intent, &history, now).unwrap());
        let steps: usize = plans.map(|plan| plan.steps.len()).sum();
        assert_eq!(steps, groups * steps_each);
        start.elapsed().as_secs_f64()
    };
    (0..5).map(run).fold(f64::MAX, f64::min)
}

fn snapshot(config: &Config, number: usize, applied: bool) -> Snapshot {
    let (name, vpc) = (ClusterName::new(format!("cluster-{number}")), VpcId::new("vpc-1"));
    let claim = ClaimKey::new(&config.owner, Source::NodeRules, &name);
    let (mut groups, mut rules) = (BTreeMap::new(), BTreeMap::new());
    let mut add_group = |place: usize, tags: Tags, filled: bool| {
        let id = GroupId::new(format!("sg-{number:09x}{place:08x}"));
        let live = workload::rules().filter(|_| filled).map(|rule| live_rule(&rule, &id, &claim));
        let defaults = ["ingress all", "egress all"].into_iter().filter(|_| place == NODE_GROUPS);
        let live: Vec<_> = live.chain(defaults.map(|it| to_itself(&id, it))).collect();
        let group = SecurityGroup {
            id: id.clone(),
            name: id.to_string(),
            vpc: Some(vpc.clone()),
            tags,
            max_rules: None,
            rule_count: live.len(),
            permissions: Vec::new(),
        };
        groups.insert(id.clone(), Arc::new(group));
        rules.insert(id.clone(), Arc::new(live));
        id
    };
    let security_group = Some(add_group(NODE_GROUPS, Tags::default(), false));
    let node_group = |place| {
        let name = NodeGroupName::new(format!("pool-{place:02}"));
        let group = Some(add_group(place, [("eks", name.as_str())].into_iter().collect(), applied));
        NodeGroup {
            name,
            phase: Phase::Settled,
            labels: Tags::default(),
            remote_access: Some(RemoteAccess { group }),
            launch_template: None,
        }
    };
    let node_groups = (0..NODE_GROUPS).map(node_group).collect();
    let (phase, vpc) = (Phase::Settled, Some(vpc));
    let cluster = Cluster {
        phase,
        vpc,
        security_group,
        node_groups,
        ..Cluster::bare(name, Existence::Described)
    };
    let (account, region) = (AccountId::new("111111111111"), Region::new("us-east-1"));
    let target = Target { account, region, units: Vec::new() };
    let interfaces = Read::Whole(Arc::default());
    Snapshot { groups, rules, interfaces, ..Snapshot::new(target, Arc::new(cluster)) }
}

fn live_rule(rule: &workload::Rule, group: &GroupId, claim: &ClaimKey) -> LiveRule {
    let direction = if rule.direction == "egress" { Direction::Egress } else { Direction::Ingress };
    let peer = Peer::Network(Network::new(rule.network.parse().unwrap()));
    LiveRule {
        id: Some(RuleId::new(format!("sgr-{group}-{}", rule.name))),
        group: group.clone(),
        permission: Permission { direction, traffic: Traffic::tcp(rule.port), peer },
        description: Some(rule.name.as_str().into()),
        tags: [(claim.as_str(), "1")].into_iter().collect(),
    }
}

/// As EKS makes it on the cluster security group.
fn to_itself(group: &GroupId, rule: &str) -> LiveRule {
    let direction = if rule.starts_with("egress") { Direction::Egress } else { Direction::Ingress };
    let permission =
        Permission { direction, traffic: Traffic::ALL, peer: Peer::Group(group.clone()) };
    let id = Some(RuleId::new(format!("sgr-{group}-{direction}")));
    LiveRule { id, group: group.clone(), permission, description: None, tags: Tags::default() }
}
