//! Many accounts and regions, and the calls that reach them.

mod calls;
mod selection;
mod sign_in;
mod tree;

use crate::harness::Nodegate;
use crate::sim::{REGION, ROOT, Sim};

const SHOP: &str = "222222222222";
const SANDBOX: &str = "333333333333";
const LAB: &str = "044444444444";

const SSH: &str = "ingress tcp 22 10.0.0.0/8";
const RULES: &str = "
rules:
  ssh: {node_group: all, type: ingress, protocol: tcp, ports: 22, cidr_blocks: 10.0.0.0/8}
";

/// nodegate with the SSH rule for the cluster `prod`. `more` may go on with further rules.
fn nodegate(sim: &Sim, more: &str) -> Nodegate {
    Nodegate::new(sim).config(&config(more))
}

fn config(more: &str) -> String {
    format!("owner: platform\nclusters: [prod]{RULES}{more}\n")
}

/// Makes the cluster `prod`, and gives its node group's own group.
fn cluster(sim: &Sim, account: &str, region: &str) -> String {
    sim.with_at(account, region, |aws| {
        aws.add_cluster("prod");
        aws.add_remote_access_node_group("prod", "default")
    })
}

/// [`SHOP`] in `Root/Prod`, [`SANDBOX`] in `Root/Prod/Sandbox` and [`LAB`] in `Root/Test`, each
/// with a cluster. Gives their groups.
fn organization(sim: &Sim) -> [String; 3] {
    sim.with_world(|world| {
        let (prod, test) = (world.add_unit(ROOT, "Prod"), world.add_unit(ROOT, "Test"));
        let sandbox = world.add_unit(&prod, "Sandbox");
        world.add_member(&prod, SHOP, "shop");
        world.add_member(&sandbox, SANDBOX, "sandbox");
        world.add_member(&test, LAB, "lab");
    });
    [SHOP, SANDBOX, LAB].map(|account| cluster(sim, account, REGION))
}

fn have<const N: usize>(sim: &Sim, groups: &[String; N], rule: &str) -> [bool; N] {
    groups.each_ref().map(|group| sim.has(group, rule))
}
