//! Exit codes, flags and streams.

use std::process::Stdio;

use super::{Scene, many};
use crate::harness::Nodegate;
use crate::sim::{Fault, USER_DATA};

#[test]
fn exit_code_two_means_changes_and_nothing_else_wrong() {
    let (scene, _) = Scene::with_default();
    let detailed = || scene.nodegate.run(&["plan", "--detailed-exitcode"]);
    scene.declare(&many(1));
    scene.nodegate.run(&["plan"]).success();
    detailed().exits(2);
    scene.nodegate.run(&["--once", "--dry-run"]).success().says("Plan: 1 to add");
    assert_eq!(scene.sim.writes().len(), 0);
    scene.once().success();
    detailed().success();
    scene.declare_with("clusters: [prod, absent]", &many(2));
    detailed().exits(1);
}

#[test]
fn a_mistake_or_a_flag_that_would_be_ignored_exits_one_and_still_prints_json() {
    let nodegate = Nodegate::offline().config("owner: a\nclusters: [a]\nrules: {}");
    let mistakes: [&[&str]; 10] = [
        &["-c", "a.yaml", "plan", "--config=b.yaml"],
        &["--cluster", "a", "release", "--yes", "--cluster", "b"],
        &["plan", "--bogus"],
        &["--force"],
        &["--wait", "1m"],
        &["--once", "--wait", "soon"],
        &["--once", "--approve", "yes"],
        &["--once", "--listen", "127.0.0.1:0"],
        &["--dry-run", "release", "--yes"],
        &["--once", "plan"],
    ];
    for args in mistakes {
        assert_eq!(nodegate.run_json(args).exits(1).codes("errors"), ["usage"], "{args:?}");
    }
    nodegate.run(&["apply"]).exits(1).says("`nodegate --once` applies");
    assert!(!nodegate.run(&["plan", "--once"]).exits(1).stderr.contains("--force"));
    nodegate.run(&["--once", "--output", "markdown"]).exits(1).says("only `plan`");
    nodegate.run(&["--cluster", "a", "validate", "-c", "nodegate.yaml"]).success();
    let nodegate = nodegate.env("NODEGATE_OUTPUT", "markdown");
    nodegate.run(&["validate"]).success();
    nodegate.run(&["--version"]).success().says(env!("CARGO_PKG_VERSION"));
}

#[test]
fn a_bad_configuration_calls_nothing_and_still_prints_one_object() {
    let nodegate = Nodegate::offline().config("owner: a\nclusters: [a]\n");
    for args in [["--output", "json", "plan"], ["--once", "--output", "json"]] {
        let failed = nodegate.run(&args).exits(1);
        assert_eq!(
            (failed.codes("errors"), failed.json()["changed"].as_bool()),
            (vec!["config_invalid".into()], Some(false))
        );
    }
}

#[test]
fn narrowing_to_a_cluster_reads_and_writes_no_other() {
    let (scene, group) = Scene::with_default();
    scene.aws(|aws| {
        (aws.add_cluster("staging"), aws.add_remote_access_node_group("staging", "default"))
    });
    scene.declare_with("clusters: [prod, staging]", &many(1));
    scene.apply(&["--cluster", "prod"]).success();
    assert!(
        scene.sim.writes().iter().all(|call| call.mentions(&group))
            && scene.ours(&group).len() == 1
    );
    assert!(!scene.sim.calls().iter().any(|call| call.mentions("staging")));
    scene.apply(&["--cluster", "stagign"]).exits(1).says("did you mean `staging`?");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (scene, _) = Scene::with_default();
    scene.declare(&many(1));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output =
        scene.nodegate.command(&["plan"]).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn each_write_is_one_log_event_and_no_level_shows_secrets() {
    let scene = Scene::new();
    let group = scene.aws(|aws| aws.add_own_group_node_group("prod", "db"));
    let nodegate = Nodegate::new(&scene.sim).env("RUST_LOG", "trace").config(&super::config(
        "platform",
        "",
        &many(2),
    ));
    let log = nodegate.run(&["--once", "--log-format", "json"]).success().stderr;
    let events = log.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let writes: Vec<_> = events.filter(|event| event["action"] == "authorize").collect();
    assert_eq!(
        (writes.len(), &writes[0]["rules"], &writes[0]["security_group_id"]),
        (2, &"r1000".into(), &group.into())
    );
    let key = scene.sim.env().into_iter().find(|(name, _)| *name == "AWS_ACCESS_KEY_ID").unwrap().1;
    assert!(!log.contains(USER_DATA) && !log.contains(&key));
}

#[test]
fn text_from_aws_cannot_start_a_line_or_move_the_cursor() {
    let (scene, _) = Scene::with_default();
    scene.sim.inject(
        Fault::on("eks:DescribeCluster")
            .error_saying("AccessDeniedException", "no\nNo changes.\u{1b}[2J\u{9b}2J"),
    );
    scene.declare(&many(1));
    for format in ["text", "json"] {
        let nodegate = Nodegate::new(&scene.sim).env("CLICOLOR_FORCE", "1").config(&super::config(
            "a",
            "",
            &[],
        ));
        let stdout = nodegate.run(&["plan", "--output", format]).exits(1).says("2J").stdout;
        assert!(
            !stdout.contains("\u{1b}[2J")
                && !stdout.contains('\u{9b}')
                && !stdout.contains("\nNo changes.\\"),
            "{stdout}"
        );
    }
}

#[test]
fn a_command_that_cannot_be_narrowed_refuses_the_flag_that_would() {
    let nodegate = Nodegate::offline().config("{owner: a, clusters: [prod, test], rules: {}}");
    for line in [["iam-policy", "--cluster", "prod"], ["--account", "111111111111", "rbac"]] {
        nodegate.run(&line).exits(1).says("has no effect on");
    }
}
