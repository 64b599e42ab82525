//! Reasons to refuse a grant that show only once every cluster is planned.

use jiff::Timestamp;

use crate::config::{NamedGroup, Patterns, Rule};
use crate::model::{Code, Finding, NodeGroupName, Target, text};
use crate::report::{ClusterReport, ClusterState, Report};
use crate::resolve::Lookup;
use crate::topology::named;

/// The clusters of the plan that have what the grant names.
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
    let clusters =
        plan.regions.iter().flat_map(|it| it.clusters.iter().map(move |c| (&it.target, c)));
    clusters.filter(|(_, cluster)| is_matched(cluster)).collect()
}

/// For a grant without `--cluster`. A cluster that could not be read may be the one that is meant.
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
    let fix = "say which with `--cluster NAME`, which takes several names and globs; where clusters have the same name, add `--account`";
    Some(Finding::new(Code::Usage, message).fix(fix))
}

/// A name in `--cluster` that none of the plan's clusters has.
pub fn unknown_cluster(plan: &Report, names: &Patterns) -> Option<Finding> {
    let has_typo =
        names.iter().any(|name| !plan.clusters().any(|it| name.matches(it.name.as_str())));
    let error = plan.unmatched.missing.iter().find(|it| it.code == Code::UnknownCluster);
    error.filter(|_| has_typo).cloned()
}

/// An exact name in `--node-group` that none of the plan's clusters has.
pub fn unknown_node_group(plan: &Report, grant: &Rule) -> Option<Finding> {
    let states: Vec<_> = plan.clusters().map(|it| it.state.as_ref()).collect::<Option<_>>()?;
    let pools = || states.iter().flat_map(|it| it.tallies.pools.keys()).map(NodeGroupName::as_str);
    let is_reported = plan.unmatched.missing.iter().any(|it| it.code == Code::UnknownNodeGroup);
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

/// A name or id in `--security-group` that none of the plan's clusters has in its VPC.
pub fn unknown_security_group(plan: &Report, grant: &Rule) -> Option<Finding> {
    let states: Vec<_> = plan.clusters().map(|it| it.state.as_ref()).collect::<Option<_>>()?;
    let name =
        grant.scope.groups.iter().find(|name| !states.iter().any(|it| has_group(it, name)))?;
    let message = format!("`--security-group {name}` matches no group in the VPC of any cluster");
    (!states.is_empty())
        .then(|| Finding::new(Code::NoMatch, message).fix("check the name or the id"))
}

fn has_group(state: &ClusterState, name: &NamedGroup) -> bool {
    named::matching(&state.snapshot, name).any(|group| state.snapshot.in_vpc(group))
}

/// No later pass adds a grant, so a node group that is still being created does not get it.
pub fn opens_nothing(plan: &Report, grant: &Rule) -> Option<Finding> {
    let states = plan.clusters().filter_map(|cluster| cluster.state.as_ref());
    let is_in_place = states.flat_map(ClusterState::managed).any(|(_, tally)| tally.in_place > 0);
    if plan.changed() || !plan.findings.is_ok() || is_in_place || !grant.scope.groups.is_empty() {
        return None;
    }
    let message = "`--node-group` matches no node group that is managed and can take a rule now";
    Some(Finding::new(Code::NoMatch, message).fix("`nodegate status` lists them"))
}

/// The time counts from the start of the command, so a question or a slow AWS can use it up.
pub fn ran_out(grant: &Rule) -> Option<Finding> {
    let end = grant.expires.filter(|end| *end <= Timestamp::now())?;
    let message = format!("the grant's time ran out at {end}, before it was in place");
    Some(Finding::new(Code::NotWritten, message).fix("run it again, with a longer `--for`"))
}
