//! Reads a cluster's `Connection` resources.
//!
//! Deleting their definition deletes them all, one by one, and a listing made meanwhile looks as if every team had
//! dropped its connections. So a listing counts only if the same definition stands before it and after it.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::objects::{self, AnyObject, Metadata};
use super::{Reader, Request, Resource};
use crate::aws::Reply;
use crate::config::Config;
use crate::model::{
    ApiServer, ConnectionResource, ConnectionResources, ConnectionSpec, ConnectionStatus, Failure,
    FailureKind, NamespacedName, Read,
};

/// They are small, and every pass lists them all.
const PAGE: u32 = 500;
/// How long the resources that went with a deleted definition are waited for, once it is back. Flux and Argo CD
/// apply everything again within this time, at their usual settings.
const RESTORE_TIME: SignedDuration = SignedDuration::from_mins(10);

/// The last whole listing.
#[derive(Debug)]
pub(super) struct Listed {
    /// The uid of the definition.
    definition: String,
    names: BTreeSet<NamespacedName>,
    /// Those that went with an earlier definition.
    lost: BTreeSet<NamespacedName>,
    wait_until: Timestamp,
}

impl Reader<'_> {
    /// They are read even where no team has a namespace, so that a resource whose team has gone stops being `Ready`.
    /// In such a cluster, a failed read is ignored.
    pub(super) async fn connections(&self, config: &Config) -> Read<Arc<ConnectionResources>> {
        let is_needed = config.has_namespaces_in(&self.cluster.name);
        match self.all_connections().await {
            Err(_) if !is_needed => Read::NotAsked,
            reply => reply.map(Arc::new).into(),
        }
    }

    async fn all_connections(&self) -> Reply<ConnectionResources> {
        let (resource, definition) = (Resource::Connections, self.connection_definition().await?);
        let request = |token| Request::List { resource, only_metadata: false, limit: PAGE, token };
        let reply = self.pages::<objects::Connection>(resource, request).await;
        if self.connection_definition().await? != definition {
            return Err(not_defined("was replaced during the read"));
        }
        // Only an object without metadata fails here, and nothing tells whose that is.
        let objects: Result<Vec<_>, _> = reply?.into_iter().collect();
        let mut objects =
            objects.map_err(|it| Failure::incomplete(request(None).action(), it.to_string()))?;
        objects.retain(|it| it.metadata.deletion_timestamp.is_none());
        objects.sort_by(|a, b| a.metadata.creation_timestamp.cmp(&b.metadata.creation_timestamp));
        let resources: Vec<_> = objects.into_iter().map(decode).collect();
        let lost =
            self.note_listing(definition, resources.iter().map(|it| it.name.clone()).collect());
        Ok(ConnectionResources { list: resources, lost })
    }

    /// Its uid. It is a failure if the definition is missing, or is being deleted.
    pub async fn connection_definition(&self) -> Reply<String> {
        let name = Resource::Connections.definition_name();
        let request = |token| Request::Definition(&name, token);
        let listed = self.pages::<AnyObject>(Resource::Definitions, request).await?;
        match listed.into_iter().flatten().map(|it| it.metadata).find(|it| it.name == name) {
            None => Err(not_defined("is not installed")),
            Some(Metadata { deletion_timestamp: Some(_), .. }) => {
                Err(not_defined("is being deleted"))
            }
            Some(Metadata { uid, .. }) => Ok(uid),
        }
    }

    /// Gives the resources that went with an earlier definition, and are still waited for.
    fn note_listing(
        &self,
        definition: String,
        names: BTreeSet<NamespacedName>,
    ) -> BTreeSet<NamespacedName> {
        let (lost, until) = match self.known.connections.take() {
            None => (BTreeSet::new(), self.now),
            Some(earlier) if earlier.definition == definition => (earlier.lost, earlier.wait_until),
            Some(earlier) => (&earlier.names | &earlier.lost, self.now + RESTORE_TIME),
        };
        let lost = if self.now < until { &lost - &names } else { BTreeSet::new() };
        self.known.connections.replace(Some(Listed {
            definition,
            names,
            lost: lost.clone(),
            wait_until: until,
        }));
        lost
    }
}

fn not_defined(why: &str) -> Failure {
    let message = format!("the definition {} {why}", Resource::Connections.definition_name());
    let action = Resource::Connections.action(super::Verb::List);
    Failure {
        kind: FailureKind::NotFound,
        ..Failure::unavailable(action, ApiServer::NOT_DEFINED, &message)
    }
}

fn decode(
    objects::Connection { metadata, spec, status }: objects::Connection,
) -> ConnectionResource {
    ConnectionResource {
        name: NamespacedName { namespace: metadata.namespace, name: metadata.name },
        uid: metadata.uid,
        generation: metadata.generation.unwrap_or_default(),
        spec: ConnectionSpec::deserialize(spec).map_err(|error| error.to_string()),
        // One that cannot be decoded is written anew.
        status: ConnectionStatus::deserialize(status).unwrap_or_default(),
    }
}
