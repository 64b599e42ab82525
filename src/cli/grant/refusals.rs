//! Reasons to refuse a grant that can only be found after every cluster has been planned.

use jiff::Timestamp;

use crate::config::{NamedGroup, Patterns, PeerSpec, Rule};
use crate::model::{Code, Finding, NodeGroupName, Target, text};
use crate::report::{ClusterReport, ClusterState, Report};
use crate::resolve::Lookup;
use crate::topology::named;

/// The planned clusters that have a node group or a security group that the grant names.
pub fn matched_clusters<'r>(
    plan: &'r Report,
    grant: &Rule,
) -> Vec<(&'r Target, &'r ClusterReport)> {
    let is_matched = |cluster: &ClusterReport| {
        let Some(state) = &cluster.state else { return false };
        !cluster.changes.is_empty()
            || grant.scope.groups.iter().any(|name| has_group(state, name))
            || state.managed().any(|(_, tally)| tally.in_place + tally.missing > 0)
    };
    let clusters = plan
        .regions
        .iter()
        .flat_map(|region| region.clusters.iter().map(move |cluster| (&region.target, cluster)));
    clusters.filter(|(_, cluster)| is_matched(cluster)).collect()
}

/// Refuses a grant without `--cluster` that matches several clusters. A cluster that could not be
/// read counts as a possible match.
pub fn several_clusters(plan: &Report, grant: &Rule) -> Option<Finding> {
    let matched = matched_clusters(plan, grant);
    let names = matched.iter().map(|(target, cluster)| format!("{} ({target})", cluster.name));
    let names = text::list(names, 10);
    let is_all_read = plan.regions.iter().all(|region| region.listed.is_some())
        && plan.clusters().all(|cluster| cluster.state.is_some());
    let message = match matched.len() {
        0 => return None,
        1 if is_all_read => return None,
        1 => format!(
            "the grant matches cluster {names}, and may match another that could not be read"
        ),
        count => format!("the grant matches {count} clusters: {names}"),
    };
    let fix = "choose the clusters with `--cluster NAME`, which takes several names and globs; where clusters have the same name, add `--account`";
    Some(Finding::new(Code::Usage, message).fix(fix))
}

/// Reports a name in `--cluster` that matches none of the planned clusters.
pub fn unknown_cluster(plan: &Report, names: &Patterns) -> Option<Finding> {
    let has_typo = names
        .iter()
        .any(|name| !plan.clusters().any(|cluster| name.matches(cluster.name.as_str())));
    let error = plan.unmatched.missing.iter().find(|finding| finding.code == Code::UnknownCluster);
    if has_typo { error.cloned() } else { None }
}

/// Reports an exact name in `--node-group` that none of the planned clusters has.
pub fn unknown_node_group(plan: &Report, grant: &Rule) -> Option<Finding> {
    let states: Vec<_> =
        plan.clusters().map(|cluster| cluster.state.as_ref()).collect::<Option<_>>()?;
    let pools =
        || states.iter().flat_map(|state| state.tallies.pools.keys()).map(NodeGroupName::as_str);
    let is_reported =
        plan.unmatched.missing.iter().any(|finding| finding.code == Code::UnknownNodeGroup);
    let entry = grant.scope.node_groups.iter().find(|entry| {
        let must_exist = Lookup::Pool((*entry).clone(), grant.scope.clone()).must_exist();
        (must_exist || is_reported) && !pools().any(|pool| entry.matches(pool))
    })?;
    let fix = match text::meant(entry.as_str(), pools()) {
        Some(name) => format!("did you mean `{name}`?"),
        None => "`nodegate status` lists them".into(),
    };
    let message = format!("`--node-group {entry}` matches no node group");
    (!states.is_empty()).then(|| Finding::new(Code::UnknownNodeGroup, message).fix(fix))
}

/// Reports a name or id in `--security-group` that is not in the VPC of any planned cluster.
pub fn unknown_security_group(plan: &Report, grant: &Rule) -> Option<Finding> {
    let states: Vec<_> =
        plan.clusters().map(|cluster| cluster.state.as_ref()).collect::<Option<_>>()?;
    let name = grant
        .scope
        .groups
        .iter()
        .find(|name| !states.iter().any(|state| has_group(state, name)))?;
    let message = format!("`--security-group {name}` matches no group in the VPC of any cluster");
    (!states.is_empty())
        .then(|| Finding::new(Code::NoMatch, message).fix("check the name or the id"))
}

/// Reports a `--port` or `--peer` of `--end` that no grant has. A set may have gained members since the
/// grant was opened, so those do not count.
pub fn port_or_peer_that_ends_nothing(plan: &Report, grant: &Rule) -> Option<Finding> {
    let ended = plan.changes().filter_map(|change| Some(&change.rule.as_ref()?.permission));
    let held = plan.findings.held.iter().flat_map(|hold| &hold.permissions);
    let matched: Vec<_> = ended.chain(held.map(|rule| &rule.permission)).collect();

    let ports = grant.traffic.iter().filter(|port| matched.iter().all(|it| it.traffic != **port));
    let peers = grant.peers.iter().filter(|peer| match &peer.spec {
        PeerSpec::Fixed { peer: fixed, .. } => {
            peer.via.is_empty() && matched.iter().all(|it| it.peer != *fixed)
        }
        _ => false,
    });
    let unmatched: Vec<_> =
        ports.map(ToString::to_string).chain(peers.map(|peer| peer.spec.to_string())).collect();
    let message = format!("no open grant has {}", text::list(&unmatched, 5));
    let fix = "check `--port` and `--peer`; `nodegate status` lists the grants that stay open";
    (!unmatched.is_empty()).then(|| Finding::new(Code::NoMatch, message).fix(fix))
}

fn has_group(state: &ClusterState, name: &NamedGroup) -> bool {
    named::matching(&state.snapshot, name).any(|group| state.snapshot.in_vpc(group))
}

/// Refuses a grant that would open nothing. That includes a grant for a node group that is still
/// being created, because no later pass adds a grant.
pub fn opens_nothing(plan: &Report, grant: &Rule) -> Option<Finding> {
    let states = plan.clusters().filter_map(|cluster| cluster.state.as_ref());
    let is_in_place = states.flat_map(ClusterState::managed).any(|(_, tally)| tally.in_place > 0);
    if plan.changed() || !plan.findings.is_ok() || is_in_place || !grant.scope.groups.is_empty() {
        return None;
    }
    let message = "`--node-group` matches no node group that is managed and can take a rule now";
    Some(Finding::new(Code::NoMatch, message).fix("`nodegate status` lists them"))
}

/// Refuses a grant that has already expired. Its time counts from the start of the command, so
/// waiting for confirmation or for AWS can use it up.
pub fn already_expired(grant: &Rule) -> Option<Finding> {
    let end = grant.expires.filter(|end| *end <= Timestamp::now())?;
    let message = format!("the grant's time ran out at {end}, before it was in place");
    Some(Finding::new(Code::NotWritten, message).fix("run it again, with a longer `--for`"))
}
