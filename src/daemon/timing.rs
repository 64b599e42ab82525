//! Clocks, retry delays and rate limits.

use std::num::NonZeroU32;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use governor::clock::{Clock, FakeRelativeClock};
use governor::middleware::NoOpMiddleware;
use governor::nanos::Nanos;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};
use jiff::Timestamp;

/// How often the main task checks the gate and publishes the status.
pub const TICK: Duration = Duration::from_millis(250);

/// The first retry comes soon, so that one failed call does not leave an expired rule open for a
/// whole `interval`.
const FIRST_RETRY: Duration = Duration::from_secs(5);
/// Caps the delay, so that the daemon notices the end of an outage within this time, or within
/// `interval` if that is longer.
const LONGEST_RETRY: Duration = Duration::from_mins(5);

/// A reading of a monotonic clock: the time since the daemon started.
pub type Moment = Duration;

/// The current time on both clocks. Delays use the monotonic `moment`, and expiries use the wall
/// clock's `time`.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub moment: Moment,
    pub time: Timestamp,
}

/// Exponential backoff with jitter.
#[derive(Debug, Default)]
pub struct Backoff(Option<ExponentialBackoff>);

impl Backoff {
    pub fn reset(&mut self) {
        self.0 = None;
    }

    /// Records a failure, and returns how long to wait before the retry. An `interval` below
    /// [`FIRST_RETRY`] shortens the first delay, and one above [`LONGEST_RETRY`] raises the cap.
    pub fn next_delay(&mut self, interval: Duration) -> Duration {
        let longest = LONGEST_RETRY.max(interval);
        // Jitter makes a delay up to twice as long, so that regions which failed together do not
        // all retry together. That is why the cap is halved here.
        let delays = || {
            ExponentialBuilder::new()
                .with_min_delay(FIRST_RETRY.min(interval))
                .with_max_delay(longest / 2)
                .with_jitter()
                .with_jitter_seed(fastrand::u64(..))
                .without_max_times()
                .build()
        };
        self.0.get_or_insert_with(delays).next().unwrap_or(longest)
    }
}

/// A token bucket: it allows a burst, and then one action per period. It reads no real clock, so
/// the simulation can drive it.
pub struct RateLimit(
    RateLimiter<NotKeyed, InMemoryState, FakeRelativeClock, NoOpMiddleware<Nanos>>,
);

impl RateLimit {
    pub fn new(burst: NonZeroU32, period: Duration) -> Self {
        let quota = Quota::with_period(period).expect("the period is not zero").allow_burst(burst);
        Self(RateLimiter::direct_with_clock(quota, FakeRelativeClock::default()))
    }

    /// Takes a token. If there is none, the error is the moment when the next one is available.
    pub fn try_acquire(&self, now: Moment) -> Result<(), Moment> {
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
            let pause = backoff.next_delay(INTERVAL).as_secs_f64();
            assert!((f64::from(most) / 2.0..=f64::from(most)).contains(&pause), "{pause} {most}");
        }
        backoff.reset();
        assert!(backoff.next_delay(INTERVAL) <= Duration::from_secs(10));
    }

    #[test]
    fn targets_that_fail_together_come_back_apart() {
        let pause = |_| Backoff::default().next_delay(INTERVAL);
        assert!((0..20).map(pause).collect::<BTreeSet<_>>().len() > 10);
    }

    #[test]
    fn a_rate_limit_allows_its_burst_and_then_its_rate() {
        let limit = RateLimit::new(NonZeroU32::new(3).unwrap(), Duration::from_secs(10));
        let allowed =
            (100..135).filter(|second| limit.try_acquire(Moment::from_secs(*second)).is_ok());
        assert_eq!(allowed.collect::<Vec<_>>(), [100, 101, 102, 110, 120, 130]);
        assert_eq!(limit.try_acquire(Moment::from_secs(135)), Err(Moment::from_secs(140)));
    }
}
