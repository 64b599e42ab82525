//! Reads the `NodePool`s of Karpenter and Auto Mode, with the labels and security groups that their
//! new nodes will have.

use std::collections::{BTreeMap, BTreeSet};

use super::objects::{self, NodeClass, NodeTemplate};
use super::reader::{Decoded, keep_decoded};
use super::{Reader, Resource};
use crate::aws::Reply;
use crate::model::{GroupId, NodePool, NodePools, PoolKind, Requirement, Tags};

/// Karpenter and Auto Mode both put the pool's name in this label on every node.
const POOL_LABEL: &str = "karpenter.sh/nodepool";

impl Reader<'_> {
    pub(super) async fn node_pools(&self, kinds: &[PoolKind]) -> Reply<NodePools> {
        let mut pools = NodePools::default();
        let listed = self.list(Resource::NodePools).await?;
        let objects: Vec<objects::NodePool> = keep_decoded(listed, &mut pools.undecoded);
        for &kind in kinds {
            let Some(resource) = Resource::classes_of(kind) else { continue };
            // Karpenter and Auto Mode use the same `NodePool` type. Only the API group of the node
            // class tells them apart.
            let is_of_the_kind = |object: &&objects::NodePool| {
                object.spec.template.spec.node_class_ref.group == resource.group()
            };
            let objects: Vec<_> = objects.iter().filter(is_of_the_kind).collect();
            if objects.is_empty() {
                continue;
            }
            let classes = self.groups_by_class(resource).await?;
            pools.list.extend(objects.into_iter().map(|object| {
                let (name, template) = (&object.metadata.name, &object.spec.template);
                let class = &template.spec.node_class_ref.name;
                let requirements = requirements(template);
                NodePool {
                    name: kind.pool(name),
                    labels: labels_of_every_node(name, template, &requirements),
                    requirements,
                    class: format!("{} `{class}`", resource.kind()),
                    groups: classes.get(class).cloned().unwrap_or(Ok(BTreeSet::new())),
                    is_being_deleted: object.metadata.deletion_timestamp.is_some(),
                }
            }));
        }
        Ok(pools)
    }

    async fn groups_by_class(
        &self,
        resource: Resource,
    ) -> Reply<BTreeMap<String, Decoded<BTreeSet<GroupId>>>> {
        let entry = |class: Decoded<NodeClass>| match class {
            Ok(NodeClass { metadata, status }) => {
                let groups = status.and_then(|status| status.security_groups).unwrap_or_default();
                (metadata.name, Ok(groups.iter().map(|group| GroupId::new(&group.id)).collect()))
            }
            Err(undecoded) => (undecoded.name.clone(), Err(undecoded)),
        };
        Ok(self.list(resource).await?.into_iter().map(entry).collect())
    }
}

fn requirements(template: &NodeTemplate) -> Vec<Requirement> {
    let convert = |requirement: &objects::Requirement| Requirement {
        key: requirement.key.clone(),
        operator: requirement.operator.clone(),
        values: requirement.values.clone().unwrap_or_default(),
    };
    template.spec.requirements.iter().flatten().map(convert).collect()
}

/// The labels that every node of the pool has. A requirement that allows only one value counts as
/// such a label.
fn labels_of_every_node(pool: &str, template: &NodeTemplate, requirements: &[Requirement]) -> Tags {
    let mut labels =
        template.metadata.as_ref().and_then(|metadata| metadata.labels.clone()).unwrap_or_default();
    labels.insert(POOL_LABEL.into(), pool.into());
    for Requirement { key, operator, values } in requirements {
        if let ("In", [only]) = (operator.as_str(), values.as_slice()) {
            labels.entry(key.clone()).or_insert_with(|| only.clone());
        }
    }
    labels.iter().collect()
}
