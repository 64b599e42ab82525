//! The expiring rules that the daemon has seen in one account and region, and when to list rules
//! again to find more. It does no I/O and reads no clock.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::daemon::hint::Hint;
use crate::daemon::timing::{Backoff, Moment};
use crate::model::{GroupId, LiveRule, RuleId};
use crate::observe::RulesByGroup;
use crate::reconcile::HEAD_START;

/// How often to list every rule in the region. That is expensive, but it is the only way to find a
/// rule on a group that no cluster uses any more.
const WHOLE_REGION_EVERY: Duration = Duration::from_mins(10);

#[derive(Default)]
pub struct KnownRules {
    /// Each rule, and when it was last seen.
    rules: BTreeMap<RuleId, (LiveRule, Moment)>,
    /// For each group that passes read, when the expiry loop should list its rules itself. Every
    /// pass postpones this, so it only happens while passes are stuck. New grants are then still
    /// found.
    group_listing_due: BTreeMap<GroupId, Moment>,
    region_listing_due: Moment,
    backoff: Backoff,
}

impl KnownRules {
    pub fn rules(&self) -> impl Iterator<Item = &LiveRule> {
        self.rules.values().map(|(rule, _)| rule)
    }

    /// Adds the expiring rules of a listing. The listing may be stale, so it never removes a known
    /// rule or postpones its expiry. Trying to close a rule too early only costs a read.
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

    /// Replaces `rules` by what the listing shows. It was made after they expired, so it can be
    /// trusted to remove them or to postpone their expiry.
    pub fn replace(&mut self, rules: &[LiveRule], listed: &RulesByGroup, now: Moment) {
        for id in rules.iter().filter_map(|rule| rule.id.as_ref()) {
            self.rules.remove(id);
        }
        self.add(listed, now);
    }

    pub fn record_pass(&mut self, listed: &RulesByGroup, interval: Duration, now: Moment) {
        self.add(listed, now);
        // The next pass starts one interval after this one ends. Allow a second interval for the
        // passes themselves.
        let overdue = now + interval * 2 + HEAD_START;
        self.group_listing_due.extend(listed.keys().map(|group| (group.clone(), overdue)));
    }

    /// If an event mentions a group and no pass reads it soon, the expiry loop lists it.
    pub fn handle_hint(&mut self, hint: &Hint, now: Moment) {
        for (_, due) in
            self.group_listing_due.iter_mut().filter(|(group, _)| hint.mentions(&group.to_string()))
        {
            *due = (now + HEAD_START).min(*due);
        }
    }

    /// Returns the groups that no pass has read in time, and schedules their next listing.
    pub fn take_overdue_groups(&mut self, interval: Duration, now: Moment) -> Vec<GroupId> {
        let mut overdue = Vec::new();
        for (group, due) in &mut self.group_listing_due {
            if *due <= now {
                *due = now + interval.max(HEAD_START);
                overdue.push(group.clone());
            }
        }
        overdue
    }

    pub fn is_whole_region_due(&self, now: Moment) -> bool {
        self.region_listing_due <= now
    }

    /// Records a listing of the whole region, and forgets the rules that nothing has seen since it
    /// `began`. `listed` is `None` if the listing failed.
    pub fn whole_region_listed(
        &mut self,
        listed: Option<&RulesByGroup>,
        began: Moment,
        now: Moment,
    ) {
        let Some(listed) = listed else {
            self.region_listing_due = now + self.backoff.next_delay(WHOLE_REGION_EVERY);
            return;
        };
        self.backoff.reset();
        self.region_listing_due = now + WHOLE_REGION_EVERY;
        self.add(listed, now);
        self.rules.retain(|_, (_, seen)| *seen >= began);
    }

    pub fn forget_groups(&mut self, is_gone: impl Fn(&GroupId) -> bool) {
        self.group_listing_due.retain(|group, _| !is_gone(group));
    }
}
