//! IAM's verdict on a call, written from its documentation and apart from the policy's code.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use wildmatch::WildMatch;

use crate::sim::{Call, Tags, World};

/// One of the checks that IAM makes of a call: there is one for each resource that it touches.
#[derive(Clone, Debug)]
pub struct Check {
    pub action: String,
    pub resource: String,
    pub context: BTreeMap<String, Vec<String>>,
}

/// A statement's `Sid`, with one of its actions and one of its resources.
pub type Grant = (String, String, String);

pub fn grants(policy: &Value) -> BTreeSet<Grant> {
    statements(policy).flat_map(grants_of).collect()
}

/// The grants that allow this. With none it is denied.
pub fn allowing(policy: &Value, check: &Check) -> Vec<Grant> {
    let applicable = statements(policy).filter(|it| holds(&it["Condition"], check));
    let fits = |(_, action, resource): &Grant| {
        *action == check.action && WildMatch::new(resource).matches(&check.resource)
    };
    applicable.flat_map(grants_of).filter(fits).collect()
}

fn statements(policy: &Value) -> impl Iterator<Item = &Value> {
    policy["Statement"].as_array().unwrap().iter().inspect(|it| assert_eq!(it["Effect"], "Allow"))
}

fn grants_of(statement: &Value) -> Vec<Grant> {
    let sid = statement["Sid"].as_str().unwrap();
    let on_each = |action: &str| -> Vec<Grant> {
        let resources = texts(&statement["Resource"]).into_iter();
        resources.map(|resource| (sid.into(), action.into(), resource.into())).collect()
    };
    texts(&statement["Action"]).into_iter().flat_map(on_each).collect()
}

fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(values) => values.iter().flat_map(texts).collect(),
        value => vec![value.as_str().unwrap()],
    }
}

fn holds(condition: &Value, check: &Check) -> bool {
    let given = |key: &str| check.context.get(key).cloned().unwrap_or_default();
    condition.as_object().into_iter().flatten().all(|(operator, keys)| {
        keys.as_object().unwrap().iter().all(|(key, wanted)| {
            let (values, wanted) = (given(key), texts(wanted));
            let like = |value: &String| wanted.iter().any(|it| WildMatch::new(it).matches(value));
            match (operator.as_str(), wanted[0].strip_prefix("${")) {
                ("StringEquals", Some(variable)) => {
                    !values.is_empty() && values == given(variable.trim_end_matches('}'))
                }
                ("StringEquals", None) => values.iter().any(|it| wanted.contains(&it.as_str())),
                ("StringLike", _) => values.iter().any(like),
                ("ForAllValues:StringLike", _) => values.iter().all(like),
                ("Null", _) => wanted == [values.is_empty().to_string()],
                _ => panic!("unknown operator {operator}"),
            }
        })
    })
}

impl Check {
    fn new(call: &Call, resource: String) -> Self {
        let check = Self { action: call.action.clone(), resource, context: BTreeMap::new() };
        check.with("aws:RequestedRegion", &call.region).with("aws:PrincipalOrgID", "o-ours")
    }

    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.context.entry(key.into()).or_default().push(value.into());
        self
    }

    fn tagged(self, tags: &Tags) -> Self {
        tags.iter().fold(self, |it, (key, value)| it.with(&format!("aws:ResourceTag/{key}"), value))
    }

    /// With the tags that the call sends as `PREFIX.N.Key` and `PREFIX.N.Value`.
    fn tagging(self, call: &Call, prefix: &str) -> Self {
        let param = |n: usize, part| call.param(&format!("{prefix}.{n}.{part}"));
        let tags = (1..100).map_while(|n| Some((param(n, "Key")?, param(n, "Value"))));
        tags.fold(self, |it, (key, value)| {
            it.with("aws:TagKeys", key).with(&format!("aws:RequestTag/{key}"), value.unwrap_or(""))
        })
    }
}

/// The checks of a call that is about to be made, by the Service Authorization Reference.
pub fn checks(world: &mut World, call: &Call) -> Vec<Check> {
    let param = |name| call.param(name).unwrap();
    let each = |part| call.params.iter().filter(move |(name, _)| name.contains(part));
    let on = |resource: &str| {
        let (service, region, account) = (call.service(), &call.region, &call.account);
        Check::new(call, format!("arn:aws:{service}:{region}:{account}:{resource}"))
    };
    let created = |resource: &str| {
        let check = on(resource).tagging(call, "TagSpecification.1.Tag");
        let tagging = Check { action: "ec2:CreateTags".into(), ..check.clone() };
        vec![check, tagging.with("ec2:CreateAction", call.operation())]
    };
    let members: Vec<_> = world.organization.iter().flat_map(|it| it.members.clone()).collect();
    let aws = &*world.at(&call.account, &call.region);
    let group = |id: &str| on(&format!("security-group/{id}")).tagged(&aws.groups[id].tags);
    let by_id = |id: &str| match id.split('-').next().unwrap() {
        "sg" => group(id),
        "sgr" => on(&format!("security-group-rule/{id}")),
        "pl" => on(&format!("prefix-list/{id}")),
        _ => panic!("unknown kind of id {id}"),
    };
    match call.operation() {
        // No policy can deny this.
        "GetCallerIdentity" => Vec::new(),
        "AssumeRole" => {
            let is_ours = members.iter().any(|it| param("RoleArn").contains(&it.id));
            let organization = if is_ours { "o-ours" } else { "o-theirs" };
            let check =
                Check::new(call, param("RoleArn").into()).with("aws:ResourceOrgID", organization);
            // As under Pod Identity, whose session tags go with every role that is assumed.
            vec![Check { action: "sts:TagSession".into(), ..check.clone() }, check]
        }
        "ReceiveMessage" | "DeleteMessage" => {
            vec![on(param("QueueUrl").rsplit('/').next().unwrap())]
        }
        "DescribeCluster" | "ListNodegroups" => vec![on(&format!("cluster/{}", param("cluster")))],
        "DescribeNodegroup" => {
            vec![on(&format!("nodegroup/{}/{}/uuid", param("cluster"), param("nodegroup")))]
        }
        "GetManagedPrefixListEntries" => vec![by_id(param("PrefixListId"))],
        "AuthorizeSecurityGroupIngress" | "AuthorizeSecurityGroupEgress" => {
            [vec![group(param("GroupId"))], created("security-group-rule/*")].concat()
        }
        "RevokeSecurityGroupIngress"
        | "RevokeSecurityGroupEgress"
        | "DeleteSecurityGroup"
        | "UpdateSecurityGroupRuleDescriptionsIngress"
        | "UpdateSecurityGroupRuleDescriptionsEgress" => {
            vec![group(param("GroupId"))]
        }
        "ModifySecurityGroupRules" => {
            // Users report the check of the peer group, which the reference does not spell out.
            let ids = each(".SecurityGroupRuleId")
                .chain(each(".PrefixListId"))
                .chain(each(".ReferencedGroupId"));
            ids.map(|(_, id)| by_id(id)).chain([group(param("GroupId"))]).collect()
        }
        "CreateTags" | "DeleteTags" => {
            each("ResourceId.").map(|(_, id)| by_id(id).tagging(call, "Tag")).collect()
        }
        "CreateSecurityGroup" => {
            [vec![on(&format!("vpc/{}", param("VpcId")))], created("security-group/*")].concat()
        }
        "ModifyNetworkInterfaceAttribute" => {
            let interface = &aws.interfaces[param("NetworkInterfaceId")];
            let instance = |id| on(&format!("instance/{id}")).tagged(&aws.instances[id].tags);
            let groups = each("SecurityGroupId.").map(|(_, id)| group(id));
            let rest = groups.chain(interface.instance.as_ref().map(instance));
            rest.chain([on(&format!("network-interface/{}", interface.id))]).collect()
        }
        _ if call.is_write() => panic!("the resources of {} are not known here", call.action),
        _ => vec![Check::new(call, "*".into())],
    }
}
