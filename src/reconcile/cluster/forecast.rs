//! A dry run goes through the same plans as a pass, and takes each write as confirmed.

use std::collections::BTreeSet;
use std::sync::Arc;

use ipnet::{IpNet, Ipv4Net};

use super::{MAX_ROUNDS, Run};
use crate::aws::{Cloud, Reply};
use crate::model::{
    Code, Direction, Failure, LiveRule, Network, Peer, Permission, RuleId, SecurityGroup, Snapshot,
    Tags, Traffic,
};
use crate::placement::Usage;
use crate::plan::{Plan, Step, Write};
use crate::reconcile::journal::Journal;

impl<C: Cloud> Run<'_, '_, C> {
    /// Only EC2 knows a group's true quota, so a forecast takes every add to fit, and warns. Where
    /// the known limit would trip the full-group guard, though, it shows that hold and its id.
    pub(super) async fn forecast(&mut self) -> Reply<Plan> {
        let hopeful = self.pretend(false).await?;
        let mut chosen = None;
        if hopeful
            .0
            .findings
            .warnings
            .iter()
            .any(|it| it.code == Code::QuotaNear && it.group.is_some())
        {
            let strict = self.pretend(true).await?;
            let tripped = strict
                .0
                .findings
                .held
                .iter()
                .any(|it| it.code == Code::GroupFull && it.approval.is_some());
            chosen = tripped.then_some(strict);
        }
        let (plan, journal) = chosen.unwrap_or(hopeful);
        self.journal = journal;
        Ok(plan)
    }

    /// Gives the last plan's findings with the first one's tallies, and leaves the run as it was.
    async fn pretend(&mut self, enforce_quota: bool) -> Reply<(Plan, Journal)> {
        let (found, journal) = (self.snapshot.clone(), self.journal.clone());
        let mut plan = self.plan().await?;
        let (tallies, mut cautions) = (std::mem::take(&mut plan.tallies), Vec::new());
        for _ in 0..MAX_ROUNDS {
            if plan.steps.is_empty() {
                break;
            }
            cautions.append(&mut plan.cautions);
            for step in plan.steps {
                if enforce_quota
                    && let Write::Authorize(rule) = &step.write
                    && Usage::of(&self.snapshot, self.pass.config, &step.change.group)
                        .overfilled_by(&rule.permission)
                        .is_some()
                {
                    let full = Failure::from_reply("ec2", "RulesPerSecurityGroupLimitExceeded", "");
                    self.journal.history.fail(&step, &full);
                    continue;
                }
                pretend_to_create(&mut self.snapshot, &step);
                self.journal.confirm(step, None);
                self.journal.lay_last_over(&mut self.snapshot);
            }
            plan = self.plan().await?;
        }
        plan.findings.warnings.extend(cautions);
        self.snapshot = Snapshot {
            neighbours: self.snapshot.neighbours.clone(),
            heard_all_neighbours: self.snapshot.heard_all_neighbours,
            ..found
        };
        Ok((Plan { tallies, ..plan }, std::mem::replace(&mut self.journal, journal)))
    }
}

/// For a forecast, which has no later read: the group as EC2 would make it.
fn pretend_to_create(snapshot: &mut Snapshot, step: &Step) {
    let Write::CreateGroup(new) = &step.write else { return };
    let id = &step.change.group;
    let group = SecurityGroup {
        id: id.clone(),
        name: new.name.clone(),
        vpc: Some(new.vpc.clone()),
        tags: new.tags.clone(),
        max_rules: None,
        rule_count: 0,
        references: BTreeSet::new(),
    };
    let anywhere = Peer::Network(Network::new(IpNet::V4(Ipv4Net::default())));
    let default_egress = LiveRule {
        id: RuleId::new("(default)"),
        group: id.clone(),
        permission: Permission {
            direction: Direction::Egress,
            traffic: Traffic::ALL,
            peer: anywhere,
        },
        description: None,
        tags: Tags::default(),
    };
    snapshot.groups.insert(id.clone(), Arc::new(group));
    snapshot.rules.insert(id.clone(), Arc::new(vec![default_egress]));
}
