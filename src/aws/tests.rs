//! The real SDK against scripted replies, for what no well-formed simulator would say.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::{BehaviorVersion, SdkConfig};
use aws_sdk_ec2::config::{Credentials, SharedCredentialsProvider};
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;

use super::caller::{Caller, Common};
use super::settings::Settings;
use super::{Attempt, Cloud, GroupFilter, Hooks, InterfaceFilter, Regional, Reply};
use crate::model::{ClusterName, Direction, FailureKind, GroupId, InterfaceId, Region, RuleId};

/// An HTTP status and a body. Status 0 drops the connection.
type Answer = (u16, String);

#[derive(Debug, Default)]
struct Script {
    answers: Mutex<VecDeque<Answer>>,
    attempts: Mutex<Vec<Attempt>>,
    /// Writes are fenced once this many attempts have been made.
    fence_after: AtomicUsize,
}

impl Hooks for Script {
    fn may_write(&self) -> bool {
        self.attempts().len() < self.fence_after.load(Ordering::SeqCst)
    }

    fn attempted(&self, _: &'static str, outcome: Attempt) {
        self.attempts.lock().unwrap().push(outcome);
    }
}

impl Script {
    fn attempts(&self) -> Vec<Attempt> {
        self.attempts.lock().unwrap().clone()
    }
}

#[derive(Debug)]
struct Connector(Arc<Script>);

impl HttpConnector for Connector {
    fn call(&self, _: HttpRequest) -> HttpConnectorFuture {
        let (status, body) = self.0.answers.lock().unwrap().pop_front().expect("a call too many");
        HttpConnectorFuture::ready(match status.try_into() {
            Ok(status) => Ok(HttpResponse::new(status, body.into())),
            Err(_) => Err(ConnectorError::io("connection reset".into())),
        })
    }
}

fn cloud(answers: impl IntoIterator<Item = Answer>) -> (Regional, Arc<Script>) {
    let script = Arc::new(Script {
        answers: Mutex::new(answers.into_iter().collect()),
        fence_after: usize::MAX.into(),
        ..Script::default()
    });
    let connector = SharedHttpConnector::new(Connector(Arc::clone(&script)));
    let credentials = Credentials::new("dummy", "dummy", None, None, "test");
    let sdk = SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(aws_config::Region::new("us-east-1"))
        .endpoint_url("http://127.0.0.1:9")
        .credentials_provider(SharedCredentialsProvider::new(credentials))
        .http_client(http_client_fn(move |_, _| connector.clone()));
    let sdk = sdk.build();
    let retry = RetryConfig::standard().with_max_attempts(20).with_max_backoff(Duration::ZERO);
    let settings =
        Settings { profiles: None, sdk, retry, max_failures: 3, home: Region::new("us-east-1") };
    let caller = Caller::new(&Common::new(Some(script.clone())), settings.max_failures);
    (Regional::new(&settings, &settings.sdk, caller), script)
}

fn reply(operation: &str, body: &str) -> Answer {
    (200, format!("<{operation}Response>{body}</{operation}Response>"))
}

fn error(status: u16, code: &str) -> Answer {
    let error = format!("<Error><Code>{code}</Code><Message>No.</Message></Error>");
    (status, format!("<Response><Errors>{error}</Errors></Response>"))
}

fn revoked(body: &str) -> Answer {
    reply("RevokeSecurityGroupIngress", body)
}

fn throttled() -> Answer {
    error(503, "RequestLimitExceeded")
}

fn lost() -> Answer {
    (0, String::new())
}

async fn revoke(cloud: &Regional) -> Reply<()> {
    cloud.revoke(&GroupId::new("sg-1"), Direction::Ingress, &[RuleId::new("sgr-1")]).await
}

#[tokio::test]
async fn throttling_is_waited_out_and_spends_none_of_the_attempts_for_faults() {
    let mut answers = vec![lost(), error(500, "InternalError")];
    answers.extend(std::iter::repeat_with(throttled).take(10));
    let (cloud, script) = cloud(answers.into_iter().chain([revoked("<return>true</return>")]));
    assert_eq!(revoke(&cloud).await, Ok(()));
    let expected = [&[Attempt::Failed; 2][..], &[Attempt::Throttled; 10], &[Attempt::Succeeded]];
    assert_eq!(script.attempts(), expected.concat());
}

#[tokio::test]
async fn a_write_may_have_happened_only_if_an_attempt_got_no_definite_reply() {
    let gone = || error(400, "InvalidSecurityGroupRuleId.NotFound");
    for (answers, kind, maybe_applied) in [
        (vec![gone()], FailureKind::NotFound, false),
        (vec![throttled(), gone()], FailureKind::NotFound, false),
        (vec![throttled(); 20], FailureKind::Unavailable, false),
        (vec![lost(), gone()], FailureKind::NotFound, true),
        (vec![error(500, "InternalError"), throttled(), gone()], FailureKind::NotFound, true),
        (vec![lost(); 3], FailureKind::Unavailable, true),
        (vec![(502, "<html>Bad Gateway".into()); 3], FailureKind::Unavailable, true),
        (vec![revoked("<return>false</return>")], FailureKind::Unavailable, true),
        (vec![revoked("")], FailureKind::Incomplete, true),
        (vec![(200, "<html>Sign in</html>".into())], FailureKind::Incomplete, true),
    ] {
        let (cloud, script) = cloud(answers.clone());
        let failure = revoke(&cloud).await.unwrap_err();
        let seen = (failure.kind, failure.maybe_applied, script.attempts().len());
        assert_eq!(seen, (kind, maybe_applied, answers.len()), "{answers:?}: {failure}");
    }
}

#[tokio::test]
async fn the_fence_stops_a_retry_of_a_write_and_no_read() {
    let (cloud, script) = cloud([lost(), (200, r#"{"clusters": []}"#.into())]);
    script.fence_after.store(1, Ordering::SeqCst);
    let failure = revoke(&cloud).await.unwrap_err();
    assert_eq!((failure.kind, failure.maybe_applied), (FailureKind::Fenced, true));
    let failure = revoke(&cloud).await.unwrap_err();
    assert_eq!((failure.kind, failure.maybe_applied), (FailureKind::Fenced, false));
    assert!(cloud.clusters(None).await.is_ok());
    assert_eq!(script.attempts(), [Attempt::Failed, Attempt::Succeeded]);
}

#[tokio::test]
async fn a_reply_that_lacks_a_part_is_never_an_empty_answer() {
    // It lacks its id. One that lacks groups is no fault: a NAT gateway's has none.
    let interface = "<networkInterfaceSet><item><groupSet><item><groupId>sg-1</groupId></item>\
        </groupSet></item></networkInterfaceSet>";
    let (cloud, _) = cloud([
        (200, "{}".into()),
        (200, String::new()),
        (200, r#"{"cluster": {"name": "other", "status": "ACTIVE"}}"#.into()),
        reply("DescribeSecurityGroups", ""),
        reply("DescribeSecurityGroups", "<securityGroupInfo><item/></securityGroupInfo>"),
        reply("DescribeSecurityGroupRules", ""),
        reply("DescribeNetworkInterfaces", interface),
    ]);
    let (prod, eni) = (ClusterName::new("prod"), InterfaceId::new("eni-1"));
    let failures = [
        cloud.clusters(None).await.unwrap_err(),
        cloud.node_groups(&prod, None).await.unwrap_err(),
        cloud.cluster(&prod).await.unwrap_err(),
        cloud.groups(GroupFilter::All, None).await.unwrap_err(),
        cloud.groups(GroupFilter::All, None).await.unwrap_err(),
        cloud.rules(None, None).await.unwrap_err(),
        cloud.interfaces(InterfaceFilter::Id(&eni), None).await.unwrap_err(),
    ];
    assert!(failures.iter().all(|it| it.kind == FailureKind::Incomplete), "{failures:#?}");
}

#[tokio::test]
async fn a_filter_without_values_matches_nothing_and_makes_no_call() {
    let (cloud, _) = cloud([]);
    assert!(cloud.rules(Some(&[]), None).await.unwrap().items.is_empty());
    assert!(cloud.groups(GroupFilter::Vpcs(&[]), None).await.unwrap().items.is_empty());
    assert!(cloud.instances(Some(&[]), None).await.unwrap().items.is_empty());
}

#[tokio::test]
async fn a_denial_reads_the_same_each_time() {
    let (status, body) = error(403, "UnauthorizedOperation");
    let body = body.replace("No.", "No. Encoded authorization failure message: Zm9vYmFy");
    let failure = revoke(&cloud([(status, body)]).0).await.unwrap_err();
    assert_eq!(failure.to_string(), "ec2:RevokeSecurityGroupIngress: UnauthorizedOperation: No.");
}
