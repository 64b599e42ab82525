//! Watches one cluster for changes that a pass should see. An event is only a reason to read again.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use futures::stream::{self, LocalBoxStream, SelectAll};
use futures::{StreamExt, TryStreamExt};
use tokio::time::{Instant, timeout_at};

use super::client::{Change, SERVICE_LABEL};
use super::objects::Metadata;
use super::{ApiClient, Known, Resource, Verb};
use crate::aws::Reply;
use crate::config::Config;
use crate::model::{Cluster, NamespacedName};

/// The server ends a watch after 290 s. One that lasts longer than this has lost its connection without a word.
const LONGEST_WATCH: Duration = Duration::from_mins(5);

/// `None` marks the end of one of the watches.
type Events = SelectAll<LocalBoxStream<'static, Option<Reply<(Resource, Change, Metadata)>>>>;

/// A watch on each kind that the configuration reads. They end together, and are never resumed: after a
/// restore of etcd, a resumed watch can stay silent.
pub struct Changes<'a> {
    events: Events,
    deadline: Instant,
    known: &'a Known,
    /// The last generation that was seen of each object, by its uid.
    generations: BTreeMap<String, i64>,
}

impl<'a> Changes<'a> {
    /// It sees what changes from now on, so the cluster should be read once more after this.
    pub async fn watch(
        client: &ApiClient,
        cluster: &Cluster,
        config: &Config,
        known: &'a Known,
    ) -> Reply<Self> {
        let open = async |resource| (resource, client.watch(cluster, resource).await);
        let mut events = Events::new();
        let watched =
            Resource::needed_by(config).into_iter().filter(|it| it.verbs().contains(&Verb::Watch));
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
            deadline: Instant::now() + LONGEST_WATCH,
            known,
            generations: BTreeMap::new(),
        })
    }

    /// Waits for the next change that matters.
    /// `None` means that the watches have ended, and must be started anew.
    pub async fn next(&mut self) -> Reply<Option<()>> {
        while let Ok(Some(Some(event))) = timeout_at(self.deadline, self.events.next()).await {
            let (resource, change, object) = event?;
            if resource == Resource::Definitions && defines_a_watched_kind(&object) {
                return Ok(None);
            }
            if self.matters(resource, change, object) {
                return Ok(Some(()));
            }
        }
        Ok(None)
    }

    fn matters(&mut self, resource: Resource, change: Change, object: Metadata) -> bool {
        let is_a_webhook_service = |name: &str| {
            let service = NamespacedName { namespace: object.namespace.clone(), name: name.into() };
            self.known.services.borrow().contains(&service)
        };
        match (resource, change, object.generation) {
            (Resource::Services, ..) => is_a_webhook_service(&object.name),
            (Resource::EndpointSlices, ..) => object
                .labels
                .as_ref()
                .and_then(|it| it.get(SERVICE_LABEL))
                .is_some_and(|it| is_a_webhook_service(it)),
            // A class has its groups in its status, which the generation does not count.
            (Resource::KarpenterClasses | Resource::AutoModeClasses, ..)
            | (_, Change::Deleted, _)
            | (.., None) => true,
            // Of the rest only the spec is read. A pool's status changes with every node.
            (.., Some(generation)) => {
                self.generations.insert(object.uid, generation) != Some(generation)
            }
        }
    }
}

/// Karpenter, or the definition of `Connection`, is being installed or removed, so there are other kinds to watch.
fn defines_a_watched_kind(definition: &Metadata) -> bool {
    Resource::ALL.iter().any(|resource| resource.definition_name() == definition.name)
}
