//! The least IAM policy for what a configuration does.

use serde::Serialize;
use serde_json::{Map, Value, json};
use wildmatch::WildMatch;

use super::session::role_arn;
use super::{Api, QueueUrl};
use crate::model::{AccountId, Direction, Owner, PoolKind, Region, Tags, tag};

/// IAM's limit on a managed policy, in characters other than white space.
pub const MAX_POLICY_SIZE: usize = 6144;
/// EKS puts this on a remote-access group, whatever the configuration's discovery tags are.
const REMOTE_ACCESS: &str = "eks";
const RESOURCE_TAG: &str = "aws:ResourceTag/";

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Document {
    version: &'static str,
    statement: Vec<Statement>,
}

impl Document {
    pub fn new(statements: Vec<Statement>) -> Self {
        Self { version: "2012-10-17", statement: statements }
    }

    pub fn size(&self) -> usize {
        json!(self).to_string().len()
    }

    /// The first statement that allows an action on a resource of this kind, with these tags.
    pub fn allowing(&self, api: Api, kind: Option<&str>, tags: &Tags) -> Option<&Statement> {
        let is_of_kind =
            |arn: &String| kind.is_none_or(|kind| arn.ends_with(&format!(":{kind}/*")));
        self.statement.iter().find(|it| {
            it.action.contains(&api.action()) && it.resource.iter().any(is_of_kind) && it.fits(tags)
        })
    }

    pub fn has(&self, api: Api) -> bool {
        self.statement.iter().any(|it| it.action.contains(&api.action()))
    }

    pub fn named(&self, sid: &str) -> Option<&Statement> {
        self.statement.iter().find(|it| it.sid == sid)
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Statement {
    pub sid: String,
    effect: &'static str,
    action: Vec<&'static str>,
    resource: Vec<String>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    condition: Map<String, Value>,
}

fn allow(sid: &str, apis: &[Api], resources: impl IntoIterator<Item = String>) -> Statement {
    Statement {
        sid: sid.into(),
        effect: "Allow",
        action: apis.iter().map(|api| api.action()).collect(),
        resource: resources.into_iter().collect(),
        condition: Map::new(),
    }
}

impl Statement {
    /// Whether a resource has the tags that the conditions ask for.
    fn fits(&self, tags: &Tags) -> bool {
        let mut conditions = self.condition.values().filter_map(Value::as_object).flatten();
        conditions.all(|(key, wanted)| {
            let Some(key) = key.strip_prefix(RESOURCE_TAG) else { return true };
            let wanted = wanted.as_array().map_or(std::slice::from_ref(wanted), Vec::as_slice);
            let mut globs = wanted.iter().filter_map(Value::as_str).map(WildMatch::new);
            tags.get(key).is_some_and(|value| globs.any(|glob| glob.matches(value)))
        })
    }

    fn when(mut self, operator: &str, key: &str, value: impl Serialize) -> Self {
        self.condition.entry(operator).or_insert_with(|| json!({}))[key] = json!(value);
        self
    }

    /// `ForAllValues` alone is also true of a request without tags, and `DeleteTags` takes that
    /// to mean every tag.
    fn only_tag_keys(self, keys: &[&str]) -> Self {
        let limited = self.when("ForAllValues:StringLike", "aws:TagKeys", keys);
        limited.when("Null", "aws:TagKeys", "false")
    }
}

/// With `*` for the partition, one policy serves `aws`, `aws-cn` and `aws-us-gov` alike.
fn arn(service: &str, resource: &str) -> String {
    format!("arn:*:{service}:*:*:{resource}")
}

fn ec2<const N: usize>(kinds: [&str; N]) -> [String; N] {
    kinds.map(|kind| arn("ec2", &format!("{kind}/*")))
}

fn claims_of(owner: &Owner) -> String {
    format!("nodegate/{owner}/*")
}

fn resource_tag(key: &str) -> String {
    format!("{RESOURCE_TAG}{key}")
}

/// What nodegate does in an account that holds clusters.
#[derive(Clone, Debug)]
pub struct Member<'a> {
    pub owner: &'a Owner,
    /// Names or globs, which IAM reads as nodegate does.
    pub clusters: Vec<&'a str>,
    /// Empty for any.
    pub regions: &'a [Region],
    /// The kinds of pool that get rules.
    pub kinds: Vec<PoolKind>,
    pub attach: bool,
    pub writes: Option<Writes<'a>>,
}

#[derive(Clone, Debug)]
pub struct Writes<'a> {
    /// The directions in which there are rules to add.
    pub directions: Vec<Direction>,
    /// Rules may be added only to groups that have one of these tags or a cluster's. With `None`,
    /// the policy is not limited by tags.
    pub discovery_tags: Option<&'a [String]>,
    pub deletes_claims: bool,
    /// `release --to` writes this owner's claims.
    pub new_owner: Option<&'a Owner>,
    /// Rules may also be added to the groups that have this owner's tag of consent.
    pub names_outside_groups: bool,
}

impl Member<'_> {
    pub fn statements(&self) -> Vec<Statement> {
        let mut statements = self.reads();
        if let Some(writes) = &self.writes {
            statements.extend(self.additions(writes));
            statements.extend(self.upkeep(writes));
            if self.attach {
                statements.extend(self.attachments(writes));
            }
        }
        if self.regions.is_empty() {
            return statements;
        }
        let limit = |it: Statement| it.when("StringEquals", "aws:RequestedRegion", self.regions);
        statements.into_iter().map(limit).collect()
    }

    fn reads(&self) -> Vec<Statement> {
        let listings = [
            Api::ListClusters,
            Api::DescribeLaunchTemplateVersions,
            Api::DescribeSecurityGroups,
            Api::DescribeSecurityGroupRules,
            Api::DescribeManagedPrefixLists,
            Api::DescribeNetworkInterfaces,
            Api::DescribeInstances,
        ];
        let clusters = self.clusters.iter().map(|name| arn("eks", &format!("cluster/{name}")));
        let node_groups = self.clusters.iter().map(|it| arn("eks", &format!("nodegroup/{it}/*")));
        vec![
            // IAM has no resources for these.
            allow("List", &listings, ["*".into()]),
            allow("ReadClusters", &[Api::DescribeCluster, Api::ListNodegroups], clusters),
            allow("ReadNodeGroups", &[Api::DescribeNodegroup], node_groups),
            allow("ReadPrefixLists", &[Api::GetManagedPrefixListEntries], ec2(["prefix-list"])),
        ]
    }

    /// The calls that can open something. IAM checks each against the group and against the rule.
    fn additions(&self, writes: &Writes) -> Vec<Statement> {
        let each = |api: fn(Direction) -> Api| writes.directions.iter().copied().map(api);
        let authorize: Vec<Api> = each(Api::authorize).collect();
        if authorize.is_empty() {
            return Vec::new();
        }
        let mut statements = vec![
            allow("AddClaimedRules", &authorize, ec2(["security-group-rule"]))
                .only_tag_keys(&[&claims_of(self.owner)]),
        ];
        let opening: Vec<Api> = each(Api::authorize).chain(each(Api::set_descriptions)).collect();
        let to_groups = |sid: &str| allow(sid, &opening, ec2(["security-group"]));
        let Some(keys) = writes.discovery_tags else {
            statements.push(to_groups("WriteGroups"));
            return statements;
        };
        // Conditions only join with "and", so each tag takes a statement.
        for (number, (key, values)) in (1..).zip(self.group_tags(keys)) {
            let statement = to_groups(&format!("WriteGroups{number}"));
            statements.push(statement.when("StringLike", &resource_tag(&key), values));
        }
        if writes.names_outside_groups {
            let consent = resource_tag(&format!("{}{}", tag::ALLOW, self.owner));
            statements.push(to_groups("WriteOutsideGroups").when("StringLike", &consent, ["*"]));
        }
        statements
    }

    /// Every group that can get rules has at least one of these tags, with one of its values.
    fn group_tags(&self, discovery: &[String]) -> Vec<(String, Vec<&str>)> {
        let mut any_value = discovery.to_vec();
        any_value.push(REMOTE_ACCESS.into());
        any_value.extend(self.clusters.iter().map(|it| format!("{}{it}", tag::KUBERNETES_CLUSTER)));
        any_value.sort();
        any_value.dedup();
        let for_karpenter =
            self.kinds.contains(&PoolKind::Karpenter).then_some(tag::KARPENTER_DISCOVERY);
        let naming_a_cluster = [tag::EKS_OWNED, tag::EKSCTL_CLUSTER, tag::CLUSTER].into_iter();
        let naming_a_cluster =
            naming_a_cluster.chain(for_karpenter).map(|key| (key.into(), self.clusters.clone()));
        any_value.into_iter().map(|key| (key, vec!["*"])).chain(naming_a_cluster).collect()
    }

    fn upkeep(&self, writes: &Writes) -> Vec<Statement> {
        let revoke = [Api::RevokeSecurityGroupIngress, Api::RevokeSecurityGroupEgress];
        let mut tagging = vec![Api::CreateTags];
        tagging.extend(writes.deletes_claims.then_some(Api::DeleteTags));
        let hand_over = |owner| {
            allow("ClaimForNewOwner", &[Api::CreateTags], ec2(["security-group-rule"]))
                .only_tag_keys(&[&claims_of(owner)])
        };
        let mut statements = vec![
            // In both directions and on any group: what must go is what the configuration no
            // longer names, on groups that may have lost their tags.
            allow("RemoveRules", &revoke, ec2(["security-group"])),
            allow("Claim", &tagging, ec2(["security-group-rule"]))
                .only_tag_keys(&[&claims_of(self.owner)]),
        ];
        statements.extend(writes.new_owner.map(hand_over));
        statements
    }

    fn attachments(&self, writes: &Writes) -> Vec<Statement> {
        let keys = [tag::CLUSTER, tag::NODE_GROUP, tag::ATTACHED];
        let (create, attach) = ([Api::CreateSecurityGroup], [Api::ModifyNetworkInterfaceAttribute]);
        let to_nodes = |sid, key| {
            allow(sid, &attach, ec2(["instance"])).when(
                "StringLike",
                &resource_tag(key),
                &self.clusters,
            )
        };
        let mut statements =
            vec![
                allow("CreateGroupsInVpcs", &create, ec2(["vpc"])),
                allow("CreateGroups", &create, ec2(["security-group"]))
                    .when("StringEquals", &format!("aws:RequestTag/{}", tag::ATTACHED), "1")
                    .only_tag_keys(&keys),
                // Only at creation, so that no other group can be given the tag that allows deleting.
                allow("TagNewGroups", &[Api::CreateTags], ec2(["security-group"])).when(
                    "StringEquals",
                    "ec2:CreateAction",
                    "CreateSecurityGroup",
                ),
                allow("DeleteOwnGroups", &[Api::DeleteSecurityGroup], ec2(["security-group"]))
                    .when("StringEquals", &resource_tag(tag::ATTACHED), "1"),
                // The call names every group that the interface is to keep.
                allow("AttachGroups", &attach, ec2(["network-interface", "security-group"])),
                to_nodes("AttachToNodes", tag::EKS_CLUSTER),
            ];
        if !self.kinds.contains(&PoolKind::SelfManaged) {
            return statements;
        }
        // EKS tags a self-managed node only once it has joined. Before that, the only tag that names its
        // cluster has the name in the key, so each cluster takes a statement.
        if writes.discovery_tags.is_none() {
            statements.push(allow("AttachToAnyInstance", &attach, ec2(["instance"])));
            return statements;
        }
        for (number, cluster) in (1..).zip(&self.clusters) {
            let key = resource_tag(&format!("{}{cluster}", tag::KUBERNETES_CLUSTER));
            let statement =
                allow(&format!("AttachToJoiningNodes{number}"), &attach, ec2(["instance"]));
            statements.push(statement.when("StringLike", &key, ["*"]));
        }
        statements.push(to_nodes("AttachToSelfManagedNodes", tag::EKS_OWNED));
        statements
    }
}

/// What nodegate does as itself: it reaches other accounts, and takes events.
#[derive(Clone, Debug, Default)]
pub struct Hub<'a> {
    pub reads_tree: bool,
    pub role: Option<&'a str>,
    pub accounts: &'a [AccountId],
    /// The role is also assumed in accounts that only the tree names.
    pub any_member: bool,
    pub queue: Option<&'a QueueUrl>,
}

impl Hub<'_> {
    pub fn statements(&self) -> Vec<Statement> {
        let mut statements = Vec::new();
        if self.reads_tree {
            let apis =
                [Api::ListRoots, Api::ListOrganizationalUnitsForParent, Api::ListAccountsForParent];
            statements.push(allow("ReadOrganization", &apis, ["*".into()]));
        }
        let take = |queue: &QueueUrl| {
            allow("TakeEvents", &[Api::ReceiveMessage, Api::DeleteMessage], [queue.arn()])
        };
        statements.extend(self.queue.map(take));
        let Some(role) = self.role else { return statements };
        let assume = |sid, accounts: Vec<&str>| {
            let roles = accounts.into_iter().map(|account| role_arn("*", account, role));
            let mut statement = allow(sid, &[Api::AssumeRole], roles);
            // EKS Pod Identity's session tags pass on to every role that is assumed.
            statement.action.push("sts:TagSession");
            statement
        };
        if !self.accounts.is_empty() {
            let accounts = self.accounts.iter().map(AccountId::as_str).collect();
            statements.push(assume("AssumeInListedAccounts", accounts));
        }
        if self.any_member {
            let statement = assume("AssumeInOrganization", vec!["*"]);
            statements.push(statement.when(
                "StringEquals",
                "aws:ResourceOrgID",
                "${aws:PrincipalOrgID}",
            ));
        }
        statements
    }
}
