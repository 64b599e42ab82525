//! The rules with a time that have been seen in one account and region, and when to look for more. Pure.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::daemon::hint::Hint;
use crate::daemon::timing::{Backoff, Moment};
use crate::model::{GroupId, LiveRule, RuleId};
use crate::observe::RulesByGroup;
use crate::reconcile::HEAD_START;

/// Listing a whole region is the only way to find a rule on a group that no cluster has any more.
const WHOLE_REGION_EVERY: Duration = Duration::from_mins(10);

#[derive(Default)]
pub struct Sightings {
    /// Each with the moment when it was last seen.
    rules: BTreeMap<RuleId, (LiveRule, Moment)>,
    /// The groups that passes read, and when to list each here, unless a pass has read it again by then.
    /// So a new grant is found even while passes are stuck.
    groups: BTreeMap<GroupId, Moment>,
    whole_region: Moment,
    backoff: Backoff,
}

impl Sightings {
    pub fn rules(&self) -> impl Iterator<Item = &LiveRule> {
        self.rules.values().map(|(rule, _)| rule)
    }

    /// A listing may be older than what is known. So it never removes a rule, or postpones its expiry.
    /// To try too early costs only a read.
    pub fn add(&mut self, listed: &RulesByGroup, now: Moment) {
        for rule in listed.values().flat_map(|rules| rules.iter()) {
            if let Some((id, end)) = rule.id.as_ref().zip(rule.closes_at()) {
                let (known, seen) =
                    self.rules.entry(id.clone()).or_insert_with(|| (rule.clone(), now));
                if known.closes_at() >= Some(end) {
                    known.clone_from(rule);
                }
                *seen = now;
            }
        }
    }

    /// These rules were read again after their time had come, so this listing has the truth about them.
    pub fn replace(&mut self, rules: &[LiveRule], listed: &RulesByGroup, now: Moment) {
        for id in rules.iter().filter_map(|rule| rule.id.as_ref()) {
            self.rules.remove(id);
        }
        self.add(listed, now);
    }

    pub fn read_by_a_pass(&mut self, listed: &RulesByGroup, interval: Duration, now: Moment) {
        self.add(listed, now);
        // The next pass starts an interval after this one ends, and takes some time to get this far.
        let overdue = now + interval * 2 + HEAD_START;
        self.groups.extend(listed.keys().map(|group| (group.clone(), overdue)));
    }

    pub fn hint(&mut self, hint: &Hint, now: Moment) {
        for (_, due) in
            self.groups.iter_mut().filter(|(group, _)| hint.mentions(&group.to_string()))
        {
            *due = (now + HEAD_START).min(*due);
        }
    }

    /// Takes the groups that no pass has read in time.
    pub fn overdue_groups(&mut self, interval: Duration, now: Moment) -> Vec<GroupId> {
        let overdue = self.groups.iter_mut().filter(|(_, due)| **due <= now);
        let take = |(group, due): (&GroupId, &mut Moment)| {
            *due = now + interval.max(HEAD_START);
            group.clone()
        };
        overdue.map(take).collect()
    }

    pub fn is_whole_region_due(&self, now: Moment) -> bool {
        self.whole_region <= now
    }

    /// `listed` is `None` if the listing, which began at `began`, has failed.
    pub fn whole_region_listed(
        &mut self,
        listed: Option<&RulesByGroup>,
        began: Moment,
        now: Moment,
    ) {
        let Some(listed) = listed else {
            self.whole_region = now + self.backoff.failed(WHOLE_REGION_EVERY);
            return;
        };
        self.backoff.reset();
        self.whole_region = now + WHOLE_REGION_EVERY;
        self.add(listed, now);
        self.rules.retain(|_, (_, seen)| *seen >= began);
    }

    pub fn forget_groups(&mut self, is_gone: impl Fn(&GroupId) -> bool) {
        self.groups.retain(|group, _| !is_gone(group));
    }
}
