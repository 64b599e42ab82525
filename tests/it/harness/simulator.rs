//! The simulator against the real SDK, without nodegate: other tests are only as strict as it is.

use std::collections::BTreeSet;

use aws_sdk_ec2::config::retry::RetryConfig;
use aws_sdk_ec2::config::{Credentials, Region};
use aws_sdk_ec2::error::ProvideErrorMetadata;
use aws_sdk_ec2::types::{Filter, IpPermission, IpRange, UserIdGroupPair};

use crate::sim::{ACCOUNT, Fault, Outcome, REGION, ROOT, Sim, Trust, VPC};

/// A client that reads nothing from the environment, and does not retry.
macro_rules! client {
    ($service:ident, $sim:expr) => {
        $service::Client::from_conf(
            $service::Config::builder()
                .behavior_version_latest()
                .endpoint_url($sim.endpoint())
                .region(Region::new(REGION))
                .credentials_provider(Credentials::new("dummy", "dummy", None, None, "test"))
                .retry_config(RetryConfig::disabled())
                .build(),
        )
    };
}

fn code<T: std::fmt::Debug>(result: Result<T, impl ProvideErrorMetadata>) -> String {
    result.unwrap_err().code().unwrap_or("no reply").into()
}

fn from(protocol: &str, port: i32, network: &str) -> IpPermission {
    let range = IpRange::builder().cidr_ip(network).build();
    IpPermission::builder()
        .ip_protocol(protocol)
        .from_port(port)
        .to_port(port)
        .ip_ranges(range)
        .build()
}

fn filter(name: &str, values: impl IntoIterator<Item = impl Into<String>>) -> Filter {
    Filter::builder()
        .name(name)
        .set_values(Some(values.into_iter().map(Into::into).collect()))
        .build()
}

#[tokio::test]
async fn a_batch_is_canonicalised_and_lands_whole_or_not_at_all() {
    let sim = Sim::start();
    let (ec2, group) = (client!(aws_sdk_ec2, sim), sim.with(|aws| aws.add_group("nodes")));
    let authorize = |batch: Vec<IpPermission>| {
        ec2.authorize_security_group_ingress()
            .group_id(&group)
            .set_ip_permissions(Some(batch))
            .send()
    };
    let made = authorize(vec![from("6", 22, "10.1.2.3/8"), from("50", 7, "10.0.0.0/8")]).await;
    assert_eq!(made.unwrap().security_group_rules()[0].cidr_ipv4(), Some("10.0.0.0/8"));
    let rules = ["ingress 50 10.0.0.0/8", "ingress tcp 22 10.0.0.0/8"];
    assert_eq!(sim.rules(&group), rules);

    let new = from("tcp", 80, "10.0.0.0/8");
    let again = authorize(vec![new.clone(), from("tcp", 22, "10.0.0.0/8")]).await;
    assert_eq!(code(again), "InvalidPermission.Duplicate");
    assert_eq!(code(authorize(vec![new.clone(), new.clone()]).await), "InvalidParameterValue");
    let peer = UserIdGroupPair::builder().group_id("sg-404").build();
    let to_group = IpPermission::builder().ip_protocol("-1").user_id_group_pairs(peer).build();
    assert_eq!(code(authorize(vec![new.clone(), to_group]).await), "InvalidGroup.NotFound");
    sim.with(|aws| aws.group(&group).max_rules = Some(2));
    assert_eq!(code(authorize(vec![new]).await), "RulesPerSecurityGroupLimitExceeded");

    let id = sim.with(|aws| aws.rule(&group, rules[0]).id.clone());
    let revoke = ec2.revoke_security_group_ingress().group_id(&group).security_group_rule_ids(id);
    let revoked = revoke.security_group_rule_ids("sgr-404").send().await;
    assert_eq!(code(revoked), "InvalidSecurityGroupRuleId.NotFound");
    assert_eq!(sim.rules(&group), rules);
}

#[tokio::test]
async fn listings_are_filtered_paged_and_limited_as_on_ec2() {
    let sim = Sim::start();
    let ec2 = client!(aws_sdk_ec2, sim);
    let ids: BTreeSet<_> =
        sim.with(|aws| (0..7).map(|n| aws.add_group(&format!("web-{n}"))).collect());
    let starred = sim.with(|aws| aws.add_group("web*"));
    sim.configure(|it| (it.longest_page, it.empty_pages) = (Some(3), true));
    let named = |name| ec2.describe_security_groups().filters(filter("group-name", [name]));

    let pages =
        named("web-?").max_results(1000).into_paginator().send().try_collect().await.unwrap();
    let sizes: Vec<_> = pages.iter().map(|page| page.security_groups().len()).collect();
    assert_eq!(sizes, [0, 3, 0, 3, 0, 1]);
    let seen = pages.iter().flat_map(|it| it.security_groups.clone().unwrap());
    assert_eq!(seen.filter_map(|group| group.group_id).collect::<BTreeSet<_>>(), ids);
    assert_eq!(named("web*").send().await.unwrap().security_groups().len(), 8);
    assert_eq!(named("web\\*").send().await.unwrap().security_groups().len(), 1);

    let both = ec2.describe_security_groups().group_ids(starred).max_results(5);
    assert_eq!(code(both.send().await), "InvalidParameterCombination");
    let many = filter("group-id", (0..201).map(|n| format!("sg-{n}")));
    assert_eq!(
        code(ec2.describe_security_group_rules().filters(many).send().await),
        "FilterLimitExceeded"
    );
    let by_vpc = ec2.describe_security_group_rules().filters(filter("vpc-id", [VPC]));
    assert_eq!(code(by_vpc.send().await), "InvalidParameterValue");
}

#[tokio::test]
async fn the_sdk_reads_a_cluster_down_to_its_nodes() {
    let sim = Sim::start();
    let (ec2, eks) = (client!(aws_sdk_ec2, sim), client!(aws_sdk_eks, sim));
    let (shared, own) = sim.with(|aws| {
        let groups = (aws.add_cluster("prod"), aws.add_own_group_node_group("prod", "db"));
        let node = aws.add_node("prod", "db");
        aws.add_pod_interface(&node);
        groups
    });
    assert_eq!(eks.list_clusters().send().await.unwrap().clusters(), ["prod"]);
    let cluster = eks.describe_cluster().name("prod").send().await.unwrap().cluster.unwrap();
    assert_eq!(
        cluster.resources_vpc_config.unwrap().cluster_security_group_id,
        Some(shared.clone())
    );
    let describe = |name| eks.describe_nodegroup().cluster_name("prod").nodegroup_name(name).send();
    assert_eq!(code(describe("web").await), "ResourceNotFoundException");
    let pinned = describe("db").await.unwrap().nodegroup.unwrap().launch_template.unwrap();
    let versions = ec2.describe_launch_template_versions().set_launch_template_id(pinned.id);
    let versions = versions.versions(pinned.version.unwrap()).send().await.unwrap();
    let data = versions.launch_template_versions()[0].launch_template_data().unwrap();
    assert_eq!(data.security_group_ids(), [shared.as_str(), &own]);

    let nodes = ec2.describe_instances().filters(filter("tag:eks:cluster-name", ["prod"]));
    let nodes = nodes.send().await.unwrap();
    let interfaces = nodes.reservations()[0].instances()[0].network_interfaces();
    assert_eq!(interfaces.iter().map(|it| it.groups().len()).collect::<Vec<_>>(), [2, 2]);
    assert_eq!(code(ec2.delete_security_group().group_id(own).send().await), "DependencyViolation");
    let groups = ec2.describe_security_groups().group_ids(shared).send().await.unwrap();
    let egress = &groups.security_groups()[0].ip_permissions_egress()[0];
    assert_eq!(
        (egress.from_port(), egress.ip_ranges().len(), egress.user_id_group_pairs().len()),
        (None, 1, 1)
    );
}

#[tokio::test]
async fn roles_and_the_organization_answer_only_those_who_may_ask() {
    const MEMBER: &str = "222222222222";
    let sim = Sim::start();
    let (sts, organizations) = (client!(aws_sdk_sts, sim), client!(aws_sdk_organizations, sim));
    assert_eq!(code(organizations.list_roots().send().await), "AWSOrganizationsNotInUseException");
    let unit = sim.with_world(|world| {
        let unit = world.add_unit(ROOT, "Prod");
        world.add_member(&unit, MEMBER, "shop");
        world.account(MEMBER).trust =
            Trust::Role { name: "a".into(), external_id: Some("xy".into()) };
        unit
    });
    let accounts = organizations.list_accounts_for_parent().parent_id(unit).send().await.unwrap();
    assert_eq!(accounts.accounts()[0].state().unwrap().as_str(), "ACTIVE");
    assert_eq!(sts.get_caller_identity().send().await.unwrap().account(), Some(ACCOUNT));
    let assume = sts
        .assume_role()
        .role_arn(format!("arn:aws:iam::{MEMBER}:role/a"))
        .role_session_name("test");
    assert_eq!(code(assume.clone().send().await), "AccessDenied");
    let credentials = assume.external_id("xy").send().await.unwrap().credentials.unwrap();
    assert_eq!(credentials.access_key_id, Sim::access_key(MEMBER));
}

#[tokio::test]
async fn a_lost_reply_takes_effect_and_a_stale_read_does_not_show_it() {
    let sim = Sim::start();
    let ec2 = client!(aws_sdk_ec2, sim);
    sim.inject(Fault::on("ec2:Describe*").nth(1).stale());
    let loss = sim.inject(Fault::on_writes().lose_reply());
    let create = ec2.create_security_group().vpc_id(VPC).group_name("new").description("new");
    assert_eq!(code(create.send().await), "no reply");
    assert_eq!((loss.hits(), &sim.writes()[0].outcome), (1, &Outcome::Done));
    for expected in [0, 1] {
        let rules = ec2.describe_security_group_rules().send().await.unwrap();
        assert_eq!(rules.security_group_rules().len(), expected);
    }
}

#[tokio::test]
async fn auto_modes_machines_are_hidden_unless_asked_for_and_cannot_be_changed() {
    let sim = Sim::start();
    let (ec2, eks) = (client!(aws_sdk_ec2, sim), client!(aws_sdk_eks, sim));
    let (shared, interface) = sim.with(|aws| {
        let shared = aws.add_cluster("prod");
        aws.enable_auto_mode("prod", &["system"]);
        let node = aws.add_auto_node("prod", "system", &[]);
        (shared, aws.primary(&node).id.clone())
    });
    let cluster = eks.describe_cluster().name("prod").send().await.unwrap().cluster.unwrap();
    assert_eq!(cluster.compute_config.unwrap().node_pools(), ["system"]);
    for (asked, nodes) in [(false, 0), (true, 1)] {
        let instances = ec2.describe_instances().include_managed_resources(asked).send().await;
        assert_eq!(instances.unwrap().reservations().len(), nodes);
        let listed = ec2.describe_network_interfaces().include_managed_resources(asked).send();
        let listed = listed.await.unwrap().network_interfaces.unwrap();
        let addresses: BTreeSet<_> =
            listed.iter().filter_map(|it| it.private_ip_address()).collect();
        assert_eq!(addresses.len(), 2 + nodes, "the control plane has two");
    }
    let change = ec2.modify_network_interface_attribute().network_interface_id(interface);
    assert_eq!(code(change.groups(shared).send().await), "OperationNotPermitted");
}
