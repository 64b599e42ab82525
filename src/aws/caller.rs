//! The one way out to AWS: every call is paced, watched and explained here.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;

use tokio::task::JoinSet;

use super::attempts::Attempts;
use super::pacer::{Pacer, Slots, Turn};
use super::{Api, Reply, SharedHooks, failure};

/// A call that takes longer than this may be hanging, and stops counting as under way, so that it
/// starves no other. AWS answers nearly every call in a fraction of it.
const PATIENCE: Duration = Duration::from_secs(2);

/// What all the calls of the process have in common.
pub(super) struct Common {
    hooks: Option<SharedHooks>,
    slots: Arc<Slots>,
    /// For the few calls that close expired rules.
    spare_slots: Arc<Slots>,
    /// The bits of `limits.api_rate`, which a reload may change.
    rate: AtomicU64,
}

impl Common {
    pub fn new(hooks: Option<SharedHooks>) -> Arc<Self> {
        Arc::new(Self {
            hooks,
            slots: Arc::default(),
            spare_slots: Arc::default(),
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
    max_faults: u32,
}

impl Caller {
    pub fn new(common: &Arc<Common>, max_faults: u32) -> Self {
        let pacer = Arc::new(Pacer::new(Arc::clone(&common.slots)));
        Self { common: Arc::clone(common), pacer, max_faults }
    }

    pub fn with_its_own_queues(&self) -> Self {
        Self { pacer: Arc::new(Pacer::new(Arc::clone(&self.common.spare_slots))), ..self.clone() }
    }

    /// Runs the request as a task of its own, so that replies are parsed on every core and a long
    /// plan cannot make a call time out. Dropping the future stops the task.
    pub fn call<T, E>(
        &self,
        api: Api,
        request: impl Future<Output = Result<T, SdkError<E, HttpResponse>>> + Send + 'static,
    ) -> impl Future<Output = Reply<T>>
    where
        T: Send + 'static,
        E: ProvideErrorMetadata + std::error::Error + Send + 'static,
    {
        // The SDK's futures are large, and a pass holds thousands of these.
        let (this, request) = (self.clone(), Box::pin(request));
        async move {
            let mut task = JoinSet::new();
            task.spawn(async move {
                let turn = this.pacer.turn(api, this.common.rate()).await;
                let attempts = Attempts::new(api, this.common.hooks.clone(), this.max_faults);
                let reply = during(turn, &attempts, attempts.watch(request)).await;
                reply.map_err(|error| failure::explain(api, &error, attempts.progress()))
            });
            let joined = task.join_next().await.expect("one task was started");
            joined.unwrap_or_else(|error| Err(failure::crashed(api, &error)))
        }
    }
}

async fn during<T>(turn: Turn, attempts: &Attempts, request: impl Future<Output = T>) -> T {
    let (mut request, _sockets) = (pin!(request), turn.sockets);
    if let Ok(reply) = tokio::time::timeout(PATIENCE, &mut request).await {
        return reply;
    }
    drop(turn.in_process);
    // A throttled call keeps its place: the more AWS pushes back, the fewer new calls start.
    let _kept = attempts.progress().was_throttled.then_some(turn.in_lane);
    request.await
}
