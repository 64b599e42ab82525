//! What the policy's conditions keep a stolen role, or a faulty nodegate, from doing.

use std::time::Instant;

use serde_json::Value;

use super::evaluate::{allowing, checks, grants};
use super::policy;
use crate::harness::Nodegate;
use crate::sim::{ACCOUNT, Call, Outcome, REGION, VPC, World};

const RULES: &str = "owner: platform
rules: {ssh: {node_group: all, type: ingress, protocol: tcp, ports: 22, cidr_blocks: 10.0.0.0/8}}
";

/// `request` is an EC2 operation and its parameters: `DeleteSecurityGroup GroupId=sg-1`.
fn allows(policy: &Value, world: &mut World, region: &str, request: &str) -> bool {
    let mut words = request.split(' ');
    let call = Call {
        host: String::new(),
        key: String::new(),
        account: ACCOUNT.into(),
        region: region.into(),
        action: format!("ec2:{}", words.next().unwrap()),
        params: words
            .map(|it| it.split_once('=').unwrap())
            .map(|(k, v)| (k.into(), v.into()))
            .collect(),
        agent: String::new(),
        outcome: Outcome::Pending,
        at: Instant::now(),
    };
    checks(world, &call).iter().all(|check| !allowing(policy, check).is_empty())
}

#[test]
fn conditions_deny_the_same_calls_on_what_is_not_nodegates() {
    let config = format!("{RULES}clusters: prod\nregions: {REGION}\nattach: true");
    let policy = policy(&config, &["--keep-rules"]);
    let mut world = World::default();
    let aws = world.home();
    let [ours, theirs] = ["prod", "other"].map(|name| aws.add_cluster(name));
    let [our_node, their_node] = ["prod", "other"].map(|cluster| {
        aws.add_node_group(cluster, "default");
        let node = aws.add_node(cluster, "default");
        aws.primary(&node).id.clone()
    });
    let [database, made] = ["database", "made"].map(|name| aws.add_group(name));
    aws.group(&made).tag("nodegate/attached", "1");

    let (claim, foreign) = ("Tag.1.Key=nodegate/platform/prod", "Tag.1.Key=nodegate/security/prod");
    let add = |group, tag| {
        format!("AuthorizeSecurityGroupIngress GroupId={group} TagSpecification.1.{tag}")
    };
    let tag = |operation, id, tag| format!("{operation} ResourceId.1={id} {tag}");
    let create = |tag| {
        let tags = "TagSpecification.1.Tag.1";
        format!("CreateSecurityGroup VpcId={VPC} {tags}.Key={tag} {tags}.Value=1")
    };
    let delete = |group| format!("DeleteSecurityGroup GroupId={group}");
    let attach = |to| {
        format!("ModifyNetworkInterfaceAttribute NetworkInterfaceId={to} SecurityGroupId.1={made}")
    };
    for (allowed, denied) in [
        (add(&ours, claim), add(&database, claim)),
        (add(&ours, claim), add(&theirs, claim)),
        (add(&ours, claim), add(&ours, foreign)),
        (add(&ours, claim), add(&ours, "No=tags")),
        (add(&ours, claim), add(&ours, claim).replace("Ingress", "Egress")),
        (tag("CreateTags", "sgr-1", claim), tag("CreateTags", "sgr-1", foreign)),
        (tag("DeleteTags", "sgr-1", claim), tag("DeleteTags", "sgr-1", "No=tags")),
        (create("nodegate/attached"), create("nodegate/cluster")),
        (create("nodegate/attached"), tag("CreateTags", &database, "Tag.1.Key=nodegate/attached")),
        (delete(&made), delete(&database)),
        (attach(&our_node), attach(&their_node)),
    ] {
        assert!(allows(&policy, &mut world, REGION, &allowed), "{allowed}");
        assert!(!allows(&policy, &mut world, REGION, &denied), "{denied}");
    }
    assert!(!allows(&policy, &mut world, "eu-west-1", "DescribeSecurityGroups"));
}

#[test]
fn a_self_managed_node_can_get_its_group_before_it_has_joined() {
    let mut world = World::default();
    let aws = world.home();
    let [ours, theirs] = ["prod", "other"].map(|cluster| {
        let group = aws.add_cluster(cluster);
        let node = aws.add_self_managed_node(cluster, "vms", &[&group]);
        aws.instances.get_mut(&node).unwrap().tags.remove("aws:eks:cluster-name");
        let interface = &aws.primary(&node).id;
        format!("ModifyNetworkInterfaceAttribute NetworkInterfaceId={interface} SecurityGroupId.1={group}")
    });
    let config =
        |clusters| format!("{RULES}clusters: {clusters}\nattach: true\ndiscovery: {{nodes: all}}");

    let by_name = policy(&config("prod"), &[]);
    assert!(allows(&by_name, &mut world, REGION, &ours));
    assert!(!allows(&by_name, &mut world, REGION, &theirs));

    let by_glob = Nodegate::offline().config(&config("pro*")).run(&["iam-policy"]);
    let by_glob = by_glob.says("and changing the groups of any instance").json();
    assert!(allows(&by_glob, &mut world, REGION, &ours));
}

#[test]
fn what_a_configuration_does_not_use_is_left_out() {
    let actions = |config: &str, flags| {
        let grants = grants(&policy(&format!("clusters: prod\n{config}"), flags));
        grants.into_iter().map(|(_, action, _)| action).collect::<Vec<_>>().join(" ")
    };
    let plain = actions(RULES, &[]);
    for unused in ["DeleteTags", "AuthorizeSecurityGroupEgress", "Attribute", "sts:", "organiz"] {
        assert!(!plain.contains(unused), "{unused} in {plain}");
    }
    let none = actions("owner: platform\nrules: {}", &[]);
    assert!(
        none.contains("Revoke") && !none.contains("Authorize") && !none.contains("Descriptions")
    );
    let hub = format!("{RULES}accounts: {{role: nodegate, ids: '222222222222'}}");
    assert_eq!(actions(&hub, &["--for", "hub"]), "sts:AssumeRole sts:TagSession");
}

#[test]
fn it_says_when_the_policy_cannot_be_limited_to_tagged_groups() {
    let many: Vec<_> = (0..15).map(|n| format!("production-{n}")).collect();
    let run = |clusters: &str| {
        let config = format!("{RULES}clusters: [{clusters}]");
        Nodegate::offline().config(&config).run(&["iam-policy"]).success()
    };
    assert_eq!(run("prod, staging").stderr, "");
    run("prod-*").says("because `clusters` has a glob");
    let long = run(&many.join(", ")).says("because it would be too long for IAM");
    assert!(long.json().to_string().len() <= 6144);
}

#[test]
fn a_hub_needs_accounts() {
    let nodegate = Nodegate::offline().config(&format!("{RULES}clusters: prod"));
    nodegate.run(&["iam-policy", "--for", "hub"]).exits(1).says("there is no hub");
}
