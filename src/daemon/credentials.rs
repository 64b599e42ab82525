//! Signs in to AWS again when the SDK's credentials file or configuration file changes.

use std::time::Duration;

use tokio::time::sleep;

use super::timing::Backoff;
use crate::config::Config;
use crate::reconcile::Fleet;

const CHECK_EVERY: Duration = Duration::from_secs(1);

/// Returns once the files have changed and the new credentials are in use.
pub async fn wait_for_renewal(fleet: &Fleet, config: &Config) {
    let (mut pause, mut backoff) = (CHECK_EVERY, Backoff::default());
    loop {
        sleep(pause).await;
        pause = match fleet.renew_credentials(config).await {
            Ok(true) => {
                return tracing::info!(
                    "the AWS credentials have changed, and the new ones are in use"
                );
            }
            Ok(false) => CHECK_EVERY,
            Err(findings) => {
                for error in &findings.errors {
                    tracing::warn!(
                        "the AWS credentials have changed, and the old ones stay in use: {}",
                        error.message
                    );
                }
                backoff.next_delay(Duration::from_mins(1))
            }
        };
    }
}
