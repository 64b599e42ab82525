//! Pauses after failures, and limits on how often something may happen.

use std::time::Duration;

/// Short, so that one lost call does not leave an expired rule open for a long interval.
const FIRST_RETRY: Duration = Duration::from_secs(5);
/// Recovery from an outage takes no longer than this, unless the interval does.
const LONGEST_RETRY: Duration = Duration::from_mins(5);

/// A moment on a clock that never goes back, as the time since its start.
pub type Moment = Duration;

/// Counts failures in a row.
#[derive(Debug, Default)]
pub struct Backoff(u32);

impl Backoff {
    pub fn reset(&mut self) {
        self.0 = 0;
    }

    /// The pause after one more failure.
    pub fn failed(&mut self, interval: Duration) -> Duration {
        self.0 = self.0.saturating_add(1);
        let doubled = FIRST_RETRY.min(interval).saturating_mul(1 << self.0.min(31));
        // Between half and all of it, so that those which failed together come back apart.
        doubled.min(LONGEST_RETRY.max(interval)).mul_f64(0.5 + fastrand::f64() / 2.0)
    }
}

/// Allows a few at once, and after those one in each period.
#[derive(Debug)]
pub struct Budget {
    burst: u32,
    period: Duration,
    /// When all that has been spent is earned again.
    full_at: Moment,
}

impl Budget {
    pub const fn new(burst: u32, period: Duration) -> Self {
        Self { burst, period, full_at: Moment::ZERO }
    }

    pub fn allows_at(&self) -> Moment {
        self.full_at.saturating_sub(self.period * (self.burst - 1))
    }

    pub fn spend(&mut self, now: Moment) {
        self.full_at = self.full_at.max(now) + self.period;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const INTERVAL: Duration = Duration::from_secs(30);

    #[test]
    fn failures_double_the_pause_up_to_a_limit_and_one_success_resets_it() {
        let mut backoff = Backoff::default();
        for most in [10, 20, 40, 80, 160].into_iter().chain([300; 100]) {
            let pause = backoff.failed(INTERVAL).as_secs_f64();
            assert!((f64::from(most) / 2.0..=f64::from(most)).contains(&pause), "{pause} {most}");
        }
        backoff.reset();
        assert!(backoff.failed(INTERVAL) <= Duration::from_secs(10));
    }

    #[test]
    fn targets_that_fail_together_come_back_apart() {
        let pause = |_| Backoff::default().failed(INTERVAL);
        assert!((0..20).map(pause).collect::<BTreeSet<_>>().len() > 10);
    }

    #[test]
    fn a_budget_allows_its_burst_and_then_its_rate() {
        let mut budget = Budget::new(3, Duration::from_secs(10));
        let allowed = (100..135).filter(|second| {
            let now = Moment::from_secs(*second);
            (budget.allows_at() <= now).then(|| budget.spend(now)).is_some()
        });
        assert_eq!(allowed.collect::<Vec<_>>(), [100, 101, 102, 110, 120, 130]);
    }
}
