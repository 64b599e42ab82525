//! A listing can succeed and lack something. Only another listing can give that away.

use crate::aws::Api;
use crate::model::{Existence, Failure, Interface, Snapshot};

pub(super) fn listing(snapshot: &Snapshot, interfaces: Option<&[Interface]>) -> Option<Failure> {
    rules(snapshot).or_else(|| groups(snapshot)).or_else(|| by_interfaces(snapshot, interfaces?))
}

fn rules(snapshot: &Snapshot) -> Option<Failure> {
    let group = snapshot.rules.keys().find(|id| snapshot.lacks_rules_of(id))?;
    let message = format!("it shows fewer rules of {group} than the listing of groups does");
    Some(Failure::incomplete(Api::DescribeSecurityGroupRules.action(), message))
}

fn groups(snapshot: &Snapshot) -> Option<Failure> {
    let mut nodes =
        snapshot.seen_machines().filter(|it| it.pool_in(&snapshot.cluster.name).is_some());
    let (node, group) = nodes.find_map(|node| {
        Some((node, node.groups().find(|id| !snapshot.groups.contains_key(*id))?))
    })?;
    let message = format!("it lacks {group}, which the node {} carries", node.id);
    Some(Failure::incomplete(Api::DescribeSecurityGroups.action(), message))
}

pub(super) fn by_interfaces(snapshot: &Snapshot, interfaces: &[Interface]) -> Option<Failure> {
    instances(snapshot, interfaces).or_else(|| clusters(snapshot, interfaces))
}

/// A cluster that is not selected is taken for deleted if the list lacks it.
fn clusters(snapshot: &Snapshot, interfaces: &[Interface]) -> Option<Failure> {
    let name = &snapshot.cluster.name;
    if snapshot.cluster.existence != Existence::Unselected || snapshot.listed.contains(name) {
        return None;
    }
    let interface = interfaces.iter().find(|it| it.control_plane_of() == Some(name.as_str()))?;
    let message =
        format!("it lacks {name}, whose control plane has the interface {}", interface.id);
    Some(Failure::incomplete(Api::ListClusters.action(), message))
}

fn instances(snapshot: &Snapshot, interfaces: &[Interface]) -> Option<Failure> {
    let listed = &snapshot.machines.whole()?.listed;
    interfaces.iter().find_map(|interface| {
        let instance = interface.instance().filter(|id| !listed.contains_key(*id))?;
        let group = interface.groups.iter().find(|id| snapshot.rules.contains_key(*id))?;
        let message =
            format!("it lacks {instance}, whose interface {} carries {group}", interface.id);
        Some(Failure::incomplete(Api::DescribeInstances.action(), message))
    })
}
