//! `plan`, `--once` and `release`, through the real binary.

mod attach;
mod attach_gaps;
mod command_line;
mod connections;
mod deletions;
mod doubts;
mod enforce;
mod exclusive;
mod expiry;
mod faults;
mod fleet_guards;
mod generated;
mod grants;
mod guards;
mod hand_over;
mod layouts;
mod lifecycle;
mod lifelines;
mod machines;
mod main_job;
mod mass_removal;
mod node_pools;
mod ordinary_edits;
mod outside;
mod owners;
mod placement;
mod pools;
mod recipes;
mod release;
mod resources;
mod rules;
mod shared_groups;
mod sources;
mod team_bounds;
mod teams;
mod text;
mod typos;
mod unread_kubernetes;
mod webhooks;

use serde_json::Value;

use crate::harness::{Nodegate, Output};
use crate::sim::{Host, Layout, Region, Sim};

const CLAIM: &str = "nodegate/platform/prod";
const GROUP_CLAIM: &str = "nodegate/platform/group/prod";
const GRANT_CLAIM: &str = "nodegate/platform/grant/prod";
const PAST: &str = "until:2020-01-01T00:00:00Z";
const OPEN_EGRESS: &str = "egress all 0.0.0.0/0";
const OPEN_SSH: &str = "ingress tcp 22 0.0.0.0/0";

/// A simulator with the cluster `prod`, and a nodegate for it.
struct Scene {
    sim: Sim,
    nodegate: Nodegate,
    /// The cluster security group.
    shared: String,
}

impl Scene {
    fn new() -> Self {
        let sim = Sim::start();
        let shared = sim.with(|aws| aws.add_cluster("prod"));
        Self { nodegate: Nodegate::new(&sim), sim, shared }
    }

    /// With the node group `default`, which has remote access. Gives that group too.
    fn with_default() -> (Self, String) {
        let scene = Self::new();
        let group = scene.aws(|aws| aws.add_remote_access_node_group("prod", "default"));
        (scene, group)
    }

    /// As Terraform's module makes it, with one node in the node group `web`.
    fn module() -> (Self, Layout) {
        let sim = Sim::start();
        let layout = sim.with(|aws| {
            let layout = aws.add_module_cluster("prod");
            aws.add_template_node_group("prod", "web", &[&layout.nodes]);
            aws.add_node("prod", "web");
            layout
        });
        (Self { nodegate: Nodegate::new(&sim), sim, shared: layout.cluster.clone() }, layout)
    }

    fn aws<T>(&self, work: impl FnOnce(&mut Region) -> T) -> T {
        self.sim.with(work)
    }

    /// Changes the world, where the test has no use for what the change gives back.
    fn edit(&self, work: impl FnOnce(&mut Region)) {
        self.sim.with(work);
    }

    fn declare(&self, rules: &[String]) {
        self.declare_with("", rules);
    }

    fn declare_with(&self, settings: &str, rules: &[String]) {
        self.nodegate.set_config(&config("platform", settings, rules));
    }

    fn once(&self) -> Output {
        self.nodegate.run_json(&["--once"])
    }

    /// Plans, makes a pass, and checks that the plan wrote nothing and foretold the pass.
    #[track_caller]
    fn apply(&self, flags: &[&str]) -> Output {
        self.sim.take_calls();
        let plan = self.nodegate.run_json(&[&["plan"], flags].concat());
        assert_eq!(self.sim.writes().len(), 0, "the plan wrote");
        let pass = self.nodegate.run_json(&[&["--once"], flags].concat());
        for part in ["changes", "held", "summary"] {
            assert_eq!(plan.json()[part], pass.json()[part], "plan and pass differ in `{part}`");
        }
        assert_eq!(plan.code, pass.code);
        pass
    }

    /// Checks that a further pass has nothing to write and nothing to hold.
    #[track_caller]
    fn assert_converged(&self) {
        self.sim.take_calls();
        assert_eq!(self.once().success().json()["changed"], false);
        assert_eq!(self.sim.writes().len(), 0);
    }

    /// The first node of one of `prod`'s node groups.
    fn node(&self, node_group: &str) -> Host {
        self.aws(|aws| {
            let node = aws.nodes("prod", node_group).remove(0);
            aws.primary(&node).hosts().next().unwrap()
        })
    }

    fn control_plane(&self) -> Host {
        self.aws(|aws| {
            aws.interfaces.values().find(|it| it.description == "Amazon EKS prod")?.hosts().next()
        })
        .unwrap()
    }

    /// A machine with a new group of this name, which has its keeper's consent. Gives the group too.
    fn service(&self, name: &str) -> (Host, String) {
        self.aws(|aws| {
            let group = aws.add_group(name);
            aws.group(&group).tag("nodegate/allow/platform", "true");
            let interface = aws.add_service_interface(crate::sim::VPC, name, &[&group]);
            (aws.interface(&interface).hosts().next().unwrap(), group)
        })
    }

    fn passes(&self, from: &Host, to: &Host, port: i32) -> bool {
        self.aws(|aws| aws.passes(from, to, ("tcp", port)))
    }

    fn claim(&self, group: &str, permission: &str, key: &str) -> String {
        self.aws(|aws| aws.rule(group, permission).tags[key].clone())
    }

    /// The permissions on a group that have a permanent claim of ours.
    fn ours(&self, group: &str) -> Vec<String> {
        let rules = self.aws(|aws| aws.group(group).rules.clone());
        let ours = rules.iter().filter(|it| {
            [CLAIM, GROUP_CLAIM]
                .iter()
                .any(|key| it.tags.get(*key).is_some_and(|value| value == "1"))
        });
        let mut ours: Vec<_> = ours.map(|rule| rule.permission.to_string()).collect();
        ours.sort();
        ours
    }
}

fn config(owner: &str, settings: &str, rules: &[String]) -> String {
    let clusters = if settings.lines().any(|line| line.starts_with("clusters:")) {
        ""
    } else {
        "clusters: [prod]\n"
    };
    format!("owner: {owner}\n{clusters}{settings}\nrules: {{\n{}\n}}\n", rules.join(",\n"))
}

/// `rule("ssh", "all", "ingress tcp 22", "cidr_blocks: 10.0.0.0/8")`
fn rule(name: &str, node_group: &str, traffic: &str, rest: &str) -> String {
    let mut words = traffic.split(' ');
    let (direction, protocol) = (words.next().unwrap(), words.next().unwrap());
    let ports = words.next().map(|ports| format!("ports: [{ports}], ")).unwrap_or_default();
    format!(
        "  {name}: {{node_group: {node_group}, type: {direction}, protocol: {protocol}, {ports}{rest}}}"
    )
}

/// Ingress on a TCP port from one network.
fn tcp(name: &str, node_group: &str, port: u16, network: &str) -> String {
    rule(name, node_group, &format!("ingress tcp {port}"), &format!("cidr_blocks: {network}"))
}

/// Ingress on a TCP port of the group that `security_group` names.
fn for_group(name: &str, group: &str, port: u16, rest: &str) -> String {
    format!(
        "  {name}: {{security_group: {group}, type: ingress, protocol: tcp, ports: {port}, {rest}}}"
    )
}

/// `count` rules for all node groups, each on a port of its own from 1000 up.
fn many(count: u16) -> Vec<String> {
    (1000..1000 + count).map(|port| tcp(&format!("r{port}"), "all", port, "10.0.0.0/8")).collect()
}

/// The action of each change in a report.
fn actions(output: &Output) -> Vec<String> {
    let json = output.json();
    let action = |change: &Value| change["action"].as_str().unwrap().to_owned();
    json["changes"].as_array().unwrap().iter().map(action).collect()
}

fn approval(output: &Output) -> String {
    let json = output.json();
    let mut ids = json["held"].as_array().unwrap().iter().filter_map(|it| it["approval"].as_str());
    ids.next().unwrap_or_else(|| panic!("no hold has an approval id\n{output}")).into()
}
