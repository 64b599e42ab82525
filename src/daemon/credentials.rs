//! Signs in to AWS again when the SDK's credentials file or configuration file changes.

use std::time::Duration;

use tokio::time::sleep;

use super::timing::Backoff;
use crate::config::Config;
use crate::reconcile::Fleet;

const CREDENTIALS_CHECK: Duration = Duration::from_secs(1);

/// Ends when the files of credentials have changed, and the new ones are in use.
pub async fn renewed(fleet: &Fleet, config: &Config) {
    let (mut pause, mut backoff) = (CREDENTIALS_CHECK, Backoff::default());
    loop {
        sleep(pause).await;
        pause = match fleet.renew_credentials(config).await {
            Ok(true) => {
                return tracing::info!(
                    "the AWS credentials have changed, and the new ones are in use"
                );
            }
            Ok(false) => CREDENTIALS_CHECK,
            Err(findings) => {
                for error in &findings.errors {
                    tracing::warn!(
                        "the AWS credentials have changed, and the old ones stay in use: {}",
                        error.message
                    );
                }
                backoff.failed(Duration::from_mins(1))
            }
        };
    }
}
