//! When one target's next pass is due.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};
use std::time::{Duration, Instant};

use jiff::Timestamp;

/// Short, so that one lost call does not leave an expired rule open for a long interval.
const FIRST_RETRY: Duration = Duration::from_secs(5);
/// Recovery from an outage takes no longer than this, unless the interval does.
const LONGEST_RETRY: Duration = Duration::from_mins(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PassHealth {
    Worked,
    /// Backing off past the interval would hold up the clusters that are well.
    PartlyFailed,
    Failed,
}

#[derive(Debug)]
pub struct Schedule {
    interval: Duration,
    /// `None` while a pass is under way.
    due: Option<Instant>,
    /// Rules that expired before this are already seen to.
    last_start: Timestamp,
    failures: u32,
}

impl Schedule {
    /// The first pass is due at once.
    pub fn new(interval: Duration) -> Self {
        Self { interval, due: Some(Instant::now()), last_start: Timestamp::MIN, failures: 0 }
    }

    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    /// Whether a pass is to start now: its time has come, or a rule has expired since the last.
    pub fn start(&mut self, expiries: &BTreeSet<Timestamp>) -> bool {
        let now = Timestamp::now();
        let next_expiry = expiries.range((Excluded(self.last_start), Unbounded)).next();
        let expired = next_expiry.is_some_and(|time| *time <= now);
        let start = self.due.is_some_and(|due| expired || due <= Instant::now());
        if start {
            (self.due, self.last_start) = (None, now);
        }
        start
    }

    pub fn finish(&mut self, outcome: PassHealth) {
        self.due = Some(Instant::now() + self.pause(outcome));
    }

    fn pause(&mut self, outcome: PassHealth) -> Duration {
        if outcome == PassHealth::Worked {
            self.failures = 0;
            return self.interval;
        }
        self.failures = self.failures.saturating_add(1);
        let doubled = FIRST_RETRY.min(self.interval).saturating_mul(1 << self.failures.min(31));
        // Between half and all of it, so that targets which failed together come back apart.
        let pause =
            doubled.min(LONGEST_RETRY.max(self.interval)).mul_f64(0.5 + fastrand::f64() / 2.0);
        if outcome == PassHealth::PartlyFailed { pause.min(self.interval) } else { pause }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTERVAL: Duration = Duration::from_secs(30);

    #[test]
    fn failures_double_the_pause_up_to_a_limit_and_one_success_resets_it() {
        let mut schedule = Schedule::new(INTERVAL);
        for most in [10, 20, 40, 80, 160].into_iter().chain([300; 100]) {
            let pause = schedule.pause(PassHealth::Failed).as_secs_f64();
            assert!((f64::from(most) / 2.0..=f64::from(most)).contains(&pause), "{pause} {most}");
        }
        assert_eq!(schedule.pause(PassHealth::Worked), INTERVAL);
        assert!(schedule.pause(PassHealth::Failed) <= Duration::from_secs(10));
    }

    #[test]
    fn targets_that_fail_together_come_back_apart() {
        let pause = |_| Schedule::new(INTERVAL).pause(PassHealth::Failed);
        assert!((0..20).map(pause).collect::<BTreeSet<_>>().len() > 10);
    }

    #[test]
    fn one_failing_cluster_does_not_slow_its_region() {
        let mut schedule = Schedule::new(INTERVAL);
        assert!((0..20).all(|_| schedule.pause(PassHealth::PartlyFailed) <= INTERVAL));
    }
}
