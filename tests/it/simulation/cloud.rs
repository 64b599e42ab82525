//! nodegate's seam to AWS, served in process: only the translation between its types and ours.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use nodegate::aws::{Cloud, GroupFilter, InterfaceFilter, ListFilter, Page, Reply, Token};
use nodegate::model::{
    Claim, ClaimKey, Cluster, ClusterName, Direction, Existence, GroupId, Holder, Instance,
    InstanceId, Interface, InterfaceId, LaunchTemplate, LiveRule, Network, NewGroup, NewRule,
    NodeGroup, NodeGroupName, Peer, Permission, Phase, PoolKind, PrefixList, PrefixListId,
    Protocol, RemoteAccess, RuleId, SecurityGroup, Traffic, VpcId,
};

use super::line::{Line, Read};
use super::pass::Shown;
use super::time;
use super::write::Write;
use crate::sim::paging::Pager;
use crate::sim::{self, Answer, PeerKind, Refusal, Region, RuleRequest};

pub struct SimulatedCloud {
    pub line: Rc<Line>,
    /// What the pages of each unfinished listing have shown, by the token that goes on from them.
    unfinished: RefCell<BTreeMap<String, (Shown, bool)>>,
}

impl SimulatedCloud {
    pub fn new(line: Rc<Line>) -> Self {
        Self { line, unfinished: RefCell::default() }
    }

    /// Also says whether the answer is true.
    async fn get<T>(
        &self,
        action: &'static str,
        answer: impl FnOnce(&Region) -> Option<T>,
    ) -> (Reply<T>, bool) {
        let missing = || Refusal::new("ResourceNotFoundException", "no such thing");
        self.line.read(Read { action, token: None }, |aws, _| answer(aws).ok_or_else(missing)).await
    }

    async fn list<T>(
        &self,
        action: &'static str,
        token: Token,
        answer: impl FnOnce(&Region, &Pager) -> Answer<Page<T>>,
    ) -> Reply<Page<T>> {
        self.line.read(Read { action, token: Some(&token) }, answer).await.0
    }

    /// The same, and notes for the checks what the whole listing showed. `answer` adds its page to that.
    async fn list_and_note<T>(
        &self,
        action: &'static str,
        token: Token,
        nothing_yet: Shown,
        answer: impl FnOnce(&Region, &Pager, &mut Shown) -> Answer<Page<T>>,
    ) -> Reply<Page<T>> {
        let so_far = token.as_ref().and_then(|token| self.unfinished.borrow_mut().remove(token));
        let (mut shown, was_true) = so_far.unwrap_or((nothing_yet, true));
        let read = Read { action, token: Some(&token) };
        let (page, is_true) =
            self.line.read(read, |aws, pager| answer(aws, pager, &mut shown)).await;
        match page.as_ref().map(|page| &page.next) {
            Ok(None) => self.line.pass.borrow_mut().note(shown, was_true && is_true),
            Ok(Some(next)) => {
                _ = self.unfinished.borrow_mut().insert(next.clone(), (shown, was_true && is_true));
            }
            Err(_) => {}
        }
        page
    }

    async fn write(&self, write: Write) -> Reply<()> {
        self.line.write(write).await.map(drop)
    }
}

fn page<I, T>(
    pager: &Pager,
    items: impl IntoIterator<Item = I>,
    id: impl Fn(&I) -> &str,
    convert: impl FnMut(I) -> T,
) -> Answer<Page<T>> {
    let (items, next) = pager.page(items, id, Some(1000))?;
    Ok(Page { items: items.into_iter().map(convert).collect(), next })
}

impl Cloud for SimulatedCloud {
    fn now(&self) -> Timestamp {
        time(self.line.stage.borrow().clock)
    }

    async fn sleep(&self, time: Duration) {
        self.line.wait(time.as_millis().try_into().unwrap()).await;
    }

    async fn compute<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        work()
    }

    async fn clusters(&self, token: Token) -> Reply<Page<ClusterName>> {
        self.list_and_note(
            "eks:ListClusters",
            token,
            Shown::Clusters(Vec::new()),
            |aws, pager, shown| {
                let Shown::Clusters(shown) = shown else { unreachable!() };
                page(
                    pager,
                    aws.clusters.keys(),
                    |name| name,
                    |name| {
                        shown.push(name.clone());
                        ClusterName::new(name)
                    },
                )
            },
        )
        .await
    }

    async fn cluster(&self, name: &ClusterName) -> Reply<Cluster> {
        self.line.pass.borrow_mut().note_cluster(name.as_str());
        self.get("eks:DescribeCluster", |aws| {
            let cluster = aws.clusters.get(name.as_str())?;
            Some(Cluster {
                name: name.clone(),
                existence: Existence::Described,
                phase: Phase::from_status(&cluster.status),
                vpc: Some(VpcId::new(&cluster.vpc)),
                api_server: None,
                security_group: cluster.security_group.as_ref().map(GroupId::new),
                control_plane_groups: cluster
                    .control_plane_groups
                    .iter()
                    .map(GroupId::new)
                    .collect(),
                auto_mode: cluster
                    .auto_mode
                    .as_ref()
                    .map(|it| it.iter().map(|it| PoolKind::AutoMode.pool(it)).collect()),
                hybrid_nodes: cluster.remote_networks.iter().map(|it| network(it)).collect(),
                hybrid_pods: cluster.remote_pod_networks.iter().map(|it| network(it)).collect(),
                is_customer_routed: cluster.customer_routed,
                is_ipv6: aws.ipv6_vpcs.contains(&cluster.vpc),
                is_public_only: cluster.public_only,
                node_groups: Vec::new(),
            })
        })
        .await
        .0
    }

    async fn node_groups(&self, cluster: &ClusterName, token: Token) -> Reply<Page<NodeGroupName>> {
        let nothing_yet = Shown::NodeGroups(cluster.to_string(), BTreeMap::new());
        self.list_and_note("eks:ListNodegroups", token, nothing_yet, |aws, pager, shown| {
            let Shown::NodeGroups(_, shown) = shown else { unreachable!() };
            page(
                pager,
                &aws.clusters[cluster.as_str()].node_groups,
                |(name, _)| name,
                |(name, node_group)| {
                    shown.insert(name.clone(), node_group.clone());
                    NodeGroupName::new(name)
                },
            )
        })
        .await
    }

    async fn node_group(&self, cluster: &ClusterName, name: &NodeGroupName) -> Reply<NodeGroup> {
        let describe =
            |aws: &Region| aws.clusters[cluster.as_str()].node_groups.get(name.as_str()).cloned();
        let (found, is_true) = self.get("eks:DescribeNodegroup", describe).await;
        if found.as_ref().err().is_none_or(|failure| failure.code.contains("NotFound")) {
            let (cluster, name) = (cluster.as_str(), name.as_str());
            self.line.pass.borrow_mut().note_node_group(
                cluster,
                name,
                found.as_ref().ok(),
                is_true,
            );
        }
        let found = found?;
        let group = found.remote_access_group.map(GroupId::new);
        Ok(NodeGroup {
            name: name.clone(),
            phase: Phase::from_status(&found.status),
            labels: found.labels.iter().collect(),
            remote_access: found.remote_access.then_some(RemoteAccess { group }),
            launch_template: found.template.map(|(id, version)| LaunchTemplate {
                id: Some(id),
                name: None,
                version: Some(version.to_string()),
                groups: None,
            }),
        })
    }

    async fn template_groups(&self, template: &LaunchTemplate) -> Reply<Vec<BTreeSet<GroupId>>> {
        self.get("ec2:DescribeLaunchTemplateVersions", |aws| {
            let versions = &aws.templates.get(template.id.as_ref()?)?.versions;
            let version = versions.get(&template.version.as_ref()?.parse().ok()?)?;
            let sets = [&version.groups]
                .into_iter()
                .chain(&version.interfaces)
                .filter(|it| !it.is_empty());
            Some(sets.map(|ids| ids.iter().map(GroupId::new).collect()).collect())
        })
        .await
        .0
    }

    async fn groups(&self, filter: GroupFilter<'_>, token: Token) -> Reply<Page<SecurityGroup>> {
        let answer = |aws: &Region, pager: &Pager, shown: &mut Shown| {
            let Shown::Groups(shown) = shown else { unreachable!() };
            let groups = aws.groups.values().filter(|group| match filter {
                GroupFilter::All => true,
                GroupFilter::Vpcs(vpcs) => vpcs.iter().any(|vpc| vpc.as_str() == group.vpc),
                GroupFilter::Ids(ids) => ids.contains(&GroupId::new(&group.id)),
                GroupFilter::Attached => group.tags.contains_key("nodegate/attached"),
            });
            page(
                pager,
                groups,
                |group| &group.id,
                |group| {
                    shown.insert(group.id.clone(), group.clone());
                    security_group(group)
                },
            )
        };
        // A listing by id adds to the listing of the VPC that came before it.
        let so_far = match filter {
            GroupFilter::Ids(_) => self.line.pass.borrow().last_groups(),
            GroupFilter::All | GroupFilter::Vpcs(_) => BTreeMap::new(),
            GroupFilter::Attached => {
                let unnoted = |aws: &Region, pager: &Pager| {
                    answer(aws, pager, &mut Shown::Groups(BTreeMap::new()))
                };
                return self.list("ec2:DescribeSecurityGroups", token, unnoted).await;
            }
        };
        let page = self
            .list_and_note("ec2:DescribeSecurityGroups", token, Shown::Groups(so_far), answer)
            .await;
        if let (GroupFilter::Ids(ids), Ok(Page { next: None, .. })) = (filter, &page) {
            self.line.pass.borrow_mut().complete_false_listing(&texts::<Vec<_>>(ids));
        }
        page
    }

    async fn rules(&self, groups: Option<&[GroupId]>, token: Token) -> Reply<Page<LiveRule>> {
        let ids: BTreeSet<String> = texts(groups.into_iter().flatten());
        let nothing_yet = Shown::Rules(ids.iter().map(|id| (id.clone(), Vec::new())).collect());
        self.list_and_note(
            "ec2:DescribeSecurityGroupRules",
            token,
            nothing_yet,
            |aws, pager, shown| {
                let Shown::Rules(shown) = shown else { unreachable!() };
                for id in aws.groups.keys().filter(|_| groups.is_none()) {
                    shown.entry(id.clone()).or_default();
                }
                let groups =
                    aws.groups.values().filter(|it| groups.is_none() || ids.contains(&it.id));
                let rules =
                    groups.flat_map(|group| group.rules.iter().map(move |it| (&group.id, it)));
                page(
                    pager,
                    rules,
                    |(_, rule)| &rule.id,
                    |(group, rule)| {
                        let rules = shown.entry(group.clone()).or_default();
                        rules.insert(rules.partition_point(|it| it.id < rule.id), rule.clone());
                        live_rule(group, rule)
                    },
                )
            },
        )
        .await
    }

    async fn prefix_lists(&self, filter: ListFilter<'_>, token: Token) -> Reply<Page<PrefixList>> {
        let ListFilter::Ids(ids) = filter else { panic!("no history names a prefix list") };
        self.list("ec2:DescribeManagedPrefixLists", token, |aws, pager| {
            let lists = ids.iter().filter_map(|id| Some((id, aws.prefix_lists.get(id.as_str())?)));
            page(
                pager,
                lists,
                |(id, _)| id.as_str(),
                |(id, list)| PrefixList {
                    id: id.clone(),
                    name: list.name.clone(),
                    max_entries: Some(list.weight),
                    entries: None,
                },
            )
        })
        .await
    }

    async fn prefix_list_entries(&self, id: &PrefixListId, token: Token) -> Reply<Page<Network>> {
        let nothing_yet = Shown::Entries(id.to_string(), Vec::new());
        self.list_and_note(
            "ec2:GetManagedPrefixListEntries",
            token,
            nothing_yet,
            |aws, pager, shown| {
                let Shown::Entries(_, shown) = shown else { unreachable!() };
                page(
                    pager,
                    &aws.prefix_lists[id.as_str()].entries,
                    |it| it,
                    |entry| {
                        shown.push(entry.clone());
                        network(entry)
                    },
                )
            },
        )
        .await
    }

    async fn interfaces(
        &self,
        filter: InterfaceFilter<'_>,
        token: Token,
    ) -> Reply<Page<Interface>> {
        self.list("ec2:DescribeNetworkInterfaces", token, |aws, pager| {
            if let InterfaceFilter::Id(id) = filter {
                let read = aws.interfaces.get(id.as_str()).cloned();
                self.line.interface_reads.borrow_mut().extend(read.map(|it| (it.id.clone(), it)));
            }
            let interfaces = aws.interfaces.values().filter(|it| match filter {
                InterfaceFilter::Id(id) => id.as_str() == it.id,
                InterfaceFilter::Vpcs(_) => true,
            });
            page(pager, interfaces, |it| &it.id, interface)
        })
        .await
    }

    async fn instances(&self, _: Option<&[VpcId]>, token: Token) -> Reply<Page<Instance>> {
        let nothing_yet = Shown::Machines(BTreeMap::new());
        self.list_and_note("ec2:DescribeInstances", token, nothing_yet, |aws, pager, shown| {
            let Shown::Machines(shown) = shown else { unreachable!() };
            let instances = aws.instances.values().filter(|it| it.state != "terminated");
            page(
                pager,
                instances,
                |it| &it.id,
                |it| {
                    shown.insert(
                        it.id.clone(),
                        (it.clone(), aws.interfaces_of(&it.id).cloned().collect()),
                    );
                    Instance {
                        id: InstanceId::new(&it.id),
                        is_ending: false,
                        tags: it.tags.iter().collect(),
                        interfaces: aws.interfaces_of(&it.id).map(interface).collect(),
                    }
                },
            )
        })
        .await
    }

    async fn authorize(
        &self,
        group: &GroupId,
        direction: Direction,
        rules: &[NewRule],
        claims: &[(ClaimKey, Claim)],
    ) -> Reply<Vec<LiveRule>> {
        let write = Write::Authorize {
            group: group.to_string(),
            egress: direction == Direction::Egress,
            rules: rules.iter().map(request).collect(),
            claims: claims
                .iter()
                .map(|(key, value)| (key.to_string(), value.to_string()))
                .collect(),
        };
        let (made, _) = self.line.write(write).await?;
        // The reply may leave out some that it made.
        let skipped = usize::from(self.line.lies());
        Ok(made.iter().skip(skipped).map(|rule| live_rule(&group.to_string(), rule)).collect())
    }

    async fn revoke(&self, group: &GroupId, direction: Direction, rules: &[RuleId]) -> Reply<()> {
        let egress = direction == Direction::Egress;
        self.write(Write::Revoke { group: group.to_string(), egress, rules: texts(rules) }).await
    }

    async fn revoke_egress(&self, group: &GroupId, permission: &Permission) -> Reply<()> {
        self.write(Write::Strip {
            group: group.to_string(),
            permission: plain_permission(permission),
        })
        .await
    }

    async fn set_descriptions(&self, group: &GroupId, rules: &[(RuleId, NewRule)]) -> Reply<()> {
        let rules = rules.iter().map(|(id, rule)| (id.to_string(), request(rule))).collect();
        self.write(Write::Modify { group: group.to_string(), rules }).await
    }

    async fn set_claim(&self, rules: &[RuleId], claim: &ClaimKey, value: Claim) -> Reply<()> {
        self.write(Write::Claim {
            rules: texts(rules),
            key: claim.to_string(),
            value: Some(value.to_string()),
        })
        .await
    }

    async fn delete_claim(&self, rules: &[RuleId], claim: &ClaimKey) -> Reply<()> {
        self.write(Write::Claim { rules: texts(rules), key: claim.to_string(), value: None }).await
    }

    async fn create_group(&self, group: &NewGroup) -> Reply<GroupId> {
        let write = Write::CreateGroup {
            vpc: group.vpc.to_string(),
            name: group.name.clone(),
            description: group.description.clone(),
            tags: sim::tags(&group.tags.iter().collect::<Vec<_>>()),
        };
        Ok(GroupId::new(self.line.write(write).await?.1))
    }

    async fn delete_group(&self, group: &GroupId) -> Reply<()> {
        self.write(Write::DeleteGroup(group.to_string())).await
    }

    async fn set_groups(&self, interface: &InterfaceId, groups: &BTreeSet<GroupId>) -> Reply<()> {
        self.write(Write::SetGroups { interface: interface.to_string(), groups: texts(groups) })
            .await
    }
}

fn texts<T: FromIterator<String>>(ids: impl IntoIterator<Item = impl ToString>) -> T {
    ids.into_iter().map(|id| id.to_string()).collect()
}

fn network(text: &str) -> Network {
    Network::new(text.parse().unwrap())
}

fn security_group(group: &sim::Group) -> SecurityGroup {
    SecurityGroup {
        id: GroupId::new(&group.id),
        name: group.name.clone(),
        vpc: Some(VpcId::new(&group.vpc)),
        tags: group.tags.iter().collect(),
        max_rules: group.max_rules,
        rule_count: group.rules.len(),
        permissions: group.rules.iter().map(|it| model_permission(&it.permission)).collect(),
    }
}

pub fn model_permission(it: &sim::Permission) -> Permission {
    Permission {
        direction: if it.egress { Direction::Egress } else { Direction::Ingress },
        traffic: Traffic::new(Protocol::parse(&it.protocol).unwrap(), it.from, it.to).unwrap(),
        peer: match it.peer_kind() {
            PeerKind::Group => Peer::Group(GroupId::new(&it.peer)),
            PeerKind::PrefixList => Peer::PrefixList(PrefixListId::new(&it.peer)),
            PeerKind::Ipv4 | PeerKind::Ipv6 => Peer::Network(network(&it.peer)),
        },
    }
}

fn live_rule(group: &str, rule: &sim::Rule) -> LiveRule {
    LiveRule {
        id: Some(RuleId::new(&rule.id)),
        group: GroupId::new(group),
        permission: model_permission(&rule.permission),
        description: rule.description.as_deref().map(Into::into),
        tags: rule.tags.iter().collect(),
    }
}

fn interface(interface: &sim::Interface) -> Interface {
    Interface {
        id: InterfaceId::new(&interface.id),
        is_efa: interface.kind == "efa",
        holder: match &interface.instance {
            Some(id) => {
                Holder::Instance { id: InstanceId::new(id), is_primary: interface.is_primary() }
            }
            None if interface.kind == "branch" => Holder::Pod,
            None if interface.kind == "vpc_endpoint" => Holder::Endpoint,
            None if interface.requester_managed => Holder::Service,
            None => Holder::Nobody,
        },
        addresses: interface
            .addresses
            .iter()
            .filter_map(|it| Network::as_written(it))
            .map(Network::new)
            .collect(),
        vpc: Some(VpcId::new(&interface.vpc)),
        description: interface.description.as_str().into(),
        tags: interface.tags.iter().collect(),
        groups: interface.groups.iter().map(GroupId::new).collect(),
    }
}

pub fn plain_permission(permission: &Permission) -> sim::Permission {
    let protocol = match permission.traffic.protocol() {
        Protocol::All => "-1".into(),
        Protocol::Number(number) => number.to_string(),
    };
    let egress = permission.direction == Direction::Egress;
    sim::Permission::new(
        egress,
        &protocol,
        permission.traffic.ports().unzip(),
        &permission.peer.to_string(),
    )
    .unwrap()
}

fn request(rule: &NewRule) -> RuleRequest {
    RuleRequest {
        permission: plain_permission(&rule.permission),
        description: rule.description.as_deref().map(Into::into),
        peer_account: rule.peer_account.as_ref().map(ToString::to_string),
    }
}
