//! Pauses after failures, and limits on how often something may happen.

use std::num::NonZeroU32;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use governor::clock::{Clock, FakeRelativeClock};
use governor::middleware::NoOpMiddleware;
use governor::nanos::Nanos;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};
use jiff::Timestamp;

/// How often the main task looks at the gate and the clocks.
pub const TICK: Duration = Duration::from_millis(250);

/// Short, so that one lost call does not leave an expired rule open for a long interval.
const FIRST_RETRY: Duration = Duration::from_secs(5);
/// Recovery from an outage takes no longer than this, unless the interval does.
const LONGEST_RETRY: Duration = Duration::from_mins(5);

/// A moment on a clock that never goes back, as the time since its start.
pub type Moment = Duration;

#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub moment: Moment,
    pub time: Timestamp,
}

/// The pauses after failures in a row.
#[derive(Debug, Default)]
pub struct Backoff(Option<ExponentialBackoff>);

impl Backoff {
    pub fn reset(&mut self) {
        self.0 = None;
    }

    /// The pause after one more failure.
    pub fn failed(&mut self, interval: Duration) -> Duration {
        let longest = LONGEST_RETRY.max(interval);
        // Jitter makes a pause up to twice as long, so that those which failed together come back apart.
        let pauses = || {
            ExponentialBuilder::new()
                .with_min_delay(FIRST_RETRY.min(interval))
                .with_max_delay(longest / 2)
                .with_jitter()
                .with_jitter_seed(fastrand::u64(..))
                .without_max_times()
                .build()
        };
        self.0.get_or_insert_with(pauses).next().unwrap_or(longest)
    }
}

/// Allows a few at once, and after those one in each period. Its clock moves only when it is told the time.
pub struct Budget(RateLimiter<NotKeyed, InMemoryState, FakeRelativeClock, NoOpMiddleware<Nanos>>);

impl Budget {
    pub fn new(burst: NonZeroU32, period: Duration) -> Self {
        let quota = Quota::with_period(period).expect("the period is not zero").allow_burst(burst);
        Self(RateLimiter::direct_with_clock(quota, FakeRelativeClock::default()))
    }

    /// The error says when it will allow one more.
    pub fn spend(&self, now: Moment) -> Result<(), Moment> {
        let clock = self.0.clock();
        clock.advance(now.saturating_sub(clock.now().into()));
        self.0.check().map_err(|refusal| refusal.earliest_possible().into())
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
        let budget = Budget::new(NonZeroU32::new(3).unwrap(), Duration::from_secs(10));
        let allowed = (100..135).filter(|second| budget.spend(Moment::from_secs(*second)).is_ok());
        assert_eq!(allowed.collect::<Vec<_>>(), [100, 101, 102, 110, 120, 130]);
        assert_eq!(budget.spend(Moment::from_secs(135)), Err(Moment::from_secs(140)));
    }
}
