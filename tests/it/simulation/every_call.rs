//! Each call in turn fails, or hangs for good. On the virtual clock, an expired grant must still close
//! within seconds, unless that call is the read or the revoke of the grant itself.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;

use futures::{FutureExt, stream};
use nodegate::observe::Cache;
use nodegate::reconcile::Context;
use serde_json::json;

use super::declared::Declared;
use super::events::{PREFIX_LIST, World};
use super::history::Run;
use super::job::Job;
use super::stage::{Break, Stage};
use super::{daemon, time};

const GRANT: &str = "ingress tcp 10250 10.9.0.0/16";
const READ: &str = "ec2:DescribeSecurityGroupRules";
const REVOKE: &str = "ec2:RevokeSecurityGroupIngress";
/// In milliseconds, as are all times here.
const GIVE_UP: u64 = 60_000;

struct Outcome {
    /// `None` if the grant stayed open.
    late_by: Option<u64>,
    calls: Vec<&'static str>,
}

/// The pass has work of every kind: it adds, claims, describes, attaches, and removes through the guards.
fn play(is_daemon: bool, expires_at: u64, broken: Option<(usize, Break)>) -> Outcome {
    let mut aws = World::default().build();
    let group = aws.add_own_group_node_group("prod", "default");
    let other = aws.add_remote_access_node_group("prod", "web-a");
    aws.add_node_group("prod", "db");
    aws.add_node_group("staging", "default");
    for name in ["default", "web-a", "db"] {
        aws.add_node("prod", name);
    }
    let claim = "nodegate/alpha/prod";
    aws.add_rule(&other, &format!("egress tcp 443 {PREFIX_LIST}")).tag(claim, "1");
    aws.add_rule(&other, "ingress tcp 80 10.0.0.0/8").tag(claim, "1").describe("old");
    aws.add_rule(&other, "ingress tcp 81 10.0.0.0/8").tag("nodegate/beta/prod", "1");
    aws.add_rule(&other, "ingress tcp 82 10.0.0.0/8")
        .tag(claim, "1")
        .tag("nodegate/beta/prod", "1");
    let until = format!("grant:{}", time(expires_at));
    aws.add_rule(&group, GRANT).tag("nodegate/alpha/grant/prod", &until);

    let rule = |node_group: &str, port: u16| {
        let traffic = format!("ingress tcp {port}");
        json!({"node_group": node_group, "traffic": traffic, "peers": ["10.0.0.0/8"]})
    };
    let rules = json!({"a": rule("web-a", 80), "b": rule("web-a", 81), "c": rule("db", 5432)});
    let declared = Declared {
        owner: "alpha".into(),
        settings: serde_json::from_value(json!({"attach": true, "with_staging": true})).unwrap(),
        rules: serde_json::from_value(rules).unwrap(),
        ..Declared::default()
    };
    let stage = Rc::new(RefCell::new(Stage::new(aws, false)));
    stage.borrow_mut().broken = broken;
    let run = Run { daemon_turns: is_daemon.then_some(usize::MAX), ..Run::default() };
    let job = Job::new(Rc::clone(&stage), &declared, &run, &Rc::default()).unwrap();
    let mut work: Pin<Box<dyn Future<Output = ()>>> = if is_daemon {
        Box::pin(daemon::run(job, Rc::default(), stream::pending()))
    } else {
        Box::pin(async move {
            let (cache, memory) = (&Cache::default(), &Arc::default());
            job.pass(Context { cache, memory, follower: &() }).map(drop).await;
        })
    };

    let is_closed = |stage: &Stage| !stage.aws.now().rules(&group).contains(&GRANT.into());
    let is_over = |stage: &Stage| stage.clock >= GIVE_UP || (is_daemon && is_closed(stage));
    let mut late_by = None;
    Stage::run_in_order_of_time(&stage, work.as_mut(), |stage| {
        if is_closed(stage) {
            late_by.get_or_insert(stage.clock - expires_at);
        }
        is_over(stage)
    });
    let stage = stage.borrow();
    assert_eq!(stage.violation, None);
    Outcome { late_by, calls: stage.calls.clone() }
}

/// The calls that, when broken, leave the grant open for longer than `limit`.
fn culprits(is_daemon: bool, expires_at: u64, how: Break, limit: u64) -> Vec<&'static str> {
    let healthy = play(is_daemon, expires_at, None);
    assert!(healthy.late_by.is_some_and(|it| it <= 500), "{:?}", healthy.late_by);
    let delays = |nth: &usize| {
        play(is_daemon, expires_at, Some((*nth, how))).late_by.is_none_or(|it| it > limit)
    };
    (0..healthy.calls.len()).filter(delays).map(|nth| healthy.calls[nth]).collect()
}

#[test]
fn the_pass_under_test_makes_every_call_that_a_pass_with_attached_groups_needs() {
    let made: BTreeSet<_> = play(false, 0, None).calls.into_iter().collect();
    let expected = [
        "ec2:AuthorizeSecurityGroupIngress",
        "ec2:CreateSecurityGroup",
        "ec2:CreateTags",
        "ec2:DescribeInstances",
        "ec2:DescribeLaunchTemplateVersions",
        "ec2:DescribeManagedPrefixLists",
        "ec2:DescribeNetworkInterfaces",
        READ,
        "ec2:DescribeSecurityGroups",
        "ec2:GetManagedPrefixListEntries",
        "ec2:ModifyNetworkInterfaceAttribute",
        "ec2:RevokeSecurityGroupEgress",
        REVOKE,
        "ec2:UpdateSecurityGroupRuleDescriptionsIngress",
        "eks:DescribeCluster",
        "eks:DescribeNodegroup",
        "eks:ListClusters",
        "eks:ListNodegroups",
    ];
    assert_eq!(Vec::from_iter(made), expected);
}

#[test]
fn once_closes_an_expired_grant_in_three_seconds_whatever_call_breaks_but_the_first_listing_of_rules()
 {
    for how in [Break::Fail, Break::Hang] {
        assert_eq!(culprits(false, 0, how, 3000), [READ], "{how:?}");
    }
}

#[test]
fn the_daemon_closes_a_grant_within_seconds_whatever_call_breaks() {
    // One that has expired before the daemon starts, and one that it has known for a while.
    for expires_at in [0, 40_000] {
        assert_eq!(culprits(true, expires_at, Break::Fail, 4000), [""; 0], "{expires_at}");
        let hanging = culprits(true, expires_at, Break::Hang, 1000);
        assert!(hanging.iter().all(|call| [READ, REVOKE].contains(call)), "{hanging:?}");
        assert!(hanging.len() <= 3, "it has only two reads and a revoke: {hanging:?}");
    }
}
