//! `grant`: access that no file declares, and that closes by itself.

use serde_json::json;

use super::{GRANT_CLAIM, Scene, actions, config, tcp};
use crate::harness::Output;
use crate::sim::Fault;

const SSH: &str = "ingress tcp 22 203.0.113.7/32";

fn grant(scene: &Scene, flags: &str) -> Output {
    run(scene, &format!("--node-group default --port 22 --peer 203.0.113.7 {flags}"))
}

fn run(scene: &Scene, flags: &str) -> Output {
    let line = format!("grant --yes {flags}");
    scene.nodegate.run_json(&line.split_whitespace().collect::<Vec<_>>())
}

fn claims(scene: &Scene, group: &str) -> Vec<String> {
    scene.aws(|aws| aws.rule(group, SSH).tags.values().cloned().collect())
}

fn let_grants_lapse(scene: &Scene, group: &str) {
    scene.edit(|aws| {
        for value in aws.rule(group, SSH).tags.values_mut().filter(|it| it.starts_with("grant:")) {
            *value = "grant:2020-01-01T00:00:00Z".into();
        }
    });
}

#[test]
fn it_outlasts_passes_and_exclusive_mode_and_any_owners_pass_closes_it() {
    let (scene, group) = Scene::with_default();
    scene.declare_with("exclusive: {ingress: true}", &[]);
    let line = "grant --node-group default --port 22 --peer 203.0.113.7 --for 1h --yes --reason";
    let words: Vec<_> = line.split(' ').chain(["INC-1: Zo\u{eb}'s\nR&D \u{1b}[2J"]).collect();
    scene.nodegate.run(&words).success().says("A daemon or a scheduled pass must run");
    let rule = scene.aws(|aws| aws.rule(&group, SSH).clone());
    assert!(rule.tags[GRANT_CLAIM].starts_with("grant:"));
    assert_eq!(rule.description.unwrap(), "INC-1: Zoe_s R_D _[2J [granted by simulated]");
    assert_eq!(scene.sim.writes().len(), 1, "it removes nothing, though a pass would");

    scene.once().success();
    scene.nodegate.run(&["status"]).success().says("Grants").says("platform: INC-1");
    assert_eq!(scene.nodegate.run_json(&["status"]).json()["grants"][0]["peer"], "203.0.113.7/32");
    let_grants_lapse(&scene, &group);
    scene.nodegate.set_config(&config("other", "", &[]));
    scene.apply(&[]).success();
    assert!(!scene.sim.has(&group, SSH));
}

#[test]
fn one_that_is_forbidden_too_long_or_for_nobody_is_refused_with_no_write() {
    let (scene, _) = Scene::with_default();
    scene.edit(|aws| {
        aws.add_cluster("staging");
        aws.add_remote_access_node_group("staging", "default");
    });
    let policy = "policies: {vpn: {cluster: prod, ports: 22, allow_only: 10.0.0.0/8}}";
    scene.declare_with(&format!("clusters: ['*']\nlimits: {{max_grant: 2h}}\n{policy}"), &[]);
    assert_eq!(grant(&scene, "--for 1h --cluster *").exits(1).codes("held"), ["policy_violation"]);
    grant(&scene, "--for 121m --cluster staging").exits(1).says("max_grant");
    grant(&scene, "--for 1h --cluster prod --dry-run --approve 0123456789ab")
        .says("matches no hold");
    grant(&scene, "--for 0s --cluster staging").exits(1);
    assert_eq!(grant(&scene, "--end").exits(1).codes("errors"), ["no_match"]);
    for line in [
        "--node-group nobody-* --yes",
        "--node-group nobody --yes",
        "--node-group default,nobody --yes",
        "--node-group default,nobody --cluster staging --yes",
        "--node-group default --cluster staging",
        "--node-group default --cluster staging,prdo --yes",
    ] {
        let line = format!("grant --port 80 --peer 10.0.0.1 --for 1h {line}");
        scene.nodegate.run(&line.split(' ').collect::<Vec<_>>()).exits(1);
    }
    grant(&scene, "--for 1h --cluster staging --port 80").says("authorize").success();
    assert_eq!(scene.sim.writes().len(), 1);
}

#[test]
fn of_two_grants_the_longer_counts_and_end_closes_it() {
    let (scene, group) = Scene::with_default();
    scene.declare(&[]);
    grant(&scene, "--for 2h --reason one").success();
    let first = claims(&scene, &group);
    let shorter =
        grant(&scene, "--for 1h").success().says(&format!("until {}", &first[0]["grant:".len()..]));
    assert_eq!(shorter.json()["changed"], false);
    grant(&scene, "--for 3h --reason two").success();
    assert!(claims(&scene, &group) > first);
    assert_eq!(
        scene.aws(|aws| aws.rule(&group, SSH).description.clone()).unwrap(),
        "two [granted by simulated]"
    );
    grant(&scene, "--end").success();
    assert!(!scene.sim.has(&group, SSH));
}

#[test]
fn a_grant_and_a_declared_rule_never_shorten_each_other_whichever_came_first() {
    for (grant_is_first, peer) in [true, false]
        .into_iter()
        .flat_map(|it| [(it, "203.0.113.7"), (it, "203.0.113.7, expires: 2099-01-01")])
    {
        let (scene, group) = Scene::with_default();
        let pass = |is_declared: bool| {
            scene.declare(&Vec::from_iter(is_declared.then(|| tcp("ssh", "default", 22, peer))));
            scene.apply(&[]).success();
            scene.sim.has(&group, SSH)
        };
        pass(!grant_is_first);
        grant(&scene, "--for 1h").success();
        assert!(pass(true) && pass(false), "the grant outlasts the rule");
        assert!(pass(true));
        grant(&scene, "--end").success();
        assert!(
            claims(&scene, &group).iter().all(|it| !it.starts_with("grant:")),
            "the rule outlasts `--end`"
        );

        grant(&scene, "--for 1h").success();
        let_grants_lapse(&scene, &group);
        scene.nodegate.set_config(&config("other", "", &[]));
        scene.assert_converged();
        assert!(!pass(false));
    }
}

#[test]
fn a_persons_rule_does_not_close_with_a_grant_and_release_takes_both_keys() {
    let (scene, group) = Scene::with_default();
    scene.edit(|aws| _ = aws.add_rule(&group, SSH));
    scene.declare(&[]);
    assert_eq!(grant(&scene, "--for 1h").success().codes("warnings"), ["no_effect"]);
    assert_eq!(claims(&scene, &group), [""; 0]);

    for (flags, stays) in [(&["--keep-rules"][..], true), (&[], false)] {
        scene.declare(&[tcp("ssh", "default", 22, "203.0.113.7, adopt: true")]);
        scene.once().success();
        grant(&scene, "--for 1h").success();
        assert_eq!(claims(&scene, &group).len(), 2);
        scene.nodegate.run(&[&["release", "--yes"], flags].concat()).success();
        assert!(if stays {
            claims(&scene, &group).is_empty()
        } else {
            !scene.sim.has(&group, SSH)
        });
    }
}

#[test]
fn under_attach_it_gets_a_group_that_new_nodes_get_too_and_that_goes_with_it() {
    let scene = Scene::new();
    scene.edit(|aws| {
        aws.add_node_group("prod", "default");
        aws.add_node("prod", "default");
    });
    scene.declare(&[]);
    grant(&scene, "--for 1h").exits(1).says("--allow-shared");
    scene.declare_with("attach: true", &[]);
    let group = grant(&scene, "--for 1h").success().json()["changes"][0]["security_group_id"]
        .as_str()
        .unwrap()
        .to_owned();
    let late = scene.aws(|aws| aws.add_node("prod", "default"));
    scene.once().success();
    assert!(scene.aws(|aws| aws.primary(&late).groups.contains(&group)));
    let_grants_lapse(&scene, &group);
    scene.once().success();
    assert!(scene.aws(|aws| !aws.groups.contains_key(&group)));
}

#[test]
fn a_lapsed_grant_has_its_owner_and_handing_it_over_says_that_it_will_stay_open() {
    let (scene, group) = Scene::with_default();
    scene.declare(&[]);
    grant(&scene, "--for 1h").success();
    scene
        .nodegate
        .run_json(&["release", "--keep-rules", "--dry-run"])
        .says("no longer closes by itself");
    let explain =
        ["explain", "default", "--port", "22", "--peer", "203.0.113.7", "--expect", "yes"];
    let_grants_lapse(&scene, &group);
    scene.nodegate.run(&explain).exits(1).says("platform's rule").says("`--protocol`");
}

#[test]
fn ending_a_grant_says_when_a_wider_one_keeps_the_nodes_open() {
    let (scene, _) = Scene::with_default();
    scene.edit(|aws| _ = aws.add_node_group("prod", "web"));
    scene.declare_with("", &[]);
    let for_all =
        "grant --node-group all --port 22 --peer 203.0.113.7 --for 1h --reason INC-1 --yes";
    scene.nodegate.run(&for_all.split(' ').collect::<Vec<_>>()).success();

    assert_eq!(grant(&scene, "--end").exits(1).codes("held"), ["not_written"]);
    grant(&scene, "--end --allow-shared").success();
    assert_eq!(grant(&scene, "--end").exits(1).codes("errors"), ["no_match"]);
}

#[test]
fn one_whose_time_runs_out_before_its_write_is_an_error() {
    let (scene, group) = Scene::with_default();
    scene.declare(&[]);
    let slow = |_: &mut _, _: &_| std::thread::sleep(std::time::Duration::from_secs(2));
    scene.sim.inject(Fault::on("eks:ListClusters").nth(1).before(slow));
    let output = grant(&scene, "--for 1s").exits(1).says("ran out");
    assert_eq!(output.codes("errors"), ["not_written"]);
    assert!(!scene.sim.has(&group, SSH));
}

#[test]
fn one_that_matches_several_clusters_needs_the_cluster_flag_and_ends_in_all_of_them() {
    let (scene, group) = Scene::with_default();
    let staging = scene.aws(|aws| {
        aws.add_cluster_in("vpc-0b", "staging");
        aws.add_remote_access_node_group("staging", "batch");
        aws.add_remote_access_node_group("staging", "default")
    });
    scene.service("orders-db");
    scene.declare_with("clusters: [prod, staging]", &[]);
    let api_server = "--security-group cluster --port 443 --peer 10.0.0.1 --for 1h";
    for refused in [grant(&scene, "--for 1h"), run(&scene, api_server)] {
        let refused = refused.exits(1).says("matches 2 clusters: prod").says("--cluster");
        assert_eq!(refused.json()["changed"], false);
    }
    let fault =
        Fault::on("eks:DescribeCluster").mentioning("staging").error("AccessDeniedException");
    let fault = scene.sim.inject(fault);
    grant(&scene, "--for 1h").exits(1).says("may match another that could not be read");
    fault.lift();
    assert_eq!(scene.sim.writes().len(), 0);

    run(&scene, "--node-group batch --port 80 --peer 10.0.0.1 --for 1h --reason INC-10").success();
    let nodes = format!("--security-group orders-db --port 5432 --peer {group} --for 1h");
    run(&scene, &format!("{nodes} --reason INC-1")).success();
    grant(&scene, "--for 1h --cluster prod,staging --reason INC-1").success();
    assert!(scene.sim.has(&group, SSH) && scene.sim.has(&staging, SSH));
    assert_eq!(actions(&run(&scene, "--end --reason INC-1").success()), ["revoke"; 3]);
    assert_eq!(run(&scene, "--end --reason INC-1").exits(1).codes("errors"), ["no_match"]);
    assert_eq!(scene.nodegate.run_json(&["status"]).json()["grants"][0]["reason"], "INC-10");
}

#[test]
fn a_set_stands_for_all_its_members_and_a_misspelt_one_opens_nothing() {
    let (scene, group) = Scene::with_default();
    let list = scene.aws(|aws| aws.add_prefix_list("offices", 1, &["10.9.0.0/16"]));
    let sets = format!("sets: {{vpn: [10.60.0.0/24, $more], more: ['fd00::/8', {list}]}}");
    scene.declare_with(&sets, &[]);
    let flags = "--node-group default --port 80 --peer";
    run(&scene, &format!("{flags} $vnp --for 1h")).exits(1).says("did you mean `$vpn`?");
    run(&scene, &format!("{flags} vpn --for 1h")).exits(1).says("single quotes");
    assert_eq!(scene.sim.writes().len(), 0);
    run(&scene, &format!("{flags} $vpn,10.60.0.0/24 --for 1h")).success();
    for peer in ["10.60.0.0/24", "fd00::/8", &list] {
        assert!(scene.sim.has(&group, &format!("ingress tcp 80 {peer}")));
    }
    assert_eq!(actions(&run(&scene, &format!("{flags} $vpn --end")).success()), ["revoke"; 3]);
}

#[test]
fn an_outside_group_needs_consent_and_admits_only_the_cluster() {
    let (scene, nodes) = Scene::with_default();
    let (_, database) = scene.service("orders-db");
    let stranger = scene.aws(|aws| aws.add_group("stranger"));
    scene.declare(&[]);
    let open = |group: &str, peer: &str, more: &str| {
        run(
            &scene,
            &format!("--security-group {group} --port 5432 --peer {peer} --reason r {more}"),
        )
    };
    assert_eq!(open("orders-db", "10.0.0.0/8", "--for 1h").exits(1).codes("errors"), ["usage"]);
    assert_eq!(
        open("orders-db", &stranger, "--for 1h").exits(1).codes("held"),
        ["peer_unresolved"]
    );
    assert_eq!(open("stranger", &nodes, "--for 1h").exits(1).codes("held"), ["no_consent"]);
    assert_eq!(open("orders", &nodes, "--for 1h").exits(1).codes("held"), ["group_missing"]);
    assert_eq!(scene.sim.writes().len(), 0);

    open("orders-db", &nodes, "--for 1h").success();
    open("orders-db", &nodes, "--for 1m").success().says("will stay open when this grant ends");
    scene.assert_converged();
    run(&scene, &format!("--node-group all --port 5432 --peer {nodes} --end")).exits(1);
    open("orders-db", &nodes, "--end").success();
    open("orders-db", &nodes, "--for 1h").success();
    scene.edit(|aws| aws.group(&database).tags.clear());
    run(&scene, "--end --reason r").success();
    assert_eq!(scene.sim.rules(&database), [""; 0]);
}

#[test]
fn the_callers_name_does_not_stand_in_for_a_reason_that_a_policy_requires() {
    let (scene, _) = Scene::with_default();
    scene.declare_with("policies: {why: {require_description: true}}", &[]);
    let refused = grant(&scene, "--for 1h").exits(1).says("give `--reason`");
    assert_eq!(refused.codes("held"), ["policy_violation"]);
    grant(&scene, "--for 1h --reason INC-1").success();
}

#[test]
fn a_grant_on_a_declared_rule_is_found_by_its_reason_and_the_description_comes_back() {
    let (scene, group) = Scene::with_default();
    scene.declare(&[tcp("ssh", "default", 22, "203.0.113.7, description: admins")]);
    scene.once().success();
    grant(&scene, "--for 1h --reason INC-1").success();
    scene.assert_converged();
    assert_eq!(actions(&run(&scene, "--end --reason INC-1").success()), ["update"]);
    scene.once().success();
    assert_eq!(scene.aws(|aws| aws.rule(&group, SSH).description.clone()).unwrap(), "admins");
}

#[test]
fn ending_by_reason_says_when_a_grant_that_may_have_it_stays() {
    let (scene, group) = Scene::with_default();
    scene.nodegate.set_config(&config("other", "", &[]));
    grant(&scene, "--for 1h --reason theirs").success();
    scene.declare(&[]);
    run(&scene, "--end --reason theirs").exits(1).says("owner `other` has granted it");

    grant(&scene, "--for 2h --reason INC-1 --port 80").success();
    let ended = run(&scene, "--end --reason INC-1").exits(1).says("reason is unknown");
    assert_eq!(actions(&ended), ["revoke"]);
    assert_eq!(scene.nodegate.run_json(&["status"]).json()["grants"][1]["caller"], json!(null));

    scene.edit(|aws| _ = aws.rule(&group, SSH).tag("nodegate/other/grant/prod", "0"));
    run(&scene, "--end --reason INC-1").exits(1).says("reason is unknown");
    run(&scene, "--end --reason theirs").exits(1).says("reason is unknown");
    assert!(scene.sim.has(&group, SSH));
}

#[test]
fn a_description_that_no_grant_wrote_leaves_the_reason_unknown() {
    let (scene, group) = Scene::with_default();
    scene.declare(&[]);
    grant(&scene, "--for 1h --reason INC-1").success();
    grant(&scene, "--for 1h --reason INC-1 --port 80").success();
    scene.edit(|aws| aws.rule(&group, SSH).description = Some("edited".into()));
    let ended = run(&scene, "--end --reason INC-1").exits(1).says("names no caller");
    assert_eq!(actions(&ended), ["revoke"]);

    scene.edit(|aws| _ = aws.rule(&group, SSH).tag("nodegate/other/prod", "1"));
    assert_eq!(scene.nodegate.run_json(&["status"]).json()["grants"][0]["reason"], json!(null));
}

#[test]
fn ending_closes_a_grant_that_has_expired_and_is_still_open() {
    let (scene, group) = Scene::with_default();
    scene.declare(&[]);
    for flags in ["--reason INC-1", "--node-group default --port 22 --peer 203.0.113.7"] {
        grant(&scene, "--for 1h --reason INC-1").success();
        let_grants_lapse(&scene, &group);
        assert_eq!(actions(&run(&scene, &format!("--end {flags}")).success()), ["revoke"]);
        assert!(!scene.sim.has(&group, SSH));
    }
}

#[test]
fn ending_with_a_misspelt_name_ends_the_rest_and_is_an_error() {
    let (scene, nodes) = Scene::with_default();
    scene.declare(&[]);
    for (place, typo) in
        [("--node-group default", "wrokers"), ("--security-group cluster", "odrers")]
    {
        let flags = format!("{place} --port 80 --peer {nodes}");
        run(&scene, &format!("{flags} --for 1h")).success();
        let flag = place.split(' ').next().unwrap();
        let ended = run(&scene, &format!("{flags} {flag} {typo} --end")).exits(1).says(typo);
        assert_eq!(actions(&ended), ["revoke"]);
    }
}

#[test]
fn one_for_a_node_group_that_can_take_no_rule_now_is_an_error() {
    for status in ["CREATING", "DELETING"] {
        let scene = Scene::new();
        scene.edit(|aws| {
            let node_group = aws.add_node_group("prod", "default");
            node_group.remote_access = true;
            node_group.status(status);
        });
        scene.declare(&[]);
        grant(&scene, "--for 1h").exits(1);
        assert_eq!(scene.sim.writes().len(), 0, "{status}");
    }
}

#[test]
fn it_does_not_take_over_a_rule_that_a_guard_keeps_from_exclusive_mode() {
    const HTTPS: &str = "egress tcp 443 0.0.0.0/0";
    let (scene, group) = Scene::with_default();
    scene.edit(|aws| _ = aws.add_rule(&group, HTTPS));
    scene.declare_with("exclusive: {egress: true}", &[]);
    let flags = "--node-group default --type egress --port 443 --peer 0.0.0.0/0 --for 1h";
    assert_eq!(run(&scene, flags).success().codes("warnings"), ["no_effect"]);
    assert_eq!(scene.sim.writes().len(), 0);
}

#[test]
fn flags_that_describe_half_a_grant_are_refused() {
    let (scene, group) = Scene::with_default();
    scene.declare(&[]);
    grant(&scene, "--for 1h --reason r").success();
    for flags in [
        "--end",
        "--end --reason=",
        "--end --reason r --port 80",
        "--end --reason r --peer 10.0.0.1",
        "--end --reason r --node-group default",
        "--end --reason r --type egress",
        "--end --reason r --for 1h",
        "--reason r --for 1h",
        "--port 80 --peer 10.0.0.1 --for 1h",
        "--node-group all --security-group cluster --port 80 --peer 10.0.0.1 --for 1h",
    ] {
        assert_eq!(run(&scene, flags).exits(1).codes("errors"), ["usage"], "{flags}");
    }
    assert!(scene.sim.has(&group, SSH) && scene.sim.writes().len() == 1);
}

#[test]
fn ending_with_a_mistyped_port_or_peer_fails_although_the_others_match() {
    for typo in ["--peer 203.0.113.9", "--port 32"] {
        let (scene, group) = Scene::with_default();
        scene.declare(&[]);
        grant(&scene, "--peer 203.0.113.8 --port 23 --for 1h").success();
        let ended = grant(&scene, &format!("{typo} --end")).exits(1).says("no open grant has");
        assert_eq!(ended.codes("errors"), ["no_match"]);
        assert!(
            !scene.sim.has(&group, SSH) && scene.sim.has(&group, "ingress tcp 23 203.0.113.8/32")
        );
    }
}
