//! The SDK's shapes to the model's. `None` stands for a shape that lacks what it must have.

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
    let network = cluster.resources_vpc_config();
    let further = network.into_iter().flat_map(eks::VpcConfigResponse::security_group_ids);
    let auto_mode = cluster.compute_config().filter(|it| it.enabled() == Some(true));
    let remote = cluster.remote_network_config().into_iter();
    let of_nodes = remote.clone().flat_map(eks::RemoteNetworkConfigResponse::remote_node_networks);
    let of_pods = remote.flat_map(eks::RemoteNetworkConfigResponse::remote_pod_networks);
    Some(Cluster {
        name: ClusterName::new(filled(cluster.name())?),
        existence: Existence::Described,
        phase: Phase::from_status(cluster.status()?.as_str()),
        vpc: network.and_then(|it| filled(it.vpc_id())).map(VpcId::new),
        api_server: api_server(cluster),
        security_group: network
            .and_then(|it| filled(it.cluster_security_group_id()))
            .map(GroupId::new),
        control_plane_groups: further.map(GroupId::new).collect(),
        auto_mode: auto_mode
            .map(|it| it.node_pools().iter().map(|it| PoolKind::AutoMode.pool(it)).collect()),
        hybrid_nodes: networks(of_nodes.flat_map(eks::RemoteNodeNetwork::cidrs))?,
        hybrid_pods: networks(of_pods.flat_map(eks::RemotePodNetwork::cidrs))?,
        is_customer_routed: network.and_then(|it| it.control_plane_egress_mode())
            == Some(&eks::ControlPlaneEgressModeType::CustomerRouted),
        is_ipv6: cluster.kubernetes_network_config().and_then(|it| it.ip_family())
            == Some(&eks::IpFamily::Ipv6),
        is_public_only: network
            .is_some_and(|it| !it.endpoint_private_access() && it.endpoint_public_access()),
        node_groups: Vec::new(),
    })
}

fn api_server(cluster: &eks::Cluster) -> Option<ApiServer> {
    let mode = cluster.access_config().and_then(|it| it.authentication_mode());
    let authority = cluster.certificate_authority().and_then(|it| filled(it.data()));
    Some(ApiServer {
        endpoint: filled(cluster.endpoint())?.into(),
        certificate_authority: authority.map(Into::into),
        lacks_access_entries: mode == Some(&eks::AuthenticationMode::ConfigMap),
    })
}

pub fn node_group(node_group: &eks::Nodegroup) -> Option<NodeGroup> {
    let group = node_group.resources().and_then(|it| filled(it.remote_access_security_group()));
    let has_remote_access = group.is_some() || node_group.remote_access().is_some();
    Some(NodeGroup {
        name: NodeGroupName::new(filled(node_group.nodegroup_name())?),
        phase: Phase::from_status(node_group.status()?.as_str()),
        labels: node_group.labels().into_iter().flatten().collect(),
        remote_access: has_remote_access.then(|| RemoteAccess { group: group.map(GroupId::new) }),
        launch_template: node_group.launch_template().map(|template| LaunchTemplate {
            id: filled(template.id()).map(Into::into),
            name: filled(template.name()).map(Into::into),
            version: filled(template.version()).map(Into::into),
            groups: None,
        }),
    })
}

pub fn template_groups(version: &ec2::LaunchTemplateVersion) -> Option<Vec<BTreeSet<GroupId>>> {
    let data = version.launch_template_data()?;
    let mut interfaces: Vec<_> = data.network_interfaces().iter().collect();
    interfaces.sort_by_key(|it| (it.network_card_index().unwrap_or(0), it.device_index()));
    let sets =
        [data.security_group_ids()].into_iter().chain(interfaces.iter().map(|it| it.groups()));
    Some(
        sets.filter(|ids| !ids.is_empty())
            .map(|ids| ids.iter().map(GroupId::new).collect())
            .collect(),
    )
}

pub fn group(group: &ec2::SecurityGroup) -> Option<SecurityGroup> {
    let permissions = || group.ip_permissions().iter().chain(group.ip_permissions_egress());
    let peers = |it: &ec2::IpPermission| {
        let networks = it.ip_ranges().len() + it.ipv6_ranges().len();
        networks + it.prefix_list_ids().len() + it.user_id_group_pairs().len()
    };
    let ingress = group.ip_permissions().iter().flat_map(|it| flatten(Direction::Ingress, it));
    let egress = group.ip_permissions_egress().iter().flat_map(|it| flatten(Direction::Egress, it));
    Some(SecurityGroup {
        id: GroupId::new(filled(group.group_id())?),
        name: group.group_name()?.into(),
        vpc: filled(group.vpc_id()).map(VpcId::new),
        tags: tags(group.tags()),
        max_rules: positive(group.max_rules()),
        rule_count: permissions().map(peers).sum(),
        permissions: ingress.chain(egress).collect(),
    })
}

fn flatten(direction: Direction, it: &ec2::IpPermission) -> impl Iterator<Item = Permission> {
    let traffic = traffic(it.ip_protocol(), it.from_port(), it.to_port());
    let networks = it.ip_ranges().iter().map(ec2::IpRange::cidr_ip);
    let networks = networks.chain(it.ipv6_ranges().iter().map(ec2::Ipv6Range::cidr_ipv6));
    let lists = it.prefix_list_ids().iter().filter_map(ec2::PrefixListId::prefix_list_id);
    let groups = it.user_id_group_pairs().iter().filter_map(ec2::UserIdGroupPair::group_id);
    (networks.flatten().filter_map(network).map(Peer::Network))
        .chain(lists.map(|id| Peer::PrefixList(PrefixListId::new(id))))
        .chain(groups.map(|id| Peer::Group(GroupId::new(id))))
        .filter_map(move |peer| Some(Permission { direction, traffic: traffic?, peer }))
}

fn traffic(protocol: Option<&str>, from: Option<i32>, to: Option<i32>) -> Option<Traffic> {
    Traffic::new(Protocol::parse(protocol?)?, from.unwrap_or(-1), to.unwrap_or(-1)).ok()
}

/// The two listings' interfaces have the same shape, and no type in common.
macro_rules! addresses {
    ($interface:expr) => {{
        let it = $interface;
        (it.private_ip_addresses().iter().map(|it| it.private_ip_address()))
            .chain(it.ipv6_addresses().iter().map(|it| it.ipv6_address()))
            .chain(it.ipv4_prefixes().iter().map(|it| it.ipv4_prefix()))
            .chain(it.ipv6_prefixes().iter().map(|it| it.ipv6_prefix()))
            .filter_map(|text| Network::as_written(text?).map(Network::new))
            .collect()
    }};
}

pub fn rule(rule: &ec2::SecurityGroupRule) -> Option<LiveRule> {
    let traffic = traffic(rule.ip_protocol(), rule.from_port(), rule.to_port())?;
    let peer = if let Some(cidr) = filled(rule.cidr_ipv4()).or(filled(rule.cidr_ipv6())) {
        Peer::Network(network(cidr)?)
    } else if let Some(id) = filled(rule.prefix_list_id()) {
        Peer::PrefixList(PrefixListId::new(id))
    } else {
        Peer::Group(GroupId::new(filled(rule.referenced_group_info()?.group_id())?))
    };
    let direction = if rule.is_egress()? { Direction::Egress } else { Direction::Ingress };
    Some(LiveRule {
        id: Some(RuleId::new(filled(rule.security_group_rule_id())?)),
        group: GroupId::new(filled(rule.group_id())?),
        permission: Permission { direction, traffic, peer },
        description: filled(rule.description()).map(Into::into),
        tags: tags(rule.tags()),
    })
}

pub fn prefix_list(list: &ec2::ManagedPrefixList) -> Option<PrefixList> {
    Some(PrefixList {
        id: PrefixListId::new(filled(list.prefix_list_id())?),
        name: list.prefix_list_name().unwrap_or_default().into(),
        max_entries: positive(list.max_entries()),
        entries: None,
    })
}

pub fn prefix_list_entry(entry: &ec2::PrefixListEntry) -> Option<Network> {
    network(entry.cidr()?)
}

pub fn interface(interface: &ec2::NetworkInterface) -> Option<Interface> {
    // In a shared VPC, an instance may be another account's, and then cannot be listed here.
    let ours = interface.attachment().filter(|it| {
        it.instance_owner_id().is_none_or(|owner| Some(owner) == interface.owner_id())
    });
    let is_an_endpoint = interface.interface_type()
        == Some(&ec2::NetworkInterfaceType::VpcEndpoint)
        || interface.description().is_some_and(|it| it.starts_with("VPC Endpoint Interface "));
    let holder = match ours.and_then(|it| Some((filled(it.instance_id())?, it))) {
        _ if interface.interface_type() == Some(&ec2::NetworkInterfaceType::Branch) => Holder::Pod,
        _ if is_an_endpoint => Holder::Endpoint,
        Some((id, it)) => {
            on_instance(InstanceId::new(id), it.network_card_index(), it.device_index())
        }
        None if interface.status() == Some(&ec2::NetworkInterfaceStatus::Available) => {
            Holder::Nobody
        }
        None => Holder::Service,
    };
    Some(Interface {
        id: InterfaceId::new(filled(interface.network_interface_id())?),
        holder,
        groups: carried(interface.groups())?,
        addresses: addresses!(interface),
        vpc: filled(interface.vpc_id()).map(VpcId::new),
        description: interface.description().unwrap_or_default().into(),
        is_efa: is_efa(interface.interface_type().map(ec2::NetworkInterfaceType::as_str)),
        tags: tags(interface.tag_set()),
    })
}

pub fn instance(instance: &ec2::Instance) -> Option<Instance> {
    use ec2::InstanceStateName::{ShuttingDown, Terminated};
    let id = InstanceId::new(filled(instance.instance_id())?);
    let interface = |interface: &ec2::InstanceNetworkInterface| {
        let place = interface.attachment()?;
        Some(Interface {
            id: InterfaceId::new(filled(interface.network_interface_id())?),
            holder: on_instance(id.clone(), place.network_card_index(), place.device_index()),
            groups: carried(interface.groups())?,
            addresses: addresses!(interface),
            vpc: filled(interface.vpc_id()).map(VpcId::new),
            description: interface.description().unwrap_or_default().into(),
            is_efa: is_efa(interface.interface_type()),
            tags: Tags::default(),
        })
    };
    let interfaces = instance.network_interfaces().iter().filter(|it| !it.groups().is_empty());
    Some(Instance {
        is_ending: matches!(
            instance.state().and_then(|it| it.name()),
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

/// A list that is short of a group must never be written back, since that would take it away.
fn carried(groups: &[ec2::GroupIdentifier]) -> Option<BTreeSet<GroupId>> {
    groups.iter().map(|group| filled(group.group_id()).map(GroupId::new)).collect()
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

fn filled(text: Option<&str>) -> Option<&str> {
    text.filter(|text| !text.is_empty())
}

fn positive(number: Option<i32>) -> Option<usize> {
    usize::try_from(number?).ok().filter(|number| *number > 0)
}
