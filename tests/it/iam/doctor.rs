//! `doctor`: it tries all that the printed policy allows, changes nothing, and names what is missing.

use std::collections::BTreeSet;

use serde_json::Value;

use super::evaluate::{allowing, grants};
use super::scenarios::{build, config, record};
use super::{enforce, policy};
use crate::harness::Nodegate;
use crate::sim::events::QUEUE;
use crate::sim::{Fault, REGION, ROOT, Sim, Trust};

const HEAD: &str = "clusters: prod\nattach: true\ndiscovery: {nodes: all}";
const FLAGS: [&str; 3] = ["--keep-rules", "--events-queue", QUEUE];

/// A fleet after its first pass, with the policy for it.
fn fleet() -> (Sim, Nodegate, Value) {
    let sim = Sim::start();
    let config = config(HEAD, &sim.with(build), "first");
    let nodegate = Nodegate::new(&sim).config(&config);
    nodegate.run(&["--once"]).success();
    sim.with_world(|world| world.queue.waiting.push_back("{}".into()));
    (sim, nodegate, policy(&config, &FLAGS))
}

fn doctor(nodegate: &Nodegate) -> crate::harness::Output {
    nodegate.run_json(&[&["doctor"], &FLAGS[..]].concat())
}

fn failed(diagnosis: &Value) -> Vec<&Value> {
    diagnosis["checks"].as_array().unwrap().iter().filter(|it| it["result"] == "failed").collect()
}

#[test]
fn under_the_printed_policy_it_tries_every_grant_passes_and_changes_nothing() {
    let (sim, nodegate, policy) = fleet();
    let (before, log) = (sim.with(|aws| aws.groups.clone()), record(&sim));
    let earlier = sim.writes().len();
    let diagnosis = doctor(&nodegate).success().json();
    assert!(diagnosis["identity"].as_str().unwrap().starts_with("arn:aws:"));
    assert!(
        diagnosis["checks"].as_array().unwrap().iter().all(|it| it["result"] == "ok"),
        "{diagnosis:#}"
    );

    let mut untried = grants(&policy);
    for (_, check) in log.lock().unwrap().iter() {
        let used = allowing(&policy, check);
        assert!(!used.is_empty(), "denied: {check:#?}");
        untried.retain(|grant| !used.contains(grant));
    }
    assert_eq!(untried, BTreeSet::new());
    assert!(sim.writes()[earlier..].iter().all(|it| it.param("DryRun") == Some("true")));
    assert_eq!(sim.with(|aws| aws.groups.clone()), before);
    assert_eq!(sim.with_world(|world| world.queue.waiting.len()), 1);
}

#[test]
fn with_grant_the_policy_and_the_checks_cover_an_outside_group_that_no_rule_names() {
    const CONFIG: &str = "owner: platform\nclusters: prod\nrules: {}";
    let sim = Sim::start();
    let (cluster, database) = sim.with(|aws| {
        let database = aws.add_group("orders-db");
        aws.group(&database).tag("nodegate/allow/platform", "true");
        (aws.add_cluster("prod"), database)
    });
    let denied = enforce(&sim, &policy(CONFIG, &["--grant"]));
    let nodegate = Nodegate::new(&sim).config(CONFIG);
    assert!(!nodegate.run_json(&["doctor"]).success().to_string().contains(&database));
    nodegate.run_json(&["doctor", "--grant"]).success().says(&database);
    for flags in [
        format!("--security-group orders-db --port 5432 --peer {cluster} --for 1h"),
        "--security-group cluster --port 443 --peer 10.0.0.1 --for 1h".into(),
        "--security-group cluster --port 443 --peer 10.0.0.1 --for 2h".into(),
        "--end".into(),
    ] {
        let line = format!("grant --yes --reason INC-1 {flags}");
        nodegate.run(&line.split(' ').collect::<Vec<_>>()).success();
    }
    assert_eq!(*denied.lock().unwrap(), [""; 0]);
}

#[test]
fn each_missing_action_is_named_with_its_resource_and_a_statement_that_has_it() {
    let (sim, nodegate, policy) = fleet();
    for action in grants(&policy).into_iter().map(|it| it.1).collect::<BTreeSet<_>>() {
        let code = if action.starts_with("ec2:") {
            "UnauthorizedOperation"
        } else {
            "AccessDeniedException"
        };
        sim.inject(Fault::on(&action).error(code));
        let diagnosis = doctor(&nodegate).exits(1).json();
        sim.lift_faults();
        let errors = diagnosis["errors"].to_string();
        // Denying this read also stops the survey, which would have found the template to try it on.
        if failed(&diagnosis).is_empty() {
            assert!(
                action == "ec2:DescribeLaunchTemplateVersions" && errors.contains(&action),
                "{action}"
            );
        }
        for check in failed(&diagnosis) {
            let statement = &check["statements"][0];
            assert_eq!(check["action"], action);
            assert!(
                statement["Action"].as_array().unwrap().contains(&check["action"]),
                "{check:#}"
            );
            assert!(policy["Statement"].as_array().unwrap().contains(statement));
            assert!(errors.contains(statement["Sid"].as_str().unwrap()), "{errors}");
        }
    }
}

#[test]
fn a_denial_on_one_group_reads_well() {
    let sim = Sim::start();
    let group = sim.with(|aws| {
        aws.add_cluster("prod");
        aws.add_node_group("prod", "web");
        aws.add_node("prod", "web");
        aws.add_remote_access_node_group("prod", "db")
    });
    let config = "owner: platform\nclusters: prod\nrules:
  ssh: {node_group: all, type: ingress, protocol: tcp, ports: 22, cidr_blocks: 10.0.0.0/8}";
    let nodegate = Nodegate::new(&sim).config(config);
    sim.inject(Fault::on("ec2:Authorize*").mentioning(&group).error("UnauthorizedOperation"));
    insta::assert_snapshot!("doctor", nodegate.run(&["doctor"]).exits(1).stdout);

    sim.lift_faults();
    enforce(&sim, &policy(config, &["--read-only"]));
    nodegate.run(&["doctor", "--read-only"]).success().says("Ready");
    nodegate.run(&["doctor"]).exits(1).says("`RemoveRules`");
}

#[test]
fn a_role_that_cannot_be_assumed_is_named_and_the_other_accounts_are_still_tried() {
    let sim = Sim::start();
    for account in ["222222222222", "333333333333"] {
        sim.with_world(|world| _ = world.add_member(ROOT, account, account));
        sim.with_at(account, REGION, |aws| aws.add_cluster("prod"));
    }
    sim.with_world(|world| {
        world.account("333333333333").trust =
            Trust::Role { name: "other".into(), external_id: None }
    });
    let config = "owner: platform\nclusters: prod\naccounts: {role: nodegate, organizational_units: Root}\nrules: {}";
    let diagnosis = Nodegate::new(&sim).config(config).run_json(&["doctor"]).exits(1).json();
    let [check] = failed(&diagnosis)[..] else { panic!("{diagnosis:#}") };
    assert_eq!(check["resource"], "arn:aws:iam::333333333333:role/nodegate");
    assert_eq!(check["statements"][0]["Sid"], "AssumeInOrganization");
    assert_eq!(diagnosis["clusters"][0]["account"], "222222222222");
    assert_eq!(diagnosis["errors"].as_array().unwrap().len(), 1, "{diagnosis:#}");
}
