//! The least-privilege RBAC role that a configuration needs in each cluster.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Resource;
use crate::config::Config;
use crate::model::ApiServer;

const RBAC: &str = "rbac.authorization.k8s.io";

/// A `ClusterRole`, and its binding to the group that nodegate's access entry names.
///
/// Both are named after the owner, so that one owner's role does not replace another's.
pub fn objects(config: &Config) -> [Value; 2] {
    let mut resources: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for resource in Resource::needed_by(config) {
        resources.entry((resource.group(), resource.verbs())).or_default().push(resource.plural());
    }
    let rules = resources.into_iter().map(|((group, verbs), resources)| {
        let verbs: Vec<_> = verbs.iter().map(|verb| verb.as_str()).collect();
        json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
    });
    let name = format!("nodegate-{}", config.owner);
    [
        json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": "ClusterRole",
            "metadata": {"name": name},
            "rules": rules.collect::<Value>(),
        }),
        json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": "ClusterRoleBinding",
            "metadata": {"name": name},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
            "subjects": [{"apiGroup": RBAC, "kind": "Group", "name": ApiServer::GROUP}],
        }),
    ]
}
