//! Detects a fight: nodegate has to repeat the same write, because something else keeps undoing it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::model::{Action, Change, Code, Finding, GroupId, InterfaceId, Permission, text};
use crate::report::ClusterReport;

/// The first write is normal, and a second may only repair one mistake by a person. A third shows a
/// pattern.
const WRITES_IN_A_FIGHT: usize = 3;
/// Writes are counted over this period. It is long enough to catch a pipeline that applies every
/// half hour.
const WINDOW: Duration = Duration::from_mins(90);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Write {
    group: GroupId,
    action: Action,
    subject: Subject,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Rule(Permission),
    Interface(InterfaceId),
}

/// The last few times at which each write was made in one cluster.
#[derive(Debug, Default)]
pub struct Fights(BTreeMap<Write, Vec<Instant>>);

impl Fights {
    pub fn record(&mut self, report: &ClusterReport, interval: Duration, now: Instant) {
        self.record_writes(report.changes.iter().filter_map(Write::of).collect(), interval, now);
        if let Some(state) = &report.state {
            self.0.retain(|write, _| state.snapshot.groups.contains_key(&write.group));
        }
    }

    fn record_writes(&mut self, writes: BTreeSet<Write>, interval: Duration, now: Instant) {
        for write in writes {
            self.0.entry(write).or_default().push(now);
        }
        let window = WINDOW.max(interval.saturating_mul(5));
        self.0.retain(|_, times| {
            times.drain(..times.len().saturating_sub(WRITES_IN_A_FIGHT));
            times.retain(|time| now - *time < window);
            !times.is_empty()
        });
    }

    /// One warning for each group and action. The message has no count of writes, because a
    /// changing message would be logged again as a new finding.
    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        let mut subjects_by_write = BTreeMap::<_, Vec<String>>::new();
        for (write, _) in self.0.iter().filter(|(_, times)| times.len() >= WRITES_IN_A_FIGHT) {
            let subject = match &write.subject {
                Subject::Rule(permission) => permission.to_string(),
                Subject::Interface(id) => format!("its attachment to {id}"),
            };
            subjects_by_write.entry((&write.group, write.action)).or_default().push(subject);
        }
        let finding = |((group, action), subjects)| {
            let (theirs, ours) = match action {
                Action::Revoke | Action::Detach => ("adding", "removes"),
                Action::Update => ("changing", "rewrites"),
                _ => ("removing", "restores"),
            };
            let subjects = text::list::<String>(subjects, 3);
            let message = format!(
                "something else keeps {theirs} what nodegate {ours} on {group}: {subjects}"
            );
            Finding::new(Code::Fight, message).on(group).fix(
                "find the other writer in CloudTrail: usually Terraform with inline rules, \
                 Ansible's purge_rules, or a second nodegate with the same owner",
            )
        };
        subjects_by_write.into_iter().map(finding)
    }
}

impl Write {
    fn of(change: &Change) -> Option<Self> {
        let rule = change.rule.as_ref().map(|rule| Subject::Rule(rule.permission.clone()));
        Some(Self {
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

    /// For each pass, given as its minute and whether it wrote, whether a fight is reported after
    /// it.
    fn history(interval: Duration, passes: &[(u64, bool)]) -> Vec<bool> {
        let write = Write {
            group: GroupId::new("sg-1"),
            action: Action::Attach,
            subject: Subject::Interface(InterfaceId::new("eni-1")),
        };
        let (mut fights, start) = (Fights::default(), Instant::now());
        let pass = |&(minute, wrote): &(u64, bool)| {
            let writes = wrote.then(|| write.clone()).into_iter().collect();
            fights.record_writes(writes, interval, start + Duration::from_mins(minute));
            fights.findings().next().is_some()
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
