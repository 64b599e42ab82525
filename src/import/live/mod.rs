//! What the writable groups hold now, as the rules that would put it there.

mod cluster;
mod makers;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use self::cluster::Cluster;
use super::Imported;
use super::document;
use super::draft::{self, ALL, Body, Draft, Harvest, Peer};
use super::render::{Head, list};
use super::scalar::quote;
use crate::config::{Config, Patterns};
use crate::model::{
    AccountId, Action, Code, Direction, Finding, Findings, GroupKind, Snapshot, Traffic, text,
};
use crate::report::Report;
use crate::topology::Topology;

/// Whether a pass saw pools of a kind that its configuration does not manage.
pub fn has_other_kinds(report: &Report) -> bool {
    let states = report.clusters().filter_map(|cluster| cluster.state.as_ref());
    states
        .filter(|it| it.snapshot.machines.whole().is_some())
        .flat_map(|it| it.tallies.pools.values())
        .any(|it| !it.is_managed)
}

/// `report` is of a dry run with `config`, narrowed to `accounts` if there are any.
pub fn live(report: &Report, config: &Config, accounts: &[AccountId]) -> Imported {
    let mut harvest = Harvest::default();
    harvest.findings.errors.clone_from(&report.findings.errors);
    let states = report.clusters().filter_map(|cluster| cluster.state.as_ref());
    let snapshots: Vec<&Snapshot> = states.map(|state| &*state.snapshot).collect();
    if snapshots.is_empty() {
        if harvest.findings.errors.is_empty() {
            let finding = Finding::new(Code::UnknownCluster, "no cluster matches");
            harvest.findings.errors.push(finding.fix("check --cluster and the region"));
        }
        return harvest.findings.into();
    }

    let mut sites: BTreeMap<Body, BTreeSet<usize>> = BTreeMap::new();
    let mut attach = false;
    let mut opening_webhooks = BTreeSet::new();
    for (site, snapshot) in snapshots.iter().enumerate() {
        let cluster =
            Cluster { snapshot, topology: Topology::of(snapshot, config), owner: &config.owner };
        attach |=
            cluster.topology.groups.values().any(|carried| carried.kind == GroupKind::Attached);
        if cluster.opens_webhooks() {
            opening_webhooks.insert(quote(snapshot.cluster.name.as_str()));
        }
        for body in cluster.rules(&mut harvest) {
            sites.entry(body).or_default().insert(site);
        }
    }
    // An `all` rule puts all its permissions on a shared group that has one of them. So those with
    // a copy on the cluster security group are not joined with those that have none.
    let on_cluster_group: BTreeSet<_> =
        sites.keys().filter(|it| it.node_groups.is_empty()).flat_map(permissions).collect();
    let has_copy = |draft: &Draft| {
        draft.body.node_groups.contains(ALL)
            && permissions(&draft.body).any(|it| on_cluster_group.contains(&it))
    };
    let drafts =
        sites.into_iter().flat_map(|(body, sites)| limit(&body, &sites, &snapshots, accounts));
    let drafts = draft::join(drafts.collect(), |body| &mut body.peers, has_copy);
    harvest.drafts = draft::join(drafts, |body| &mut body.traffic, has_copy);
    harvest.drafts.sort_by_key(|draft| !draft.body.node_groups.contains(ALL));

    // By name, even if they were found by a glob: no other cluster was asked for these rules.
    let clusters = snapshots.iter().map(|it| it.cluster.name.to_string()).collect();
    let regions: BTreeSet<_> = snapshots.iter().map(|it| it.target.region.as_str()).collect();
    let mut head = Head::new(config.owner.as_str(), clusters);
    head.source = "what is in AWS".into();
    head.more = list("", "regions", regions.into_iter().map(quote)) + &accounts_of(config);
    head.keep_discovery(config);
    if attach {
        head.more += "attach: true\n";
    }
    if !opening_webhooks.is_empty() {
        head.more += "kubernetes:\n  webhooks: open\n";
        head.more += &list("  ", "clusters", opening_webhooks);
    }
    document::write(&head, harvest)
}

/// As they would be on the cluster security group.
fn permissions(body: &Body) -> impl Iterator<Item = (Direction, Traffic, Peer)> {
    let peers = body
        .peers
        .iter()
        .map(|it| if *it == Peer::Holder { Peer::ClusterGroup } else { it.clone() });
    peers.flat_map(move |peer| {
        body.traffic.iter().map(move |it| (body.direction, *it, peer.clone()))
    })
}

/// What a dry run with the imported configuration would add, remove or hold. There should be none.
pub fn differences(report: &Report) -> Findings {
    let changes = report
        .changes()
        .filter(|change| change.action != Action::Update)
        .map(|change| format!("{change} in {}", change.cluster));
    let stops = report.findings.held.iter().chain(&report.findings.errors);
    let stops = stops.map(|finding| format!("stop at this: {}", finding.message));
    let error = |what| {
        Finding::new(Code::NotImported, format!("a pass with the result would {what}"))
            .fix("read `nodegate plan` before the first pass")
    };
    Findings { errors: changes.chain(stops).map(error).collect(), ..Findings::default() }
}

/// Gives a rule the selectors that pick exactly `sites` among `snapshots`.
fn limit(
    body: &Body,
    sites: &BTreeSet<usize>,
    snapshots: &[&Snapshot],
    accounts: &[AccountId],
) -> Vec<Draft> {
    let name = |site: &usize| snapshots[*site].cluster.name.to_string();
    let names: BTreeSet<String> = sites.iter().map(name).collect();
    let draft = |body: Body| {
        let source = format!("an {} rule in {}", body.direction, text::list(&names, 3));
        Draft { body, ..Draft::new(source, Direction::Ingress) }
    };
    let namesakes = snapshots.iter().filter(|it| names.contains(it.cluster.name.as_str())).count();
    if namesakes == sites.len() {
        let mut body = body.clone();
        if sites.len() < snapshots.len() {
            body.clusters.clone_from(&names);
        }
        if !accounts.is_empty() {
            let ids: Vec<_> = accounts.iter().map(|id| quote(id.as_str())).collect();
            body.extra.insert("account".into(), format!("[{}]", ids.join(", ")));
        }
        return vec![draft(body)];
    }
    // A cluster of the same name elsewhere lacks the rule.
    let one = |site: &usize| {
        let target = &snapshots[*site].target;
        let mut body = Body { clusters: [name(site)].into(), ..body.clone() };
        body.extra.insert("account".into(), quote(target.account.as_str()));
        body.extra.insert("region".into(), quote(target.region.as_str()));
        draft(body)
    };
    sites.iter().map(one).collect()
}

fn accounts_of(config: &Config) -> String {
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
        lists.into_iter().filter(|(_, it)| !it.is_empty()).map(|(key, it)| list("  ", key, it)),
    );
    yaml
}
