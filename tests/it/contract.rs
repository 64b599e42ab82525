//! `contract`: the simulator keeps every assumption, and each scratch group is deleted or else named.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::harness::{Nodegate, Output, Running};
use crate::sim::{ACCOUNT, Fault, Injected, REGION, Sim, VPC};

const CREATE: &str = "ec2:CreateSecurityGroup";
const DELETE: &str = "ec2:DeleteSecurityGroup";
const LIST: &str = "ec2:DescribeSecurityGroups";
const RUN: [&str; 4] = ["contract", "--vpc", VPC, "--yes"];

/// Runs `test` beside a cluster, which must come through untouched. No scratch group may be left.
fn beside_a_cluster(test: impl FnOnce(&Sim, &Nodegate)) {
    let sim = Sim::start();
    let theirs = sim.with(|aws| aws.add_cluster("prod"));
    let before = sim.with(|aws| aws.groups.clone());
    test(&sim, &Nodegate::new(&sim));
    assert_eq!(sim.with(|aws| aws.groups.clone()), before);
    assert!(!sim.writes().iter().any(|it| it.mentions(&theirs)));
}

fn names_with<'a>(results: &'a Value, result: &str) -> Vec<&'a Value> {
    let all = results["assumptions"].as_array().unwrap().iter();
    all.filter(|it| it["result"] == result).map(|it| &it["name"]).collect()
}

#[test]
fn every_assumption_holds_of_the_simulator() {
    beside_a_cluster(|_, nodegate| {
        insta::assert_snapshot!("contract", nodegate.run(&RUN).success().stdout);
    });
}

#[test]
fn it_does_nothing_unasked() {
    let nodegate = Nodegate::offline();
    nodegate.run(&RUN[..3]).exits(1).says("--yes");
    nodegate.run(&["contract", "--yes"]).exits(1).says("--vpc");
    nodegate.run(&["contract", "--vpc", VPC, "--dry-run"]).success().says("not tried");
}

#[test]
fn another_answer_differs_and_a_denial_proves_nothing() {
    beside_a_cluster(|sim, nodegate| {
        sim.inject(Fault::on(DELETE).nth(2).error("InvalidParameterValue"));
        sim.inject(Fault::on("ec2:DeleteTags").error("UnauthorizedOperation"));
        let results = nodegate.run_json(&RUN).exits(1).json();
        assert_eq!(names_with(&results, "differs"), ["referenced"]);
        assert_eq!(names_with(&results, "not_tried"), ["claims"]);
    });
}

#[test]
fn it_sends_only_ids_that_ec2_has_issued() {
    beside_a_cluster(|sim, nodegate| {
        let issued = Arc::new(Mutex::new(BTreeSet::from([VPC.to_owned()])));
        let seen = Arc::clone(&issued);
        sim.inject(Fault::on_writes().after(move |world, _| {
            for group in world.at(ACCOUNT, REGION).groups.values() {
                let rules = group.rules.iter().map(|rule| rule.id.clone());
                seen.lock().unwrap().extend(rules.chain([group.id.clone()]));
            }
        }));
        nodegate.run(&RUN).success();

        let is_an_id = |value: &String| {
            let digits = value.split_once('-').map_or("", |(_, digits)| digits);
            digits.len() >= 8 && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        let values = sim.calls().into_iter().flat_map(|call| call.params.into_values());
        let sent: BTreeSet<_> = values.filter(is_an_id).collect();
        assert!(sent.len() > 4, "{sent:?}");
        assert_eq!(sent.difference(&issued.lock().unwrap()).next(), None);
    });
}

#[test]
fn a_lost_reply_to_a_create_leaves_no_group_even_if_the_listing_lags() {
    for nth in 1..=3 {
        beside_a_cluster(|sim, nodegate| {
            sim.inject(Fault::on(CREATE).nth(nth).lose_reply());
            sim.inject(Fault::on(LIST).times(2).stale());
            let output = nodegate.run_json(&RUN).exits(1).says("could not set up");
            assert_eq!(output.codes("errors"), ["aws_error"]);
        });
    }
}

#[test]
fn a_lost_reply_to_any_delete_or_to_the_duplicate_create_changes_no_result() {
    for (action, nth) in [(CREATE, 4), (DELETE, 1), (DELETE, 2), (DELETE, 3), (DELETE, 4)] {
        beside_a_cluster(|sim, nodegate| {
            let lost = sim.inject(Fault::on(action).nth(nth).lose_reply());
            nodegate.run(&RUN).success();
            assert_eq!(lost.hits(), 1);
        });
    }
}

#[test]
fn a_lost_reply_or_an_outage_is_not_reported_as_a_difference() {
    beside_a_cluster(|sim, nodegate| {
        sim.inject(Fault::on("ec2:RevokeSecurityGroupEgress").nth(1).lose_reply());
        sim.inject(Fault::on(DELETE).starting_at(2).times(3).error("InternalError"));
        let results = nodegate.run_json(&RUN).exits(1).json();
        assert_eq!(names_with(&results, "not_tried"), ["revoke_by_value", "referenced"]);
        assert!(names_with(&results, "differs").is_empty());
    });
}

#[test]
fn a_group_that_is_too_new_for_ec2_to_find_is_still_deleted() {
    beside_a_cluster(|sim, nodegate| {
        sim.inject(Fault::on(CREATE).nth(2).error("SecurityGroupLimitExceeded"));
        sim.inject(Fault::on(DELETE).times(2).error("InvalidGroup.NotFound"));
        sim.inject(Fault::on(LIST).stale());
        let output = nodegate.run_json(&RUN).exits(1).says("SecurityGroupLimitExceeded");
        assert_eq!(output.codes("errors").len(), 1);
    });
}

#[test]
fn a_group_whose_id_never_becomes_known_is_named() {
    for listing in [Fault::on(LIST).stale(), Fault::on(LIST).error("UnauthorizedOperation")] {
        let sim = Sim::start();
        sim.inject(Fault::on(CREATE).nth(1).lose_reply());
        sim.inject(listing);
        let output = Nodegate::new(&sim).run_json(&RUN).exits(1);
        assert_groups_left_are_named(&sim, &output, 1);
    }
}

#[test]
fn a_group_that_cannot_be_deleted_is_named_with_the_command_that_deletes_it() {
    let sim = Sim::start();
    sim.inject(Fault::on(DELETE).error("UnauthorizedOperation"));
    let output = Nodegate::new(&sim).run_json(&RUN).exits(1);
    assert_eq!(
        names_with(&output.json(), "not_tried"),
        ["unknown_peer", "unknown_id", "referenced"]
    );
    assert_groups_left_are_named(&sim, &output, 3);
    for id in sim.with(|aws| aws.groups.clone()).keys() {
        output.clone().says(&format!("delete-security-group --group-id {id} --region {REGION}"));
    }
}

#[test]
fn a_signal_during_any_kind_of_call_leaves_no_group() {
    for signal in ["INT", "TERM", "HUP"] {
        let hangs = [
            Fault::on(CREATE).starting_at(2).hang_after(),
            Fault::on("ec2:CreateTags").hang(),
            Fault::on(DELETE).nth(1).hang_after(),
        ];
        for hang in hangs {
            beside_a_cluster(|sim, nodegate| {
                let (running, _) = run_until_it_hangs(sim, nodegate, hang);
                running.signal(signal);
                let output = running.wait().exits(1).says("not_tried");
                assert!(output.codes("errors").is_empty(), "{output}");
            });
        }
    }
}

#[test]
fn one_ctrl_c_or_a_repeated_hangup_or_termination_does_not_stop_the_deletion() {
    for (first, again) in [("INT", None), ("HUP", Some("HUP")), ("TERM", Some("TERM"))] {
        beside_a_cluster(|sim, nodegate| {
            let (running, hang) =
                run_until_it_hangs(sim, nodegate, Fault::on(DELETE).starting_at(3).hang());
            running.signal(first);
            running.wait_for_log("Deleting the scratch groups first: sg-");
            if let Some(again) = again {
                running.signal(again);
            }
            hang.lift();
            running.wait().success();
        });
    }
}

#[test]
fn a_second_ctrl_c_quits_while_ec2_hangs_and_names_each_group() {
    for (first_to_hang, groups_left) in [
        (Fault::on(CREATE).starting_at(2).hang_after(), 2),
        (Fault::on("ec2:AuthorizeSecurityGroupIngress").hang(), 3),
        (Fault::on(DELETE).starting_at(3).hang(), 2),
    ] {
        let sim = Sim::start();
        let nodegate = Nodegate::new(&sim);
        let (running, _) = run_until_it_hangs(&sim, &nodegate, first_to_hang);
        sim.inject(Fault::on("ec2:*").hang());
        running.signal("INT");
        running.wait_for_log("Press Ctrl-C to quit");
        running.signal("INT");
        assert_groups_left_are_named(&sim, &running.wait().exits(1), groups_left);
    }
}

#[test]
fn a_run_that_is_killed_has_already_printed_the_names_of_its_groups() {
    let sim = Sim::start();
    let nodegate = Nodegate::new(&sim);
    let (running, _) = run_until_it_hangs(&sim, &nodegate, Fault::on(CREATE).hang_after());
    running.signal("KILL");
    let name = sim.with(|aws| aws.groups.values().next().unwrap().name.clone());
    running.wait().says(&name.replace("main", "*"));
}

fn run_until_it_hangs(sim: &Sim, nodegate: &Nodegate, hang: Fault) -> (Running, Injected) {
    let hang = sim.inject(hang);
    let mut command = nodegate.command(&[&RUN[..], &["--output", "json"]].concat());
    // With this many attempts, a call that hangs outlasts the test, however slow the machine is.
    command.env("AWS_MAX_ATTEMPTS", "20");
    let running = Running::start(command, "");
    running.wait_until("a call hangs", || hang.hits() > 0);
    (running, hang)
}

#[track_caller]
fn assert_groups_left_are_named(sim: &Sim, output: &Output, expected: usize) {
    let errors = output.json()["errors"].to_string();
    let left = sim.with(|aws| aws.groups.clone());
    assert_eq!(left.len(), expected, "{output}");
    for group in left.values() {
        assert!(errors.contains(&group.name), "{} is not named\n{output}", group.name);
    }
}
