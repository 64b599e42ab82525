//! What the writable groups hold now, as the rules that would put it there.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::sync::Arc;

use super::Imported;
use super::document;
use super::draft::{self, ALL, Body, Draft, Harvest, Peer};
use super::render::{Head, list};
use super::scalar::quote;
use crate::config::{Config, Patterns};
use crate::model::{self, Action, Code, Finding, Findings, GroupId, GroupKind, LiveRule};
use crate::model::{AccountId, NodeGroupName, Permission, Snapshot, text};
use crate::placement::{Placement, PoolState, maintainer};
use crate::report::Report;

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
    for (site, snapshot) in snapshots.iter().enumerate() {
        let cluster = Cluster { snapshot, placement: Placement::of(snapshot, config) };
        attach |=
            cluster.placement.groups.values().any(|carried| carried.kind == GroupKind::Attached);
        for body in cluster.rules(&mut harvest) {
            sites.entry(body).or_default().insert(site);
        }
    }
    let drafts =
        sites.into_iter().flat_map(|(body, sites)| limit(&body, &sites, &snapshots, accounts));
    let drafts = draft::join(drafts.collect(), |body| &mut body.peers, |_| ());
    harvest.drafts = draft::join(drafts, |body| &mut body.traffic, |_| ());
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
    document::write(&head, harvest)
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
        Draft { body, ..Draft::new(source, model::Direction::Ingress) }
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

struct Cluster<'a> {
    snapshot: &'a Snapshot,
    placement: Placement,
}

/// The node groups that have a rule, each with the kind of group that holds it.
type Holders<'a> = BTreeMap<&'a NodeGroupName, GroupKind>;

impl Cluster<'_> {
    /// Rules of one traffic and one peer each.
    fn rules(&self, harvest: &mut Harvest) -> Vec<Body> {
        let found = self.importable(harvest);
        let mut literal: BTreeMap<(&Permission, &Option<Arc<str>>), Holders> = BTreeMap::new();
        for (rule, holders) in &found {
            literal.entry((&rule.permission, &rule.description)).or_default().extend(holders);
        }
        let mut rules: BTreeMap<Body, Holders> = BTreeMap::new();
        for (rule, holders) in &found {
            // "All of them, from `db`" is one rule, although on `db` itself it reads as `self`.
            let from_one = &literal[&(&rule.permission, &rule.description)];
            let is_fixed = from_one.len() > holders.len() && self.is_everyone(from_one);
            let is_sole = |(name, kind): (&&NodeGroupName, &GroupKind)| {
                self.placement.groups_of(name, *kind).len() == 1
            };
            let is_self =
                rule.permission.peer.group() == Some(&rule.group) && holders.iter().all(is_sole);
            let mut body = Draft::new(String::new(), rule.permission.direction).body;
            body.traffic.insert(rule.permission.traffic);
            body.peers.insert(if is_self && !is_fixed {
                Peer::Holder
            } else {
                self.peer(&rule.permission.peer)
            });
            body.description = rule.description.as_deref().map(Into::into);
            rules.entry(body).or_default().extend(holders);
        }
        rules.into_iter().map(|(body, holders)| self.select(body, &holders)).collect()
    }

    /// The rules that are nodegate's to take over, with the node groups that they would be for.
    fn importable(&self, harvest: &mut Harvest) -> Vec<(&LiveRule, Holders<'_>)> {
        let cluster = &self.snapshot.cluster.name;
        let mut error = |why| {
            harvest
                .findings
                .errors
                .push(Finding::new(Code::NotImported, format!("{cluster}: {why}")));
        };
        if let Some(doubt) = self.snapshot.doubt() {
            error(format!("rules may be missing, as AWS's answers were in doubt: {doubt}"));
        }
        for (name, pool) in self.placement.managed() {
            if let PoolState::InDoubt { cause, .. } = &pool.state {
                error(format!("the rules of node group `{name}` are left out: {cause}"));
            }
        }
        let mut found = Vec::new();
        for (group, carried) in
            self.placement.groups.iter().filter(|(_, it)| it.kind != GroupKind::Other)
        {
            let rules = carried.rules.iter();
            let rules: Vec<_> =
                rules.filter(|rule| maintainer(self.snapshot, rule).is_none()).collect();
            let holders: Holders = carried
                .pools
                .iter()
                .filter(|name| self.writes_to(name, carried.kind))
                .map(|name| (name, carried.kind))
                .collect();
            if !holders.is_empty() {
                found.extend(rules.into_iter().map(|rule| (rule, holders.clone())));
            } else if !rules.is_empty() {
                let message = format!(
                    "{group} keeps {} that nodegate would not put there, as each node group that \
                     carries it has a group of its own or is not ready: {}",
                    text::count(rules.len(), "rule"),
                    text::list(rules.iter().map(|rule| &rule.permission), 3),
                );
                harvest.warn(cluster, message);
            }
        }
        found
    }

    /// Whether a rule for this node group goes on a group of this kind.
    fn writes_to(&self, name: &NodeGroupName, kind: GroupKind) -> bool {
        let pool = &self.placement.pools[name];
        pool.is_managed
            && pool.state == PoolState::Ready
            && (kind == GroupKind::Own || self.placement.groups_of(name, GroupKind::Own).is_empty())
    }

    /// A rule for `all` never goes on a group that nodegate attached.
    fn is_everyone(&self, holders: &Holders) -> bool {
        let mut staying = self.placement.managed().filter(|(_, it)| it.state != PoolState::Leaving);
        staying.all(|(name, _)| holders.get(name).is_some_and(|kind| *kind != GroupKind::Attached))
    }

    fn select(&self, body: Body, holders: &Holders) -> Body {
        let mut draft = Draft { body, ..Draft::new(String::new(), model::Direction::Ingress) };
        if self.is_everyone(holders) {
            draft.body.node_groups.insert(ALL.into());
            return draft.body;
        }
        for (name, kind) in holders {
            draft.add_node_group(name.as_str());
            if *kind == GroupKind::Shared {
                draft.allow_shared();
            }
        }
        draft.body
    }

    /// By what a group is, where that names it alone: an id changes when the node group does.
    fn peer(&self, peer: &model::Peer) -> Peer {
        match peer {
            model::Peer::Network(network) => Peer::Network(*network),
            model::Peer::PrefixList(id) => Peer::PrefixList(id.to_string()),
            model::Peer::Group(id) if self.snapshot.cluster.security_group.as_ref() == Some(id) => {
                Peer::ClusterGroup
            }
            model::Peer::Group(id) => self.stands_for(id).map_or_else(
                || Peer::GroupId(id.to_string()),
                |name| Peer::NodeGroup(name.to_string()),
            ),
        }
    }

    fn stands_for(&self, group: &GroupId) -> Option<&NodeGroupName> {
        let [name] = self.placement.pools_on(group) else { return None };
        let kind = self.placement.kind(group);
        let is_its_one = matches!(kind, GroupKind::Own | GroupKind::Attached)
            && self.writes_to(name, kind)
            && self.placement.groups_of(name, kind).len() == 1;
        (is_its_one && !name.as_str().eq_ignore_ascii_case(ALL)).then_some(name)
    }
}
