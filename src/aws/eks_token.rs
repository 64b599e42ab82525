//! The bearer tokens with which an IAM identity signs in to an EKS cluster.
//!
//! A token is a signed request for `sts:GetCallerIdentity`. nodegate never sends that request: the cluster
//! does, to learn who signed it.

use std::collections::BTreeMap;
use std::error::Error;
use std::time::{Duration, SystemTime};

use aws_config::SdkConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_sdk_sts::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};
use aws_sigv4::http_request::{
    SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use tokio::sync::Mutex;

use super::{Api, Reply, failure};
use crate::model::ClusterName;

/// EKS accepts a token for 15 minutes, so using it for 10 allows for clock skew. Tokens are reused
/// because the cluster calls STS for each new one.
const LIFETIME: Duration = Duration::from_mins(10);
/// A token also expires with the credentials that signed it, so both are renewed this long before
/// that.
const EXPIRY_MARGIN: Duration = Duration::from_mins(1);

/// Signs and caches the tokens for the clusters of one account and region.
pub struct EksTokens {
    provider: Option<SharedCredentialsProvider>,
    region: String,
    cache: Mutex<Option<Cache>>,
}

/// One set of credentials, and the tokens that it has signed.
struct Cache {
    credentials: Credentials,
    /// This is wall-clock time, because the monotonic clock stops while a laptop sleeps.
    renew_at: SystemTime,
    tokens: BTreeMap<ClusterName, String>,
}

impl EksTokens {
    pub(super) fn new(sdk: &SdkConfig) -> Self {
        let region = sdk.region().map(ToString::to_string).unwrap_or_default();
        Self { provider: sdk.credentials_provider(), region, cache: Mutex::default() }
    }

    pub async fn get(&self, cluster: &ClusterName) -> Reply<String> {
        self.get_at(cluster, SystemTime::now())
            .await
            .map_err(|error| failure::not_sent(Api::GetCallerIdentity, &*error))
    }

    /// Drops a token that the cluster has rejected, so that the next one is signed again.
    pub async fn discard(&self, cluster: &ClusterName) {
        if let Some(cache) = &mut *self.cache.lock().await {
            cache.tokens.remove(cluster);
        }
    }

    async fn get_at(
        &self,
        cluster: &ClusterName,
        now: SystemTime,
    ) -> Result<String, Box<dyn Error>> {
        let mut slot = self.cache.lock().await;
        let cache = match slot.take().filter(|cache| now < cache.renew_at) {
            Some(cache) => slot.insert(cache),
            None => slot.insert(self.fetch_credentials(now).await?),
        };
        if let Some(token) = cache.tokens.get(cluster) {
            return Ok(token.clone());
        }
        let token = sign_token(cache.credentials.clone(), &self.region, cluster, now).await?;
        cache.tokens.insert(cluster.clone(), token.clone());
        Ok(token)
    }

    async fn fetch_credentials(&self, now: SystemTime) -> Result<Cache, Box<dyn Error>> {
        let provider = self.provider.as_ref().ok_or("no AWS credentials provider is configured")?;
        let credentials = provider.provide_credentials().await?;
        let last_use = credentials.expiry().and_then(|end| end.checked_sub(EXPIRY_MARGIN));
        let renew_at = last_use.map_or(now + LIFETIME, |last_use| last_use.min(now + LIFETIME));
        Ok(Cache { credentials, renew_at, tokens: BTreeMap::new() })
    }
}

async fn sign_token(
    credentials: Credentials,
    region: &str,
    cluster: &ClusterName,
    now: SystemTime,
) -> Result<String, Box<dyn Error>> {
    // EKS accepts only STS's public host names, so any configured endpoint is ignored here.
    let (resolver, params) = (DefaultResolver::new(), Params::builder().region(region).build()?);
    let sts = resolver.resolve_endpoint(&params).await.map_err(|error| error.to_string())?;
    let url = format!("{}/?Action=GetCallerIdentity&Version=2011-06-15", sts.url());

    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    // EKS requires this parameter, but ignores its value.
    settings.expires_in = Some(Duration::from_mins(1));
    let identity = credentials.into();
    let signing = SigningParams::builder().identity(&identity).region(region).name("sts");
    let signing = signing.time(now).settings(settings).build()?;
    let headers = [("x-k8s-aws-id", cluster.as_str())];
    let unsigned =
        SignableRequest::new("GET", &url, headers.into_iter(), SignableBody::Bytes(&[]))?;
    let (signature, _) = sign(unsigned, &signing.into())?.into_parts();

    let mut request = http::Request::get(&url).body(())?;
    signature.apply_to_request_http1x(&mut request);
    Ok(format!("k8s-aws-v1.{}", URL_SAFE_NO_PAD.encode(request.uri().to_string())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tokens(region: &str, expiry: Option<SystemTime>) -> EksTokens {
        let credentials = Credentials::new("key", "secret", None, expiry, "test");
        let provider = Some(SharedCredentialsProvider::new(credentials));
        EksTokens { provider, region: region.into(), cache: Mutex::default() }
    }

    #[tokio::test]
    async fn a_token_is_reused_and_then_renewed_before_it_or_its_credentials_expire() {
        let (start, prod) = (SystemTime::now(), ClusterName::new("prod"));
        let minute = |number| start + Duration::from_mins(number);
        for (expiry, last_reuse) in [(None, 9), (Some(minute(60)), 9), (Some(minute(5)), 3)] {
            let tokens = tokens("us-east-1", expiry);
            let first = tokens.get_at(&prod, start).await.unwrap();
            assert_eq!(tokens.get_at(&prod, minute(last_reuse)).await.unwrap(), first);
            assert_ne!(tokens.get_at(&prod, minute(last_reuse + 1)).await.unwrap(), first);
        }
    }

    #[tokio::test]
    async fn a_token_names_the_sts_of_the_regions_partition() {
        for (region, host) in [
            ("eu-west-1", "sts.eu-west-1.amazonaws.com"),
            ("cn-north-1", "sts.cn-north-1.amazonaws.com.cn"),
        ] {
            let token = tokens(region, None).get(&ClusterName::new("prod")).await.unwrap();
            let url = URL_SAFE_NO_PAD.decode(token.strip_prefix("k8s-aws-v1.").unwrap()).unwrap();
            assert!(
                url.starts_with(format!("https://{host}/?Action=GetCallerIdentity").as_bytes())
            );
        }
    }
}
