//! A cluster's pools and the kinds of their groups, from the documented behaviour alone.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::model::made_for;
use crate::sim::{Cluster, Group, NodeGroup, Region};

const NODE_GROUP_TAGS: [&str; 4] =
    ["eks", "eks:nodegroup-name", "alpha.eksctl.io/nodegroup-name", "nodegate/node-group"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Own,
    Attached,
    Shared,
    Outside,
    Other,
}

#[derive(Default)]
pub struct Pool<'a> {
    pub name: String,
    pub node_group: Option<&'a NodeGroup>,
    /// Each with the attached group, if there is one.
    pub profiles: BTreeSet<BTreeSet<&'a str>>,
}

impl Pool<'_> {
    pub fn status(&self) -> &str {
        self.node_group.map_or("ACTIVE", |it| &it.status)
    }

    pub fn is_leaving(&self) -> bool {
        self.status().starts_with("DELET")
    }

    pub fn carries(&self, group: &str) -> bool {
        self.profiles.iter().any(|profile| profile.contains(group))
    }

    pub fn is_named_by(&self, group: &Group) -> bool {
        NODE_GROUP_TAGS.iter().any(|key| group.tags.get(*key) == Some(&self.name))
    }
}

pub type Pools<'a> = BTreeMap<String, Rc<Pool<'a>>>;

pub fn of<'a>(aws: &'a Region, cluster: &'a Cluster) -> Pools<'a> {
    let mut pools: BTreeMap<String, Pool> = BTreeMap::new();
    let existing = |ids: &mut dyn Iterator<Item = &String>| -> BTreeSet<&'a str> {
        let groups = ids.filter_map(|id| aws.groups.get(id));
        groups.filter(|it| made_for(it).is_none()).map(|it| &*it.id).collect()
    };
    let mut add = |name: String, profile: Option<BTreeSet<&'a str>>| {
        let node_group = cluster.node_groups.get(&name);
        if node_group.is_some() || name.contains('/') {
            let new = Pool { name: name.clone(), node_group, profiles: BTreeSet::new() };
            pools.entry(name).or_insert(new).profiles.extend(profile);
        }
    };
    for it in cluster.node_groups.values() {
        add(it.name.clone(), Some(existing(&mut aws.launch_groups(cluster, it).iter())));
    }
    for name in cluster.auto_mode.iter().flatten() {
        add(format!("auto/{name}"), Some(existing(&mut cluster.security_group.iter())));
    }
    for interface in aws.interfaces.values() {
        let pool = interface.instance.as_ref().and_then(|id| aws.instances.get(id)?.pool());
        if let Some((_, name)) = pool.filter(|(its, _)| *its == cluster.name) {
            add(name, Some(existing(&mut interface.groups.iter())));
        }
    }
    let vouched =
        aws.groups.values().filter(|it| it.tags.get("nodegate/cluster") == Some(&cluster.name));
    for group in vouched.clone() {
        let profile = made_for(group).is_none().then(|| [&*group.id].into());
        add(group.tags["nodegate/node-group"].clone(), profile);
    }
    for group in vouched {
        if let Some(pool) = made_for(group).and_then(|(_, name)| pools.get_mut(name)) {
            let mut profiles = Vec::from_iter(std::mem::take(&mut pool.profiles));
            profiles.resize(profiles.len().max(1), BTreeSet::new());
            pool.profiles = profiles.into_iter().map(|it| &it | &[&*group.id].into()).collect();
        }
    }
    pools.into_iter().map(|(name, pool)| (name, Rc::new(pool))).collect()
}

pub fn kind(group: &Group, cluster: &Cluster, pools: &Pools, every_kind: bool) -> Kind {
    let carriers: Vec<_> = pools.values().filter(|it| it.carries(&group.id)).collect();
    let is_managed = carriers.iter().any(|it| every_kind || it.node_group.is_some());
    let is_named = carriers.iter().any(|it| it.is_named_by(group));
    let names_a_pool = NODE_GROUP_TAGS.iter().any(|key| group.tags.contains_key(*key));
    match (is_named && carriers.len() == 1, is_managed) {
        (true, true) if made_for(group).is_some() => Kind::Attached,
        (true, true) => Kind::Own,
        (true, false) => Kind::Other,
        _ if (is_named && is_managed)
            || (is_tagged_for(group, cluster) && (is_managed || !names_a_pool))
            || (every_kind && is_offered(group, cluster)) =>
        {
            Kind::Shared
        }
        _ => Kind::Other,
    }
}

pub fn is_offered(group: &Group, cluster: &Cluster) -> bool {
    group.tags.get("karpenter.sh/discovery") == Some(&cluster.name)
}

pub fn is_tagged_for(group: &Group, cluster: &Cluster) -> bool {
    group.tags.iter().any(|(key, value)| match key.strip_prefix("kubernetes.io/cluster/") {
        Some(name) => name == cluster.name,
        None => key == "nodegate/cluster" && *value == cluster.name,
    })
}
