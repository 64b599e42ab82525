//! Limits the rate and the concurrency of AWS calls. A call starts when it is within its action's
//! published rate and a slot is free.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

use super::Api;

/// Concurrent calls of one action in one account and region. At 30 ms a call, this is enough to
/// read 1,000 node groups in two seconds.
const CALLS_PER_ACTION: usize = 16;
/// Concurrent calls in the whole process, not counting those that seem to hang.
pub(super) const CALLS_PER_PROCESS: usize = 128;
/// Open requests, including those that hang. This stays well within the usual limit of 1,024 open
/// files.
const SOCKETS_PER_PROCESS: usize = 512;
/// With this share, it takes eight hanging regions to use up the process's sockets.
const SOCKETS_PER_REGION: usize = SOCKETS_PER_PROCESS / 8;

/// The process-wide slots, which the pacers share.
pub(super) struct Slots {
    calls: Arc<Semaphore>,
    sockets: Arc<Semaphore>,
}

impl Default for Slots {
    fn default() -> Self {
        Self { calls: slots(CALLS_PER_PROCESS), sockets: slots(SOCKETS_PER_PROCESS) }
    }
}

fn slots(count: usize) -> Arc<Semaphore> {
    Arc::new(Semaphore::new(count))
}

/// The limits for one account and region.
pub(super) struct Pacer {
    actions: BTreeMap<Api, ActionLimits>,
    sockets: Arc<Semaphore>,
    process: Arc<Slots>,
}

struct ActionLimits {
    slots: Arc<Semaphore>,
    /// The rate limiter, and the `api_rate` that it was built for. The lock is fair, so calls start
    /// in order.
    limiter: Mutex<Option<(f64, DefaultDirectRateLimiter)>>,
}

/// The slots that a running call holds. Dropping one lets another call start.
pub(super) struct Permits {
    pub action_slot: OwnedSemaphorePermit,
    pub process_slot: OwnedSemaphorePermit,
    /// One of the region's sockets and one of the process's.
    pub sockets: [OwnedSemaphorePermit; 2],
}

impl Pacer {
    pub fn new(process: Arc<Slots>) -> Self {
        let limits = || ActionLimits { slots: slots(CALLS_PER_ACTION), limiter: None.into() };
        Self {
            actions: Api::ALL.iter().map(|api| (*api, limits())).collect(),
            sockets: slots(SOCKETS_PER_REGION),
            process,
        }
    }

    /// Waits until a call may start. `factor` is `limits.api_rate`.
    pub async fn acquire(&self, api: Api, factor: f64) -> Permits {
        let limits = &self.actions[&api];
        let mut cached = limits.limiter.lock().await;
        cached.take_if(|(cached_factor, _)| cached_factor.total_cmp(&factor).is_ne());
        let (_, limiter) =
            cached.get_or_insert_with(|| (factor, RateLimiter::direct(quota(api, factor))));

        // Take the rate limiter's token last. If calls held tokens while they waited for slots,
        // they could then all start at once and exceed the rate.
        let action_slot = slot(&limits.slots).await;
        loop {
            let sockets = [slot(&self.sockets).await, slot(&self.process.sockets).await];
            let process_slot = slot(&self.process.calls).await;
            let Err(not_until) = limiter.check() else {
                return Permits { action_slot, process_slot, sockets };
            };
            drop((process_slot, sockets));
            tokio::time::sleep(not_until.wait_time_from(limiter.clock().now())).await;
        }
    }
}

async fn slot(slots: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    Arc::clone(slots).acquire_owned().await.expect("nothing closes these semaphores")
}

fn quota(api: Api, factor: f64) -> Quota {
    // A factor above 1 means that the account's EC2 limits were raised, which does not apply to
    // other services.
    let factor = if api.action().starts_with("ec2:") { factor } else { factor.min(1.0) };
    let bucket = api.bucket();
    // The burst is one less than the bucket. AWS only starts refilling when the first call arrives,
    // and connecting delays that call, so AWS's bucket lags behind this one.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it saturates")]
    let burst = NonZeroU32::new((bucket.size * factor - 1.0) as u32).unwrap_or(NonZeroU32::MIN);
    let period = Duration::from_secs_f64((bucket.refill * factor).recip().clamp(1e-6, 3600.0));
    Quota::with_period(period).expect("the period is above zero").allow_burst(burst)
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn burst_and_interval(api: Api, factor: f64) -> (u32, u128) {
        let quota = quota(api, factor);
        (quota.burst_size().get(), quota.replenish_interval().as_millis())
    }

    #[test]
    fn the_factor_scales_both_the_burst_and_the_rate() {
        assert_eq!(burst_and_interval(Api::AuthorizeSecurityGroupIngress, 1.0), (49, 200));
        assert_eq!(burst_and_interval(Api::AuthorizeSecurityGroupIngress, 0.5), (24, 400));
        assert_eq!(burst_and_interval(Api::AuthorizeSecurityGroupIngress, 2.0), (99, 100));
        assert_eq!(
            burst_and_interval(Api::AuthorizeSecurityGroupIngress, f64::MIN_POSITIVE),
            (1, 3_600_000)
        );
        assert_eq!(burst_and_interval(Api::AuthorizeSecurityGroupIngress, f64::MAX), (u32::MAX, 0));
    }

    #[test]
    fn only_ec2_goes_above_its_published_rate() {
        assert_eq!(burst_and_interval(Api::ListAccountsForParent, 10.0), (7, 200));
    }

    #[tokio::test]
    async fn an_empty_bucket_holds_only_its_own_action_until_the_factor_changes() {
        let pacer = Pacer::new(Arc::default());
        let starts = |api, factor| pacer.acquire(api, factor).now_or_never().is_some();
        assert!(starts(Api::CreateTags, 1e-6));
        assert!(!starts(Api::CreateTags, 1e-6));
        assert!(starts(Api::DeleteTags, 1e-6));
        assert!(starts(Api::CreateTags, 1.0));
    }
}
