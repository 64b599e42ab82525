//! `import --live` turns the rules that are in AWS now into a configuration that declares them.

mod cluster;
mod filter;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use self::cluster::Cluster;
use super::Imported;
use super::collector::Collector;
use super::document;
use super::draft::{self, ALL, Body, Draft, Peer};
use super::messages::{Topic, finding};
use super::render::list;
use super::settings::Settings;
use super::yaml_text::quote;
use crate::config::{Config, Patterns};
use crate::model::{
    AccountId, Action, Code, Direction, Finding, GroupKind, Snapshot, Traffic, text,
};
use crate::report::Report;
use crate::topology::Topology;

/// Whether a pass saw pools of a kind that its configuration does not manage.
pub fn has_unmanaged_pools(report: &Report) -> bool {
    let states = report.clusters().filter_map(|cluster| cluster.state.as_ref());
    states
        .filter(|state| state.snapshot.machines.whole().is_some())
        .flat_map(|state| state.tallies.pools.values())
        .any(|pool| !pool.is_managed)
}

/// Imports from the `report` of a dry run with `config`. `accounts` holds the values of
/// `--account`.
pub fn live(report: &Report, config: &Config, accounts: &[AccountId]) -> Imported {
    let mut collector = Collector::default();
    collector.messages.extend(Topic::Missing, report.findings.errors.clone());
    let states = report.clusters().filter_map(|cluster| cluster.state.as_ref());
    let snapshots: Vec<&Snapshot> = states.map(|state| &*state.snapshot).collect();
    if snapshots.is_empty() {
        if !collector.messages.has_errors() {
            let error =
                Finding::new(Code::UnknownCluster, "there is no matching cluster to import from");
            collector.report(Topic::Missing, error.fix("check --cluster and the region"));
        }
        return collector.messages.into();
    }

    // For each rule, the clusters that have it, as indexes into `snapshots`.
    let mut snapshot_indexes: BTreeMap<Body, BTreeSet<usize>> = BTreeMap::new();
    let mut attach = false;
    let mut opening_webhooks = BTreeSet::new();
    for (index, snapshot) in snapshots.iter().enumerate() {
        let cluster =
            Cluster { snapshot, topology: Topology::of(snapshot, config), owner: &config.owner };
        attach |=
            cluster.topology.groups.values().any(|carried| carried.kind == GroupKind::Attached);
        if cluster.opens_webhooks() {
            opening_webhooks.insert(quote(snapshot.cluster.name.as_str()));
        }
        for body in cluster.rules(&mut collector) {
            snapshot_indexes.entry(body).or_default().insert(index);
        }
    }
    // If a shared group has one permission of an `all` rule, nodegate puts all of that rule's
    // permissions there. So a permission that is also on the cluster security group must not be
    // merged into one rule with a permission that is not.
    let on_cluster_group: BTreeSet<_> = snapshot_indexes
        .keys()
        .filter(|body| body.node_groups.is_empty())
        .flat_map(permissions_on_cluster_group)
        .collect();
    let has_copy = |draft: &Draft| {
        draft.body.node_groups.contains(ALL)
            && permissions_on_cluster_group(&draft.body)
                .any(|permission| on_cluster_group.contains(&permission))
    };
    let drafts = snapshot_indexes.into_iter().flat_map(|(body, snapshot_indexes)| {
        limit_to_clusters(&body, &snapshot_indexes, &snapshots, accounts)
    });
    let drafts = draft::join(drafts.collect(), |body| &mut body.peers, has_copy);
    collector.drafts = draft::join(drafts, |body| &mut body.traffic, has_copy);
    collector.drafts.sort_by_key(|draft| !draft.body.node_groups.contains(ALL));

    // The clusters are listed by name even if a glob found them, so that a later cluster that
    // matches the glob does not get these rules.
    let clusters = snapshots.iter().map(|snapshot| snapshot.cluster.name.to_string()).collect();
    let regions: BTreeSet<_> =
        snapshots.iter().map(|snapshot| snapshot.target.region.as_str()).collect();
    let mut settings = Settings::new(config.owner.as_str(), clusters);

    settings.extra_yaml =
        list("", "regions", regions.into_iter().map(quote)) + &accounts_yaml(config);
    settings.keep_discovery(config);
    if attach {
        settings.extra_yaml += "attach: true\n";
    }
    if !opening_webhooks.is_empty() {
        settings.extra_yaml += "kubernetes:\n  webhooks: open\n";
        settings.extra_yaml += &list("  ", "clusters", opening_webhooks);
    }
    document::write("what is in AWS".into(), &settings, collector)
}

/// The permissions that a rule would give if it were on the cluster security group.
fn permissions_on_cluster_group(body: &Body) -> impl Iterator<Item = (Direction, Traffic, Peer)> {
    let peers = body
        .peers
        .iter()
        .map(|peer| if *peer == Peer::SameGroup { Peer::ClusterGroup } else { peer.clone() });
    peers.flat_map(move |peer| {
        body.traffic.iter().map(move |traffic| (body.direction, *traffic, peer.clone()))
    })
}

/// The errors for whatever a dry run with the imported configuration would add, remove or hold.
/// A faithful import has none.
pub fn differences(report: &Report) -> Vec<Finding> {
    let changes = report
        .changes()
        .filter(|change| change.action != Action::Update)
        .map(|change| format!("{change} in {}", change.cluster));
    let blockers = report.findings.held.iter().chain(&report.findings.errors);
    let blockers = blockers.map(|blocker| format!("be blocked: {}", blocker.message));
    let error = |what| {
        finding(format!("a pass with the result would {what}"))
            .fix("read `nodegate plan`, and edit the result before the first pass")
    };
    changes.chain(blockers).map(error).collect()
}

/// Adds the selectors that limit a rule to the clusters at `snapshot_indexes`.
fn limit_to_clusters(
    body: &Body,
    snapshot_indexes: &BTreeSet<usize>,
    snapshots: &[&Snapshot],
    accounts: &[AccountId],
) -> Vec<Draft> {
    let name = |index: &usize| snapshots[*index].cluster.name.to_string();
    let names: BTreeSet<String> = snapshot_indexes.iter().map(name).collect();
    let draft = |body: Body| {
        let source = format!("an {} rule in {}", body.direction, text::list(&names, 3));
        Draft { body, ..Draft::new(source, Direction::Ingress) }
    };
    let with_same_name =
        snapshots.iter().filter(|snapshot| names.contains(snapshot.cluster.name.as_str())).count();
    if with_same_name == snapshot_indexes.len() {
        let mut body = body.clone();
        if snapshot_indexes.len() < snapshots.len() {
            body.clusters.clone_from(&names);
        }
        if !accounts.is_empty() {
            let ids: Vec<_> = accounts.iter().map(|id| quote(id.as_str())).collect();
            body.extra.insert("account".into(), format!("[{}]", ids.join(", ")));
        }
        return vec![draft(body)];
    }
    // A cluster of the same name in another account or region lacks the rule, so a name is not
    // enough.
    let one = |index: &usize| {
        let target = &snapshots[*index].target;
        let mut body = Body { clusters: [name(index)].into(), ..body.clone() };
        body.extra.insert("account".into(), quote(target.account.as_str()));
        body.extra.insert("region".into(), quote(target.region.as_str()));
        draft(body)
    };
    snapshot_indexes.iter().map(one).collect()
}

fn accounts_yaml(config: &Config) -> String {
    let Some(accounts) = &config.accounts else { return String::new() };
    let mut yaml = format!("accounts:\n  role: {}\n", quote(&accounts.role));
    if let Some(id) = &accounts.external_id {
        let _ = writeln!(yaml, "  external_id: {}", quote(id));
    }
    let ids = |ids: &[AccountId]| ids.iter().map(|id| quote(id.as_str())).collect::<Vec<_>>();
    let units =
        |units: &Patterns| units.iter().map(|unit| quote(unit.as_str())).collect::<Vec<_>>();
    let lists = [
        ("ids", ids(&accounts.ids)),
        ("organizational_units", units(&accounts.units)),
        ("exclude", [ids(&accounts.exclude_ids), units(&accounts.exclude_units)].concat()),
    ];
    yaml.extend(
        lists
            .into_iter()
            .filter(|(_, items)| !items.is_empty())
            .map(|(key, items)| list("  ", key, items)),
    );
    yaml
}
