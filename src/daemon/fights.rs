//! Notices a write that has to be made again and again: something else keeps undoing it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::model::{
    Action, Change, ClusterName, Code, Finding, GroupId, InterfaceId, Permission, Target, text,
};
use crate::report::RegionReport;

/// The first write is the job itself, and the second may follow a person's slip.
const ROUNDS: usize = 3;
/// Long enough to catch a pipeline that applies every half hour.
const WINDOW: Duration = Duration::from_mins(90);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Write {
    cluster: ClusterName,
    group: GroupId,
    action: Action,
    subject: Subject,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Rule(Permission),
    Interface(InterfaceId),
}

/// The last few times at which each write was made in one target.
#[derive(Debug, Default)]
pub struct Fights(BTreeMap<Write, Vec<Instant>>);

impl Fights {
    pub fn record(&mut self, report: &RegionReport, interval: Duration, now: Instant) {
        let changes = report.clusters.iter().flat_map(|cluster| &cluster.changes);
        self.note(changes.filter_map(Write::of).collect(), interval, now);

        let states = report.clusters.iter().filter_map(|cluster| cluster.state.as_ref());
        let groups: BTreeSet<_> = states.flat_map(|state| state.snapshot.groups.keys()).collect();
        self.0.retain(|write, _| groups.contains(&write.group));
    }

    fn note(&mut self, writes: BTreeSet<Write>, interval: Duration, now: Instant) {
        for write in writes {
            self.0.entry(write).or_default().push(now);
        }
        let window = WINDOW.max(interval.saturating_mul(5));
        self.0.retain(|_, times| {
            times.drain(..times.len().saturating_sub(ROUNDS));
            times.retain(|time| now - *time < window);
            !times.is_empty()
        });
    }

    /// One for each group and action. They give no count, so that each stays the same finding.
    pub fn findings(&self, target: &Target) -> Vec<Finding> {
        let mut fought = BTreeMap::<_, Vec<String>>::new();
        for (write, _) in self.0.iter().filter(|(_, times)| times.len() >= ROUNDS) {
            let subject = match &write.subject {
                Subject::Rule(permission) => permission.to_string(),
                Subject::Interface(id) => format!("its place on {id}"),
            };
            fought.entry((&write.cluster, &write.group, write.action)).or_default().push(subject);
        }
        let finding = |((cluster, group, action), subjects): ((&ClusterName, _, _), _)| {
            let (theirs, ours) = match action {
                Action::Revoke | Action::Detach => ("adding", "removes"),
                Action::Update => ("changing", "rewrites"),
                _ => ("removing", "restores"),
            };
            let subjects = text::list::<String>(subjects, 3);
            let message = format!(
                "something else keeps {theirs} what nodegate {ours} on {group}: {subjects}"
            );
            let finding = Finding::new(Code::Fight, message).at(target).on(group).fix(
                "find the other writer in CloudTrail: usually Terraform with inline rules, \
                 Ansible's purge_rules, or a second nodegate with the same owner",
            );
            Finding { cluster: Some(cluster.clone()), ..finding }
        };
        fought.into_iter().map(finding).collect()
    }
}

impl Write {
    fn of(change: &Change) -> Option<Self> {
        let rule = change.rule.as_ref().map(|rule| Subject::Rule(rule.permission.clone()));
        Some(Self {
            cluster: change.cluster.clone(),
            group: change.group.clone(),
            action: change.action,
            subject: rule
                .or_else(|| change.network_interface_id.clone().map(Subject::Interface))?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{AccountId, Region};

    /// Whether a fight stands after each pass, given each one's minute and whether it wrote.
    fn history(interval: Duration, passes: &[(u64, bool)]) -> Vec<bool> {
        let (account, region) = (AccountId::new("111111111111"), Region::new("us-east-1"));
        let target = Target { account, region, units: Vec::new() };
        let write = Write {
            cluster: ClusterName::new("prod"),
            group: GroupId::new("sg-1"),
            action: Action::Attach,
            subject: Subject::Interface(InterfaceId::new("eni-1")),
        };
        let (mut fights, start) = (Fights::default(), Instant::now());
        let pass = |&(minute, wrote): &(u64, bool)| {
            let writes = wrote.then(|| write.clone()).into_iter().collect();
            fights.note(writes, interval, start + Duration::from_mins(minute));
            !fights.findings(&target).is_empty()
        };
        passes.iter().map(pass).collect()
    }

    #[test]
    fn a_fight_starts_with_the_third_write_and_ends_when_they_stop() {
        let passes = [(0, true), (30, true), (60, true), (89, false), (91, false)];
        assert_eq!(history(Duration::from_secs(30), &passes), [false, false, true, true, false]);
    }

    #[test]
    fn writes_far_apart_are_a_fight_only_if_passes_are_as_rare() {
        let passes = [(0, true), (120, true), (240, true)];
        assert_eq!(history(Duration::from_secs(30), &passes), [false; 3]);
        assert_eq!(history(Duration::from_hours(2), &passes), [false, false, true]);
    }
}
