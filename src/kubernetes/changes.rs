//! Watches one cluster for changes that should start a pass. An event's content is never planned
//! on: the pass reads the cluster again.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use futures::stream::{self, LocalBoxStream, SelectAll};
use futures::{StreamExt, TryStreamExt};
use tokio::time::{Instant, timeout_at};

use super::client::{Change, SERVICE_LABEL};
use super::objects::Metadata;
use super::{ApiClient, ReadCache, Resource, Verb};
use crate::aws::Reply;
use crate::config::Config;
use crate::model::{Cluster, NamespacedName};

/// The server ends each watch after 290 s, so one that lasts longer has silently lost its
/// connection.
const WATCH_TIMEOUT: Duration = Duration::from_mins(5);

/// `None` marks the end of one of the watches.
type Events = SelectAll<LocalBoxStream<'static, Option<Reply<(Resource, Change, Metadata)>>>>;

/// A watch on each resource type that the configuration reads. When one watch ends, they all do.
/// They are restarted and never resumed, because a resumed watch can stay silent after etcd is
/// restored from a backup.
pub struct Changes<'a> {
    events: Events,
    deadline: Instant,
    known: &'a ReadCache,
    /// The last generation that was seen of each object, by its uid.
    generations: BTreeMap<String, i64>,
}

impl<'a> Changes<'a> {
    /// Starts the watches. They only see later changes, so the caller should read the cluster
    /// afterwards.
    pub async fn watch(
        client: &ApiClient,
        cluster: &Cluster,
        config: &Config,
        known: &'a ReadCache,
    ) -> Reply<Self> {
        let open = async |resource| (resource, client.watch(cluster, resource).await);
        let mut events = Events::new();
        let watched = Resource::needed_by(config)
            .into_iter()
            .filter(|resource| resource.verbs().contains(&Verb::Watch));
        for (resource, reply) in join_all(watched.map(open)).await {
            match reply {
                Err(failure) if resource.is_not_installed(&failure) => {}
                reply => {
                    let changes = reply?.map_ok(move |(change, object)| (resource, change, object));
                    events.push(changes.map(Some).chain(stream::iter([None])).boxed_local());
                }
            }
        }
        Ok(Self {
            events,
            deadline: Instant::now() + WATCH_TIMEOUT,
            known,
            generations: BTreeMap::new(),
        })
    }

    /// Waits for the next relevant change. Returns `None` if the watches must be restarted.
    pub async fn next(&mut self) -> Reply<Option<()>> {
        while let Ok(Some(Some(event))) = timeout_at(self.deadline, self.events.next()).await {
            let (resource, change, object) = event?;
            if resource == Resource::Definitions && defines_a_watched_kind(&object) {
                return Ok(None);
            }
            if self.is_relevant(resource, change, object) {
                return Ok(Some(()));
            }
        }
        Ok(None)
    }

    fn is_relevant(&mut self, resource: Resource, change: Change, object: Metadata) -> bool {
        let is_a_webhook_service = |name: &str| {
            let service = NamespacedName { namespace: object.namespace.clone(), name: name.into() };
            self.known.services.borrow().contains(&service)
        };
        match (resource, change, object.generation) {
            (Resource::Services, ..) => is_a_webhook_service(&object.name),
            (Resource::EndpointSlices, ..) => {
                let service = object.labels.as_ref().and_then(|labels| labels.get(SERVICE_LABEL));
                service.is_some_and(|name| is_a_webhook_service(name))
            }
            // A node class lists its security groups in its status, and a change of status does not
            // increase the generation.
            (Resource::KarpenterClasses | Resource::AutoModeClasses, ..)
            | (_, Change::Deleted, _)
            | (.., None) => true,
            // For other types only the spec matters. A NodePool's status changes with every node.
            (.., Some(generation)) => {
                self.generations.insert(object.uid, generation) != Some(generation)
            }
        }
    }
}

/// Whether this is the CRD of a watched type. If so, Karpenter or the `Connection` CRD may have
/// been installed or removed, which changes what there is to watch.
fn defines_a_watched_kind(definition: &Metadata) -> bool {
    Resource::ALL.iter().any(|resource| resource.definition_name() == definition.name)
}
