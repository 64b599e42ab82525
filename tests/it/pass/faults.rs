//! Errors, lies, lost replies, hangs and crashes.

use super::{CLAIM, OPEN_EGRESS, Scene, actions, many, rule, tcp};
use crate::harness::{Nodegate, wait_until};
use crate::sim::Fault;

const RULES: &str = "ec2:DescribeSecurityGroupRules";
const OLD: &str = "ingress tcp 1000 10.0.0.0/8";
const NEW: &str = "ingress tcp 80 10.0.0.0/8";

/// `OLD` is live, and the configuration wants `NEW` instead.
fn about_to_swap() -> (Scene, String) {
    let (scene, group) = Scene::with_default();
    scene.edit(|aws| _ = aws.add_rule(&group, OLD).tag(CLAIM, "1"));
    scene.declare(&[tcp("web", "all", 80, "10.0.0.0/8")]);
    (scene, group)
}

#[test]
fn no_failed_or_cut_read_leads_to_a_removal_whether_first_or_second() {
    let reads = [
        "eks:DescribeCluster",
        "eks:ListNodegroups",
        "eks:DescribeNodegroup",
        "ec2:DescribeSecurityGroups",
        RULES,
    ];
    let mut faults: Vec<_> = reads
        .iter()
        .map(|read| (Fault::on(read).starting_at(2).error("InternalError"), "aws_error"))
        .collect();
    faults.push((Fault::on(RULES).error("UnauthorizedOperation"), "access_denied"));
    faults.push((Fault::on(RULES).starting_at(2).repeat_token(), "incomplete_read"));
    faults.push((Fault::on("eks:ListNodegroups").repeat_token(), "incomplete_read"));
    for (fault, code) in faults {
        let (scene, group) = about_to_swap();
        scene.sim.inject(fault);
        assert_eq!(scene.once().exits(1).codes("errors"), [code]);
        assert!(scene.sim.has(&group, OLD));
    }
}

#[test]
fn a_listing_of_rules_that_stays_short_is_noticed_and_nothing_is_removed() {
    let (scene, group) = about_to_swap();
    let hidden = scene.aws(|aws| aws.add_rule(&group, "ingress tcp 1 10.0.0.0/8").id.clone());
    scene.sim.inject(Fault::on(RULES).without(&hidden));
    let pass = scene.once().exits(1);
    assert_eq!(
        (pass.codes("errors"), pass.codes("held")),
        (vec!["incomplete_read".into()], vec!["removal_in_doubt".into()])
    );
    assert_eq!(scene.ours(&group), [OLD, NEW]);
}

#[test]
fn one_wrong_listing_of_node_groups_removes_nothing() {
    let (scene, _) = Scene::with_default();
    scene.edit(|aws| _ = aws.add_node_group("prod", "plain"));
    scene.declare(&many(1));
    scene.once().success();
    let lie = scene.sim.inject(Fault::on("eks:ListNodegroups").nth(1).without("plain"));
    scene.assert_converged();
    assert_eq!(lie.hits(), 1);
}

#[test]
fn one_wrongly_empty_or_short_listing_of_rules_is_no_change() {
    let (scene, _) = Scene::with_default();
    scene.declare(&many(3));
    scene.once().success();
    for lie in [Fault::empty, Fault::short] {
        let lie = scene.sim.inject(lie(Fault::on(RULES).nth(1)));
        scene.assert_converged();
        assert_eq!(lie.hits(), 1);
    }
}

#[test]
fn a_rule_that_changes_between_the_two_reads_is_not_removed_on_the_first_ones_word() {
    let (scene, group) = about_to_swap();
    let id = group.clone();
    scene.sim.inject(Fault::on(RULES).nth(2).before(move |world, _| {
        world.home().rule(&id, OLD).tag("nodegate/data/prod", "1");
    }));
    assert_eq!(actions(&scene.once().success()), ["authorize", "update"]);
    assert!(scene.sim.has(&group, OLD));
}

#[test]
fn an_add_that_fails_on_one_group_stops_removals_in_its_whole_cluster_and_no_other() {
    let (scene, group) = about_to_swap();
    let (denied, staging) = scene.aws(|aws| {
        aws.add_cluster("staging");
        let staging = aws.add_remote_access_node_group("staging", "default");
        aws.add_rule(&staging, OLD).tag("nodegate/platform/staging", "1");
        (aws.add_remote_access_node_group("prod", "denied"), staging)
    });
    scene
        .sim
        .inject(Fault::on("ec2:Authorize*").mentioning(&denied).error("UnauthorizedOperation"));
    scene.declare_with("clusters: [prod, staging]", &[tcp("web", "all", 80, "10.0.0.0/8")]);
    let pass = scene
        .nodegate
        .run_json(&["--once", "--force"])
        .exits(1)
        .says("allow ec2:AuthorizeSecurityGroupIngress");
    assert_eq!(
        (pass.codes("errors"), pass.codes("held")),
        (vec!["access_denied".into()], vec!["removal_in_doubt".into()])
    );
    assert_eq!(scene.ours(&group), [OLD, NEW]);
    assert!(scene.sim.has(&staging, NEW) && !scene.sim.has(&staging, OLD));
}

#[test]
fn one_bad_rule_is_named_and_the_rest_of_its_batch_lands() {
    let (scene, group) = Scene::with_default();
    scene.declare(
        &[
            many(5),
            vec![rule("typo", "all", "ingress tcp 1002", "source_security_group_id: sg-404")],
        ]
        .concat(),
    );
    assert_eq!(scene.nodegate.run_json(&["plan"]).codes("warnings"), ["unknown_peer"]);
    let pass = scene.once().exits(1).says("ingress tcp 1002 from sg-404 (rule `typo`)");
    assert_eq!((pass.codes("errors"), actions(&pass).len()), (vec!["rule_refused".into()], 5));
    assert_eq!(scene.ours(&group).len(), 5);
}

#[test]
fn losing_a_race_is_neither_an_error_nor_a_change() {
    let (scene, group) = about_to_swap();
    let (first, second) = (group.clone(), group.clone());
    scene.sim.inject(
        Fault::on("ec2:Authorize*").before(move |world, _| _ = world.home().add_rule(&first, NEW)),
    );
    scene.sim.inject(
        Fault::on("ec2:Revoke*").before(move |world, _| world.home().remove_rule(&second, OLD)),
    );
    assert_eq!(scene.once().success().json()["changed"], false);
    assert_eq!(scene.sim.writes().len(), 2);
}

#[test]
fn a_write_whose_reply_was_lost_is_still_reported_as_a_change() {
    let (scene, group) = about_to_swap();
    for write in ["ec2:Authorize*", "ec2:Revoke*"] {
        scene.sim.inject(Fault::on(write).nth(1).lose_reply());
    }
    assert_eq!(actions(&scene.once().success()), ["authorize", "revoke"]);
    assert_eq!(scene.ours(&group), [NEW]);
}

#[test]
fn another_owners_rule_is_not_taken_for_the_result_of_a_lost_reply() {
    let (scene, group) = about_to_swap();
    let authorize = || Fault::on("ec2:Authorize*").nth(1);
    scene.sim.inject(authorize().before(move |world, _| {
        world.home().add_rule(&group, NEW).tag("nodegate/data/prod", "1");
    }));
    scene.sim.inject(authorize().lose_reply());
    let mut done = actions(&scene.once().success());
    done.sort();
    assert_eq!(done, ["revoke", "update"]);
}

#[test]
fn a_new_rule_whose_id_is_not_known_is_left_for_the_next_pass_to_remove() {
    let (scene, group) = Scene::with_default();
    scene.edit(|aws| _ = aws.add_remote_access_node_group("prod", "web"));
    scene.declare(&[rule("db", "default", "ingress tcp 5432", "source_node_group: web")]);
    let authorize = || Fault::on("ec2:Authorize*").nth(1);
    scene.sim.inject(authorize().after(|world, _| {
        world.home().node_group("prod", "web").status("DELETE_FAILED");
    }));
    scene.sim.inject(authorize().lose_reply());
    // Only the second read shows the rule.
    let lag = scene.sim.inject(Fault::on("ec2:DescribeSecurityGroup*").starting_at(5).stale());
    assert_eq!(scene.once().exits(1).codes("held"), ["removal_in_doubt"]);
    lag.lift();
    scene.once().success();
    assert_eq!(
        (scene.sim.count("ec2:RevokeSecurityGroupIngress"), scene.ours(&group).len()),
        (1, 0)
    );
}

#[test]
fn a_rule_that_came_and_went_in_one_pass_with_lost_replies_is_no_way_out() {
    const LAST: &str = "egress udp 53 192.0.2.0/24";
    let (scene, group) = Scene::with_default();
    scene.edit(|aws| {
        aws.add_remote_access_node_group("prod", "web");
        aws.remove_rule(&group, OPEN_EGRESS);
        aws.add_rule(&group, LAST).tag(CLAIM, "1");
    });
    scene.declare(&[rule("api", "default", "egress tcp 80", "source_node_group: web")]);
    scene.sim.inject(Fault::on("ec2:Authorize*").nth(1).after(|world, _| {
        world.home().node_group("prod", "web").status("DELETE_FAILED");
    }));
    for write in ["ec2:Authorize*", "ec2:Revoke*"] {
        scene.sim.inject(Fault::on(write).nth(1).lose_reply());
    }
    let pass = scene.once().exits(1);
    assert_eq!(actions(&pass), ["authorize", "revoke"]);
    assert_eq!(pass.codes("held"), ["egress_loss"]);
    assert_eq!(scene.ours(&group), [LAST]);
}

#[test]
fn a_confirmed_write_outranks_reads_that_lag() {
    let (scene, group) = about_to_swap();
    scene.sim.inject(Fault::on("ec2:Describe*").stale());
    assert_eq!(actions(&scene.once().success()), ["authorize", "revoke"]);
    assert_eq!((scene.sim.writes().len(), scene.ours(&group)), (2, vec![NEW.into()]));
}

#[test]
fn throttling_is_waited_out() {
    let (scene, group) = about_to_swap();
    scene.sim.inject(Fault::on("ec2:Authorize*").times(2).throttle());
    scene.once().success();
    assert_eq!(scene.ours(&group), [NEW]);
}

#[test]
fn a_pass_that_is_killed_at_any_call_is_finished_by_the_next() {
    for nth in 1.. {
        let (scene, group) = about_to_swap();
        let stall = scene.sim.inject(Fault::on("ec2:*").nth(nth).hang_after());
        let mut pass = scene.nodegate.spawn(&["--once"]);
        wait_until("it reaches the call, or ends", || stall.hits() > 0 || !pass.is_running());
        if stall.hits() == 0 {
            assert!(nth > 6, "a swap takes two reads of two calls, and two writes");
            break;
        }
        pass.signal("KILL");
        assert_eq!(pass.wait().code, None);
        assert!(!scene.ours(&group).is_empty());
        stall.lift();
        scene.once().success();
        assert_eq!(scene.ours(&group), [NEW]);
    }
}

#[test]
fn a_hung_cluster_ends_in_a_timeout_and_keeps_no_other_waiting() {
    let (scene, group) = about_to_swap();
    scene.aws(|aws| (aws.add_cluster("hung"), aws.add_remote_access_node_group("hung", "default")));
    scene.sim.inject(Fault::on("eks:DescribeNodegroup").mentioning("hung").hang());
    let config =
        super::config("platform", "clusters: [prod, hung]", &[tcp("web", "all", 80, "10.0.0.0/8")]);
    let nodegate = Nodegate::new(&scene.sim).env("AWS_MAX_ATTEMPTS", "1").config(&config);

    let mut pass = nodegate.spawn(&["--once", "--output", "json"]);
    wait_until("the healthy cluster is done", || scene.ours(&group) == [NEW]);
    assert!(pass.is_running(), "it waited for the hung one");
    let pass = pass.wait().exits(1);
    let error = &pass.json()["errors"][0];
    assert_eq!(error["cluster"], "hung");
    assert!(error["message"].as_str().unwrap().to_lowercase().contains("timeout"), "{error}");
}

#[test]
fn tags_that_are_busy_are_tried_again_and_never_taken_for_a_refusal() {
    let (scene, group) = Scene::with_default();
    scene.edit(|aws| _ = aws.add_rule(&group, "ingress tcp 22 10.0.0.0/8"));
    scene.declare_with("adopt: true", &[tcp("ssh", "all", 22, "10.0.0.0/8")]);
    let busy = scene.sim.inject(Fault::on("ec2:CreateTags").error("ConcurrentTagAccess"));
    assert_eq!(scene.once().exits(1).codes("errors"), ["aws_error"]);
    busy.lift();

    scene.sim.inject(Fault::on("ec2:CreateTags").times(1).error("ConcurrentTagAccess"));
    assert_eq!(actions(&scene.once().success()), ["update"]);
}
