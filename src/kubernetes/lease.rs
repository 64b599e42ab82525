//! Leader election with a Kubernetes Lease. It does not rely on two machines' clocks agreeing.
//!
//! The holder may write for two thirds of the lease's duration, counted from when it *sent* its
//! last renewal. Another process takes over only after it has *seen* the lease unchanged for the
//! whole duration. Each measures this on its own monotonic clock, and the API server rejects an
//! update that is based on an old resource version.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use crate::model::Owner;

/// Releasing the lease only saves the next leader some waiting, so it must not delay the exit for
/// long.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct LeaseSettings {
    pub name: Option<String>,
    pub namespace: Option<String>,
    pub seconds: u16,
}

/// The time until which this process may act as the leader, or `None` if it may not.
#[derive(Clone, Default)]
pub struct Term(Arc<watch::Sender<Option<Instant>>>);

impl Term {
    pub fn is_running(&self) -> bool {
        self.0.borrow().is_some_and(|end| Instant::now() < end)
    }

    fn set(&self, end: Option<Instant>) {
        self.0.send_replace(end);
    }
}

/// A version of the lease that another process holds, and when this process first saw it.
struct Observed {
    version: Option<String>,
    since: Instant,
    duration: Duration,
}

#[derive(PartialEq, Eq)]
enum Leadership {
    Leader,
    Standby {
        leader: Option<String>,
    },
    /// The lease could not be read or written.
    Unreachable,
}

pub struct Election {
    api: Api<Lease>,
    name: String,
    identity: String,
    seconds: u16,
    term: Term,
    observed: Option<Observed>,
}

/// A handle to the background task that acquires and renews the lease.
pub struct Campaign {
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Campaign {
    /// Stops the task and releases the lease.
    pub async fn resign(self) {
        drop(self.stop);
        let _ = timeout(RELEASE_TIMEOUT, self.task).await;
    }
}

impl Election {
    /// Fails if neither a kubeconfig nor the pod's service account gives an API server.
    pub async fn connect(settings: LeaseSettings, owner: &Owner) -> Result<Self, String> {
        let client = Client::try_default().await.map_err(|error| error.to_string())?;
        let namespace = settings.namespace.unwrap_or_else(|| client.default_namespace().into());
        // An owner may end in a hyphen, which a Kubernetes name may not.
        let default_name = || format!("nodegate-{owner}").trim_end_matches('-').into();
        // The random suffix distinguishes two processes on one host, and a container from its
        // restart.
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "nodegate".into());
        Ok(Self {
            api: Api::namespaced(client, &namespace),
            name: settings.name.unwrap_or_else(default_name),
            identity: format!("{host}_{:016x}", fastrand::u64(..)),
            seconds: settings.seconds,
            term: Term::default(),
            observed: None,
        })
    }

    pub fn term(&self) -> Term {
        self.term.clone()
    }

    pub fn spawn(mut self) -> Campaign {
        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(async move {
            tokio::select! {
                () = self.run() => {}
                _ = stopped => {}
            }
            if let Err(error) = self.release().await {
                warn!(lease = %self.name, %error, "could not release the lease; the next leader will wait for it to expire");
            }
        });
        Campaign { stop, task }
    }

    fn duration(&self) -> Duration {
        Duration::from_secs(self.seconds.into())
    }

    async fn run(&mut self) {
        let mut last_role = None;
        loop {
            // The timeout is short enough that, if a renewal hangs, another fits in before the term
            // ends.
            let (role, cause) = match timeout(self.duration() / 4, self.try_to_lead()).await {
                Ok(Ok(role)) => (role, None),
                Ok(Err(kube::Error::Api(status))) => {
                    (Leadership::Unreachable, Some(status.message))
                }
                Ok(Err(error)) => (Leadership::Unreachable, Some(error.to_string())),
                Err(_) => (Leadership::Unreachable, Some("the API server did not answer".into())),
            };
            // A failed renewal does not end the current term.
            let role = if self.term.is_running() { Leadership::Leader } else { role };
            if last_role.as_ref() != Some(&role) {
                let (lease, identity) = (&self.name, &self.identity);
                match &role {
                    Leadership::Leader => info!(%lease, %identity, "leading"),
                    Leadership::Standby { leader } => info!(%lease, leader, "standing by"),
                    Leadership::Unreachable => {
                        warn!(%lease, cause, "cannot hold the lease, so not writing");
                    }
                }
            }
            last_role = Some(role);
            sleep(self.duration() / 8).await;
        }
    }

    async fn try_to_lead(&mut self) -> kube::Result<Leadership> {
        let found = self.api.get_opt(&self.name).await?;
        if !self.may_acquire(found.as_ref()) {
            self.term.set(None);
            return Ok(Leadership::Standby {
                leader: found.as_ref().and_then(holder).map(Into::into),
            });
        }
        let (sent, params) = (Instant::now(), PostParams::default());
        let written = if let Some(mut lease) = found {
            lease.spec = Some(self.renewed_spec(lease.spec.unwrap_or_default()));
            self.api.replace(&self.name, &params, &lease).await
        } else {
            let metadata = ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() };
            let spec = Some(self.renewed_spec(LeaseSpec::default()));
            self.api.create(&params, &Lease { metadata, spec }).await
        };
        match written {
            Ok(_) => {
                self.term.set(Some(sent + self.duration() * 2 / 3));
                self.observed = None;
                Ok(Leadership::Leader)
            }
            // Another process updated the lease first. The next read shows which one.
            Err(kube::Error::Api(status)) if status.code == 409 => {
                Ok(Leadership::Standby { leader: None })
            }
            Err(error) => Err(error),
        }
    }

    fn may_acquire(&mut self, found: Option<&Lease>) -> bool {
        let (version, duration) = match found {
            Some(lease) if holder(lease).is_none_or(|holder| holder == self.identity) => {
                return true;
            }
            Some(lease) => {
                let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds);
                let their_duration =
                    seconds.and_then(|seconds| seconds.try_into().ok()).map(Duration::from_secs);
                (lease.metadata.resource_version.clone(), their_duration.unwrap_or(self.duration()))
            }
            // The last holder may still be writing after the lease is deleted, so wait out its
            // duration.
            None => match &self.observed {
                Some(observed) => (None, observed.duration),
                None => return true,
            },
        };
        self.observed.take_if(|observed| observed.version != version);
        let observed =
            self.observed.get_or_insert(Observed { version, since: Instant::now(), duration });
        observed.since.elapsed() >= observed.duration
    }

    fn renewed_spec(&self, mut spec: LeaseSpec) -> LeaseSpec {
        let now = Some(MicroTime(Timestamp::now()));
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |count| count.wrapping_add(1)));
        }
        LeaseSpec { renew_time: now, lease_duration_seconds: Some(self.seconds.into()), ..spec }
    }

    async fn release(&self) -> kube::Result<()> {
        self.term.set(None);
        let found = self.api.get_opt(&self.name).await?;
        if let Some(mut lease) = found.filter(|lease| holder(lease) == Some(&self.identity)) {
            lease.spec.get_or_insert_default().holder_identity = None;
            self.api.replace(&self.name, &PostParams::default(), &lease).await?;
        }
        Ok(())
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}
