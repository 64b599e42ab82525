//! Which states of the world a pass may act on. Every allowance that the oracle makes is here.
//!
//! AWS has no conditional write, so a write can only be right for the world as it was read.

use super::super::pass::{Mode, Pass, Source};
use super::super::stage::Stage;
use super::super::timeline::{Timeline, Version};
use super::super::write::Write;
use super::Verdict;
use super::model::Model;
use crate::sim::{Permission, Region, Rule};

pub struct Case<'a> {
    pub timeline: &'a Timeline,
    pub clock: u64,
    pub pass: &'a Pass,
}

#[derive(Clone, Copy)]
pub enum Basis<'a> {
    /// An add rests on one read, so on any moment of the pass, and on a lie that it was told.
    OneRead,
    /// A removal from this group rests on the truth, at or after the last read. If the pass was
    /// lied to, the read before that may be the honest one.
    TwoReads(&'a str),
    /// A daemon's report may also rest on what it remembers of EKS.
    Memory,
}

impl<'a> Case<'a> {
    pub fn new(stage: &'a Stage, pass: &'a Pass) -> Self {
        Self { timeline: &stage.aws, clock: stage.clock, pass }
    }

    pub fn model(&self, cluster: &str) -> Model<'a> {
        Model::new(self.timeline.now(), &self.pass.declared, cluster, self.clock)
    }

    /// The clusters that the pass may write to.
    pub fn clusters(&self) -> impl Iterator<Item = &'static str> {
        let declared = &self.pass.declared;
        declared.clusters.iter().copied().filter(|it| declared.paused != Some(it))
    }

    /// Whether the check holds for one of the pass's clusters, on some basis that it may act on.
    pub fn in_some_cluster(&self, basis: Basis, check: impl Fn(&Model) -> Verdict) -> Verdict {
        let mut reasons = Vec::new();
        for cluster in self.clusters() {
            match check(&self.model(cluster)) {
                Ok(cases) => return Ok(cases),
                Err(why) => reasons.push(format!("{why} (in {cluster})")),
            }
        }
        let earlier = self.clusters().find_map(|cluster| self.in_the_past(cluster, basis, &check));
        earlier.ok_or_else(|| {
            if reasons.is_empty() { "its clusters are paused".into() } else { reasons.join("; ") }
        })
    }

    /// The same, for a check that asks only for the world and the time.
    pub fn in_some_world(&self, basis: Basis, check: impl Fn(&Region, u64) -> Verdict) -> Verdict {
        check(self.timeline.now(), self.clock).or_else(|why| {
            let check = |model: &Model| check(model.aws, model.now);
            self.clusters().find_map(|cluster| self.in_the_past(cluster, basis, &check)).ok_or(why)
        })
    }

    pub fn in_cluster(
        &self,
        cluster: &str,
        basis: Basis,
        check: impl Fn(&Model) -> Verdict,
    ) -> Verdict {
        check(&self.model(cluster))
            .or_else(|why| self.in_the_past(cluster, basis, &check).ok_or(why))
    }

    /// EKS and EC2 are read at different moments, so any state of one may meet any of the other.
    fn in_the_past(
        &self,
        cluster: &str,
        basis: Basis,
        check: &impl Fn(&Model) -> Verdict,
    ) -> Option<Vec<&'static str>> {
        let (pass, since) = (self.pass, self.since(cluster, basis));
        let believes_lies = !matches!(basis, Basis::TwoReads(_));
        // An expiry must not wait for EKS.
        let remembers =
            (matches!(basis, Basis::Memory) || pass.mode == Mode::Expiries) && pass.has_cache;
        let eks = self.timeline.eks_since(if remembers { 0 } else { since });
        let mut eks: Vec<_> = eks.into_iter().map(|it| &it[cluster].node_groups).collect();
        eks.extend(pass.told.get(cluster).filter(|_| believes_lies || !pass.lied_to));
        eks.dedup();

        let attempt = |aws: &mut Region| {
            // Versions of launch templates never change, so none is ever out of date.
            aws.templates.clone_from(&self.timeline.now().templates);
            self.add_own_writes(aws, cluster);
            let with_any_eks = |aws: &mut Region| {
                eks.iter().find_map(|node_groups| {
                    aws.cluster(cluster).node_groups.clone_from(node_groups);
                    let mut times = [self.clock, pass.started_at].into_iter();
                    times.find_map(|now| check(&Model::new(aws, &pass.declared, cluster, now)).ok())
                })
            };
            // The instances are a listing of their own, so they too may meet any state of the rest.
            let mut told = pass.machines.iter().filter(|_| believes_lies || !pass.lied_to);
            with_any_eks(aws).or_else(|| {
                told.find_map(|machines| {
                    let mut aws = aws.clone();
                    (aws.instances, aws.interfaces) = machines.clone();
                    self.add_own_writes(&mut aws, cluster);
                    with_any_eks(&mut aws)
                })
            })
        };
        let mut aws = self.timeline.now().clone();
        let mut found = attempt(&mut aws).or_else(|| {
            (since..self.timeline.version()).rev().find_map(|version| {
                self.timeline.step_back(&mut aws, version);
                attempt(&mut aws)
            })
        });
        if let Some(stale) = pass.stale.filter(|_| believes_lies) {
            // The lie may have been about all of EC2, or only about the interfaces.
            found = found.or_else(|| attempt(&mut self.timeline.at(stale))).or_else(|| {
                let interfaces = self.timeline.at(stale).interfaces;
                let mut aws = self.timeline.now().clone();
                aws.interfaces = interfaces;
                attempt(&mut aws)
            });
        }
        found.map(|cases| [cases, vec!["a write rests on a truth that has changed"]].concat())
    }

    fn since(&self, cluster: &str, basis: Basis) -> Version {
        let pass = self.pass;
        let Basis::TwoReads(group) = basis else { return pass.started };
        let last = |source| pass.reads.get(&source).map_or(pass.started, |it| it.version);
        let reads = last(Source::NodeGroups(cluster.into())).min(last(Source::Rules(group.into())));
        if pass.lied_to { pass.started } else { pass.lagged.map_or(reads, |it| it.min(reads)) }
    }

    /// A write that AWS confirmed outranks a read that does not show it.
    fn add_own_writes(&self, aws: &mut Region, cluster: &str) {
        for attempt in &self.pass.writes {
            match (&attempt.write, &attempt.applied) {
                (Write::Authorize { group, .. }, Some(made)) if aws.groups.contains_key(group) => {
                    let rules = &mut aws.group(group).rules;
                    for rule in made {
                        if rules.iter().all(|it| it.permission != rule.permission) {
                            // If the reply left out its id, a pass cannot see that it was edited.
                            let is_edited = rules.iter().any(|it| it.id == rule.id);
                            let id = if is_edited { String::new() } else { rule.id.clone() };
                            rules.push(Rule { id, ..rule.clone() });
                        }
                    }
                }
                (Write::Revoke { group, rules, .. }, Some(_)) if aws.groups.contains_key(group) => {
                    aws.group(group).rules.retain(|it| !rules.contains(&it.id));
                }
                // Each cluster's part of a pass knows only its own.
                (Write::Claim { key, .. }, _) if self.claimed_cluster(key) != Ok(cluster) => {}
                (Write::Claim { .. } | Write::SetGroups { .. }, Some(_)) => {
                    drop(attempt.write.apply(aws));
                }
                _ => {}
            }
        }
    }

    /// Whether the rule has had this content. A person may edit it between a read and its revoke.
    pub fn has_been(&self, rule: &Rule, permission: Option<&Permission>) -> bool {
        let is_it = |it: &Rule| it.id == rule.id && Some(&it.permission) == permission;
        let mut aws = None;
        is_it(rule)
            || (self.pass.stale.unwrap_or(usize::MAX).min(self.pass.started)
                ..self.timeline.version())
                .rev()
                .any(|version| {
                    let aws = aws.get_or_insert_with(|| self.timeline.now().clone());
                    self.timeline.step_back(aws, version);
                    aws.groups.values().flat_map(|group| &group.rules).any(is_it)
                })
    }

    /// The cluster in one of this pass's claims.
    pub fn claimed_cluster(&self, key: &str) -> Result<&'static str, String> {
        let cluster = self.clusters().find(|it| {
            self.pass.declared.claim_key(it) == key || self.pass.declared.second_key(it) == key
        });
        cluster
            .ok_or_else(|| format!("only its own: {key} is another's claim, or a paused cluster's"))
    }
}
