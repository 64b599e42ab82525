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

use super::pacer::PER_PROCESS;
use crate::model::{Code, Finding, Owner, Region};

/// For one attempt, fetching its credentials included. The SDK by itself would wait for ever.
pub(super) const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(20);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Attempts that may hang or meet a fault before a call gives up, as the SDK has it.
const MAX_FAULTS: u32 = 3;
/// Attempts in all. With the back-off below, this waits out over a minute of throttling.
const MAX_ATTEMPTS: u32 = 20;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);

pub(super) struct Settings {
    /// With the SDK's own few attempts, for the providers of credentials.
    pub sdk: SdkConfig,
    /// The retries of nodegate's clients.
    pub retry: RetryConfig,
    pub max_faults: u32,
    /// The region of the environment or the profile, else the configuration's first.
    pub home: Region,
    /// What the SDK's files said. It reads them only once.
    pub profiles: Option<ProfileSet>,
}

impl Settings {
    pub async fn load(fallback: Option<&Region>, owner: Option<&Owner>) -> Result<Self, Finding> {
        let asked = asked_attempts().map_err(|message| {
            Finding::new(Code::Usage, message).fix("set it to a number from 1 up, or unset it")
        })?;
        let max_faults = asked.unwrap_or(MAX_FAULTS);
        let retry = RetryConfig::standard()
            .with_initial_backoff(FIRST_BACKOFF)
            .with_max_backoff(LONGEST_BACKOFF);
        let timeouts = TimeoutConfig::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .operation_attempt_timeout(ATTEMPT_TIMEOUT);
        let profiles = profiles().await;
        let home = home(fallback).await?;
        // CloudTrail shows it in the user agent of each call.
        let app = owner.map_or_else(|| "nodegate".into(), |owner| format!("nodegate-{owner}"));
        let sdk = aws_config::defaults(BehaviorVersion::latest())
            .region(aws_config::Region::new(home.to_string()))
            .app_name(AppName::new(app).expect("an owner has only letters, digits and hyphens"))
            .retry_config(retry.clone().with_max_attempts(max_faults))
            .timeout_config(timeouts.build())
            .load()
            .await;
        Ok(Self {
            sdk: sdk.into_builder().http_client(http_client()).build(),
            retry: retry.with_max_attempts(asked.unwrap_or(MAX_ATTEMPTS)),
            max_faults,
            home,
            profiles,
        })
    }
}

/// A client that a [`super::caller::Caller`] can drive.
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

/// The SDK's default budget is one for all accounts, so one in trouble would spend the others'.
pub(super) fn retry_budget() -> RetryPartition {
    // A hundred retries, back in full within a minute. Throttling is free: it is to be waited out.
    let budget = TokenBucket::builder()
        .capacity(100)
        .refill_rate(2.0)
        .retry_cost(1)
        .timeout_retry_cost(1)
        .throttling_retry_cost(0);
    RetryPartition::custom("nodegate").token_bucket(budget.build()).build()
}

/// The files of configuration and credentials as they are now. `None` if one is malformed.
pub(super) async fn profiles() -> Option<ProfileSet> {
    let (disk, environment, usual_files) = Default::default();
    aws_config::profile::load(&disk, &environment, &usual_files, None).await.ok()
}

async fn home(fallback: Option<&Region>) -> Result<Region, Finding> {
    let found = aws_config::meta::region::RegionProviderChain::default_provider().region().await;
    let found = found.map(Region::new).filter(|region| !region.as_str().is_empty());
    found.or_else(|| fallback.cloned()).ok_or_else(|| {
        Finding::new(Code::AwsError, "no AWS region is set")
            .fix("set AWS_REGION, or list `regions` in the configuration")
    })
}

/// Read here because the SDK panics on a bad value.
fn asked_attempts() -> Result<Option<u32>, String> {
    let Some(text) = std::env::var_os("AWS_MAX_ATTEMPTS") else { return Ok(None) };
    let text = text.to_string_lossy();
    let number = text.trim().parse().ok().filter(|number| *number > 0);
    number.map(Some).ok_or_else(|| format!("AWS_MAX_ATTEMPTS is `{text}`"))
}

/// One pool of connections for all accounts. By default each client has a pool of its own, and
/// its own copy of the root certificates.
fn http_client() -> SharedHttpClient {
    let connector = Connector::builder()
        .connector_settings(
            HttpConnectorSettings::builder().connect_timeout(CONNECT_TIMEOUT).build(),
        )
        .proxy_config(ProxyConfig::from_env())
        .pool_max_idle_per_host(PER_PROCESS / 4)
        .tls_provider(Provider::Rustls(CryptoMode::AwsLc))
        .build();
    let connector = SharedHttpConnector::new(connector);
    http_client_fn(move |_, _| connector.clone())
}
