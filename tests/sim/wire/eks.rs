//! EKS, which speaks REST with JSON.

use std::collections::BTreeMap;

use hyper::{Method, Uri};
use serde_json::{Value, json};

use crate::sim::paging::Pager;
use crate::sim::{Answer, Call, Cluster, NodeGroup, Refusal, Region};

/// The operation and its parameters. EKS's names need no decoding in a path.
pub fn route(method: &Method, uri: &Uri) -> (String, BTreeMap<String, String>) {
    let query = uri.query().unwrap_or_default().as_bytes();
    let mut params: BTreeMap<_, _> = form_urlencoded::parse(query).into_owned().collect();
    let path: Vec<&str> = uri.path().split('/').skip(1).collect();
    let operation = match (method.as_str(), &path[..]) {
        ("GET", ["clusters"]) => "ListClusters",
        ("GET", ["clusters", _]) => "DescribeCluster",
        ("GET", ["clusters", _, "node-groups"]) => "ListNodegroups",
        ("GET", ["clusters", _, "node-groups", _]) => "DescribeNodegroup",
        _ => uri.path(),
    };
    for (name, index) in [("cluster", 1), ("nodegroup", 3)] {
        params.extend(path.get(index).map(|value| (name.into(), (*value).into())));
    }
    (operation.into(), params)
}

pub fn answer(region: &Region, call: &Call, pager: &Pager) -> Answer<Value> {
    let missing = |kind: &str, name: &str| {
        Refusal::new("ResourceNotFoundException", format!("No {kind} found for name: {name}."))
    };
    let cluster = || {
        let name = call.param("cluster").unwrap_or_default();
        region.clusters.get(name).ok_or_else(|| missing("cluster", name))
    };
    let list = |field: &str, names: Vec<&String>| {
        let size = super::page_size(call.param("maxResults"), 100, "InvalidParameterException")?;
        let (names, next) = pager.page(names, |name| name, size)?;
        Ok(json!({field: names, "nextToken": next}))
    };
    match call.operation() {
        "ListClusters" => list("clusters", region.clusters.keys().collect()),
        "ListNodegroups" => list("nodegroups", cluster()?.node_groups.keys().collect()),
        "DescribeCluster" => Ok(describe_cluster(region, cluster()?, &call.host)),
        "DescribeNodegroup" => {
            let (cluster, name) = (cluster()?, call.param("nodegroup").unwrap_or_default());
            let found = cluster.node_groups.get(name).ok_or_else(|| missing("node group", name))?;
            Ok(describe_node_group(region, cluster, found))
        }
        _ => Err(super::unknown(call)),
    }
}

fn describe_cluster(region: &Region, cluster: &Cluster, host: &str) -> Value {
    let simulated =
        format!("http://{host}/kubernetes/{}/{}/{}", region.account, region.name, cluster.name);
    let (endpoint, certificates) = cluster.kubernetes.endpoint.clone().unwrap_or((simulated, None));
    let mode = if cluster.kubernetes.lacks_access_entries { "CONFIG_MAP" } else { "API" };
    json!({"cluster": {
        "endpoint": endpoint,
        "certificateAuthority": {"data": certificates},
        "accessConfig": {"authenticationMode": mode},
        "name": cluster.name,
        "arn": format!("arn:aws:eks:{}:{}:cluster/{}", region.name, region.account, cluster.name),
        "status": cluster.status,
        "resourcesVpcConfig": {
            "vpcId": cluster.vpc,
            "clusterSecurityGroupId": cluster.security_group,
            "securityGroupIds": cluster.control_plane_groups,
            "endpointPublicAccess": true,
            "endpointPrivateAccess": !cluster.public_only,
            "controlPlaneEgressMode": if cluster.customer_routed { "CUSTOMER_ROUTED" } else { "AWS_MANAGED" },
        },
        "kubernetesNetworkConfig": {"ipFamily": if region.ipv6_vpcs.contains(&cluster.vpc) { "ipv6" } else { "ipv4" }},
        "computeConfig": {"enabled": cluster.auto_mode.is_some(), "nodePools": cluster.auto_mode},
        "remoteNetworkConfig": {
            "remoteNodeNetworks": [{"cidrs": cluster.remote_networks}],
            "remotePodNetworks": [{"cidrs": cluster.remote_pod_networks}],
        },
    }})
}

fn describe_node_group(region: &Region, cluster: &Cluster, node_group: &NodeGroup) -> Value {
    let template = node_group.template.as_ref().map(|(id, version)| {
        let name = region.templates.get(id).map(|template| &template.name);
        json!({"id": id, "name": name, "version": version.to_string()})
    });
    let has_resources = node_group.status != "CREATING" || node_group.remote_access_group.is_some();
    let resources = json!({
        "autoScalingGroups": [{"name": format!("eks-{}", node_group.name)}],
        "remoteAccessSecurityGroup": node_group.remote_access_group,
    });
    json!({"nodegroup": {
        "nodegroupName": node_group.name,
        "clusterName": cluster.name,
        "status": node_group.status,
        "labels": node_group.labels,
        "remoteAccess": node_group.remote_access.then(|| json!({"ec2SshKey": "admin"})),
        "launchTemplate": template,
        "resources": has_resources.then_some(resources),
    }})
}
