//! A snapshot of the cluster `prod`, from lines of text.
//!
//! ```text
//! layout module                       the lines of `layouts/module.txt`
//! cluster control-plane=sg-a          also `auto-mode=POOL,…`, `hybrid=NETWORK,…`, `endpoint=public`
//! node-group web sg-a,sg-b sg-c       a launch template's groups on each card, or none; also
//!                                     `status=UPDATING` and `remote-access=sg-r`
//! group sg-a KEY=VALUE …              a new group, or more tags and rules for an earlier one
//!   ingress tcp 22 10.0.0.0/8 us=1    a rule of that group, with each owner's claim; `us/group=1` for
//!                                     another source's, and `id=unknown` if no read has shown it
//! node karpenter/spot sg-a sg-b       the groups on each interface; `-` for no cluster's node
//! pod sg-a eni-1                      a pod's own interface, and the trunk that it branches from
//! prefix-list pl-1 10.0.0.0/8         a prefix list, and its one entry
//! service sg-a an RDS instance        an interface of no instance, and its description
//! ```
//!
//! The cluster security group is `sg-cluster`. Interfaces get the addresses from 10.0.0.1 up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nodegate::model::{
    AccountId, Census, Cluster, ClusterName, Detail, Existence, GroupId, Holder, Identity,
    InstanceId, Interface, InterfaceId, LaunchTemplate, LiveRule, Machine, Machines, Network,
    NodeGroup, NodeGroupName, Phase, PoolKind, PrefixList, PrefixListId, Read, Region,
    RemoteAccess, RuleId, SecurityGroup, Snapshot, Tags, Target, VpcId,
};

use crate::simulation::model_permission;

struct Scene {
    cluster: Cluster,
    groups: BTreeMap<GroupId, (Tags, Vec<LiveRule>)>,
    last_group: GroupId,
    machines: Vec<Arc<Machine>>,
    interfaces: Vec<Interface>,
    lists: BTreeMap<PrefixListId, Arc<PrefixList>>,
}

pub fn snapshot(text: &str) -> Snapshot {
    let cluster = Cluster {
        vpc: Some(vpc()),
        security_group: Some(GroupId::new("sg-cluster")),
        ..Cluster::bare(ClusterName::new("prod"), Existence::Described)
    };
    let (groups, last_group) = (BTreeMap::new(), GroupId::new(""));
    let mut scene = Scene {
        cluster,
        groups,
        last_group,
        machines: Vec::new(),
        interfaces: Vec::new(),
        lists: BTreeMap::new(),
    };
    scene.read(text);
    let control_plane = scene.cluster.control_plane().cloned().collect();
    scene.interface(Holder::Service, control_plane, "Amazon EKS prod");

    let Scene { mut cluster, groups, machines, interfaces, lists, .. } = scene;
    cluster.node_groups.sort_by(|a, b| a.name.cmp(&b.name));
    let (account, region) = (AccountId::new("111111111111"), Region::new("us-east-1"));
    let mut snapshot =
        Snapshot::new(Target { account, region, units: Vec::new() }, Arc::new(cluster));
    for (id, (tags, rules)) in groups {
        let group = SecurityGroup {
            id: id.clone(),
            name: id.to_string().replace("sg-", ""),
            vpc: Some(vpc()),
            tags,
            max_rules: None,
            rule_count: rules.len(),
            permissions: rules.iter().map(|it| it.permission.clone()).collect(),
        };
        snapshot.groups.insert(id.clone(), Arc::new(group));
        snapshot.rules.insert(id, Arc::new(rules));
    }
    let listed = Arc::new(machines.iter().map(|it| (it.id.clone(), Identity::Unnamed)).collect());
    snapshot.machines = Read::Whole(Machines { list: machines, listed });
    snapshot.interfaces = Read::Whole(Arc::new(interfaces));
    if !lists.is_empty() {
        snapshot.prefix_lists = Read::Whole(lists);
    }
    snapshot.all_groups = Arc::new(snapshot.groups.clone());
    let asked_everywhere = Some(Detail::ClustersAndPools);
    snapshot.census = Arc::new(Census { asked_everywhere, ..Census::default() });
    snapshot.listed = [snapshot.cluster.name.clone()].into();
    snapshot
}

impl Scene {
    fn read(&mut self, text: &str) {
        for line in text.lines().filter(|it| !it.is_empty() && !it.starts_with('#')) {
            let (pairs, words): (Vec<_>, Vec<_>) =
                line.split_whitespace().partition(|it| it.contains('='));
            let pairs: BTreeMap<_, _> = pairs.iter().filter_map(|it| it.split_once('=')).collect();
            match words[..] {
                ["layout", name] => {
                    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/planner/layouts");
                    self.read(&std::fs::read_to_string(format!("{folder}/{name}.txt")).unwrap());
                }
                ["cluster"] => self.cluster(&pairs),
                ["node-group", name, ref cards @ ..] => self.node_group(name, cards, &pairs),
                ["group", id] => {
                    self.last_group = GroupId::new(id);
                    let (tags, _) = self.groups.entry(self.last_group.clone()).or_default();
                    *tags = tags.iter().chain(pairs).collect();
                }
                ["ingress" | "egress", ..] => self.rule(&words.join(" "), &pairs),
                ["node", pool, ref interfaces @ ..] => self.node(pool, interfaces),
                ["pod", groups, trunk] => {
                    self.interface(Holder::Pod, ids(groups), "");
                    self.interfaces.last_mut().unwrap().tags =
                        [("vpcresources.k8s.aws/trunk-eni-id", trunk)].into_iter().collect();
                }
                ["prefix-list", name, entry] => {
                    let (id, entries) =
                        (PrefixListId::new(name), Some(vec![Network::new(entry.parse().unwrap())]));
                    self.lists.insert(
                        id.clone(),
                        Arc::new(PrefixList {
                            id,
                            name: name.into(),
                            max_entries: Some(1),
                            entries,
                        }),
                    );
                }
                ["service", groups, ref description @ ..] => {
                    self.interface(Holder::Service, ids(groups), &description.join(" "));
                }
                _ => panic!("cannot read `{line}`"),
            }
        }
    }

    fn cluster(&mut self, pairs: &BTreeMap<&str, &str>) {
        let cluster = &mut self.cluster;
        for (&key, value) in pairs {
            let values = value.split(',');
            match key {
                "endpoint" => cluster.is_public_only = *value == "public",
                "control-plane" => cluster.control_plane_groups = ids(value),
                "auto-mode" => {
                    cluster.auto_mode =
                        Some(values.map(|it| PoolKind::AutoMode.pool(it)).collect());
                }
                "hybrid" => {
                    cluster.hybrid_nodes =
                        values.map(|it| Network::new(it.parse().unwrap())).collect();
                }
                _ => panic!("a cluster has no `{key}`"),
            }
        }
    }

    fn node_group(&mut self, name: &str, cards: &[&str], pairs: &BTreeMap<&str, &str>) {
        let groups = Some(cards.iter().copied().map(ids).collect());
        let template = LaunchTemplate { id: None, name: None, version: None, groups };
        let access = |id| RemoteAccess { group: Some(GroupId::new(id)) };
        self.cluster.node_groups.push(NodeGroup {
            name: NodeGroupName::new(name),
            phase: Phase::from_status(pairs.get("status").unwrap_or(&"ACTIVE")),
            labels: Tags::default(),
            remote_access: pairs.get("remote-access").map(access),
            launch_template: (!cards.is_empty()).then_some(template),
        });
    }

    fn rule(&mut self, permission: &str, claims: &BTreeMap<&str, &str>) {
        let (group, permission) =
            (self.last_group.clone(), crate::sim::Permission::parse(permission));
        let (_, rules) = self.groups.get_mut(&group).unwrap();
        let tags = claims
            .iter()
            .filter(|(key, _)| **key != "id")
            .map(|(owner, value)| (format!("nodegate/{owner}/prod"), value));
        rules.push(LiveRule {
            id: (!claims.contains_key("id"))
                .then(|| RuleId::new(format!("sgr-{group}-{}", rules.len()))),
            group,
            permission: model_permission(&permission),
            description: None,
            tags: tags.collect(),
        });
    }

    fn node(&mut self, pool: &str, interfaces: &[&str]) {
        let id = InstanceId::new(format!("i-{}", self.machines.len() + 1));
        let interfaces = interfaces.iter().enumerate().map(|(device, groups)| {
            self.interface(
                Holder::Instance { id: id.clone(), is_primary: device == 0 },
                ids(groups),
                "",
            )
        });
        let interfaces = interfaces.collect();
        let node_of = (pool != "-").then(|| (self.cluster.name.clone(), NodeGroupName::new(pool)));
        self.machines.push(Arc::new(Machine { id, node_of, interfaces }));
    }

    fn interface(
        &mut self,
        holder: Holder,
        groups: BTreeSet<GroupId>,
        description: &str,
    ) -> Interface {
        let number = self.interfaces.len() + 1;
        let interface = Interface {
            id: InterfaceId::new(format!("eni-{number}")),
            holder,
            groups,
            addresses: vec![Network::new(format!("10.0.0.{number}/32").parse().unwrap())],
            vpc: Some(vpc()),
            description: description.into(),
            is_efa: false,
            tags: Tags::default(),
        };
        self.interfaces.push(interface.clone());
        interface
    }
}

fn vpc() -> VpcId {
    VpcId::new("vpc-1")
}

fn ids(list: &str) -> BTreeSet<GroupId> {
    list.split(',').map(GroupId::new).collect()
}
