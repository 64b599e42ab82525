//! The plan as people read it.

use super::{Scene, config, many, rule, tcp};
use crate::harness::Nodegate;

#[test]
fn a_plan_is_an_aligned_diff_that_names_the_rule_behind_each_line() {
    let (scene, _) = Scene::with_default();
    scene.edit(|aws| _ = aws.add_node_group("prod", "plain"));
    let web = |text: &str| {
        rule("web", "default", "ingress tcp 8000-8099", &format!("self: true, description: {text}"))
    };
    scene.declare(&[tcp("ssh", "all", 22, "10.1.0.0/16"), web("old")]);
    scene.once().success();
    let ping = rule(
        "ping",
        "default",
        "egress icmp",
        &format!(
            "from_port: 8, to_port: -1, cidr_blocks: 0.0.0.0/0, description: {}",
            "long ".repeat(20)
        ),
    );
    scene.declare(&[
        tcp("ssh", "all", 22, "10.60.192.0/28"),
        web("new"),
        ping,
        tcp("db", "plain", 5432, "10.0.0.0/8"),
    ]);
    insta::assert_snapshot!(scene.nodegate.run(&["plan"]).exits(1).stdout);
}

#[test]
fn the_same_change_to_a_hundred_node_groups_is_shown_once() {
    let (scene, _) = Scene::with_default();
    scene.edit(|aws| {
        for cluster in ["prod", "staging"] {
            if cluster != "prod" {
                aws.add_cluster(cluster);
            }
            for n in 1..100 {
                aws.add_remote_access_node_group(cluster, &format!("pool-{n:02}"));
            }
        }
    });
    let rules = [
        many(3),
        vec![
            rule("peers", "all", "ingress all", "self: true"),
            tcp("db", "default", 5432, "10.0.0.0/8"),
        ],
    ];
    scene.declare_with("clusters: [prod, staging]", &rules.concat());
    insta::assert_snapshot!(scene.nodegate.run(&["plan"]).success().stdout);
}

#[test]
fn a_hold_says_what_why_and_how_to_go_ahead() {
    let (scene, _) = Scene::with_default();
    scene.declare(&many(3));
    scene.once().success();
    scene.declare_with("limits: {max_revokes: 2}", &[]);
    insta::assert_snapshot!(scene.nodegate.run(&["--once"]).exits(1).stdout);
}

#[test]
fn making_and_attaching_a_group_shows_beforehand() {
    let scene = Scene::new();
    scene.edit(|aws| {
        for name in ["db", "db", "db", "web"] {
            aws.add_node_group("prod", name);
            aws.add_node("prod", name);
        }
    });
    scene.declare_with(
        "attach: true",
        &[rule("postgres", "db", "ingress tcp 5432", "source_node_group: web")],
    );
    insta::assert_snapshot!(scene.nodegate.run(&["plan"]).success().stdout);
}

#[test]
fn colour_comes_only_where_it_is_wanted() {
    let (scene, _) = Scene::with_default();
    let coloured = |env: &[&str]| {
        let nodegate = Nodegate::new(&scene.sim).config(&config("a", "", &many(1)));
        env.iter()
            .fold(nodegate, |it, name| it.env(name, "1"))
            .run(&["plan"])
            .stdout
            .contains("\u{1b}[32m+")
    };
    assert_eq!(
        [coloured(&[]), coloured(&["CLICOLOR_FORCE"]), coloured(&["CLICOLOR_FORCE", "NO_COLOR"])],
        [false, true, false]
    );
}
