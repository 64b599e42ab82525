//! Runs that use all of nodegate, set against the policy for their configuration.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use nodegate::aws::Api;
use serde_json::Value;

use super::evaluate::{Check, allowing, checks, grants};
use super::policy;
use crate::harness::Nodegate;
use crate::sim::{ACCOUNT, Fault, REGION, ROOT, Region, Sim};

/// Notes IAM's checks of each call, with the tags that its resources had just then.
pub fn record(sim: &Sim) -> Arc<Mutex<Vec<(String, Check)>>> {
    let log = Arc::<Mutex<Vec<_>>>::default();
    let noted = Arc::clone(&log);
    sim.inject(Fault::on("*").before(move |world, call| {
        let checks = checks(world, call).into_iter().map(|check| (call.account.clone(), check));
        noted.lock().unwrap().extend(checks);
    }));
    log
}

#[track_caller]
fn assert_exact<'a>(policy: &Value, checks: impl IntoIterator<Item = &'a (String, Check)>) {
    let mut unused = grants(policy);
    for (_, check) in checks {
        let used = allowing(policy, check);
        assert!(!used.is_empty(), "denied: {check:#?}\nby {policy:#}");
        unused.retain(|grant| !used.contains(grant));
    }
    assert!(unused.is_empty(), "never used: {unused:#?}");
}

/// A node group for each way of finding a group, and one that is being deleted. Gives a prefix list.
pub fn build(aws: &mut Region) -> String {
    aws.add_cluster("unselected");
    aws.add_cluster("prod");
    aws.add_node_group("prod", "bare");
    aws.add_node("prod", "bare");
    aws.add_remote_access_node_group("prod", "leaving");
    aws.node_group("prod", "leaving").status("DELETING");
    for (name, key, value) in [
        ("eksctl", "alpha.eksctl.io/nodegroup-name", "eksctl"),
        ("ours", "nodegate/node-group", "ours"),
        ("module", "kubernetes.io/cluster/prod", "owned"),
        ("eksctl-shared", "alpha.eksctl.io/cluster-name", "prod"),
        ("ours-shared", "nodegate/cluster", "prod"),
    ] {
        let group = aws.add_group(name);
        aws.group(&group).tag(key, value);
        aws.add_rule(&group, "egress all 0.0.0.0/0");
        aws.add_template_node_group("prod", name, &[&group]);
    }
    let remote = aws.add_remote_access_node_group("prod", "remote");
    aws.add_rule(&remote, "ingress tcp 81 10.0.0.0/8");
    for (name, key, value) in [
        ("karpenter", "karpenter.sh/discovery", "prod"),
        ("legacy", "kubernetes.io/cluster/prod", "owned"),
    ] {
        let group = aws.add_group(name);
        aws.group(&group).tag(key, value);
        aws.add_rule(&group, "egress all 0.0.0.0/0");
        if name == "legacy" {
            aws.add_self_managed_node("prod", name, &[&group]);
        }
    }
    aws.add_prefix_list("offices", 2, &["10.1.0.0/16"])
}

pub fn config(head: &str, list: &str, description: &str) -> String {
    let mut config = format!(
        "owner: platform\n{head}
policies: {{private: {{ports: 80, type: ingress, allow_only: 10.0.0.0/8}}}}
rules:
  in: {{node_group: all, type: ingress, protocol: tcp, ports: 80, prefix_list_ids: {list}, description: {description}}}
  out: {{node_group: all, type: egress, protocol: tcp, ports: 80, cidr_blocks: 10.0.0.0/8, description: {description}}}
  old: {{node_group: remote, type: ingress, protocol: tcp, ports: 81, cidr_blocks: 10.0.0.0/8, adopt: true}}\n"
    );
    if head.contains("attach") {
        config += "  db: {node_group: bare, type: ingress, protocol: tcp, ports: 82, self: true}\n";
    }
    if head.contains("nodes: all") {
        config += "  vms: {node_group: self-managed/*, type: ingress, protocol: tcp, ports: 83, self: true}\n";
    }
    config
}

fn look(nodegate: &Nodegate) {
    for command in [&["plan"][..], &["--once", "--dry-run"], &["explain", "ours"]] {
        nodegate.run(command).success();
    }
}

/// Adds, adopts, describes, looks, gives up its claims, takes them again and removes.
fn use_everything(sim: &Sim, head: &str, list: &str) {
    let nodegate = Nodegate::new(sim).config(&config(head, list, "first"));
    nodegate.run(&["--once"]).success();
    nodegate.set_config(&config(head, list, "second"));
    nodegate.run(&["--once"]).success();
    look(&nodegate);
    nodegate.run(&["release", "--keep-rules", "--yes"]).success();
    nodegate.set_config(&config(&format!("{head}\nadopt: true"), list, "second"));
    nodegate.run(&["--once"]).success();
    nodegate.run(&["release", "--yes"]).success();
}

#[test]
fn the_policy_allows_exactly_what_a_whole_life_of_rules_calls() {
    for head in [
        "clusters: prod\nregions: us-east-1\nattach: true",
        "clusters: prod\nattach: true\ndiscovery: {nodes: all}",
        "clusters: pro*",
    ] {
        let sim = Sim::start();
        let list = sim.with(build);
        let log = record(&sim);
        use_everything(&sim, head, &list);
        let policy = policy(&config(head, &list, "first"), &["--keep-rules"]);
        assert_exact(&policy, log.lock().unwrap().iter());
    }
}

#[test]
fn the_read_only_policy_allows_exactly_what_looking_calls() {
    for head in ["clusters: prod", "clusters: prod\nattach: true"] {
        let sim = Sim::start();
        let config = config(head, &sim.with(build), "first");
        let nodegate = Nodegate::new(&sim).config(&config);
        nodegate.run(&["--once"]).success();
        let log = record(&sim);
        look(&nodegate);
        assert_exact(&policy(&config, &["--read-only"]), log.lock().unwrap().iter());
    }
}

const ACCOUNTS: &str = "clusters: prod
accounts: {role: ops/nodegate, ids: '999999999999', organizational_units: Root/Prod}";

#[test]
fn the_hub_and_the_members_each_get_exactly_their_side() {
    const MEMBER: &str = "222222222222";
    let sim = Sim::start();
    sim.with_world(|world| {
        let unit = world.add_unit(ROOT, "Prod");
        world.add_member(&unit, MEMBER, "shop");
        world.account("999999999999");
    });
    let config = config(ACCOUNTS, &sim.with_at(MEMBER, REGION, build), "first");
    let nodegate = Nodegate::new(&sim).config(&config);
    nodegate.run(&["--once"]).success();
    let log = record(&sim);
    look(&nodegate);

    let log = log.lock().unwrap();
    let side = |side| policy(&config, &["--read-only", "--for", side]);
    assert_exact(&side("hub"), log.iter().filter(|(account, _)| account == ACCOUNT));
    assert_exact(&side("member"), log.iter().filter(|(account, _)| account != ACCOUNT));
    assert_exact(&policy(&config, &["--read-only"]), log.iter());
}

/// The harness checks every test's calls against the same table.
#[test]
fn the_widest_policy_has_every_action_that_nodegate_can_call_and_no_other() {
    let config = config(&format!("{ACCOUNTS}\nattach: true"), "pl-0123", "first");
    let granted =
        grants(&policy(&config, &["--keep-rules", "--events-queue", crate::sim::events::QUEUE]));
    let granted: BTreeSet<_> = granted.iter().map(|(_, action, _)| action.as_str()).collect();
    // No policy can deny this one.
    let needing_a_grant = Api::ALL.iter().filter(|api| **api != Api::GetCallerIdentity);
    assert_eq!(
        granted,
        needing_a_grant.map(|api| api.action()).chain(["sts:TagSession"]).collect()
    );
}
