//! Checks a cluster's Kubernetes endpoint, then nodegate's access entry there, and then each permission of its
//! role.

use futures::future::join_all;
use jiff::Timestamp;

use super::{Check, Doctor};
use crate::kubernetes::{ApiClient, ReadCache, Reader, Resource, Verb};
use crate::model::{ApiServer, Cluster, Failure};

const ENDPOINT: &str = "reach the Kubernetes endpoint";
const ACCESS_ENTRY: &str = "sign in with an access entry";
const DEFINITION: &str = "find the definition of Connection";

impl Doctor<'_> {
    pub(super) async fn check_kubernetes(
        &self,
        client: &ApiClient,
        cluster: &Cluster,
    ) -> Vec<Check> {
        if !self.config.reads_kubernetes(&cluster.name) {
            return Vec::new();
        }
        if !cluster.is_running() {
            return vec![Check::not_tried(
                ENDPOINT,
                format!("{} is being created or deleted", cluster.name),
            )];
        }
        // Any request shows how far nodegate gets: no reply means the endpoint is at fault, 401 the access entry,
        // and 403 only the permissions.
        let first_failure =
            client.check_permissions(cluster, Resource::ValidatingWebhooks, Verb::List).await.err();
        let failed_with = |code: &str| {
            first_failure.as_ref().is_some_and(|failure: &Failure| failure.code == code)
        };
        let check = |action, failure| Check::in_kubernetes(action, cluster, failure);
        if first_failure.is_some()
            && !failed_with(ApiServer::UNAUTHORIZED)
            && !failed_with(ApiServer::FORBIDDEN)
        {
            let access_entry =
                Check::not_tried(ACCESS_ENTRY, format!("{} gave no answer", cluster.name));
            return vec![check(ENDPOINT, first_failure), access_entry];
        }
        if failed_with(ApiServer::UNAUTHORIZED) {
            return vec![check(ENDPOINT, None), check(ACCESS_ENTRY, first_failure)];
        }
        let resources = Resource::needed_by(self.config).into_iter();
        let permissions = resources
            .flat_map(|resource| resource.verbs().iter().map(move |verb| (resource, *verb)));
        let check_permissions = async |(resource, verb): (Resource, Verb)| {
            check(
                resource.action(verb),
                client.check_permissions(cluster, resource, verb).await.err(),
            )
        };
        let mut checks = vec![check(ENDPOINT, None), check(ACCESS_ENTRY, None)];
        checks.extend(join_all(permissions.map(check_permissions)).await);
        if self.config.has_namespaces_in(&cluster.name) {
            let reader = Reader {
                kubernetes: client,
                cluster,
                known: &ReadCache::default(),
                now: Timestamp::now(),
            };
            checks.push(check(DEFINITION, reader.connection_crd_uid().await.err()));
        }
        checks
    }
}
