//! The real [`Cloud`]: one region of one account, called through the SDK.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use aws_config::SdkConfig;
use aws_sdk_ec2::operation::create_security_group::builders::CreateSecurityGroupFluentBuilder;
use aws_sdk_ec2::operation::modify_network_interface_attribute::builders::ModifyNetworkInterfaceAttributeFluentBuilder;
use aws_sdk_ec2::types::{ResourceType, Tag};
use jiff::Timestamp;

use super::caller::Caller;
use super::encode::{self, filter};
use super::failure::{confirmed, required};
use super::settings::{Settings, client};
use super::{
    Api, Cloud, EksTokens, GroupFilter, InterfaceFilter, ListFilter, Page, Reply, Token, decode,
};
use crate::model::{
    Claim, ClaimKey, Cluster, ClusterName, Direction, Failure, GroupId, Instance, Interface,
    InterfaceId, LaunchTemplate, LiveRule, Network, NewGroup, NewRule, NodeGroup, NodeGroupName,
    Permission, PrefixList, PrefixListId, RuleId, SecurityGroup, Tags, VpcId, tag,
};

// The largest page size that each API allows.
const EC2_PAGE: i32 = 1000;
const PREFIX_LIST_PAGE: i32 = 100;
const EKS_PAGE: i32 = 100;

/// Evaluates `$send` with the request builder for one direction. It is a macro because the ingress
/// and egress builders have the same methods but no common trait.
macro_rules! by_direction {
    ($direction:expr, $ingress:expr, $egress:expr, |$request:ident| $send:expr) => {
        match $direction {
            Direction::Ingress => {
                let $request = $ingress;
                $send
            }
            Direction::Egress => {
                let $request = $egress;
                $send
            }
        }
    };
}
pub(super) use by_direction;

pub struct Regional {
    pub(super) ec2: aws_sdk_ec2::Client,
    eks: aws_sdk_eks::Client,
    pub(super) caller: Caller,
    expiry_caller: Caller,
    pub eks_tokens: Arc<EksTokens>,
}

impl Regional {
    pub(super) fn new(settings: &Settings, sdk: &SdkConfig, caller: Caller) -> Self {
        let (ec2, eks) = (client!(aws_sdk_ec2, settings, sdk), client!(aws_sdk_eks, settings, sdk));
        let eks_tokens = Arc::new(EksTokens::new(sdk));
        Self { ec2, eks, expiry_caller: caller.with_separate_pacer(), caller, eks_tokens }
    }

    /// A client for the same region with its own rate limits, so that revoking expired rules never
    /// waits behind a pass's calls, which may be many or may hang.
    pub fn for_expiries(&self) -> Self {
        let (caller, expiry_caller) = (self.expiry_caller.clone(), self.expiry_caller.clone());
        let eks_tokens = Arc::clone(&self.eks_tokens);
        Self { ec2: self.ec2.clone(), eks: self.eks.clone(), caller, expiry_caller, eks_tokens }
    }

    pub(super) fn create_group_request(
        &self,
        group: &NewGroup,
    ) -> CreateSecurityGroupFluentBuilder {
        let tags = encode::tags_at_creation(ResourceType::SecurityGroup, group.tags.iter());
        let request = self.ec2.create_security_group().vpc_id(group.vpc.as_str());
        request.group_name(&group.name).description(&group.description).tag_specifications(tags)
    }

    pub(super) fn set_groups_request(
        &self,
        interface: &InterfaceId,
        groups: &BTreeSet<GroupId>,
    ) -> ModifyNetworkInterfaceAttributeFluentBuilder {
        let request = self.ec2.modify_network_interface_attribute();
        request.network_interface_id(interface.as_str()).set_groups(Some(encode::ids(groups)))
    }
}

impl Cloud for Regional {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    async fn sleep(&self, time: Duration) {
        tokio::time::sleep(time).await;
    }

    async fn compute<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let done = tokio::task::spawn_blocking(work).await;
        done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }

    async fn clusters(&self, token: Token) -> Reply<Page<ClusterName>> {
        let api = Api::ListClusters;
        let request = self.eks.list_clusters().max_results(EKS_PAGE).set_next_token(token);
        let reply = self.caller.call(api, request.send()).await?;
        page(api, reply.clusters, reply.next_token, |name| Some(ClusterName::new(name)))
    }

    async fn cluster(&self, name: &ClusterName) -> Reply<Cluster> {
        let api = Api::DescribeCluster;
        let request = self.eks.describe_cluster().name(name.as_str());
        let reply = self.caller.call(api, request.send()).await?;
        let cluster = reply.cluster().and_then(decode::cluster);
        required(api, "the cluster", cluster.filter(|found| found.name == *name))
    }

    async fn node_groups(&self, cluster: &ClusterName, token: Token) -> Reply<Page<NodeGroupName>> {
        let api = Api::ListNodegroups;
        let request = self.eks.list_nodegroups().cluster_name(cluster.as_str());
        let request = request.max_results(EKS_PAGE).set_next_token(token);
        let reply = self.caller.call(api, request.send()).await?;
        page(api, reply.nodegroups, reply.next_token, |name| Some(NodeGroupName::new(name)))
    }

    async fn node_group(&self, cluster: &ClusterName, name: &NodeGroupName) -> Reply<NodeGroup> {
        let api = Api::DescribeNodegroup;
        let request = self.eks.describe_nodegroup().cluster_name(cluster.as_str());
        let reply = self.caller.call(api, request.nodegroup_name(name.as_str()).send()).await?;
        let node_group = reply.nodegroup().and_then(decode::node_group);
        required(api, "the node group", node_group.filter(|found| found.name == *name))
    }

    async fn template_groups(&self, template: &LaunchTemplate) -> Reply<Vec<BTreeSet<GroupId>>> {
        let api = Api::DescribeLaunchTemplateVersions;
        // EKS gives both the id and the name, but EC2 accepts only one.
        let name = if template.id.is_some() { None } else { template.name.clone() };
        let request = self
            .ec2
            .describe_launch_template_versions()
            .set_launch_template_id(template.id.clone())
            .set_launch_template_name(name)
            .versions(template.version.as_deref().unwrap_or("$Default"));
        let reply = self.caller.call(api, request.send()).await?;
        let groups = reply.launch_template_versions().first().and_then(decode::template_groups);
        required(api, "the launch template's version", groups)
    }

    async fn groups(&self, selection: GroupFilter<'_>, token: Token) -> Reply<Page<SecurityGroup>> {
        let api = Api::DescribeSecurityGroups;
        let filters = match selection {
            GroupFilter::Vpcs([]) | GroupFilter::Ids([]) => return Ok(empty_page()),
            GroupFilter::All => None,
            GroupFilter::Vpcs(ids) => Some(vec![filter("vpc-id", ids)]),
            GroupFilter::Ids(ids) => Some(vec![filter("group-id", ids)]),
            GroupFilter::Attached => Some(vec![filter(&format!("tag:{}", tag::ATTACHED), ["1"])]),
        };
        let request = self.ec2.describe_security_groups().set_filters(filters);
        let request = request.max_results(EC2_PAGE).set_next_token(token);
        let reply = self.caller.call(api, request.send()).await?;
        page(api, reply.security_groups, reply.next_token, decode::group)
    }

    async fn rules(&self, groups: Option<&[GroupId]>, token: Token) -> Reply<Page<LiveRule>> {
        let api = Api::DescribeSecurityGroupRules;
        if groups.is_some_and(<[_]>::is_empty) {
            return Ok(empty_page());
        }
        let filters = groups.map(|ids| vec![filter("group-id", ids)]);
        let request = self.ec2.describe_security_group_rules().set_filters(filters);
        let request = request.max_results(EC2_PAGE).set_next_token(token);
        let reply = self.caller.call(api, request.send()).await?;
        let rules = required(api, "the list of rules", reply.security_group_rules)?;
        Ok(Page { items: rules.iter().filter_map(decode::rule).collect(), next: reply.next_token })
    }

    async fn prefix_lists(
        &self,
        selection: ListFilter<'_>,
        token: Token,
    ) -> Reply<Page<PrefixList>> {
        let api = Api::DescribeManagedPrefixLists;
        let filter = match selection {
            ListFilter::Ids([]) | ListFilter::Names([]) => return Ok(empty_page()),
            ListFilter::Ids(ids) => filter("prefix-list-id", ids),
            ListFilter::Names(names) => filter("prefix-list-name", names),
        };
        let request = self.ec2.describe_managed_prefix_lists().filters(filter);
        let request = request.max_results(PREFIX_LIST_PAGE).set_next_token(token);
        let reply = self.caller.call(api, request.send()).await?;
        page(api, reply.prefix_lists, reply.next_token, decode::prefix_list)
    }

    async fn prefix_list_entries(&self, id: &PrefixListId, token: Token) -> Reply<Page<Network>> {
        let api = Api::GetManagedPrefixListEntries;
        let request = self.ec2.get_managed_prefix_list_entries().prefix_list_id(id.as_str());
        let request = request.max_results(PREFIX_LIST_PAGE).set_next_token(token);
        let reply = self.caller.call(api, request.send()).await?;
        page(api, reply.entries, reply.next_token, decode::prefix_list_entry)
    }

    async fn interfaces(
        &self,
        selection: InterfaceFilter<'_>,
        token: Token,
    ) -> Reply<Page<Interface>> {
        let api = Api::DescribeNetworkInterfaces;
        let filter = match selection {
            InterfaceFilter::Vpcs(Some([])) => return Ok(empty_page()),
            InterfaceFilter::Vpcs(vpcs) => vpcs.map(|ids| filter("vpc-id", ids)),
            InterfaceFilter::Id(id) => Some(filter("network-interface-id", [id])),
        };
        // Without `include_managed_resources`, EC2 hides Auto Mode's interfaces.
        let request = self.ec2.describe_network_interfaces().include_managed_resources(true);
        let request = request.set_filters(filter.map(|filter| vec![filter]));
        let request = request.max_results(EC2_PAGE).set_next_token(token);
        let reply = self.caller.call(api, request.send()).await?;
        let mut interfaces = required(api, "the list of interfaces", reply.network_interfaces)?;
        // Some interfaces, such as a NAT gateway's, have no security group.
        interfaces.retain(|interface| {
            let description = interface.description().unwrap_or_default();
            !interface.groups().is_empty() || description.starts_with(Interface::OF_A_LOAD_BALANCER)
        });
        page(api, Some(interfaces), reply.next_token, decode::interface)
    }

    async fn instances(&self, vpcs: Option<&[VpcId]>, token: Token) -> Reply<Page<Instance>> {
        let api = Api::DescribeInstances;
        if vpcs.is_some_and(<[_]>::is_empty) {
            return Ok(empty_page());
        }
        let request = self.ec2.describe_instances().include_managed_resources(true);
        let request = request.set_filters(vpcs.map(|ids| vec![filter("vpc-id", ids)]));
        let request = request.max_results(EC2_PAGE).set_next_token(token);
        let reply = self.caller.call(api, request.send()).await?;
        let reservations = required(api, "the list of instances", reply.reservations)?;
        let instances = reservations
            .into_iter()
            .flat_map(|reservation| reservation.instances.unwrap_or_default());
        page(api, Some(instances.collect()), reply.next_token, decode::instance)
    }

    async fn authorize(
        &self,
        group: &GroupId,
        direction: Direction,
        rules: &[NewRule],
        claims: &[(ClaimKey, Claim)],
    ) -> Reply<Vec<LiveRule>> {
        let permissions = rules.iter().map(encode::permission).collect();
        let tags: Tags =
            claims.iter().map(|(key, claim)| (key.to_string(), claim.to_string())).collect();
        let tags = encode::tags_at_creation(ResourceType::SecurityGroupRule, tags.iter());
        let api = Api::authorize(direction);
        by_direction!(
            direction,
            self.ec2.authorize_security_group_ingress(),
            self.ec2.authorize_security_group_egress(),
            |request| {
                let request = request.group_id(group.to_string()).tag_specifications(tags);
                let request = request.set_ip_permissions(Some(permissions));
                let reply = self.caller.call(api, request.send()).await?;
                confirmed(api, reply.r#return)?;
                Ok(reply.security_group_rules().iter().filter_map(decode::rule).collect())
            }
        )
    }

    async fn revoke(&self, group: &GroupId, direction: Direction, rules: &[RuleId]) -> Reply<()> {
        let api = Api::revoke(direction);
        let (returned, unknown) = by_direction!(
            direction,
            self.ec2.revoke_security_group_ingress(),
            self.ec2.revoke_security_group_egress(),
            |request| {
                let request = request.group_id(group.to_string());
                let request = request.set_security_group_rule_ids(Some(encode::ids(rules)));
                let reply = self.caller.call(api, request.send()).await?;
                (reply.r#return, reply.unknown_ip_permissions().len())
            }
        );
        // EC2 may have revoked the other rules in the batch.
        check_all_found(api, unknown)
            .map_err(|failure| Failure { maybe_applied: true, ..failure })?;
        confirmed(api, returned)
    }

    async fn revoke_egress(&self, group: &GroupId, permission: &Permission) -> Reply<()> {
        let api = Api::RevokeSecurityGroupEgress;
        let rule =
            NewRule { permission: permission.clone(), description: None, peer_account: None };
        let request = self.ec2.revoke_security_group_egress().group_id(group.to_string());
        let request = request.ip_permissions(encode::permission(&rule));
        let reply = self.caller.call(api, request.send()).await?;
        check_all_found(api, reply.unknown_ip_permissions().len())?;
        confirmed(api, reply.r#return)
    }

    /// This avoids `ModifySecurityGroupRules`, which IAM would also check against the rules' peers.
    /// For `UpdateSecurityGroupRuleDescriptions` it checks only the group.
    async fn set_descriptions(&self, group: &GroupId, rules: &[(RuleId, NewRule)]) -> Reply<()> {
        for direction in Direction::BOTH {
            let api = Api::set_descriptions(direction);
            let rules = rules.iter().filter(|(_, rule)| rule.permission.direction == direction);
            let rules: Vec<_> = rules.map(encode::rule_description).collect();
            if rules.is_empty() {
                continue;
            }
            by_direction!(
                direction,
                self.ec2.update_security_group_rule_descriptions_ingress(),
                self.ec2.update_security_group_rule_descriptions_egress(),
                |request| {
                    let request = request.group_id(group.to_string());
                    let request = request.set_security_group_rule_descriptions(Some(rules));
                    confirmed(api, self.caller.call(api, request.send()).await?.r#return)?;
                }
            );
        }
        Ok(())
    }

    async fn set_claim(&self, rules: &[RuleId], key: &ClaimKey, claim: Claim) -> Reply<()> {
        let request = self.ec2.create_tags().set_resources(Some(encode::ids(rules)));
        let request = request.tags(encode::tag(key.as_str(), &claim.to_string()));
        self.caller.call(Api::CreateTags, request.send()).await.map(drop)
    }

    async fn delete_claim(&self, rules: &[RuleId], claim: &ClaimKey) -> Reply<()> {
        // Without a key, this call would delete every tag of the rules.
        let request = self.ec2.delete_tags().tags(Tag::builder().key(claim.as_str()).build());
        let request = request.set_resources(Some(encode::ids(rules)));
        self.caller.call(Api::DeleteTags, request.send()).await.map(drop)
    }

    async fn create_group(&self, group: &NewGroup) -> Reply<GroupId> {
        let api = Api::CreateSecurityGroup;
        let reply = self.caller.call(api, self.create_group_request(group).send()).await?;
        required(api, "the group's id", reply.group_id).map(GroupId::new)
    }

    async fn delete_group(&self, group: &GroupId) -> Reply<()> {
        let api = Api::DeleteSecurityGroup;
        let request = self.ec2.delete_security_group().group_id(group.to_string());
        // Older versions of this API return no `Return` field, so a missing one counts as success.
        confirmed(api, self.caller.call(api, request.send()).await?.r#return.or(Some(true)))
    }

    async fn set_groups(&self, interface: &InterfaceId, groups: &BTreeSet<GroupId>) -> Reply<()> {
        let request = self.set_groups_request(interface, groups);
        self.caller.call(Api::ModifyNetworkInterfaceAttribute, request.send()).await.map(drop)
    }
}

/// In a default VPC, revoking a missing rule succeeds, and EC2 lists it as unknown. This turns that
/// into the usual not-found error.
fn check_all_found(api: Api, unknown: usize) -> Reply<()> {
    if unknown == 0 {
        return Ok(());
    }
    let message = format!("EC2 could not find {unknown} of the rules to revoke");
    Err(Failure::from_reply(api.action(), Failure::NO_SUCH_PERMISSION, &message))
}

/// Decodes a page. It fails if any item cannot be decoded, so that nothing is dropped silently.
fn page<S, T>(
    api: Api,
    items: Option<Vec<S>>,
    next: Token,
    decode: impl Fn(&S) -> Option<T>,
) -> Reply<Page<T>> {
    let items = required(api, "the list of results", items)?.iter().map(decode).collect();
    Ok(Page { items: required(api, "a required field in one of its results", items)?, next })
}

/// The result for a filter with no values. Such a filter is never sent, because EC2 could treat it
/// as no filter at all.
fn empty_page<T>() -> Page<T> {
    Page { items: Vec::new(), next: None }
}
