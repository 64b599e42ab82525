//! What could not be read from Kubernetes, and warnings about its pools.

use std::collections::{BTreeMap, BTreeSet};

use crate::config::Rule;
use crate::model::{ApiServer, Code, Finding, GroupId, NodeGroupName, NodePool, tag, text};
use crate::place::{Placement, Situation};
use crate::topology::{Labels, listed};

/// An error for a pass. For a command that opens no webhook's port, such as `grant`, it is a warning.
pub fn unread(situation: Situation<'_>) -> Vec<Finding> {
    let Situation { config, snapshot, .. } = situation;
    let Some(state) =
        snapshot.own_kubernetes().filter(|_| config.reads_kubernetes(&snapshot.cluster.name))
    else {
        return Vec::new();
    };
    let failed = match (state.webhooks.failure(), state.node_pools.failure()) {
        (Some(failure), Some(other)) if failure.code == other.code => {
            vec![("webhooks and NodePools", failure)]
        }
        (webhooks, pools) => {
            let parts = [("webhooks", webhooks), ("NodePools", pools)].into_iter();
            parts.filter_map(|(what, failure)| Some((what, failure?))).collect()
        }
    };
    let server = snapshot.cluster.api_server.as_ref();
    let failed = failed.into_iter().map(|(what, failure)| {
        ApiServer::finding(server, failure, &format!("could not read the cluster's {what}"))
    });
    let undecoded = state.undecoded().into_iter().map(|object| {
        Finding::new(Code::KubernetesUnread, format!("{object}, so its rules stay as they are"))
            .fix("correct or delete that object")
    });
    // If the whole server is down, one error says so.
    let connections = unread_connections(situation).filter(|_| {
        state.connections.failure().map(|it| &it.code)
            != state.webhooks.failure().map(|it| &it.code)
    });
    failed.chain(undecoded).chain(connections).collect()
}

pub fn unread_connections(situation: Situation<'_>) -> Option<Finding> {
    let snapshot = situation.snapshot;
    let failure = snapshot.own_kubernetes()?.connections.failure()?;
    let context = "could not read the cluster's Connections";
    Some(ApiServer::finding(snapshot.cluster.api_server.as_ref(), failure, context))
}

pub fn warnings(situation: Situation<'_>, placement: &Placement<'_>) -> Vec<Finding> {
    [
        without_groups(situation, placement),
        two_cluster_groups(situation),
        partly_labelled(situation),
    ]
    .concat()
}

fn without_groups(situation: Situation<'_>, placement: &Placement<'_>) -> Vec<Finding> {
    let Situation { config, snapshot, .. } = situation;
    let pools = listed::own_node_pools(snapshot, config).filter(|pool| {
        config.manages(pool.name.kind()) && pool.groups.as_ref().is_ok_and(BTreeSet::is_empty)
    });
    let warning = |pool: &NodePool| {
        let message = format!(
            "`{}` can start no node: its {} is missing, or has found no security group. Its rules are added once the class finds one, and any that are listed here stay until then",
            pool.name, pool.class
        );
        let labels = Labels::of(snapshot, config, &snapshot.cluster.name, &pool.name);
        let is_for_the_pool = |rule: &Rule| {
            labels.as_ref().is_some_and(|it| rule.scope.selects_pool(&pool.name, it.on_every_node))
        };
        let kept = placement.all().filter(|(.., wanted)| {
            wanted.rules.is_empty()
                && wanted.want.claim().is_some()
                && wanted.copy_of.is_some_and(is_for_the_pool)
        });
        Finding::new(Code::NodeGroupCreating, message)
            .fix("if this persists, check the class's `securityGroupSelectorTerms`")
            .of([&pool.name])
            .listing(kept.filter_map(|(group, permission, _)| snapshot.rule(group, permission)))
    };
    pools.map(warning).collect()
}

/// The load balancer controllers look for the one group with the cluster's tag, and stop if there are two.
fn two_cluster_groups(Situation { config, snapshot, .. }: Situation<'_>) -> Vec<Finding> {
    let key = format!("{}{}", tag::KUBERNETES_CLUSTER, snapshot.cluster.name);
    let has_the_tag =
        |id: &&GroupId| snapshot.groups.get(*id).is_some_and(|it| it.tags.get(&key).is_some());
    let mut classes: BTreeMap<_, Vec<&NodeGroupName>> = BTreeMap::new();
    for pool in listed::own_node_pools(snapshot, config) {
        let tagged: Vec<_> = pool.groups.iter().flatten().filter(has_the_tag).collect();
        if tagged.len() > 1 {
            classes.entry((&pool.class, tagged)).or_default().push(&pool.name);
        }
    }
    let warning = |((class, groups), pools): ((_, Vec<_>), Vec<_>)| {
        let message = format!(
            "the {class} gives nodes {} with the tag {key}: {}. The load balancer controllers need exactly one, and cannot open ports on these nodes",
            text::count(groups.len(), "group"),
            text::list(groups, 5)
        );
        Finding::new(Code::TwoClusterGroups, message)
            .fix("narrow its `securityGroupSelectorTerms`, or take that tag off all but one of the groups")
            .of(pools)
    };
    classes.into_iter().map(warning).collect()
}

/// All of a pool's nodes carry the same groups, so a rule cannot be for only some of them.
fn partly_labelled(situation: Situation<'_>) -> Vec<Finding> {
    let Situation { config, snapshot, topology, now, .. } = situation;
    let rules = config
        .current_rules(now)
        .filter(|it| !it.scope.labels.is_empty() && situation.applies_here(&it.scope));
    let mut warnings = Vec::new();
    for rule in rules {
        let is_partly_selected = |name: &&NodeGroupName| {
            Labels::of(snapshot, config, &snapshot.cluster.name, name).is_some_and(|labels| {
                labels.may_be_selected_by(&rule.scope, name)
                    && !rule.scope.selects_pool(name, labels.on_every_node)
            })
        };
        let names =
            topology.managed().map(|(name, _)| name).filter(|name| name.kind().has_node_pools());
        let pools: Vec<_> = names.filter(is_partly_selected).collect();
        if !pools.is_empty() {
            let message = format!(
                "rule `{}` ({}) leaves out {}: its `labels` would be on only some of those nodes",
                rule.name,
                rule.origin,
                text::list(&pools, 5)
            );
            let fix = "select the pool by its name, or give those nodes a NodePool of their own";
            warnings.push(Finding::new(Code::NoMatch, message).fix(fix).of(pools));
        }
    }
    warnings
}
