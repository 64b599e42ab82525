//! Every AWS call goes through a [`Caller`], which rate-limits it, tracks its attempts and converts
//! its error to a `Failure`.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;

use tokio::task::JoinSet;

use super::attempts::Attempts;
use super::pacer::{Pacer, Permits, Slots};
use super::{Api, Reply, SharedHooks, failure};

/// A call that takes longer than this may be hanging, so it gives up its concurrency slots to let
/// other calls run. AWS answers nearly every call in a fraction of this time.
const SLOW_CALL: Duration = Duration::from_secs(2);

/// The state that all the calls of the process share.
pub(super) struct Common {
    hooks: Option<SharedHooks>,
    slots: Arc<Slots>,
    /// Separate slots for the calls that revoke expired rules, so that they never queue behind a
    /// pass.
    expiry_slots: Arc<Slots>,
    /// `limits.api_rate`, stored as the bits of an `f64`. A reload may change it.
    rate: AtomicU64,
}

impl Common {
    pub fn new(hooks: Option<SharedHooks>) -> Arc<Self> {
        Arc::new(Self {
            hooks,
            slots: Arc::default(),
            expiry_slots: Arc::default(),
            rate: 1_f64.to_bits().into(),
        })
    }

    pub fn set_rate(&self, factor: f64) {
        self.rate.store(factor.to_bits(), Ordering::Relaxed);
    }

    fn rate(&self) -> f64 {
        f64::from_bits(self.rate.load(Ordering::Relaxed))
    }
}

/// Makes the calls to one account and region.
#[derive(Clone)]
pub(super) struct Caller {
    common: Arc<Common>,
    pacer: Arc<Pacer>,
    max_failures: u32,
}

impl Caller {
    pub fn new(common: &Arc<Common>, max_failures: u32) -> Self {
        let pacer = Arc::new(Pacer::new(Arc::clone(&common.slots)));
        Self { common: Arc::clone(common), pacer, max_failures }
    }

    pub fn with_separate_pacer(&self) -> Self {
        Self { pacer: Arc::new(Pacer::new(Arc::clone(&self.common.expiry_slots))), ..self.clone() }
    }

    /// Runs the request in its own task, so that responses are parsed on all cores and a busy
    /// thread cannot make a call time out. Dropping the future cancels the task.
    pub fn call<T, E>(
        &self,
        api: Api,
        request: impl Future<Output = Result<T, SdkError<E, HttpResponse>>> + Send + 'static,
    ) -> impl Future<Output = Reply<T>>
    where
        T: Send + 'static,
        E: ProvideErrorMetadata + std::error::Error + Send + 'static,
    {
        // The request is boxed because the SDK's futures are large, and a pass holds thousands of
        // them.
        let (this, request) = (self.clone(), Box::pin(request));
        async move {
            let mut task = JoinSet::new();
            task.spawn(async move {
                let permits = this.pacer.acquire(api, this.common.rate()).await;
                let attempts = Attempts::new(api, this.common.hooks.clone(), this.max_failures);
                let reply = run_holding(permits, &attempts, attempts.watch(request)).await;
                reply.map_err(|error| failure::explain(api, &error, attempts.progress()))
            });
            let joined = task.join_next().await.expect("one task was started");
            joined.unwrap_or_else(|error| Err(failure::crashed(api, &error)))
        }
    }
}

/// Runs `request` while holding `permits`. A slow call releases all but its socket permits.
async fn run_holding<T>(
    permits: Permits,
    attempts: &Attempts,
    request: impl Future<Output = T>,
) -> T {
    let (mut request, _sockets) = (pin!(request), permits.sockets);
    if let Ok(reply) = tokio::time::timeout(SLOW_CALL, &mut request).await {
        return reply;
    }
    drop(permits.process_slot);
    // A throttled call keeps its action's slot, so the more AWS throttles, the fewer new calls
    // start.
    let _held = attempts.progress().was_throttled.then_some(permits.action_slot);
    request.await
}
