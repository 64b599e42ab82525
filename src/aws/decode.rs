//! Converts the SDK's types to the model's. A function returns `None` if a required field is
//! missing or invalid.

use std::collections::BTreeSet;

use aws_sdk_ec2::types as ec2;
use aws_sdk_eks::types as eks;

use crate::model::{
    ApiServer, Cluster, ClusterName, Direction, Existence, GroupId, Holder, Instance, InstanceId,
    Interface, InterfaceId, LaunchTemplate, LiveRule, Network, NodeGroup, NodeGroupName, Peer,
    Permission, Phase, PoolKind, PrefixList, PrefixListId, Protocol, RemoteAccess, RuleId,
    SecurityGroup, Tags, Traffic, VpcId,
};

pub fn cluster(cluster: &eks::Cluster) -> Option<Cluster> {
    let vpc = cluster.resources_vpc_config();
    let additional_groups = vpc.into_iter().flat_map(eks::VpcConfigResponse::security_group_ids);
    let auto_mode = cluster.compute_config().filter(|compute| compute.enabled() == Some(true));
    let remote = cluster.remote_network_config().into_iter();
    let node_networks =
        remote.clone().flat_map(eks::RemoteNetworkConfigResponse::remote_node_networks);
    let pod_networks = remote.flat_map(eks::RemoteNetworkConfigResponse::remote_pod_networks);
    Some(Cluster {
        name: ClusterName::new(non_empty(cluster.name())?),
        existence: Existence::Described,
        phase: Phase::from_status(cluster.status()?.as_str()),
        vpc: vpc.and_then(|vpc| non_empty(vpc.vpc_id())).map(VpcId::new),
        api_server: api_server(cluster),
        security_group: vpc
            .and_then(|vpc| non_empty(vpc.cluster_security_group_id()))
            .map(GroupId::new),
        control_plane_groups: additional_groups.map(GroupId::new).collect(),
        auto_mode: auto_mode.map(|compute| {
            compute.node_pools().iter().map(|name| PoolKind::AutoMode.pool(name)).collect()
        }),
        hybrid_nodes: networks(node_networks.flat_map(eks::RemoteNodeNetwork::cidrs))?,
        hybrid_pods: networks(pod_networks.flat_map(eks::RemotePodNetwork::cidrs))?,
        is_customer_routed: vpc.and_then(|vpc| vpc.control_plane_egress_mode())
            == Some(&eks::ControlPlaneEgressModeType::CustomerRouted),
        is_ipv6: cluster.kubernetes_network_config().and_then(|config| config.ip_family())
            == Some(&eks::IpFamily::Ipv6),
        is_public_only: vpc
            .is_some_and(|vpc| !vpc.endpoint_private_access() && vpc.endpoint_public_access()),
        node_groups: Vec::new(),
    })
}

fn api_server(cluster: &eks::Cluster) -> Option<ApiServer> {
    let mode = cluster.access_config().and_then(|access| access.authentication_mode());
    let authority =
        cluster.certificate_authority().and_then(|certificate| non_empty(certificate.data()));
    Some(ApiServer {
        endpoint: non_empty(cluster.endpoint())?.into(),
        certificate_authority: authority.map(Into::into),
        lacks_access_entries: mode == Some(&eks::AuthenticationMode::ConfigMap),
    })
}

pub fn node_group(node_group: &eks::Nodegroup) -> Option<NodeGroup> {
    let group = node_group
        .resources()
        .and_then(|resources| non_empty(resources.remote_access_security_group()));
    let has_remote_access = group.is_some() || node_group.remote_access().is_some();
    Some(NodeGroup {
        name: NodeGroupName::new(non_empty(node_group.nodegroup_name())?),
        phase: Phase::from_status(node_group.status()?.as_str()),
        labels: node_group.labels().into_iter().flatten().collect(),
        remote_access: has_remote_access.then(|| RemoteAccess { group: group.map(GroupId::new) }),
        launch_template: node_group.launch_template().map(|template| LaunchTemplate {
            id: non_empty(template.id()).map(Into::into),
            name: non_empty(template.name()).map(Into::into),
            version: non_empty(template.version()).map(Into::into),
            groups: None,
        }),
    })
}

pub fn template_groups(version: &ec2::LaunchTemplateVersion) -> Option<Vec<BTreeSet<GroupId>>> {
    let data = version.launch_template_data()?;
    let mut interfaces: Vec<_> = data.network_interfaces().iter().collect();
    interfaces.sort_by_key(|interface| {
        (interface.network_card_index().unwrap_or(0), interface.device_index())
    });
    let sets = [data.security_group_ids()]
        .into_iter()
        .chain(interfaces.iter().map(|interface| interface.groups()));
    Some(
        sets.filter(|ids| !ids.is_empty())
            .map(|ids| ids.iter().map(GroupId::new).collect())
            .collect(),
    )
}

pub fn group(group: &ec2::SecurityGroup) -> Option<SecurityGroup> {
    let permissions = || group.ip_permissions().iter().chain(group.ip_permissions_egress());
    let peer_count = |permission: &ec2::IpPermission| {
        let networks = permission.ip_ranges().len() + permission.ipv6_ranges().len();
        networks + permission.prefix_list_ids().len() + permission.user_id_group_pairs().len()
    };
    let ingress = group
        .ip_permissions()
        .iter()
        .flat_map(|permission| flatten(Direction::Ingress, permission));
    let egress = group
        .ip_permissions_egress()
        .iter()
        .flat_map(|permission| flatten(Direction::Egress, permission));
    Some(SecurityGroup {
        id: GroupId::new(non_empty(group.group_id())?),
        name: group.group_name()?.into(),
        vpc: non_empty(group.vpc_id()).map(VpcId::new),
        tags: tags(group.tags()),
        max_rules: positive(group.max_rules()),
        rule_count: permissions().map(peer_count).sum(),
        permissions: ingress.chain(egress).collect(),
    })
}

fn flatten(
    direction: Direction,
    permission: &ec2::IpPermission,
) -> impl Iterator<Item = Permission> {
    let traffic = traffic(permission.ip_protocol(), permission.from_port(), permission.to_port());
    let networks = permission.ip_ranges().iter().map(ec2::IpRange::cidr_ip);
    let networks = networks.chain(permission.ipv6_ranges().iter().map(ec2::Ipv6Range::cidr_ipv6));
    let lists = permission.prefix_list_ids().iter().filter_map(ec2::PrefixListId::prefix_list_id);
    let groups = permission.user_id_group_pairs().iter().filter_map(ec2::UserIdGroupPair::group_id);
    (networks.flatten().filter_map(network).map(Peer::Network))
        .chain(lists.map(|id| Peer::PrefixList(PrefixListId::new(id))))
        .chain(groups.map(|id| Peer::Group(GroupId::new(id))))
        .filter_map(move |peer| Some(Permission { direction, traffic: traffic?, peer }))
}

fn traffic(protocol: Option<&str>, from: Option<i32>, to: Option<i32>) -> Option<Traffic> {
    Traffic::new(Protocol::parse(protocol?)?, from.unwrap_or(-1), to.unwrap_or(-1)).ok()
}

/// A macro, because `DescribeInstances` and `DescribeNetworkInterfaces` return different types with
/// the same accessors.
macro_rules! addresses {
    ($interface:expr) => {{
        let interface = $interface;
        (interface.private_ip_addresses().iter().map(|ip| ip.private_ip_address()))
            .chain(interface.ipv6_addresses().iter().map(|ip| ip.ipv6_address()))
            .chain(interface.ipv4_prefixes().iter().map(|prefix| prefix.ipv4_prefix()))
            .chain(interface.ipv6_prefixes().iter().map(|prefix| prefix.ipv6_prefix()))
            .filter_map(|text| Network::as_written(text?).map(Network::new))
            .collect()
    }};
}

pub fn rule(rule: &ec2::SecurityGroupRule) -> Option<LiveRule> {
    let traffic = traffic(rule.ip_protocol(), rule.from_port(), rule.to_port())?;
    let peer = if let Some(cidr) = non_empty(rule.cidr_ipv4()).or(non_empty(rule.cidr_ipv6())) {
        Peer::Network(network(cidr)?)
    } else if let Some(id) = non_empty(rule.prefix_list_id()) {
        Peer::PrefixList(PrefixListId::new(id))
    } else {
        Peer::Group(GroupId::new(non_empty(rule.referenced_group_info()?.group_id())?))
    };
    let direction = if rule.is_egress()? { Direction::Egress } else { Direction::Ingress };
    Some(LiveRule {
        id: Some(RuleId::new(non_empty(rule.security_group_rule_id())?)),
        group: GroupId::new(non_empty(rule.group_id())?),
        permission: Permission { direction, traffic, peer },
        description: non_empty(rule.description()).map(Into::into),
        tags: tags(rule.tags()),
    })
}

pub fn prefix_list(list: &ec2::ManagedPrefixList) -> Option<PrefixList> {
    Some(PrefixList {
        id: PrefixListId::new(non_empty(list.prefix_list_id())?),
        name: list.prefix_list_name().unwrap_or_default().into(),
        max_entries: positive(list.max_entries()),
        entries: None,
    })
}

pub fn prefix_list_entry(entry: &ec2::PrefixListEntry) -> Option<Network> {
    network(entry.cidr()?)
}

pub fn interface(interface: &ec2::NetworkInterface) -> Option<Interface> {
    Some(Interface {
        id: InterfaceId::new(non_empty(interface.network_interface_id())?),
        holder: holder(interface),
        groups: group_ids(interface.groups())?,
        addresses: addresses!(interface),
        vpc: non_empty(interface.vpc_id()).map(VpcId::new),
        description: interface.description().unwrap_or_default().into(),
        is_efa: is_efa(interface.interface_type().map(ec2::NetworkInterfaceType::as_str)),
        tags: tags(interface.tag_set()),
    })
}

fn holder(interface: &ec2::NetworkInterface) -> Holder {
    if interface.interface_type() == Some(&ec2::NetworkInterfaceType::Branch) {
        return Holder::Pod;
    }
    if interface.interface_type() == Some(&ec2::NetworkInterfaceType::VpcEndpoint)
        || interface.description().is_some_and(|text| text.starts_with("VPC Endpoint Interface "))
    {
        return Holder::Endpoint;
    }
    // In a shared VPC the instance may belong to another account. It then cannot be listed here,
    // so it is treated like a service.
    if let Some(attachment) = interface.attachment()
        && attachment.instance_owner_id().is_none_or(|owner| Some(owner) == interface.owner_id())
        && let Some(id) = non_empty(attachment.instance_id())
    {
        let (card, device) = (attachment.network_card_index(), attachment.device_index());
        return on_instance(InstanceId::new(id), card, device);
    }
    if interface.status() == Some(&ec2::NetworkInterfaceStatus::Available) {
        Holder::Nobody
    } else {
        Holder::Service
    }
}

pub fn instance(instance: &ec2::Instance) -> Option<Instance> {
    use ec2::InstanceStateName::{ShuttingDown, Terminated};
    let id = InstanceId::new(non_empty(instance.instance_id())?);
    let interface = |interface: &ec2::InstanceNetworkInterface| {
        let attachment = interface.attachment()?;
        Some(Interface {
            id: InterfaceId::new(non_empty(interface.network_interface_id())?),
            holder: on_instance(
                id.clone(),
                attachment.network_card_index(),
                attachment.device_index(),
            ),
            groups: group_ids(interface.groups())?,
            addresses: addresses!(interface),
            vpc: non_empty(interface.vpc_id()).map(VpcId::new),
            description: interface.description().unwrap_or_default().into(),
            is_efa: is_efa(interface.interface_type()),
            tags: Tags::default(),
        })
    };
    let interfaces =
        instance.network_interfaces().iter().filter(|interface| !interface.groups().is_empty());
    Some(Instance {
        is_ending: matches!(
            instance.state().and_then(|state| state.name()),
            Some(ShuttingDown | Terminated)
        ),
        tags: tags(instance.tags()),
        interfaces: interfaces.map(interface).collect::<Option<_>>()?,
        id,
    })
}

fn is_efa(interface_type: Option<&str>) -> bool {
    matches!(interface_type, Some("efa" | "efa-only"))
}

fn on_instance(id: InstanceId, card: Option<i32>, device: Option<i32>) -> Holder {
    Holder::Instance { id, is_primary: card.unwrap_or(0) == 0 && device == Some(0) }
}

/// Fails if any id is missing. `attach` writes this list back, so an incomplete one would detach a
/// group.
fn group_ids(groups: &[ec2::GroupIdentifier]) -> Option<BTreeSet<GroupId>> {
    groups.iter().map(|group| non_empty(group.group_id()).map(GroupId::new)).collect()
}

fn tags(tags: &[ec2::Tag]) -> Tags {
    tags.iter().filter_map(|tag| Some((tag.key()?, tag.value().unwrap_or_default()))).collect()
}

fn network(cidr: &str) -> Option<Network> {
    cidr.parse().ok().map(Network::new)
}

fn networks<'a>(cidrs: impl Iterator<Item = &'a String>) -> Option<Vec<Network>> {
    cidrs.map(|cidr| network(cidr)).collect()
}

fn non_empty(text: Option<&str>) -> Option<&str> {
    text.filter(|text| !text.is_empty())
}

fn positive(number: Option<i32>) -> Option<usize> {
    usize::try_from(number?).ok().filter(|number| *number > 0)
}
