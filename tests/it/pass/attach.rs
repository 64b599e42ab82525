//! `attach: true`: a group for node groups that have none.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{OPEN_EGRESS, Scene, actions, config, rule, tcp};
use crate::harness::{Nodegate, wait_until};
use crate::sim::Fault;

const ATTACH: &str = "attach: true";
const POSTGRES: &str = "ingress tcp 5432 10.0.0.0/8";

fn postgres() -> Vec<String> {
    vec![tcp("postgres", "db", 5432, "10.0.0.0/8")]
}

/// `db` with two nodes and `web` with one, which carry only the cluster security group.
fn plain_cluster() -> (Scene, [String; 3]) {
    let scene = Scene::new();
    let nodes = scene.aws(|aws| {
        ["db", "db", "web"].map(|name| {
            aws.add_node_group("prod", name);
            aws.add_node("prod", name)
        })
    });
    scene.declare_with(ATTACH, &postgres());
    (scene, nodes)
}

/// The groups that nodegate made, by the name of their node group.
fn made(scene: &Scene) -> Vec<String> {
    let mut groups: Vec<_> = scene.aws(|aws| {
        aws.groups
            .values()
            .filter(|it| it.tags.contains_key("nodegate/attached"))
            .cloned()
            .collect()
    });
    groups.sort_by_key(|group| group.tags["nodegate/node-group"].clone());
    groups.into_iter().map(|group| group.id).collect()
}

fn carried(scene: &Scene, node: &str) -> BTreeSet<String> {
    scene.aws(|aws| aws.primary(node).groups.clone())
}

#[test]
fn a_rule_for_one_node_group_gives_its_nodes_that_rule_and_nobody_anything_else() {
    let (scene, [db1, db2, web]) = plain_cluster();
    let before = scene.sim.rules(&scene.shared);
    let steps = ["create_group", "authorize", "attach", "attach", "revoke"];
    let plan = scene.nodegate.run_json(&["plan"]).success();
    assert_eq!((actions(&plan), scene.sim.writes().len()), (steps.map(Into::into).to_vec(), 0));
    assert_eq!(scene.once().success().json()["summary"], plan.json()["summary"]);

    let [group] = &made(&scene)[..] else { panic!("not one group") };
    assert_eq!(scene.sim.rules(group), [POSTGRES]);
    let both = BTreeSet::from([scene.shared.clone(), group.clone()]);
    assert_eq!([carried(&scene, &db1), carried(&scene, &db2)], [both.clone(), both.clone()]);
    assert_eq!((carried(&scene, &web).len(), scene.sim.rules(&scene.shared)), (1, before));
    scene.assert_converged();

    let late = scene.aws(|aws| aws.add_node("prod", "db"));
    assert_eq!(actions(&scene.apply(&[]).success()), ["attach"]);
    assert_eq!(carried(&scene, &late), both);
}

#[test]
fn rules_for_all_stay_on_the_shared_group_and_a_peer_gets_a_group_too() {
    let (scene, [.., web_node]) = plain_cluster();
    scene.declare_with(
        ATTACH,
        &[
            rule("postgres", "db", "ingress tcp 5432", "source_node_group: web"),
            tcp("ssh", "all", 22, "10.0.0.0/8"),
        ],
    );
    let plan = scene.nodegate.run_json(&["plan"]).success();
    assert_eq!(scene.once().success().json()["summary"], plan.json()["summary"]);
    let [db, web] = &made(&scene)[..] else { panic!("not two groups") };
    assert_eq!(
        (scene.sim.rules(db), scene.sim.rules(web).len()),
        (vec![format!("ingress tcp 5432 {web}")], 0)
    );
    assert!(carried(&scene, &web_node).contains(web));
    assert_eq!(scene.ours(&scene.shared), ["ingress tcp 22 10.0.0.0/8"]);
    scene.assert_converged();
    // Another owner, who has no use for either group, leaves both.
    let other = Nodegate::new(&scene.sim).config(&config("data", ATTACH, &[]));
    assert_eq!(other.run_json(&["--once"]).success().json()["changed"], false);
}

#[test]
fn a_node_that_ends_or_gains_a_group_at_the_last_moment_is_no_error_and_loses_nothing() {
    let (scene, [ending, changing, _]) = plain_cluster();
    let extra = scene.aws(|aws| aws.add_group("extra"));
    let (node, group) = (changing.clone(), extra.clone());
    scene.sim.inject(Fault::on("ec2:DescribeNetworkInterfaces").nth(1).before(move |world, _| {
        world.home().primary(&node).groups.insert(group.clone());
    }));
    let interface = scene.aws(|aws| aws.primary(&ending).id.clone());
    let modify = Fault::on("ec2:ModifyNetworkInterfaceAttribute").mentioning(&interface);
    let ended = scene.sim.inject(modify.before(move |world, _| world.home().end_node(&ending)));
    scene.once().success();
    assert_eq!(ended.hits(), 1);
    assert_eq!(
        carried(&scene, &changing),
        BTreeSet::from([scene.shared.clone(), extra, made(&scene).remove(0)])
    );
}

#[test]
fn a_full_interface_is_held_and_the_rule_leaves_the_shared_group_only_when_all_carry_the_new() {
    let (scene, [full, roomy, _]) = plain_cluster();
    scene.declare(&[rule(
        "postgres",
        "db",
        "ingress tcp 5432",
        "cidr_blocks: 10.0.0.0/8, allow_shared: true",
    )]);
    scene.apply(&[]).success();
    let extras: Vec<_> =
        scene.aws(|aws| (0..4).map(|n| aws.add_group(&format!("extra-{n}"))).collect());
    scene.edit(|aws| aws.primary(&full).groups.extend(extras.clone()));

    scene.declare_with(ATTACH, &postgres());
    assert_eq!(scene.nodegate.run_json(&["plan"]).codes("warnings"), ["quota"]);
    assert_eq!(scene.once().exits(1).codes("held"), ["replacement_missing", "interface_full"]);
    assert_eq!((carried(&scene, &roomy).len(), scene.ours(&scene.shared).len()), (2, 1));
    scene.edit(|aws| _ = aws.primary(&full).groups.remove(&extras[0]));
    assert_eq!(actions(&scene.apply(&[]).success()), ["attach", "revoke"]);
}

#[test]
fn a_crash_or_lost_reply_at_any_write_leaves_one_group_never_attached_with_open_egress() {
    for (nth, crash) in (1..=5).flat_map(|nth| [(nth, true), (nth, false)]) {
        let (scene, [db1, db2, _]) = plain_cluster();
        let exposed = Arc::new(AtomicBool::new(false));
        let seen = exposed.clone();
        let fault = Fault::on_writes().nth(nth);
        let fault = scene.sim.inject(if crash { fault.hang_after() } else { fault.lose_reply() });
        scene.sim.inject(Fault::on("ec2:ModifyNetworkInterfaceAttribute").before(
            move |world, _| {
                let mut made = world
                    .home()
                    .groups
                    .values()
                    .filter(|it| it.tags.contains_key("nodegate/attached"));
                seen.fetch_or(
                    made.any(|it| it.rules.iter().any(|rule| rule.permission.egress)),
                    Ordering::SeqCst,
                );
            },
        ));
        let first = scene.nodegate.spawn(&["--once"]);
        wait_until("the write", || fault.hits() > 0);
        if crash {
            first.signal("KILL");
        }
        assert_eq!(first.wait().code, (!crash).then_some(0));
        fault.lift();
        scene.once().success();

        let [group] = &made(&scene)[..] else { panic!("not one group") };
        assert_eq!(scene.sim.rules(group), [POSTGRES]);
        assert!(carried(&scene, &db1).contains(group) && carried(&scene, &db2).contains(group));
        assert!(!exposed.load(Ordering::SeqCst));
    }
}

#[test]
fn a_group_whose_default_egress_cannot_be_removed_goes_on_no_node() {
    let (scene, [db, ..]) = plain_cluster();
    scene.sim.inject(Fault::on("ec2:RevokeSecurityGroupEgress").error("UnauthorizedOperation"));
    assert_eq!(scene.once().exits(1).codes("errors"), ["access_denied"]);
    assert!(scene.sim.has(&made(&scene)[0], OPEN_EGRESS));
    assert_eq!(carried(&scene, &db).len(), 1);
}

#[test]
fn two_owners_at_once_share_one_group_which_goes_with_the_last_of_their_rules() {
    let (scene, _) = plain_cluster();
    let data = Nodegate::new(&scene.sim).config(&config(
        "data",
        ATTACH,
        &[tcp("metrics", "db", 9100, "10.0.0.0/8")],
    ));
    let gate = scene.sim.inject(Fault::on("ec2:CreateSecurityGroup").hang());
    let both = [scene.nodegate.spawn(&["--once"]), data.spawn(&["--once"])];
    wait_until("both create the group", || gate.hits() >= 2);
    gate.lift();
    for owner in both {
        owner.wait().success();
    }
    let [group] = &made(&scene)[..] else { panic!("not one group") };
    assert_eq!(scene.sim.rules(group).len(), 2);

    scene.declare_with(ATTACH, &[]);
    assert_eq!(actions(&scene.apply(&[]).success()), ["revoke"]);
    data.run(&["release", "--yes"]).success();
    assert_eq!(made(&scene).len(), 0);
}

#[test]
fn nothing_is_left_after_the_rule_the_node_groups_the_cluster_or_release_goes() {
    let endings: [fn(&Scene) -> &[&str]; 4] = [
        |scene| {
            scene.declare_with(ATTACH, &[]);
            &["--once"]
        },
        |scene| {
            scene.aws(|aws| aws.delete_node_group("prod", "db")).unwrap();
            &["--once"]
        },
        |scene| {
            scene.edit(|aws| {
                for name in ["db", "web"] {
                    aws.delete_node_group("prod", name).unwrap();
                }
                aws.clusters.clear();
            });
            &["--once"]
        },
        |_| &["release", "--yes"],
    ];
    for end in endings {
        let (scene, [db, ..]) = plain_cluster();
        scene.declare_with(
            "attach: true\nclusters: [pro*]",
            &[rule("postgres", "d*", "ingress tcp 5432", "source_node_group: w*")],
        );
        scene.once().success();
        let leaked = scene.aws(|aws| {
            let leaked = aws.add_pod_interface(&db);
            aws.interface(&leaked).instance = None;
            leaked
        });
        scene.nodegate.run(end(&scene)).success();
        assert_eq!(made(&scene).len(), 0);
        assert_eq!(
            scene.aws(|aws| aws.interface(&leaked).groups.clone()),
            BTreeSet::from([scene.shared.clone()])
        );
    }
}

#[test]
fn a_group_that_cannot_be_deleted_yet_is_held_and_goes_on_a_later_pass() {
    let (scene, _) = plain_cluster();
    scene.once().success();
    scene.declare_with(ATTACH, &[]);
    let lingering =
        scene.sim.inject(Fault::on("ec2:DeleteSecurityGroup").error("DependencyViolation"));
    assert_eq!(scene.once().exits(1).codes("held"), ["group_in_use"]);
    lingering.lift();
    assert_eq!(actions(&scene.apply(&[]).success()), ["delete_group"]);
}

#[test]
fn a_wrongly_short_list_of_node_groups_takes_no_group_off_running_nodes() {
    let (scene, [db, ..]) = plain_cluster();
    scene.declare_with(ATTACH, &[tcp("postgres", "d*", 5432, "10.0.0.0/8")]);
    scene.once().success();
    scene.sim.inject(Fault::on("eks:ListNodegroups").without("db"));
    scene.assert_converged();
    assert_eq!(carried(&scene, &db).len(), 2);
}

#[test]
fn switched_off_it_changes_no_instance_and_reports_what_is_left() {
    let (scene, [db, ..]) = plain_cluster();
    scene.once().success();
    scene.declare(&postgres());
    let pass = scene.apply(&[]).exits(1);
    assert_eq!(pass.codes("warnings"), ["attached_group_left"]);
    assert_eq!((scene.sim.writes().len(), carried(&scene, &db).len()), (0, 2));
}

#[test]
fn a_group_with_copied_tags_is_never_detached_or_deleted() {
    let (scene, [db, ..]) = plain_cluster();
    scene.edit(|aws| {
        let group = aws.add_group("by-hand");
        aws.group(&group)
            .tag("nodegate/attached", "1")
            .tag("nodegate/cluster", "prod")
            .tag("nodegate/node-group", "db");
        aws.primary(&db).groups.insert(group);
    });
    scene.declare_with(ATTACH, &[]);
    scene.assert_converged();
}

#[test]
fn no_second_group_goes_on_nodes_where_it_would_break_the_load_balancer_controllers() {
    let scene = Scene::new();
    scene.edit(|aws| {
        let base = aws.add_group("company-base");
        aws.add_template_node_group("prod", "db", &[&base]);
        aws.add_node_group("prod", "web");
    });
    // Nor does the other end of its rules get one, which would stay empty.
    for (holder, peer) in [("db", "web"), ("web", "db")] {
        let peer = format!("source_node_group: {peer}");
        scene.declare_with(ATTACH, &[rule("postgres", holder, "ingress tcp 5432", &peer)]);
        assert_eq!(scene.apply(&[]).exits(1).says("load balancer").codes("held"), ["no_group"]);
        assert_eq!(made(&scene).len(), 0);
    }
}

#[test]
fn no_group_is_made_for_a_rule_that_is_held_as_another_owner_would_delete_it() {
    let (scene, _) = plain_cluster();
    let unresolved = rule("postgres", "db", "ingress tcp 5432", "source_security_group_name: none");
    scene.declare_with(ATTACH, &[unresolved]);
    assert_eq!(scene.apply(&[]).exits(1).codes("held"), ["peer_unresolved"]);
    scene.declare_with(
        "attach: true\npolicies: {no: {ports: 5432, node_group: db, deny: true}}",
        &postgres(),
    );
    assert_eq!(scene.apply(&[]).exits(1).codes("held"), ["policy_violation"]);
    assert_eq!(made(&scene).len(), 0);
}

#[test]
fn someones_open_egress_on_a_group_in_use_outlasts_a_failed_listing_of_nodes() {
    let (scene, _) = plain_cluster();
    scene.once().success();
    let group = made(&scene).remove(0);
    scene.edit(|aws| _ = aws.add_rule(&group, OPEN_EGRESS));
    scene.sim.inject(Fault::on("ec2:DescribeInstances").error("UnauthorizedOperation"));
    assert_eq!(scene.once().exits(1).codes("errors"), ["access_denied"]);
    assert!(scene.sim.has(&group, OPEN_EGRESS));
}

#[test]
fn a_node_that_is_listed_and_never_takes_the_group_is_reported() {
    let (scene, _) = plain_cluster();
    scene
        .sim
        .inject(Fault::on("ec2:ModifyNetworkInterfaceAttribute").error("IncorrectInstanceState"));
    assert_eq!(scene.once().success().codes("warnings"), ["not_written"]);
}

#[test]
fn leaving_with_the_rules_kept_warns_that_new_nodes_will_lack_the_group() {
    let (scene, [db, ..]) = plain_cluster();
    scene.once().success();
    for flag in ["--dry-run", "--yes"] {
        let left = scene.nodegate.run_json(&["release", "--keep-rules", flag]).success();
        assert_eq!(
            left.says("new nodes will not get it").codes("warnings"),
            ["attached_group_left"]
        );
    }
    assert!(carried(&scene, &db).contains(&made(&scene)[0]));
}
