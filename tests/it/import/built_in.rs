//! The rules that eksctl and Terraform's EKS module create for a cluster stay with those tools.

use serde_json::{Value, json};

use super::{assert_reports, import, rules};
use crate::harness::Nodegate;
use crate::sim::Sim;

/// From `pkg/cfn/builder` in eksctl.
const EKSCTL: [&str; 16] = [
    "Allow nodes to communicate with each other (all ports)",
    "Allow managed and unmanaged nodes to communicate with each other (all ports)",
    "Allow unmanaged nodes to communicate with control plane (all ports)",
    "Allow worker nodes in group ng to communicate with control plane (kubelet and workload TCP ports)",
    "[IngressInterCluster] Allow worker nodes in group ng to communicate with control plane (kubelet and workload TCP ports)",
    "[IngressInterClusterAPI] Allow worker nodes in group ng to communicate with control plane (workloads using HTTPS port, commonly used with extension API servers)",
    "Allow control plane to communicate with worker nodes in group ng (kubelet and workload TCP ports)",
    "Allow control plane to communicate with worker nodes in group ng (workloads using HTTPS port, commonly used with extension API servers)",
    "Allow control plane to receive API requests from worker nodes in group ng",
    "Allow worker nodes in group ng to communicate to itself (EFA-enabled)",
    "Allow managed worker nodes in group ng to communicate to itself (EFA-enabled)",
    "Allow SSH access to worker nodes in group ng",
    "Allow SSH access to managed worker nodes in group ng",
    "Allow SSH access to worker nodes in group ng (private, only inside VPC)",
    "Allow Extra CIDR 0 (192.168.0.0/24) to communicate to controlplane",
    "Allow private subnets to communicate with VPC endpoints",
];

/// From versions 18 to 21 of the module.
const EKS_MODULE: [&str; 16] = [
    "Cluster API to node groups",
    "Cluster API to node kubelets",
    "Cluster API to node 4443/tcp webhook",
    "Cluster API to node 6443/tcp webhook",
    "Cluster API to node 8443/tcp webhook",
    "Cluster API to node 9443/tcp webhook",
    "Cluster API to node 10251/tcp webhook",
    "Node groups to cluster API",
    "Node to node CoreDNS",
    "Node to node CoreDNS UDP",
    "Node to node ingress on ephemeral ports",
    "Node to node EFA",
    "Allow all egress",
    "Egress all HTTPS to internet",
    "Egress NTP/TCP to internet",
    "Egress NTP/UDP to internet",
];

/// A user's own rule, described in the module's style.
const ISTIO: &str = "Cluster API to node 15017/tcp webhook";

#[test]
fn a_live_import_skips_every_built_in_rule() {
    let sim = Sim::start();
    sim.with(|aws| {
        aws.add_cluster("prod");
        let (own, bastion) = (aws.add_pool_group("prod", "ng"), aws.add_group("bastion"));
        aws.group(&own).tag("alpha.eksctl.io/cluster-name", "prod");
        aws.add_template_node_group("prod", "ng", &[&own]);
        for (port, description) in (1000..).zip(EKSCTL.iter().chain(&EKS_MODULE)) {
            aws.add_rule(&own, &format!("ingress tcp {port} 10.0.0.0/8")).describe(description);
        }
        // eksctl gives the rules for `ssh.sourceSecurityGroupIds` no description.
        aws.add_rule(&own, &format!("ingress tcp 22 {bastion}"));
        aws.add_rule(&own, "ingress tcp 15017 10.0.0.0/8").describe(ISTIO);
    });
    let output = Nodegate::new(&sim).run(&["import", "--live", "--cluster", "prod"]).success();
    assert_eq!(
        rules(&output),
        ["cluster-api-to-node-15017-tcp-webhook: ingress tcp 15017 <> 10.0.0.0/8 @ all"]
    );
    assert_reports(&output, "because each is built into eksctl");
}

fn rule(port: u16, description: &str) -> Value {
    json!({"security_group_id": "sg-0a", "type": "ingress", "protocol": "tcp", "from_port": port,
        "to_port": port, "cidr_blocks": ["10.0.0.0/8"], "description": description})
}

fn resource(module: &str, name: &str, key: &str, values: &Value) -> Value {
    let address = format!("{module}aws_security_group_rule.{name}[\"{key}\"]");
    json!({"address": address, "type": "aws_security_group_rule", "name": name, "index": key, "values": values})
}

/// A state with the module's built-in rules and `others`, and a node security group that lists all
/// of them and `inline`.
fn state(others: Vec<Value>, inline: &[Value]) -> String {
    let built_in = (1000..).zip(EKS_MODULE).map(|(port, description)| {
        resource("module.eks.", "node", &format!("r{port}"), &rule(port, description))
    });
    let mut resources: Vec<Value> = built_in.chain(others).collect();
    let ingress: Vec<_> = resources.iter().map(|rule| &rule["values"]).chain(inline).collect();
    let group =
        json!({"id": "sg-0a", "tags": {"kubernetes.io/cluster/prod": "owned"}, "ingress": ingress});
    resources.push(json!({"address": "module.eks.aws_security_group.node[0]", "type": "aws_security_group", "values": group}));
    resources
        .push(json!({"address": "module.eks.aws_eks_cluster.this[0]", "type": "aws_eks_cluster",
        "values": {"name": "prod"}}));
    json!({"format_version": "1.0", "values": {"root_module": {"resources": resources}}})
        .to_string()
}

#[test]
fn a_state_skips_the_same_rules_and_gives_no_removed_block_inside_the_module() {
    let others = vec![
        resource("module.eks.", "node", "istio", &rule(15017, ISTIO)),
        resource(
            "module.eks.module.eks_managed_node_group[\"db\"].",
            "this",
            "db",
            &rule(5432, ""),
        ),
    ];
    let state = state(others, &[rule(2000, EKSCTL[1])]);
    let output = import(&[("state.json", &state)], &[]).success();
    assert_eq!(
        rules(&output),
        [
            "db: ingress tcp 5432 <> 10.0.0.0/8 @ all",
            "istio: ingress tcp 15017 <> 10.0.0.0/8 @ all"
        ]
    );
    assert!(!output.stdout.contains("removed {"), "{output}");
    assert_reports(
        &output,
        "16 rules on `sg-0a` are not imported, because each is built into Terraform's EKS module",
    );
    assert_reports(
        &output,
        "terraform state rm 'module.eks.aws_security_group_rule.node[\"istio\"]'",
    );
}

#[test]
fn a_resource_outside_the_module_is_the_users_whatever_its_description() {
    let others = vec![resource("module.access.", "own", "own", &rule(80, "Allow all egress"))];
    let output = import(&[("state.json", &state(others, &[]))], &[]).success();
    assert_eq!(rules(&output), ["own: ingress tcp 80 <> 10.0.0.0/8 @ all"]);
    output.says("from = module.access.aws_security_group_rule.own\n");
}
