//! A listing can succeed and lack something. Only another listing can give that away.

use crate::aws::Api;
use crate::model::{Failure, Interface, Snapshot};

pub(super) fn listing(snapshot: &Snapshot, interfaces: Option<&[Interface]>) -> Option<Failure> {
    rules(snapshot).or_else(|| groups(snapshot)).or_else(|| instances(snapshot, interfaces?))
}

fn rules(snapshot: &Snapshot) -> Option<Failure> {
    let counted = |id| snapshot.groups.get(id).map_or(0, |group| group.rule_count);
    let (group, _) = snapshot.rules.iter().find(|(id, rules)| rules.len() < counted(*id))?;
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

pub(super) fn instances(snapshot: &Snapshot, interfaces: &[Interface]) -> Option<Failure> {
    let listed = &snapshot.machines.whole()?.listed;
    interfaces.iter().find_map(|interface| {
        let instance = interface.instance().filter(|id| !listed.contains(*id))?;
        let group = interface.groups.iter().find(|id| snapshot.rules.contains_key(*id))?;
        let message =
            format!("it lacks {instance}, whose interface {} carries {group}", interface.id);
        Some(Failure::incomplete(Api::DescribeInstances.action(), message))
    })
}
