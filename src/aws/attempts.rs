//! Watches the SDK's own retry loop: fences writes, counts attempts, and tells it when to stop.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::{
    BeforeTransmitInterceptorContextRef, InterceptorContext,
};
use aws_smithy_runtime_api::client::retries::ErrorKind;
use aws_smithy_runtime_api::client::retries::classifiers::{
    ClassifyRetry, RetryAction, RetryClassifierPriority, RetryReason,
};
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_runtime_api::http::{Response, StatusCode};
use aws_smithy_types::config_bag::ConfigBag;

use super::{Api, Attempt, SharedHooks};

tokio::task_local! {
    /// The call that this task makes. The SDK does not tell a retry classifier which call it is judging.
    static CALL: Arc<Attempts>;
}

/// The attempts of one call.
pub(super) struct Attempts {
    api: Api,
    hooks: Option<SharedHooks>,
    max_failures: u32,
    progress: Mutex<Progress>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Progress {
    /// How far the latest attempt got.
    pub stage: Stage,
    /// How the latest attempt ended, once it has.
    pub outcome: Option<Attempt>,
    /// Attempts that failed for any cause but throttling.
    pub faults: u32,
    pub was_throttled: bool,
    /// An attempt was sent and got no definite reply.
    pub in_doubt: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Stage {
    #[default]
    Credentials,
    Fenced,
    Sent,
}

impl Attempts {
    pub fn new(api: Api, hooks: Option<SharedHooks>, max_failures: u32) -> Arc<Self> {
        Arc::new(Self { api, hooks, max_failures, progress: Mutex::default() })
    }

    /// Runs a request of a client that has the [`Watcher`].
    pub async fn watch<T>(self: &Arc<Self>, request: impl Future<Output = T>) -> T {
        CALL.scope(Arc::clone(self), request).await
    }

    pub fn progress(&self) -> Progress {
        *self.lock()
    }

    fn lock(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn begin(&self) {
        let mut progress = self.lock();
        (progress.stage, progress.outcome) = (Stage::Credentials, None);
    }

    fn may_send(&self) -> bool {
        let may = !self.api.is_write() || self.hooks.as_ref().is_none_or(|it| it.may_write());
        self.lock().stage = if may { Stage::Sent } else { Stage::Fenced };
        may
    }

    /// `refused` is AWS's definite no.
    fn end(&self, outcome: Attempt, refused: bool) {
        let mut progress = self.lock();
        // The SDK classifies an attempt more than once.
        if progress.stage == Stage::Fenced || progress.outcome.replace(outcome).is_some() {
            return;
        }
        progress.was_throttled |= outcome == Attempt::Throttled;
        if outcome == Attempt::Failed {
            progress.faults += 1;
            progress.in_doubt |= progress.stage == Stage::Sent && !refused;
        }
        if let Some(hooks) = &self.hooks {
            hooks.attempted(self.api.action(), outcome);
        }
    }
}

/// Goes on every client, as an interceptor and as its last retry classifier.
#[derive(Debug)]
pub(super) struct Watcher;

impl Intercept for Watcher {
    fn name(&self) -> &'static str {
        "nodegate"
    }

    fn read_before_attempt(
        &self,
        _: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        Ok(CALL.try_with(|call| call.begin())?)
    }

    /// Checks for the last time that a write is allowed, after all waiting for turns, retries and credentials.
    fn read_before_transmit(
        &self,
        _: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        if CALL.try_with(|call| call.may_send())? { Ok(()) } else { Err("fenced".into()) }
    }
}

impl ClassifyRetry for Watcher {
    fn name(&self) -> &'static str {
        "nodegate"
    }

    fn priority(&self) -> RetryClassifierPriority {
        RetryClassifierPriority::run_after(RetryClassifierPriority::transient_error_classifier())
    }

    fn classify_retry(&self, _: &InterceptorContext) -> RetryAction {
        RetryAction::NoActionIndicated
    }

    /// The SDK has one limit on attempts. It is set high, to wait out throttling, and this ends
    /// the call early when the trouble is anything else.
    fn classify_retry_v2(&self, ctx: &InterceptorContext, so_far: &RetryAction) -> RetryAction {
        let status = ctx.response().map(Response::status);
        let throttled = matches!(
            so_far,
            RetryAction::RetryIndicated(RetryReason::RetryableError {
                kind: ErrorKind::ThrottlingError,
                ..
            })
        ) || status.is_some_and(|status| status.as_u16() == 429);
        let outcome = match ctx.output_or_error() {
            None => return RetryAction::NoActionIndicated,
            Some(Ok(_)) => Attempt::Succeeded,
            Some(Err(_)) if throttled => Attempt::Throttled,
            Some(Err(_)) => Attempt::Failed,
        };
        let refused = status.is_some_and(StatusCode::is_client_error);
        let has_attempts_left = CALL.try_with(|call| {
            call.end(outcome, refused);
            call.progress().faults < call.max_failures
        });
        match has_attempts_left {
            Ok(true) if throttled => RetryAction::throttling_error(),
            Ok(true) if refused && ctx.response().is_some_and(is_busy) => {
                RetryAction::transient_error()
            }
            Ok(true) => RetryAction::NoActionIndicated,
            _ => RetryAction::RetryForbidden,
        }
    }
}

/// EC2's code for tags that another call is changing just now. It comes with HTTP 400, so the SDK would not retry it.
pub(super) const BUSY: &str = "ConcurrentTagAccess";

/// A classifier that serves every operation cannot name the operation's error type, so this reads the reply itself.
fn is_busy(response: &Response) -> bool {
    let body = String::from_utf8_lossy(response.body().bytes().unwrap_or_default());
    body.contains(&format!("<Code>{BUSY}</Code>"))
}
