//! The same 100 groups with the usual tools, each at its default settings.

use std::env;

use serde_json::{Value, json};

use crate::measure::{Bench, Row};
use crate::sim::VPC;
use crate::workload::{self, Rule, assert_applied};

/// One `aws_vpc_security_group_*_rule` for each rule. It needs `terraform` on the `PATH`;
/// `TF_PLUGIN_DIR` may name a folder that holds the AWS provider already.
pub fn terraform() -> Vec<Row> {
    let bench = Bench::new();
    let groups = bench.sim.with(|aws| workload::build(aws, 100, 0));
    let endpoint = bench.sim.endpoint();
    let mut module = json!({
        "provider": {"aws": {
            "skip_metadata_api_check": true,
            "skip_requesting_account_id": true,
            "endpoints": [{"ec2": endpoint, "sts": endpoint, "iam": endpoint}],
        }},
        "locals": {"groups": groups},
    });
    for Rule { name, direction, port, network } in workload::rules() {
        module["resource"][format!("aws_vpc_security_group_{direction}_rule")][&name] = json!({
            "for_each": "${toset(local.groups)}", "security_group_id": "${each.key}",
            "ip_protocol": "tcp", "from_port": port, "to_port": port, "cidr_ipv4": network,
            "description": name,
        });
    }
    bench.write("main.tf.json", module.to_string());
    let plugins = env::var("TF_PLUGIN_DIR").map(|folder| format!("-plugin-dir={folder}"));
    bench.run(&["terraform", "init"].into_iter().chain(plugins.as_deref()).collect::<Vec<_>>());
    let apply = ["terraform", "apply", "-auto-approve"];
    twice("Terraform", &bench, &groups, &apply, &["terraform", "plan", "-detailed-exitcode"])
}

/// One `ec2_security_group` task, in a loop over the groups. It needs `ansible-playbook` on the
/// `PATH`, with `amazon.aws` and `boto3`.
pub fn ansible() -> Vec<Row> {
    let bench = Bench::new();
    let groups = bench.sim.with(|aws| workload::build(aws, 100, 0));
    let names: Vec<_> =
        bench.sim.with(|aws| groups.iter().map(|id| aws.group(id).name.clone()).collect());
    let rules = |direction| -> Vec<Value> {
        let rules = workload::rules().filter(|rule| rule.direction == direction);
        rules
            .map(|it| json!({"proto": "tcp", "ports": [it.port], "cidr_ip": it.network, "rule_desc": it.name}))
            .collect()
    };
    let task = json!({
        "amazon.aws.ec2_security_group": {
            "name": "{{ item }}", "description": "{{ item }}", "vpc_id": VPC,
            "rules": rules("ingress"), "rules_egress": rules("egress"),
            "purge_rules": false, "purge_rules_egress": false,
        },
        "loop": names,
    });
    let play = json!([{"hosts": "localhost", "gather_facts": false, "tasks": [task]}]);
    bench.write("play.yaml", play.to_string());
    let run = ["ansible-playbook", "play.yaml"];
    twice("Ansible", &bench, &groups, &run, &run)
}

fn twice(tool: &str, bench: &Bench, groups: &[String], apply: &[&str], idle: &[&str]) -> Vec<Row> {
    bench.start_clock();
    let first = Row::new(format!("{tool}: first apply, 100 groups"), bench.run(apply));
    assert_applied(&bench.sim, groups);
    eprintln!("{tool} has applied the rules, and now looks for changes");
    vec![first, Row::new(format!("{tool}: nothing to do, 100 groups"), bench.run(idle))]
}
