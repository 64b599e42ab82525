//! Updates the status of each `Connection` resource whose state has changed, and records an event
//! for it.

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Kubernetes, Request, Resource};
use crate::aws::Reply;
use crate::model::{
    Cluster, Condition, ConnectionReport, ConnectionResource, ConnectionState, ConnectionStatus,
    FailureKind, Owner, text,
};

/// How many resources are updated concurrently.
const CONCURRENT_WRITES: usize = 8;
/// The API server refuses an event with a longer note.
const MAX_NOTE_BYTES: usize = 1024;

pub struct StatusWriter<'a> {
    pub kubernetes: &'a dyn Kubernetes,
    pub cluster: &'a Cluster,
    pub owner: &'a Owner,
    pub now: Timestamp,
}

impl StatusWriter<'_> {
    /// If the API server rejects one update, the others still go ahead. If it is unavailable, this
    /// stops, and the next pass writes the rest.
    pub async fn write(
        &self,
        resources: &[ConnectionResource],
        reports: &[ConnectionReport],
    ) -> Reply<()> {
        // Update the newest resources first, because someone is probably waiting for those.
        let changed = reports.iter().rev().filter_map(|report| {
            let resource = resources.get(report.resource?)?;
            let status = self.status(resource, report);
            (status != resource.status).then_some((resource, status))
        });
        let writes =
            changed.map(async |(resource, status)| self.write_one(resource, &status).await);
        let (mut replies, mut result) =
            (stream::iter(writes).buffer_unordered(CONCURRENT_WRITES), Ok(()));
        while let Some(reply) = replies.next().await {
            match reply {
                Err(failure) if failure.kind == FailureKind::Unavailable => return Err(failure),
                reply => result = result.and(reply),
            }
        }
        result
    }

    async fn write_one(
        &self,
        resource: &ConnectionResource,
        status: &ConnectionStatus,
    ) -> Reply<()> {
        // The uid makes the patch fail if the resource has been deleted and recreated under the
        // same name.
        let patch = json!({"metadata": {"uid": resource.uid}, "status": status});
        match self.kubernetes.send(self.cluster, Request::SetStatus(&resource.name, &patch)).await {
            Err(failure) if failure.kind.means_moved() || failure.kind == FailureKind::Fenced => {
                return Ok(());
            }
            reply => reply?,
        };
        // The event only repeats the status, so losing it is not a failure. For example, a
        // namespace that is being deleted rejects new events.
        let event = self.event(resource, status);
        let request = Request::CreateEvent(&resource.name.namespace, &event);
        if let Err(failure) = self.kubernetes.send(self.cluster, request).await {
            tracing::debug!(
                "no event was recorded for the Connection {}: {failure}",
                resource.name
            );
        }
        Ok(())
    }

    fn status(&self, resource: &ConnectionResource, report: &ConnectionReport) -> ConnectionStatus {
        let reason = camel_case(report.code.map_or(report.state.as_str(), |code| code.as_str()));
        let fix = report.fix.as_ref().map(|fix| format!(". Fix: {fix}")).unwrap_or_default();
        let message = text::printable(&format!("{}{fix}", report.message)).into_owned();
        let condition = |kind: &str, is_true: bool| {
            let status = if is_true { "True" } else { "False" };
            let mut previous = resource.status.conditions.iter();
            let last_transition_time =
                match previous.find(|old| old.kind == kind && old.status == status) {
                    Some(unchanged) => unchanged.last_transition_time.clone(),
                    None => format!("{:.0}", self.now),
                };
            Condition {
                kind: kind.into(),
                status: status.into(),
                reason: reason.clone(),
                message: message.clone(),
                observed_generation: resource.generation,
                last_transition_time,
            }
        };
        let mut conditions = vec![condition("Ready", report.state == ConnectionState::Ready)];
        if matches!(report.state, ConnectionState::Expired | ConnectionState::Held) {
            conditions.push(condition("Stalled", true));
        }
        ConnectionStatus {
            observed_generation: resource.generation,
            owner: self.owner.to_string(),
            team: report.team.map(|team| team.to_string()).unwrap_or_default(),
            conditions,
        }
    }

    fn event(&self, resource: &ConnectionResource, status: &ConnectionStatus) -> Value {
        let Condition { reason, message, .. } = &status.conditions[0];
        let is_stalled = status.conditions.len() > 1;
        json!({
            "apiVersion": Resource::Events.api_version(),
            "kind": Resource::Events.kind(),
            "metadata": {"generateName": "connection-", "namespace": resource.name.namespace},
            "eventTime": format!("{:.6}", self.now),
            "reportingController": "nodegate.io/nodegate",
            "reportingInstance": self.owner,
            "action": "Reconcile",
            "type": if is_stalled { "Warning" } else { "Normal" },
            "reason": reason,
            "note": message[..message.floor_char_boundary(MAX_NOTE_BYTES)],
            "regarding": {
                "apiVersion": Resource::Connections.api_version(),
                "kind": Resource::Connections.kind(),
                "namespace": resource.name.namespace,
                "name": resource.name.name,
                "uid": resource.uid,
            },
        })
    }
}

/// `out_of_bounds` becomes `OutOfBounds`.
fn camel_case(code: &str) -> String {
    code.split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}
