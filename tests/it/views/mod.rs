//! The commands that only show: `status`, `explain` and `plan --output markdown`.

mod audit;
mod base;
mod both_ends;
mod effect;
mod explain;
mod flow_doubts;
mod flow_forms;
mod flows;
mod generated;
pub mod judge;
mod markdown;
mod status;
mod suggestions;

use crate::harness::{Nodegate, Output};
use crate::sim::Sim;

const RULES: &str = "\
owner: platform
clusters: [prod]
rules:
  ssh:
    node_group: all
    description: SSH
    type: ingress
    protocol: tcp
    ports: [22]
    cidr_blocks: [10.60.192.0/28]
  database:
    node_group: db
    type: ingress
    protocol: tcp
    ports: [5432]
    source_security_group_id: sg-12345
";

/// Cluster `prod`, with a node group of each kind: `default` has a remote-access group, `db` a
/// launch template with a group of its own, and `web` only the cluster security group.
struct Prod {
    sim: Sim,
    nodegate: Nodegate,
    cluster: String,
    default: String,
    db: String,
}

impl Prod {
    fn new() -> Self {
        let sim = Sim::start();
        let (cluster, default, db) = sim.with(|aws| {
            aws.add_group_with_id("sg-12345", "app");
            let cluster = aws.add_cluster("prod");
            aws.add_node_group("prod", "web");
            let default = aws.add_remote_access_node_group("prod", "default");
            (cluster, default, aws.add_own_group_node_group("prod", "db"))
        });
        let nodegate = Nodegate::new(&sim).config(RULES);
        Self { sim, nodegate, cluster, default, db }
    }

    /// With [`RULES`], and then `more`, in place.
    fn applied(more: &str) -> Self {
        let prod = Self::new();
        prod.configure(more);
        prod.nodegate.run(&["--once"]).success();
        prod
    }

    fn configure(&self, more: &str) {
        self.nodegate.set_config(&format!("{RULES}{more}"));
    }

    /// Runs a command, which must write nothing to AWS and keep its text within 100 columns.
    #[track_caller]
    fn show(&self, command: &str) -> Output {
        self.sim.take_calls();
        let output = self.nodegate.run(&command.split(' ').collect::<Vec<_>>());
        assert!(self.sim.writes().is_empty(), "it wrote to AWS\n{output}");
        if !command.contains("json") {
            let too_long = output.stdout.lines().find(|line| line.chars().count() > 100);
            assert_eq!(too_long, None, "\n{output}");
        }
        output
    }

    /// With `attach`, gives `web` eight nodes and a rule for port 8080, and then replaces one node.
    fn with_one_node_lacking_the_attached_group() -> Self {
        let prod = Self::new();
        prod.configure(&format!("{}attach: true\n", rule("http", "web", 8080, "")));
        let nodes: Vec<_> =
            prod.sim.with(|aws| (0..8).map(|_| aws.add_node("prod", "web")).collect());
        prod.nodegate.run(&["--once"]).success();
        prod.sim.with(|aws| {
            aws.end_node(&nodes[0]);
            aws.add_node("prod", "web");
        });
        prod
    }
}

/// A line for `rules`: TCP from 10.1.0.0/16.
fn rule(name: &str, node_group: &str, port: u16, more: &str) -> String {
    format!(
        "  {name}: {{node_group: {node_group}, type: ingress, protocol: tcp, ports: [{port}], \
         cidr_blocks: [10.1.0.0/16], {more}}}\n"
    )
}
