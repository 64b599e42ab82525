//! Reads a cluster's `Connection` resources.
//!
//! Deleting the CRD deletes its resources one by one, and a listing made meanwhile looks as if the
//! teams had dropped their connections. So a listing is only trusted if the same CRD exists before
//! and after it.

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

/// Pages are large because the resources are small and every pass lists them all.
const PAGE_SIZE: u32 = 500;
/// After a deleted CRD is reinstalled, its old resources have this long to come back before their
/// rules are removed. At their usual settings, Flux and Argo CD reapply everything within this
/// time.
const RESTORE_TIME: SignedDuration = SignedDuration::from_mins(10);

/// What the last successful listing contained.
#[derive(Debug)]
pub(super) struct LastListing {
    /// The uid of the CRD.
    crd_uid: String,
    names: BTreeSet<NamespacedName>,
    /// The resources that were deleted along with an earlier CRD, and have not come back.
    lost: BTreeSet<NamespacedName>,
    wait_until: Timestamp,
}

impl Reader<'_> {
    /// The resources are read even in a cluster where no team has a namespace, so that one whose
    /// team was removed stops showing `Ready`. In such a cluster a failed read is ignored.
    pub(super) async fn connections(&self, config: &Config) -> Read<Arc<ConnectionResources>> {
        let is_needed = config.has_namespaces_in(&self.cluster.name);
        match self.all_connections().await {
            Err(_) if !is_needed => Read::NotAsked,
            reply => reply.map(Arc::new).into(),
        }
    }

    async fn all_connections(&self) -> Reply<ConnectionResources> {
        let (resource, crd_uid) = (Resource::Connections, self.connection_crd_uid().await?);
        let request =
            |token| Request::List { resource, only_metadata: false, limit: PAGE_SIZE, token };
        let reply = self.pages::<objects::Connection>(resource, request).await;
        if self.connection_crd_uid().await? != crd_uid {
            return Err(crd_unavailable("was replaced during the read"));
        }
        // An object fails to decode only if its metadata is bad. Its team is then unknown, so the
        // whole listing fails.
        let objects: Result<Vec<_>, _> = reply?.into_iter().collect();
        let mut objects = objects
            .map_err(|error| Failure::incomplete(request(None).action(), error.to_string()))?;
        objects.retain(|object| object.metadata.deletion_timestamp.is_none());
        objects.sort_by(|a, b| a.metadata.creation_timestamp.cmp(&b.metadata.creation_timestamp));
        let resources: Vec<_> = objects.into_iter().map(decode).collect();
        let lost = self.record_listing(
            crd_uid,
            resources.iter().map(|resource| resource.name.clone()).collect(),
        );
        Ok(ConnectionResources { list: resources, lost })
    }

    /// Returns the uid of the `Connection` CRD. Fails if the CRD is missing or is being deleted.
    pub async fn connection_crd_uid(&self) -> Reply<String> {
        let name = Resource::Connections.definition_name();
        let request = |token| Request::Definition(&name, token);
        let listed = self.pages::<AnyObject>(Resource::Definitions, request).await?;
        match listed.into_iter().flatten().map(|crd| crd.metadata).find(|crd| crd.name == name) {
            None => Err(crd_unavailable("is not installed")),
            Some(Metadata { deletion_timestamp: Some(_), .. }) => {
                Err(crd_unavailable("is being deleted"))
            }
            Some(Metadata { uid, .. }) => Ok(uid),
        }
    }

    /// Remembers a listing. Returns the resources that were deleted along with an earlier CRD and
    /// still have time to come back.
    fn record_listing(
        &self,
        crd_uid: String,
        names: BTreeSet<NamespacedName>,
    ) -> BTreeSet<NamespacedName> {
        let (lost, wait_until) = match self.known.connections.take() {
            None => (BTreeSet::new(), self.now),
            Some(previous) if previous.crd_uid == crd_uid => (previous.lost, previous.wait_until),
            Some(previous) => (&previous.names | &previous.lost, self.now + RESTORE_TIME),
        };
        let lost = if self.now < wait_until { &lost - &names } else { BTreeSet::new() };
        self.known.connections.replace(Some(LastListing {
            crd_uid,
            names,
            lost: lost.clone(),
            wait_until,
        }));
        lost
    }
}

fn crd_unavailable(why: &str) -> Failure {
    let message = format!("the CRD {} {why}", Resource::Connections.definition_name());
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
        // A status that cannot be decoded counts as empty, so it is overwritten.
        status: ConnectionStatus::deserialize(status).unwrap_or_default(),
    }
}
