//! A cluster's webhooks, as `status` shows them.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::model;
use crate::place::Situation;
use crate::reach::webhooks::gaps;

#[derive(Serialize)]
pub struct Webhook {
    /// `NAMESPACE/NAME`.
    pub service: String,
    /// The names of the webhook configurations, `APIService`s and CRDs that name the Service.
    pub objects: BTreeSet<String>,
    /// Empty if they cannot be worked out.
    pub ports: Vec<u16>,
    pub state: WebhookState,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WebhookState {
    Open,
    /// The control plane cannot reach some or all of the machines that the webhook's pods may run on.
    Blocked,
    Unknown,
}

/// The cluster's webhooks as they are now, before any pending change. `None` if they were not read.
pub fn of(situation: Situation<'_>) -> Option<Vec<Webhook>> {
    let Situation { snapshot, topology, .. } = situation;
    let describe = |webhook: &model::Webhook| {
        let gaps = gaps(snapshot, topology, situation.surroundings(), webhook);
        let state = if gaps.iter().any(|gap| !gap.is_unknown) {
            WebhookState::Blocked
        } else if gaps.is_empty() && webhook.ports.is_ok() {
            WebhookState::Open
        } else {
            WebhookState::Unknown
        };
        Webhook {
            service: webhook.service.to_string(),
            objects: webhook.callers.iter().map(|caller| caller.object().into()).collect(),
            ports: webhook.known_ports().collect(),
            state,
        }
    };
    Some(situation.webhooks_of(&snapshot.cluster.name)?.list.iter().map(describe).collect())
}
