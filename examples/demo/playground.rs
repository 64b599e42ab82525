//! A simulator that stays up, with enough in it to try every kind of rule and command.

use std::path::{Path, PathBuf};
use std::{fs, thread};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::sim::{ROOT, Region, Sim, VPC, World};
use crate::{Outcome, tour};

const DATABASE: &str = "RDSNetworkInterface";
const MEMBERS: [(&str, &str, &str); 2] =
    [("Prod", "222222222222", "shop"), ("Test", "333333333333", "sandbox")];

/// `api_server` is a URL, and the file of its certificate authority.
pub fn serve(binary: &Path, api_server: Option<(String, PathBuf)>) -> Outcome {
    let sim = Sim::start();
    let offices = sim.with(build_home);
    sim.with_world(build_organization);
    if let Some((url, certificate)) = api_server {
        let certificate = STANDARD.encode(fs::read(certificate)?);
        sim.with(|aws| aws.kubernetes("prod").endpoint = Some((url, Some(certificate))));
    }

    // All of it can be pasted into a shell.
    println!(
        "\
# A simulated AWS is running. It holds, in us-east-1:
#
#   cluster prod     default                 a remote-access group of its own
#                    db                      a launch template with its own group; label tier=data
#                    web                     only the cluster security group: try `attach: true`
#                    karpenter/gpu           the group for all nodes, and one of its own
#                    karpenter/spot          only the group for all nodes, as self-managed/legacy
#                    auto/general-purpose    only the cluster security group
#   its Kubernetes   those Karpenter and Auto Mode pools; karpenter/arm, which has no node, a group of
#                    its own and the label arch=arm; and webhooks on ports 9443 and 15017
#   cluster staging  default
#   other machines   a database with the group orders-db, which the owner `platform` may write to;
#                    and a bastion, which carries the cluster security group of prod
#   peers            sg-12345, named app; the prefix list {offices}
#   organization     Root/Prod (222222222222) and Root/Test (333333333333), each with a
#                    cluster `prod`; any role may be assumed
#
# In another terminal:
"
    );
    print_environment(&sim, binary)?;
    println!("\n# Then, for a start: nodegate --config {} plan", tour::CONFIG);
    println!("# Ctrl-C ends the simulator, and with it all that was changed.");
    let mut last_verdict = None;
    loop {
        let passes = sim.with(db_reaches_orders);
        if last_verdict.replace(passes) != Some(passes) {
            eprintln!(
                "# db to orders-db on tcp 5432: a packet {}",
                if passes { "passes" } else { "is dropped" }
            );
        }
        thread::sleep(std::time::Duration::from_secs(1));
        for call in sim.take_calls().iter().filter(|call| call.is_write()) {
            let group = call.param("GroupId").unwrap_or_default();
            eprintln!("# {} {} {group}: {:?}", call.account, call.action, call.outcome);
        }
    }
}

pub fn serve_the_tutorial(binary: &Path) -> Outcome {
    let sim = Sim::start();
    sim.with(Region::add_tutorial_cluster);
    println!("# A simulated AWS with the tutorial's cluster is running. In another terminal:\n");
    print_environment(&sim, binary)?;
    println!("\n# Ctrl-C ends the simulator, and with it all that was changed.");
    loop {
        thread::park();
    }
}

/// The shell commands that point `nodegate` at the simulator.
fn print_environment(sim: &Sim, binary: &Path) -> Outcome {
    let folder = binary.parent().ok_or("the binary is in no folder")?;
    let folder = folder.display().to_string().replace('\'', r"'\''");
    println!("unset AWS_PROFILE AWS_SESSION_TOKEN AWS_IGNORE_CONFIGURED_ENDPOINT_URLS");
    println!("unset AWS_ENDPOINT_URL_{{EC2,EKS,STS,ORGANIZATIONS}}");
    for (name, value) in sim.env() {
        println!("export {name}={value}");
    }
    println!("export PATH='{folder}':\"$PATH\"");
    Ok(())
}

/// By the simulator's own judge of packets.
fn db_reaches_orders(aws: &mut Region) -> bool {
    let node = aws.nodes("prod", "db").remove(0);
    let from = aws.primary(&node).hosts().next();
    let database = aws.interfaces.values().find(|it| it.description == DATABASE);
    let to = database.and_then(|it| it.hosts().next());
    from.zip(to).is_some_and(|(from, to)| aws.passes(&from, &to, ("tcp", 5432)))
}

/// Gives the prefix list's id.
fn build_home(aws: &mut Region) -> String {
    aws.add_mixed_cluster();
    aws.describe_the_modules_rules("prod");
    aws.add_own_group_node_group("prod", "db");
    aws.node_group("prod", "db").label("tier", "data");
    aws.add_node_group("prod", "web");
    for node_group in ["db", "web", "web", "web"] {
        aws.add_node("prod", node_group);
    }
    let orders = aws.add_group("orders-db");
    aws.group(&orders).tag("nodegate/allow/platform", "true");
    aws.add_service_interface(VPC, DATABASE, &[&orders]);
    let cluster_group = aws.cluster("prod").security_group.clone().unwrap_or_default();
    aws.add_instance("bastion", &[&cluster_group]);
    build_kubernetes(aws, &cluster_group);
    aws.add_cluster("staging");
    aws.add_remote_access_node_group("staging", "default");
    aws.add_node("staging", "default");
    aws.add_prefix_list("offices", 5, &["192.0.2.0/24", "198.51.100.0/24"])
}

fn build_kubernetes(aws: &mut Region, cluster_group: &str) {
    let [nodes, gpu] = ["prod-node-2026", "prod-karpenter/gpu"].map(|name| {
        let group = aws.groups.values().find(|group| group.name == name);
        group.map(|group| group.id.clone()).unwrap_or_default()
    });
    let arm = aws.add_pool_group("prod", "karpenter/arm");
    let cluster = aws.kubernetes("prod");
    cluster.add_node_pool("karpenter/gpu", &[], &[&nodes, &gpu]);
    cluster.add_node_pool("karpenter/spot", &[], &[&nodes]);
    cluster.add_node_pool("karpenter/arm", &[("arch", "arm")], &[&nodes, &arm]);
    cluster.add_node_pool("auto/general-purpose", &[], &[cluster_group]);
    cluster.install_webhook("load-balancers", 9443);
    cluster.install_webhook("istio", 15017);
}

fn build_organization(world: &mut World) {
    for (unit, account, name) in MEMBERS {
        let unit = world.add_unit(ROOT, unit);
        world.add_member(&unit, account, name);
        world.at(account, crate::sim::REGION).add_mixed_cluster();
    }
}
