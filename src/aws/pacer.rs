//! When a call may start: within its action's published rate, and with few others under way.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

use super::Api;

/// Calls of one action under way in one account and region. At 30 ms a call this is enough to
/// read 1,000 node groups in two seconds.
const PER_ACTION: usize = 16;
/// Calls under way in the whole process, less those that seem to hang.
pub(super) const PER_PROCESS: usize = 128;
/// Calls that hang count here too. It keeps the process well within the usual limit of 1,024 open
/// files, and takes eight regions that hang to use up.
const SOCKETS: usize = 512;
const SOCKETS_PER_REGION: usize = SOCKETS / 8;

/// What all the pacers of the process share.
pub(super) struct Slots {
    calls: Arc<Semaphore>,
    sockets: Arc<Semaphore>,
}

impl Default for Slots {
    fn default() -> Self {
        Self { calls: slots(PER_PROCESS), sockets: slots(SOCKETS) }
    }
}

fn slots(count: usize) -> Arc<Semaphore> {
    Arc::new(Semaphore::new(count))
}

/// One account and region's share of AWS.
pub(super) struct Pacer {
    lanes: BTreeMap<Api, Lane>,
    sockets: Arc<Semaphore>,
    process: Arc<Slots>,
}

struct Lane {
    slots: Arc<Semaphore>,
    /// With the factor that it was made for. The lock is fair, so calls start in order.
    limiter: Mutex<Option<(f64, DefaultDirectRateLimiter)>>,
}

/// A call's places among those under way. Dropping one lets another call start.
pub(super) struct Turn {
    pub in_lane: OwnedSemaphorePermit,
    pub in_process: OwnedSemaphorePermit,
    /// In its region and in the process.
    pub sockets: [OwnedSemaphorePermit; 2],
}

impl Pacer {
    pub fn new(process: Arc<Slots>) -> Self {
        let lane = || Lane { slots: slots(PER_ACTION), limiter: None.into() };
        Self {
            lanes: Api::ALL.iter().map(|api| (*api, lane())).collect(),
            sockets: slots(SOCKETS_PER_REGION),
            process,
        }
    }

    /// Waits for a call's turn. `factor` is `limits.api_rate`.
    pub async fn turn(&self, api: Api, factor: f64) -> Turn {
        let lane = &self.lanes[&api];
        let mut current = lane.limiter.lock().await;
        current.take_if(|(made_for, _)| made_for.total_cmp(&factor).is_ne());
        let (_, limiter) =
            current.get_or_insert_with(|| (factor, RateLimiter::direct(quota(api, factor))));

        // The token comes last. Calls that held tokens while they queued could start in a bunch.
        let in_lane = slot(&lane.slots).await;
        loop {
            let sockets = [slot(&self.sockets).await, slot(&self.process.sockets).await];
            let in_process = slot(&self.process.calls).await;
            let Err(until) = limiter.check() else { return Turn { in_lane, in_process, sockets } };
            drop((in_process, sockets));
            tokio::time::sleep(until.wait_time_from(limiter.clock().now())).await;
        }
    }
}

async fn slot(slots: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    Arc::clone(slots).acquire_owned().await.expect("nothing closes these semaphores")
}

fn quota(api: Api, factor: f64) -> Quota {
    // A factor above 1 stands for a raised EC2 limit, which the other services know nothing of.
    let factor = if api.action().starts_with("ec2:") { factor } else { factor.min(1.0) };
    let bucket = api.bucket();
    // One token is kept back. AWS starts refilling when the first call arrives, and that call is
    // later than the rest by the time that it takes to connect.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it saturates")]
    let burst = NonZeroU32::new((bucket.size * factor - 1.0) as u32).unwrap_or(NonZeroU32::MIN);
    let period = Duration::from_secs_f64((bucket.refill * factor).recip().clamp(1e-6, 3600.0));
    Quota::with_period(period).expect("the period is above zero").allow_burst(burst)
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn shape(api: Api, factor: f64) -> (u32, u128) {
        let quota = quota(api, factor);
        (quota.burst_size().get(), quota.replenish_interval().as_millis())
    }

    #[test]
    fn the_factor_scales_both_the_burst_and_the_rate() {
        assert_eq!(shape(Api::AuthorizeSecurityGroupIngress, 1.0), (49, 200));
        assert_eq!(shape(Api::AuthorizeSecurityGroupIngress, 0.5), (24, 400));
        assert_eq!(shape(Api::AuthorizeSecurityGroupIngress, 2.0), (99, 100));
        assert_eq!(shape(Api::AuthorizeSecurityGroupIngress, f64::MIN_POSITIVE), (1, 3_600_000));
        assert_eq!(shape(Api::AuthorizeSecurityGroupIngress, f64::MAX), (u32::MAX, 0));
    }

    #[test]
    fn only_ec2_goes_above_its_published_rate() {
        assert_eq!(shape(Api::ListAccountsForParent, 10.0), (7, 200));
    }

    #[tokio::test]
    async fn an_empty_bucket_holds_only_its_own_action_until_the_factor_changes() {
        let pacer = Pacer::new(Arc::default());
        let starts = |api, factor| pacer.turn(api, factor).now_or_never().is_some();
        assert!(starts(Api::CreateTags, 1e-6));
        assert!(!starts(Api::CreateTags, 1e-6));
        assert!(starts(Api::DeleteTags, 1e-6));
        assert!(starts(Api::CreateTags, 1.0));
    }
}
