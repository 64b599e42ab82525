//! The world that a history starts in, and what people and EKS then do to it.

use fastrand::Rng;

use super::declared::{
    APP_GROUP, CLUSTERS, DATABASE, GROUP_NAMES, KEPT, LABEL, NETWORKS, NODE_GROUPS, OTHER_POOLS,
    PREFIX_LIST, random_traffic,
};
use super::{chance, pick};
use crate::sim::{ACCOUNT, Permission, PrefixList, REGION, Region, RuleRequest, Tags, VPC};

/// A company-wide group: nodes carry it, but no tag lets nodegate write to it.
const BASE: &str = "sg-ba5e";
/// Tagged for both clusters.
pub const COMMON: &str = "sg-c0330";
/// Karpenter's usual node class selects it, in `prod`.
const OFFERED: &str = "sg-0ffe4ed";
/// Tagged as the own group of `karpenter/gpu`, in some worlds.
const GPU: &str = "sg-690";
/// A classic load balancer's group.
const BALANCER: &str = "sg-e1b";

pub fn first_world(rng: &mut Rng) -> Region {
    let mut aws = Region::new(ACCOUNT, REGION);
    aws.rules_per_group = pick(rng, &[4, 7, 60, 60]);
    aws.groups_per_interface = pick(rng, &[3, 5, 5]);
    aws.add_group_with_id(APP_GROUP, GROUP_NAMES[0]);
    aws.add_group_with_id(BALANCER, "k8s-elb-a1b2");
    aws.add_group_with_id(BASE, "base");
    aws.add_group_with_id(DATABASE, "database");
    for owner in ["alpha", "beta"] {
        aws.group(DATABASE).tag(&format!("nodegate/allow/{owner}"), "true");
    }
    aws.add_service_interface(VPC, "a database", &[DATABASE]);
    aws.add_group_with_id(COMMON, "common");
    if chance(rng, 50) {
        aws.add_rule(COMMON, "egress all 0.0.0.0/0");
    }
    if chance(rng, 20) {
        aws.ipv6_vpcs.insert(VPC.into());
    }
    let entries = vec!["198.51.100.0/24".into()];
    let list = PrefixList { name: "offices".into(), weight: 3, owned_by_aws: false, entries };
    aws.prefix_lists.insert(PREFIX_LIST.into(), list);
    for (cluster, most) in CLUSTERS.into_iter().zip([3, 2]) {
        aws.group(COMMON).tag(&format!("kubernetes.io/cluster/{cluster}"), "shared");
        aws.add_cluster(cluster);
        for name in &NODE_GROUPS[..rng.usize(most - 1..=most)] {
            create_node_group(&mut aws, rng, cluster, name);
            while aws.node_group(cluster, name).status != "ACTIVE" {
                advance(&mut aws, cluster, name);
            }
        }
    }
    aws.add_group_with_id(OFFERED, "karpenter");
    aws.offer_to_karpenter("prod", OFFERED);
    aws.open_egress(OFFERED);
    let gpu = aws.add_group_with_id(GPU, "gpu");
    if chance(rng, 60) {
        gpu.tag("nodegate/cluster", "prod").tag("nodegate/node-group", OTHER_POOLS[0]);
    }
    if chance(rng, 30) {
        aws.enable_auto_mode("prod", &["system"]);
    }
    for _ in 0..rng.u8(..4) {
        add_rule(&mut aws, rng);
        scale_pool(&mut aws, rng);
    }
    aws
}

/// One thing that someone other than nodegate does. Gives its description, if anything happened.
pub fn happen(aws: &mut Region, rng: &mut Rng) -> Option<String> {
    match rng.u8(..100) {
        0..14 => add_rule(aws, rng),
        14..35 => edit_rule(aws, rng),
        35..38 => {
            let (tags, key) = (&mut aws.group(DATABASE).tags, "nodegate/allow/alpha");
            let is_given = tags.remove(key).is_none();
            tags.extend(is_given.then(|| (key.into(), "true".into())));
            Some(format!("the database's keeper sets alpha's consent to {is_given}"))
        }
        38..40 => {
            let id = aws.create_group(VPC, GROUP_NAMES[1], "made late", Tags::new()).ok()?;
            Some(format!("a person makes {id}, named {}", GROUP_NAMES[1]))
        }
        40..45 => edit_interface(aws, rng),
        45..50 => {
            aws.run_cni();
            Some("the CNI copies groups to the pods' interfaces".into())
        }
        50..72 if !in_transition(aws).is_empty() => {
            let (cluster, name) = pick(rng, &in_transition(aws));
            Some(advance(aws, &cluster, &name))
        }
        72..82 => scale_pool(aws, rng),
        _ => change_node_group(aws, rng),
    }
}

/// A pool that EKS does not list gains a node, or goes to zero.
fn scale_pool(aws: &mut Region, rng: &mut Rng) -> Option<String> {
    let pool = pick(rng, &OTHER_POOLS);
    let nodes = aws.instances.values().filter(|it| it.state != "terminated");
    let nodes = nodes.filter(|it| it.pool().is_some_and(|(_, name)| name == pool));
    let nodes: Vec<_> = nodes.map(|it| it.id.clone()).collect();
    if !nodes.is_empty() && chance(rng, 70) {
        end_nodes(aws, &nodes);
        return Some(format!("prod/{pool} goes to zero"));
    }
    let shared = aws.cluster("prod").security_group.clone().unwrap();
    let mut groups = vec![pick(rng, &[OFFERED, &shared]).to_owned()];
    if pool == OTHER_POOLS[0] {
        groups.push(GPU.into());
    } else if chance(rng, 15) {
        // A node class that also selects some node group's own group.
        let own = aws.groups.values().filter(|it| it.name.starts_with("prod-nodes"));
        groups.extend(rng.choice(own.collect::<Vec<_>>()).map(|it| it.id.clone()));
    }
    let groups: Vec<_> = groups.iter().map(String::as_str).collect();
    let node = match pool.split_once('/').unwrap() {
        ("karpenter", name) => aws.add_karpenter_node("prod", name, &groups),
        ("auto", _) if aws.cluster("prod").auto_mode.is_none() => return None,
        ("auto", name) => aws.add_auto_node("prod", name, &[]),
        (_, name) => aws.add_self_managed_node("prod", name, &[&shared]),
    };
    Some(format!("prod/{pool} gets the node {node}, with {:?}", aws.primary(&node).groups))
}

/// The node groups that EKS is working on.
pub fn in_transition(aws: &Region) -> Vec<(String, String)> {
    let all =
        aws.clusters.values().flat_map(|it| it.node_groups.values().map(move |group| (it, group)));
    all.filter(|(_, it)| it.status != "ACTIVE")
        .map(|(cluster, it)| (cluster.name.clone(), it.name.clone()))
        .collect()
}

/// EKS takes its next step in creating, updating or deleting a node group.
pub fn advance(aws: &mut Region, cluster: &str, name: &str) -> String {
    let (node_group, nodes) = (aws.node_group(cluster, name).clone(), aws.nodes(cluster, name));
    let access = node_group.remote_access_group.filter(|id| aws.groups.contains_key(id));
    let step = match (node_group.status.as_str(), access) {
        ("CREATING", None) if node_group.remote_access => {
            format!("makes {} for", aws.add_remote_access_node_group(cluster, name))
        }
        ("CREATING" | "UPDATING", _) => {
            end_nodes(aws, &nodes);
            aws.add_node(cluster, name);
            aws.node_group(cluster, name).status("ACTIVE");
            "starts new nodes, and is done with".into()
        }
        _ if !nodes.is_empty() => {
            end_nodes(aws, &nodes);
            "drains".into()
        }
        (_, Some(group)) if aws.delete_group(&group).is_ok() => format!("deletes {group} of"),
        (_, Some(_)) => {
            aws.node_group(cluster, name).status("DELETE_FAILED");
            "fails to delete".into()
        }
        (_, None) => {
            aws.cluster(cluster).node_groups.remove(name);
            "has deleted".into()
        }
    };
    format!("EKS {step} {cluster}/{name}")
}

fn end_nodes(aws: &mut Region, nodes: &[String]) {
    for node in nodes {
        aws.end_node(node);
    }
}

fn create_node_group(aws: &mut Region, rng: &mut Rng, cluster: &str, name: &str) -> String {
    let shape = match rng.u8(..10) {
        0..3 => "nothing of its own".into(),
        3..7 => {
            aws.add_node_group(cluster, name).remote_access = true;
            "remote access".into()
        }
        _ => {
            let groups = template_groups(aws, rng, cluster, name);
            aws.add_template_node_group(
                cluster,
                name,
                &groups.iter().map(String::as_str).collect::<Vec<_>>(),
            );
            format!("the template {groups:?}")
        }
    };
    let node_group = aws.add_node_group(cluster, name).status("CREATING");
    if chance(rng, 40) {
        node_group.label(LABEL.0, LABEL.1);
    }
    format!("EKS starts creating {cluster}/{name}, with {shape}")
}

fn template_groups(aws: &mut Region, rng: &mut Rng, cluster: &str, name: &str) -> Vec<String> {
    let shared = aws.cluster(cluster).security_group.clone().unwrap();
    let prefix = format!("{cluster}-nodes");
    let earlier: Vec<_> = aws
        .groups
        .values()
        .filter(|it| it.name.starts_with(&prefix))
        .map(|it| it.id.clone())
        .collect();
    let mut own = |rng: &mut Rng| {
        let group_name = aws.new_id(&prefix);
        let id = aws.add_group(&group_name);
        aws.group(&id)
            .tag(pick(rng, &["nodegate/node-group", "alpha.eksctl.io/nodegroup-name"]), name);
        if chance(rng, 50) {
            aws.add_rule(&id, "egress all 0.0.0.0/0");
        }
        id
    };
    match rng.u8(..10) {
        0 => vec![BASE.into()],
        1 => vec![COMMON.into()],
        2 => vec![shared, BASE.into(), COMMON.into()],
        3 => vec![own(rng), own(rng)],
        4 => vec![own(rng), BASE.into()],
        // Another node group's, perhaps, which is then no longer that one's alone.
        5 | 6 if !earlier.is_empty() => vec![shared, pick(rng, &earlier)],
        _ => vec![shared, own(rng)],
    }
}

fn change_node_group(aws: &mut Region, rng: &mut Rng) -> Option<String> {
    let (cluster, name) = (pick(rng, &["prod", "prod", "staging"]), pick(rng, &NODE_GROUPS));
    let Some(node_group) = aws.cluster(cluster).node_groups.get(name).cloned() else {
        return Some(create_node_group(aws, rng, cluster, name));
    };
    if node_group.status != "ACTIVE" {
        return None;
    }
    let what = match rng.u8(..10) {
        0..3 => {
            aws.node_group(cluster, name).status("DELETING");
            "is being deleted".into()
        }
        3..6 => {
            let pinned = node_group.template.map(|(template, _)| {
                let groups = template_groups(aws, rng, cluster, name);
                let groups: Vec<_> = groups.iter().map(String::as_str).collect();
                let version = aws.add_template_version(&template, &groups);
                aws.node_group(cluster, name).template = Some((template, version));
                format!(" to {groups:?}")
            });
            aws.node_group(cluster, name).status("UPDATING");
            if chance(rng, 60) {
                aws.add_node(cluster, name);
            }
            format!("is being updated{}", pinned.unwrap_or_default())
        }
        6 if node_group.labels.is_empty() => {
            aws.node_group(cluster, name).label(LABEL.0, LABEL.1);
            "gets the label".into()
        }
        6 => {
            aws.node_group(cluster, name).labels.clear();
            "loses the label".into()
        }
        7 => {
            let node = aws.nodes(cluster, name).pop()?;
            aws.end_node(&node);
            format!("loses the node {node}")
        }
        _ => {
            let node = aws.add_node(cluster, name);
            aws.add_pod_interface(&node);
            format!("gets the node {node}")
        }
    };
    Some(format!("{cluster}/{name} {what}"))
}

fn add_rule(aws: &mut Region, rng: &mut Rng) -> Option<String> {
    // Groups that are only ever peers are of no interest.
    let groups =
        aws.groups.values().filter(|it| !GROUP_NAMES.contains(&&*it.name) && it.id != BALANCER);
    let groups: Vec<_> = groups.map(|it| it.id.clone()).collect();
    let group = pick(rng, &groups);
    let peer = match rng.u8(..10) {
        0 => pick(rng, &[BALANCER, APP_GROUP]).into(),
        1 => pick(rng, &groups),
        _ => pick(rng, &NETWORKS).into(),
    };
    let permission = Permission { peer, ..random_traffic(rng) };
    // On a group that nodegate made, this could not be told from the default egress.
    if permission.egress && aws.groups[&group].tags.contains_key("nodegate/attached") {
        return None;
    }
    let (description, tag) = match rng.u8(..14) {
        0 => (Some(KEPT), None),
        1 if !permission.egress => (Some("elbv2.k8s.aws/targetGroupBinding=shared"), None),
        2 if !permission.egress => (Some("kubernetes.io/rule/nlb/health=a1b2"), None),
        3 if !permission.egress => (None, Some(("eks:eks-cluster-name", "prod"))),
        4 => (None, Some(("nodegate/retired-team/prod", "1"))),
        // From a later release.
        5 => (None, Some(("nodegate/alpha/prod", "2"))),
        // What a crash leaves, between giving up the last claim and revoking.
        6 => (None, Some(("nodegate/beta/prod", "0"))),
        _ => (None, None),
    };
    let text = format!("someone adds `{permission}` to {group}: {description:?}, {tag:?}");
    let request =
        RuleRequest { permission, description: description.map(Into::into), peer_account: None };
    aws.authorize(&group, &[request], &crate::sim::tags(tag.as_slice())).ok()?;
    Some(text)
}

fn edit_rule(aws: &mut Region, rng: &mut Rng) -> Option<String> {
    let rules = aws.groups.values().flat_map(|group| group.rules.iter().map(move |it| (group, it)));
    let (group, rule) = rng.choice(rules.collect::<Vec<_>>())?;
    let (group, rule) = (group.id.clone(), rule.clone());
    let mut request = RuleRequest {
        permission: rule.permission.clone(),
        description: rule.description,
        peer_account: None,
    };
    let what = match rng.u8(..10) {
        0..6 => {
            aws.revoke(&group, rule.permission.egress, std::slice::from_ref(&rule.id)).ok()?;
            "deletes".into()
        }
        // As above: that would look like the default egress.
        6 if aws.groups[&group].tags.contains_key("nodegate/attached") => return None,
        6 => {
            aws.delete_tags(std::slice::from_ref(&rule.id), &[]).ok()?;
            "strips the tags of".into()
        }
        7 => {
            request.description = Some(KEPT.into());
            aws.modify(&group, &[(rule.id.clone(), request)]).ok()?;
            format!("writes `{KEPT}` on")
        }
        _ => {
            let peer = pick(rng, &NETWORKS[1..]);
            request.permission.peer = peer.into();
            aws.modify(&group, &[(rule.id.clone(), request)]).ok()?;
            format!("sets the peer to {peer} in")
        }
    };
    Some(format!("a person {what} {} `{}` of {group}", rule.id, rule.permission))
}

fn edit_interface(aws: &mut Region, rng: &mut Rng) -> Option<String> {
    let primaries: Vec<_> = aws.interfaces.values().filter(|it| it.is_primary()).collect();
    let mut interface = rng.choice(primaries)?.clone();
    if chance(rng, 30) {
        interface.groups.retain(|id| !aws.groups[id].tags.contains_key("nodegate/attached"));
    } else {
        interface.groups.insert(pick(rng, &[BASE, APP_GROUP]).into());
    }
    let text = format!("a person sets {} to {:?}", interface.id, interface.groups);
    aws.set_groups(&interface.id, interface.groups).ok()?;
    Some(text)
}
