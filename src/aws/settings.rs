//! The SDK's usual configuration, with nodegate's timeouts and retries.

use std::time::Duration;

use aws_config::profile::ProfileSet;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{AppName, BehaviorVersion, SdkConfig};
use aws_sdk_ec2::config::retry::{RetryPartition, TokenBucket};
use aws_smithy_http_client::Connector;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use aws_smithy_runtime_api::client::http::{
    HttpConnectorSettings, SharedHttpClient, SharedHttpConnector, http_client_fn,
};

use super::pacer::CALLS_PER_PROCESS;
use crate::model::{Code, Finding, Owner, Region};

/// The limit for one attempt, including fetching credentials. By default the SDK would wait for
/// ever.
pub(super) const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(20);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A call gives up after this many attempts that fail for a reason other than throttling. It is the
/// SDK's default number of attempts.
const MAX_FAULTS: u32 = 3;
/// The limit on all attempts, including throttled ones. With the backoff below, a call outlasts
/// over a minute of throttling.
const MAX_ATTEMPTS: u32 = 20;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);

pub(super) struct Settings {
    /// This retries only `max_failures` times, because the credentials providers use it too.
    pub sdk: SdkConfig,
    /// The retry settings for nodegate's own clients, with the higher limit on attempts.
    pub retry: RetryConfig,
    pub max_failures: u32,
    /// The region from the environment or the profile, or else the first of the configuration's
    /// `regions`.
    pub home: Region,
    /// The AWS config and credentials files at sign-in. The SDK reads them only once, so nodegate
    /// compares these to notice a change.
    pub profiles: Option<ProfileSet>,
}

impl Settings {
    pub async fn load(fallback: Option<&Region>, owner: Option<&Owner>) -> Result<Self, Finding> {
        let from_env = max_attempts_from_env().map_err(|message| {
            Finding::new(Code::Usage, message)
                .fix("set it to a whole number of 1 or more, or unset it")
        })?;
        let max_failures = from_env.unwrap_or(MAX_FAULTS);
        let retry = RetryConfig::standard()
            .with_initial_backoff(FIRST_BACKOFF)
            .with_max_backoff(LONGEST_BACKOFF);
        let timeouts = TimeoutConfig::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .operation_attempt_timeout(ATTEMPT_TIMEOUT);
        let profiles = profiles().await;
        let home = home_region(fallback).await?;
        // CloudTrail shows this name in the user agent of each call.
        let app = owner.map_or_else(|| "nodegate".into(), |owner| format!("nodegate-{owner}"));
        let sdk = aws_config::defaults(BehaviorVersion::latest())
            .region(aws_config::Region::new(home.to_string()))
            .app_name(AppName::new(app).expect("an owner has only letters, digits and hyphens"))
            .retry_config(retry.clone().with_max_attempts(max_failures))
            .timeout_config(timeouts.build())
            .load()
            .await;
        Ok(Self {
            sdk: sdk.into_builder().http_client(http_client()).build(),
            retry: retry.with_max_attempts(from_env.unwrap_or(MAX_ATTEMPTS)),
            max_failures,
            home,
            profiles,
        })
    }
}

/// Builds an SDK client with the retries and the interceptor that [`super::caller::Caller`] relies
/// on.
macro_rules! client {
    ($service:ident, $settings:expr, $sdk:expr) => {
        $service::Client::from_conf(
            $service::config::Builder::from($sdk)
                .retry_config($settings.retry.clone())
                .retry_partition($crate::aws::settings::retry_budget())
                .interceptor($crate::aws::attempts::Watcher)
                .retry_classifier($crate::aws::attempts::Watcher)
                .build(),
        )
    };
}
pub(super) use client;

/// A separate retry budget for one client. By default all accounts share one, so a failing account
/// would use up the others' retries.
pub(super) fn retry_budget() -> RetryPartition {
    // This allows 100 retries, and refills within a minute. Retries after throttling are free,
    // because throttling should be waited out.
    let budget = TokenBucket::builder()
        .capacity(100)
        .refill_rate(2.0)
        .retry_cost(1)
        .timeout_retry_cost(1)
        .throttling_retry_cost(0);
    RetryPartition::custom("nodegate").token_bucket(budget.build()).build()
}

/// The current content of the AWS config and credentials files, or `None` if one is malformed.
pub(super) async fn profiles() -> Option<ProfileSet> {
    let (disk, environment, usual_files) = Default::default();
    aws_config::profile::load(&disk, &environment, &usual_files, None).await.ok()
}

async fn home_region(fallback: Option<&Region>) -> Result<Region, Finding> {
    let found = aws_config::meta::region::RegionProviderChain::default_provider().region().await;
    let found = found.map(Region::new).filter(|region| !region.as_str().is_empty());
    found.or_else(|| fallback.cloned()).ok_or_else(|| {
        Finding::new(Code::AwsError, "no AWS region is set")
            .fix("set AWS_REGION, or list `regions` in the configuration")
    })
}

/// nodegate reads `AWS_MAX_ATTEMPTS` itself, because the SDK panics on a bad value.
fn max_attempts_from_env() -> Result<Option<u32>, String> {
    let Some(text) = std::env::var_os("AWS_MAX_ATTEMPTS") else { return Ok(None) };
    let text = text.to_string_lossy();
    let number = text.trim().parse().ok().filter(|number| *number > 0);
    number.map(Some).ok_or_else(|| format!("AWS_MAX_ATTEMPTS is `{text}`"))
}

/// One connection pool for all accounts. By default each client has its own pool, and its own copy
/// of the root certificates.
fn http_client() -> SharedHttpClient {
    let connector = Connector::builder()
        .connector_settings(
            HttpConnectorSettings::builder().connect_timeout(CONNECT_TIMEOUT).build(),
        )
        .proxy_config(ProxyConfig::from_env())
        .pool_max_idle_per_host(CALLS_PER_PROCESS / 4)
        .tls_provider(Provider::Rustls(CryptoMode::AwsLc))
        .build();
    let connector = SharedHttpConnector::new(connector);
    http_client_fn(move |_, _| connector.clone())
}
