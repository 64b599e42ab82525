//! Builds what EKS builds, and does what people do behind nodegate's back.
//!
//! These skip EC2's checks, and panic where a test names something that is not there.

use std::collections::BTreeMap;

use super::{
    Answer, Cluster, Group, NodeGroup, Permission, PrefixList, Region, Rule, Tags, Template,
    TemplateVersion, VPC,
};

/// Security groups, rules and prefix lists.
impl Region {
    /// A group without tags or rules, in [`VPC`]. Gives its id.
    pub fn add_group(&mut self, name: &str) -> String {
        self.add_group_in(VPC, name)
    }

    pub fn add_group_in(&mut self, vpc: &str, name: &str) -> String {
        let id = self.new_id("sg");
        self.add_group_with_id(&id, name).vpc = vpc.into();
        id
    }

    /// For a peer that a configuration names by id, such as `sg-12345`.
    pub fn add_group_with_id(&mut self, id: &str, name: &str) -> &mut Group {
        self.groups.entry(id.into()).or_insert(Group {
            id: id.into(),
            name: name.into(),
            description: name.into(),
            vpc: VPC.into(),
            tags: Tags::new(),
            max_rules: None,
            rules: Vec::new(),
        })
    }

    pub fn group(&mut self, id: &str) -> &mut Group {
        self.groups.get_mut(id).unwrap_or_else(|| panic!("there is no group {id}"))
    }

    /// `add_rule(&group, "ingress tcp 22 10.0.0.0/8").describe("SSH").tag("nodegate/a/prod", "1")`
    pub fn add_rule(&mut self, group: &str, text: &str) -> &mut Rule {
        let (id, permission) = (self.new_id("sgr"), Permission::parse(text));
        let rules = &mut self.group(group).rules;
        assert!(rules.iter().all(|rule| rule.permission != permission), "{group} has `{text}`");
        rules.push(Rule { id, permission, description: None, tags: Tags::new() });
        rules.last_mut().unwrap()
    }

    pub fn rule(&mut self, group: &str, text: &str) -> &mut Rule {
        let permission = Permission::parse(text);
        let rule = self.group(group).rules.iter_mut().find(|rule| rule.permission == permission);
        rule.unwrap_or_else(|| panic!("{group} has no `{text}`"))
    }

    pub fn remove_rule(&mut self, group: &str, text: &str) {
        let id = self.rule(group, text).id.clone();
        self.group(group).rules.retain(|rule| rule.id != id);
    }

    /// A group's permissions as sorted text.
    pub fn rules(&self, group: &str) -> Vec<String> {
        let group = self.groups.get(group).unwrap_or_else(|| panic!("there is no group {group}"));
        let mut rules: Vec<_> = group.rules.iter().map(|it| it.permission.to_string()).collect();
        rules.sort();
        rules
    }

    pub fn add_prefix_list(&mut self, name: &str, max_entries: usize, entries: &[&str]) -> String {
        let id = self.new_id("pl");
        let list = PrefixList {
            name: name.into(),
            weight: max_entries,
            owned_by_aws: false,
            entries: owned(entries),
        };
        self.prefix_lists.insert(id.clone(), list);
        id
    }
}

/// Clusters and node groups.
impl Region {
    /// An active cluster in [`VPC`]. Gives the cluster security group, which has EKS's tags and
    /// rules and is on the control plane's interfaces.
    pub fn add_cluster(&mut self, name: &str) -> String {
        self.add_cluster_in(VPC, name)
    }

    pub fn add_cluster_in(&mut self, vpc: &str, name: &str) -> String {
        const EFA: &str = "Allows EFA traffic, which is not matched by CIDR rules.";
        let group_name = format!("eks-cluster-sg-{name}-1204817263");
        let id = self.add_group_in(vpc, &group_name);
        self.group(&id)
            .tag("Name", &group_name)
            .tag("aws:eks:cluster-name", name)
            .tag(&format!("kubernetes.io/cluster/{name}"), "owned");
        self.add_rule(&id, &format!("ingress all {id}")).describe(EFA);
        self.add_rule(&id, &format!("egress all {id}")).describe(EFA);
        self.open_egress(&id);
        for _ in 0..2 {
            self.add_service_interface(vpc, &format!("Amazon EKS {name}"), &[&id]);
        }
        let cluster = Cluster {
            name: name.into(),
            status: "ACTIVE".into(),
            vpc: vpc.into(),
            security_group: Some(id.clone()),
            ..Cluster::default()
        };
        self.clusters.insert(name.into(), cluster);
        id
    }

    pub fn cluster(&mut self, name: &str) -> &mut Cluster {
        self.clusters.get_mut(name).unwrap_or_else(|| panic!("there is no cluster {name}"))
    }

    /// `node_group("prod", "db").status("UPDATING").label("tier", "data")`
    pub fn node_group(&mut self, cluster: &str, name: &str) -> &mut NodeGroup {
        let found = self.cluster(cluster).node_groups.get_mut(name);
        found.unwrap_or_else(|| panic!("{cluster} has no node group {name}"))
    }

    /// An active node group without nodes, which carries the cluster security group alone.
    pub fn add_node_group(&mut self, cluster: &str, name: &str) -> &mut NodeGroup {
        self.cluster(cluster).node_groups.entry(name.into()).or_insert(NodeGroup {
            name: name.into(),
            status: "ACTIVE".into(),
            labels: Tags::new(),
            remote_access: false,
            remote_access_group: None,
            template: None,
        })
    }

    /// Gives the group that EKS makes for remote access: tagged `eks=NAME`, with
    /// `ingress tcp 22 0.0.0.0/0` and `egress all 0.0.0.0/0`.
    pub fn add_remote_access_node_group(&mut self, cluster: &str, name: &str) -> String {
        let (vpc, group_name) =
            (self.cluster(cluster).vpc.clone(), self.new_id("eks-remoteAccess"));
        let id = self.add_group_in(&vpc, &group_name);
        self.group(&id).tag("eks", name).tag("eks:nodegroup-name", name);
        self.add_rule(&id, "ingress tcp 22 0.0.0.0/0");
        self.open_egress(&id);
        let node_group = self.add_node_group(cluster, name);
        node_group.remote_access = true;
        node_group.remote_access_group = Some(id.clone());
        id
    }

    /// A node group pinned to version 1 of a new launch template with these groups, and without
    /// the cluster security group unless it is among them. Gives the template's id.
    pub fn add_template_node_group(
        &mut self,
        cluster: &str,
        name: &str,
        groups: &[&str],
    ) -> String {
        let id = self.new_id("lt");
        let template = Template { name: format!("{cluster}-{name}"), versions: BTreeMap::new() };
        self.templates.insert(id.clone(), template);
        let version = self.add_template_version(&id, groups);
        self.add_node_group(cluster, name).template = Some((id.clone(), version));
        id
    }

    /// Gives the version's number. No node group is pinned to it yet.
    pub fn add_template_version(&mut self, template: &str, groups: &[&str]) -> usize {
        let versions = &mut self.templates.get_mut(template).unwrap().versions;
        let number = versions.keys().max().map_or(1, |last| last + 1);
        versions.insert(number, TemplateVersion { groups: owned(groups), interfaces: Vec::new() });
        number
    }

    /// A node group whose launch template has the cluster security group and a group of its own,
    /// tagged `nodegate/node-group=NAME` and without rules. Gives that group.
    pub fn add_own_group_node_group(&mut self, cluster: &str, name: &str) -> String {
        let Cluster { vpc, security_group, .. } = self.cluster(cluster);
        let (vpc, shared) = (vpc.clone(), security_group.clone().unwrap());
        let id = self.add_group_in(&vpc, &format!("{cluster}-{name}-nodes"));
        self.group(&id).tag("nodegate/node-group", name);
        self.add_template_node_group(cluster, name, &[&shared, &id]);
        id
    }

    /// Ends the nodes, then deletes the remote-access group and the node group. Like EKS, it
    /// stops at `DELETE_FAILED` if something still refers to that group.
    pub fn delete_node_group(&mut self, cluster: &str, name: &str) -> Answer<()> {
        for node in self.nodes(cluster, name) {
            self.end_node(&node);
        }
        if let Some(group) =
            self.node_group(cluster, name).status("DELETE_FAILED").remote_access_group.clone()
        {
            self.delete_group(&group)?;
        }
        self.cluster(cluster).node_groups.remove(name);
        Ok(())
    }
}

pub(super) fn owned(texts: &[&str]) -> Vec<String> {
    texts.iter().map(ToString::to_string).collect()
}
