//! Decides which of a cluster's live rules are imported, and reports the others.

use std::collections::BTreeMap;

use super::cluster::{Cluster, NodeGroups};
use crate::import::built_in::Tool;
use crate::import::collector::Collector;
use crate::import::exposure::Exposure;
use crate::import::messages::{Topic, finding, skipped_rules};
use crate::model::{Claim, GroupId, GroupKind, LiveRule, Peer, Source, text};
use crate::topology::{CarriedGroup, PoolState, maintainer};

#[derive(Default)]
pub struct Importable<'a> {
    /// Each rule, with the node groups that it would be declared for.
    pub on_node_groups: Vec<(&'a LiveRule, NodeGroups<'a>)>,
    pub on_outside_groups: Vec<&'a LiveRule>,
}

/// Why a live rule is not imported.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Skip {
    /// EKS or the named controller manages it.
    Maintained(String),
    /// Its group is not one that nodegate manages, and the owner has not claimed it.
    OtherGroup,
    /// The tool creates it for every cluster.
    BuiltIn(Tool),
    Grant,
    Webhook,
    Team,
    /// It is on a shared group, where nodegate would put no node group's rules.
    UnusedSharedGroup,
}

impl Skip {
    /// Completes "because it …" or "because each …".
    fn reason(&self) -> String {
        match self {
            Self::Maintained(name) => format!("is managed by {name}"),
            Self::OtherGroup => "is on a group that nodegate does not manage".into(),
            Self::BuiltIn(tool) => tool.reason().into(),
            Self::Grant => "is a grant, which expires by itself".into(),
            Self::Webhook => "comes and goes with a webhook".into(),
            Self::Team => "belongs to a team".into(),
            Self::UnusedSharedGroup => {
                "is on a shared group where nodegate would not put it: the node groups \
                 that carry that group have their own, or are not ready"
                    .into()
            }
        }
    }

    /// Every cluster has rules of EKS and of other groups, and nobody expects to import them.
    fn is_worth_a_warning(&self) -> bool {
        !matches!(self, Self::Maintained(_) | Self::OtherGroup)
    }
}

impl Cluster<'_> {
    pub fn importable(&self, collector: &mut Collector) -> Importable<'_> {
        self.report_incomplete_reads(collector);
        let mut importable = Importable::default();
        for (id, group) in &self.topology.groups {
            let node_groups: NodeGroups = group
                .pools
                .iter()
                .filter(|name| self.writes_to(name, group.kind))
                .map(|name| (name, group.kind))
                .collect();
            let mut skipped: BTreeMap<Skip, Vec<&LiveRule>> = BTreeMap::new();
            for rule in group.rules.iter() {
                if group.kind == GroupKind::Outside && self.is_declared_by_owner(rule) {
                    importable.on_outside_groups.push(rule);
                } else if let Some(skip) = self.why_skip(rule, group.kind, &node_groups) {
                    skipped.entry(skip).or_default().push(rule);
                } else {
                    importable.on_node_groups.push((rule, node_groups.clone()));
                }
            }
            for (skip, rules) in skipped {
                self.warn_if_open(id, group, &skip, &rules, collector);
                if skip.is_worth_a_warning() {
                    self.warn_skipped(id, &skip, &rules, collector);
                }
            }
        }
        importable
    }

    fn report_incomplete_reads(&self, collector: &mut Collector) {
        let cluster = &self.snapshot.cluster.name;
        if let Some(doubt) = self.snapshot.doubt() {
            let message = format!(
                "{cluster}: rules may be missing, because AWS's answers look incomplete: {doubt}"
            );
            collector.report(Topic::Missing, finding(message).fix("import again"));
        }
        for (name, pool) in self.topology.managed() {
            if let PoolState::InDoubt { cause, .. } = &pool.state {
                let message =
                    format!("{cluster}: the rules of node group `{name}` are left out: {cause}");
                collector
                    .report(Topic::Missing, finding(message).fix("resolve that, and import again"));
            }
        }
    }

    /// Whether the owner's own configuration has claimed a rule for this cluster.
    fn is_declared_by_owner(&self, rule: &LiveRule) -> bool {
        rule.tags.claims().any(|(claimant, claim)| {
            claimant.owner == self.owner.as_str()
                && claimant.source.and_then(Source::team).is_none()
                && claimant.is_for(&self.snapshot.cluster.name)
                && matches!(claim, Claim::Permanent | Claim::Until(_))
        })
    }

    /// `node_groups` are those whose rules nodegate puts on the rule's group.
    fn why_skip(&self, rule: &LiveRule, kind: GroupKind, node_groups: &NodeGroups) -> Option<Skip> {
        if let Some(maintainer) = maintainer(self.snapshot, rule) {
            Some(Skip::Maintained(maintainer.to_string()))
        } else if matches!(kind, GroupKind::Other | GroupKind::Outside) {
            Some(Skip::OtherGroup)
        } else if let Some(tool) = Tool::of_live_rule(self.snapshot, rule) {
            Some(Skip::BuiltIn(tool))
        } else if rule.is_only_claimed_as(|_, claim| claim.is_grant()) {
            Some(Skip::Grant)
        } else if rule.is_only_claimed_as(|claimant, _| claimant.source == Some(Source::Webhooks)) {
            Some(Skip::Webhook)
        } else if rule.is_only_for_teams() {
            Some(Skip::Team)
        } else if node_groups.is_empty() && !self.snapshot.cluster.is_cluster_group(&rule.group) {
            Some(Skip::UnusedSharedGroup)
        } else {
            None
        }
    }

    fn warn_skipped(
        &self,
        id: &GroupId,
        skip: &Skip,
        rules: &[&LiveRule],
        collector: &mut Collector,
    ) {
        let skipped = skipped_rules(rules.len(), &id.to_string(), &skip.reason());
        let message = format!("{}: {skipped}", self.snapshot.cluster.name);
        collector.report(Topic::Skipped, finding(message).listing(rules.iter().copied()));
    }

    fn warn_if_open(
        &self,
        id: &GroupId,
        group: &CarriedGroup,
        skip: &Skip,
        rules: &[&LiveRule],
        collector: &mut Collector,
    ) {
        // EC2 has separate rules for IPv4 and IPv6, and one warning covers both.
        let mut networks_by_traffic = BTreeMap::<_, Vec<_>>::new();
        for LiveRule { permission, .. } in rules {
            if let Peer::Network(network) = permission.peer {
                networks_by_traffic
                    .entry((permission.direction, permission.traffic))
                    .or_default()
                    .push(network);
            }
        }
        for ((direction, traffic), networks) in networks_by_traffic {
            let Some(exposure) = Exposure::new(direction, &[traffic].into(), networks) else {
                continue;
            };
            let nodes = if group.pools.is_empty() {
                String::new()
            } else {
                format!(" (the nodes of {})", text::list(group.pools.iter(), 5))
            };
            let message = format!(
                "{}: a rule on {id}{nodes} {exposure}. It is not imported, because it {}",
                self.snapshot.cluster.name,
                skip.reason()
            );
            let fix = "if that is not intended, narrow or delete the rule in the tool that \
                 manages it";
            collector.report(Topic::OpenToInternet, finding(message).fix(fix));
        }
    }
}
