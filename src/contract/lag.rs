//! Waiting for EC2's eventual consistency: a call may not yet see what an earlier call wrote.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use crate::aws::Reply;

/// Each pause is twice as long as the last, so they add up to 13 s.
const PAUSES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_times(7);

/// Repeats `attempt` until its result `is_final` or the time is up, and returns the last result.
pub async fn retry_until<T>(attempt: impl AsyncFn() -> T, is_final: impl Fn(&T) -> bool) -> T {
    for pause in PAUSES.build() {
        let result = attempt().await;
        if is_final(&result) {
            return result;
        }
        tokio::time::sleep(pause).await;
    }
    attempt().await
}

/// Repeats `read` until it shows what is expected. A failure ends the wait, as the SDK has retried it already.
pub async fn read_until<T>(
    read: impl AsyncFn() -> Reply<T>,
    is_expected: impl Fn(&T) -> bool,
) -> Reply<T> {
    retry_until(read, |reply| reply.as_ref().map_or(true, &is_expected)).await
}
