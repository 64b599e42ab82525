//! The world that a history starts in, and what people and EKS then do to it.
//!
//! Ids depend on all that came before, so events name a group by its role: `cluster/prod`,
//! `nodes/prod` (the module's group for all nodes), `own/prod/db`, `attached/prod/db`, or a fixed id.

use serde::{Deserialize, Serialize};

use super::connections::{DeclaredConnection, TEAMS_CLUSTER};
use super::declared::KEPT;
use crate::sim::{
    ACCOUNT, Permission, PrefixList, REGION, Region, RuleRequest, Tags, VPC, kubernetes, tags,
};

pub const CLUSTERS: [&str; 2] = ["prod", "staging"];
pub const LABEL: (&str, &str) = ("tier", "data");
pub const APP: &str = "sg-a99";
/// An outside group.
pub const DATABASE: &str = "sg-da7a";
/// A company-wide group: nodes carry it, but no tag lets nodegate write to it.
pub const BASE: &str = "sg-ba5e";
/// Tagged for both clusters.
pub const COMMON: &str = "sg-c0330";
/// Karpenter's usual node class selects it, in `prod`.
pub const OFFERED: &str = "sg-0ffe4ed";
/// For the node class of `karpenter/gpu`.
pub const GPU: &str = "sg-690";
/// For the pods' interfaces, under custom networking.
pub const PODS: &str = "sg-90d5";
/// A classic load balancer's group.
pub const BALANCER: &str = "sg-e1b";
/// EC2 refuses a rule with this peer.
pub const NO_SUCH_GROUP: &str = "sg-404";
pub const PREFIX_LIST: &str = "pl-0ff1ce";

/// What is settled before the first operation. The clusters start without node groups.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct World {
    pub rules_per_group: Option<usize>,
    pub groups_per_interface: Option<usize>,
    pub ipv6: bool,
    /// `prod` is made by Terraform's module, and not in the console.
    pub module: bool,
    pub auto_mode: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Event {
    /// With no `template` and no `remote_access`, its nodes carry only the cluster security group. In
    /// a template, `new` is a new own group, and `new-open` one with the default egress.
    CreateNodeGroup {
        cluster: String,
        name: String,
        #[serde(default)]
        template: Vec<String>,
        #[serde(default)]
        remote_access: bool,
        /// It is left in the status `CREATING`.
        #[serde(default)]
        slowly: bool,
    },
    UpdateNodeGroup {
        cluster: String,
        name: String,
        template: Vec<String>,
    },
    DeleteNodeGroup {
        cluster: String,
        name: String,
    },
    /// EKS takes its next step in creating, updating or deleting it.
    Advance {
        cluster: String,
        name: String,
    },
    ToggleLabel {
        cluster: String,
        name: String,
    },
    /// `groups` are for a pool that EKS does not list. `pods` are the groups of a second interface:
    /// `copied` for those that the VPC CNI copies from the first, else those of custom networking.
    AddNode {
        cluster: String,
        pool: String,
        #[serde(default)]
        groups: Vec<String>,
        #[serde(default)]
        pods: Vec<String>,
    },
    EndNode {
        cluster: String,
        pool: String,
    },
    /// The VPC CNI copies each node's groups to its pods' interfaces.
    RunCni,
    /// A person puts a group on a node, or with none takes its attached groups off.
    EditNode {
        cluster: String,
        pool: String,
        group: Option<String>,
    },
    /// Sets a tag, or with no value deletes it.
    Tag {
        group: String,
        key: String,
        value: Option<String>,
    },
    CreateGroup(String),
    AddRule {
        group: String,
        traffic: String,
        peer: String,
        description: Option<String>,
        tag: Option<(String, String)>,
    },
    /// `nth` counts round and round the group's rules.
    EditRule {
        group: String,
        nth: usize,
        edit: RuleEdit,
    },
    /// Or changes its port. If `is_named`, its Service gives the port by a name, and it has a pod.
    InstallWebhook {
        cluster: String,
        name: String,
        port: u16,
        #[serde(default)]
        is_named: bool,
    },
    UninstallWebhook {
        cluster: String,
        name: String,
    },
    /// The webhook's last pod goes.
    ScaleToZero {
        cluster: String,
        name: String,
    },
    /// Creates or edits a `NodePool` of `prod`, with a node class that has found these groups.
    SetNodePool {
        pool: String,
        #[serde(default)]
        has_label: bool,
        #[serde(default)]
        groups: Vec<String>,
    },
    DeleteNodePool(String),
    /// Installs the definition of `Connection`.
    DefineConnections,
    /// Every resource goes with it.
    DeleteDefinition,
    /// Applies a resource, or with none deletes it. The key is `NAMESPACE/NAME`.
    SetConnection {
        key: String,
        connection: Option<DeclaredConnection>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleEdit {
    Delete,
    StripTags,
    MarkAsKept,
    SetPeer(String),
}

impl World {
    pub fn build(&self) -> Region {
        let mut aws = Region::new(ACCOUNT, REGION);
        aws.rules_per_group = self.rules_per_group.unwrap_or(aws.rules_per_group);
        aws.groups_per_interface = self.groups_per_interface.unwrap_or(aws.groups_per_interface);
        aws.ipv6_vpcs.extend(self.ipv6.then(|| VPC.into()));
        let names =
            ["app", "k8s-elb-a1b2", "base", "database", "common", "karpenter", "gpu", "pods"];
        for (id, name) in
            [APP, BALANCER, BASE, DATABASE, COMMON, OFFERED, GPU, PODS].into_iter().zip(names)
        {
            aws.add_group_with_id(id, name);
        }
        aws.group(DATABASE).tag("nodegate/allow/alpha", "true").tag("nodegate/allow/beta", "true");
        aws.add_service_interface(VPC, "a database", &[DATABASE]);
        let entries = vec!["198.51.100.0/24".into()];
        let list = PrefixList { name: "offices".into(), weight: 3, owned_by_aws: false, entries };
        aws.prefix_lists.insert(PREFIX_LIST.into(), list);
        for cluster in CLUSTERS {
            aws.group(COMMON).tag(&format!("kubernetes.io/cluster/{cluster}"), "shared");
            if self.module && cluster == "prod" {
                aws.add_module_cluster(cluster);
            } else {
                aws.add_cluster(cluster);
            }
        }
        aws.offer_to_karpenter("prod", OFFERED);
        aws.open_egress(OFFERED);
        if self.auto_mode {
            aws.enable_auto_mode("prod", &["system"]);
        }
        aws
    }
}

impl Event {
    /// `None` if it does not apply to this world.
    pub fn apply(&self, aws: &mut Region) -> Option<()> {
        match self {
            Self::CreateNodeGroup { cluster, name, template, remote_access, slowly } => {
                if aws.cluster(cluster).node_groups.contains_key(name) {
                    return None;
                }
                if let groups @ [_, ..] = &template_groups(aws, cluster, name, template)[..] {
                    aws.add_template_node_group(cluster, name, &as_strs(groups));
                }
                aws.add_node_group(cluster, name).status("CREATING").remote_access = *remote_access;
                while !slowly && advance(aws, cluster, name).is_some() {}
            }
            Self::UpdateNodeGroup { cluster, name, template } => {
                if let Some((id, _)) =
                    active(aws, cluster, name)?.status("UPDATING").template.clone()
                {
                    let groups = template_groups(aws, cluster, name, template);
                    let version = aws.add_template_version(&id, &as_strs(&groups));
                    aws.node_group(cluster, name).template = Some((id, version));
                }
            }
            Self::DeleteNodeGroup { cluster, name } => {
                _ = active(aws, cluster, name)?.status("DELETING");
            }
            Self::Advance { cluster, name } => advance(aws, cluster, name)?,
            Self::ToggleLabel { cluster, name } => {
                let labels = &mut active(aws, cluster, name)?.labels;
                *labels = if labels.is_empty() { tags(&[LABEL]) } else { Tags::new() };
            }
            Self::AddNode { cluster, pool, groups, pods } => {
                add_node(aws, cluster, pool, groups, pods)?;
            }
            Self::EndNode { cluster, pool } => aws.end_node(&last_node(aws, cluster, pool)?),
            Self::RunCni => aws.run_cni(),
            Self::EditNode { cluster, pool, group } => {
                let mut interface = aws.primary(&last_node(aws, cluster, pool)?).clone();
                match group {
                    Some(group) => _ = interface.groups.insert(find_group(aws, group)?),
                    None => interface.groups.retain(|id| !is_attached(aws, id)),
                }
                aws.set_groups(&interface.id, interface.groups).ok()?;
            }
            Self::Tag { group, key, value } => {
                let tags = &mut aws.group(&find_group(aws, group)?).tags;
                match value {
                    Some(value) => tags.insert(key.clone(), value.clone()),
                    None => tags.remove(key),
                };
            }
            Self::CreateGroup(name) => {
                _ = aws.create_group(VPC, name, "by hand", Tags::new()).ok()?;
            }
            Self::AddRule { group, traffic, peer, description, tag } => {
                let peer = find_group(aws, peer).unwrap_or_else(|| peer.clone());
                if peer.starts_with(|first: char| first.is_alphabetic()) && !peer.starts_with("sg-")
                {
                    return None;
                }
                let (group, permission) =
                    (find_group(aws, group)?, Permission::parse(&format!("{traffic} {peer}")));
                // On a group that nodegate made, this could not be told from EC2's default egress.
                if permission.egress && is_attached(aws, &group) {
                    return None;
                }
                let request = RuleRequest {
                    permission,
                    description: description.clone(),
                    peer_account: None,
                };
                aws.authorize(&group, &[request], &tag.iter().cloned().collect()).ok()?;
            }
            Self::EditRule { group, nth, edit } => {
                edit_rule(aws, &find_group(aws, group)?, *nth, edit)?;
            }
            _ => self.apply_in_kubernetes(aws)?,
        }
        Some(())
    }

    fn apply_in_kubernetes(&self, aws: &mut Region) -> Option<()> {
        match self {
            Self::InstallWebhook { cluster, name, port, is_named: false } => {
                aws.kubernetes(cluster).install_webhook(name, *port);
            }
            Self::InstallWebhook { cluster, name, port, .. } => {
                aws.kubernetes(cluster).install_webhook(name, "https");
                aws.kubernetes(cluster).set_pods(name, *port, &["10.0.200.1"]);
            }
            Self::UninstallWebhook { cluster, name } | Self::ScaleToZero { cluster, name } => {
                let objects = aws.kubernetes(cluster);
                objects.get(kubernetes::WEBHOOKS, &format!("/{name}")).ok()?;
                if matches!(self, Self::ScaleToZero { .. }) {
                    objects.set_pods(name, 0, &[]);
                } else {
                    objects.uninstall_webhook(name);
                }
            }
            Self::SetNodePool { pool, has_label, groups } => {
                let groups: Vec<_> =
                    groups.iter().filter_map(|role| find_group(aws, role)).collect();
                let labels = Vec::from_iter(has_label.then_some(LABEL));
                aws.kubernetes("prod").add_node_pool(pool, &labels, &as_strs(&groups));
            }
            Self::DeleteNodePool(pool) => {
                let key = &pool[pool.find('/')?..];
                aws.kubernetes("prod").get(kubernetes::NODE_POOLS, key).ok()?;
                aws.kubernetes("prod").delete(kubernetes::NODE_POOLS, key);
            }
            Self::DefineConnections | Self::DeleteDefinition => {
                let objects = aws.kubernetes(TEAMS_CLUSTER);
                match (
                    *self == Self::DefineConnections,
                    objects.objects.contains_key(kubernetes::CONNECTIONS),
                ) {
                    (true, false) => objects.define_connections(),
                    (false, true) => objects.undefine_connections(),
                    _ => return None,
                }
            }
            Self::SetConnection { key, connection } => {
                let objects = aws.kubernetes(TEAMS_CLUSTER);
                objects.objects.get(kubernetes::CONNECTIONS)?;
                if let Some(connection) = connection {
                    objects.connect(key, &connection.to_spec().to_string());
                } else {
                    objects.get(kubernetes::CONNECTIONS, key).ok()?;
                    objects.delete(kubernetes::CONNECTIONS, key);
                }
            }
            _ => unreachable!("it is an event in AWS"),
        }
        Some(())
    }
}

fn find_group(aws: &Region, role: &str) -> Option<String> {
    let named = |start: String| {
        aws.groups.values().filter(|it| it.name.starts_with(&start)).max_by_key(|it| &it.name)
    };
    let group = match role.splitn(3, '/').collect::<Vec<_>>()[..] {
        ["cluster", cluster] => named(format!("eks-cluster-sg-{cluster}")),
        ["nodes", cluster] => named(format!("{cluster}-node-")),
        ["control-plane", cluster] => named(format!("{cluster}-cluster-")),
        ["attached", cluster, pool] => named(format!("nodegate-{cluster}-{pool}-")),
        ["own", cluster, pool] => {
            let remote_access = aws.clusters[cluster]
                .node_groups
                .get(pool)
                .and_then(|it| it.remote_access_group.as_ref());
            remote_access
                .and_then(|id| aws.groups.get(id))
                .or_else(|| named(format!("own-{cluster}-{pool}-")))
        }
        _ => aws.groups.get(role),
    };
    group.map(|group| group.id.clone())
}

fn is_attached(aws: &Region, group: &str) -> bool {
    aws.groups[group].tags.contains_key("nodegate/attached")
}

fn as_strs(texts: &[String]) -> Vec<&str> {
    texts.iter().map(String::as_str).collect()
}

fn active<'a>(
    aws: &'a mut Region,
    cluster: &str,
    name: &str,
) -> Option<&'a mut crate::sim::NodeGroup> {
    aws.cluster(cluster)
        .node_groups
        .get_mut(name)
        .filter(|node_group| node_group.status == "ACTIVE")
}

fn template_groups(aws: &mut Region, cluster: &str, name: &str, roles: &[String]) -> Vec<String> {
    let group = |role: &String| {
        if !role.starts_with("new") {
            return find_group(aws, role);
        }
        let number = aws.groups.values().filter(|it| it.name.starts_with("own-")).count();
        let id = aws.add_group(&format!("own-{cluster}-{name}-{number:03}"));
        aws.group(&id).tag("nodegate/node-group", name);
        if role == "new-open" {
            aws.add_rule(&id, "egress all 0.0.0.0/0");
        }
        Some(id)
    };
    roles.iter().filter_map(group).collect()
}

fn last_node(aws: &Region, cluster: &str, pool: &str) -> Option<String> {
    let mut running = aws.instances.values().filter(|it| it.state != "terminated");
    running.rfind(|it| it.pool() == Some((cluster, pool.into()))).map(|node| node.id.clone())
}

fn add_node(
    aws: &mut Region,
    cluster: &str,
    pool: &str,
    groups: &[String],
    pods: &[String],
) -> Option<()> {
    let find_all = |aws: &Region, roles: &[String]| -> Vec<_> {
        roles.iter().filter_map(|it| find_group(aws, it)).collect()
    };
    let groups = find_all(aws, groups);
    let node = match pool.split_once('/') {
        None => {
            let status = &aws.cluster(cluster).node_groups.get(pool)?.status;
            ["ACTIVE", "UPDATING"]
                .contains(&status.as_str())
                .then(|| aws.add_node(cluster, pool))?
        }
        Some(("auto", name)) => aws
            .cluster(cluster)
            .auto_mode
            .is_some()
            .then(|| aws.add_auto_node(cluster, name, &[]))?,
        Some(_) if groups.is_empty() => return None,
        Some(("karpenter", name)) => aws.add_karpenter_node(cluster, name, &as_strs(&groups)),
        Some((_, name)) => aws.add_self_managed_node(cluster, name, &as_strs(&groups)),
    };
    if pods == ["copied"] {
        aws.add_pod_interface(&node);
    } else if let groups @ [_, ..] = &find_all(aws, pods)[..] {
        aws.add_custom_pod_interface(&node, &as_strs(groups));
    }
    Some(())
}

fn advance(aws: &mut Region, cluster: &str, name: &str) -> Option<()> {
    let node_group = aws.cluster(cluster).node_groups.get(name)?.clone();
    let nodes = aws.nodes(cluster, name);
    let end_nodes = |aws: &mut Region| nodes.iter().for_each(|node| aws.end_node(node));
    let remote_access_group =
        node_group.remote_access_group.filter(|id| aws.groups.contains_key(id));
    match (node_group.status.as_str(), remote_access_group) {
        ("ACTIVE", _) => return None,
        ("CREATING", None) if node_group.remote_access => {
            _ = aws.add_remote_access_node_group(cluster, name);
        }
        ("CREATING" | "UPDATING", _) => {
            end_nodes(aws);
            aws.add_node(cluster, name);
            aws.node_group(cluster, name).status("ACTIVE");
        }
        _ if !nodes.is_empty() => end_nodes(aws),
        (_, Some(group)) => {
            if aws.delete_group(&group).is_err() {
                aws.node_group(cluster, name).status("DELETE_FAILED");
            }
        }
        (_, None) => _ = aws.cluster(cluster).node_groups.remove(name),
    }
    Some(())
}

fn edit_rule(aws: &mut Region, group: &str, nth: usize, edit: &RuleEdit) -> Option<()> {
    let rule = aws.groups[group].rules.iter().cycle().nth(nth)?.clone();
    let ids = [rule.id.clone()];
    let mut request = RuleRequest {
        permission: rule.permission,
        description: rule.description,
        peer_account: None,
    };
    match edit {
        RuleEdit::Delete => {
            return aws.revoke(group, request.permission.egress, &ids).ok().map(drop);
        }
        // On a group that nodegate made, the result could look like EC2's default egress.
        RuleEdit::StripTags if is_attached(aws, group) => return None,
        RuleEdit::StripTags => return aws.delete_tags(&ids, &[]).ok(),
        RuleEdit::MarkAsKept => request.description = Some(KEPT.into()),
        RuleEdit::SetPeer(peer) => request.permission.peer.clone_from(peer),
    }
    aws.modify(group, &[(rule.id, request)]).ok()
}
