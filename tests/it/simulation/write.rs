//! A write that nodegate asks for, in the simulated world's terms.

use std::collections::BTreeSet;
use std::fmt;

use crate::sim::{Answer, Permission, Region, Rule, RuleRequest, Tags, tags};

#[derive(Clone, Debug)]
pub enum Write {
    Authorize {
        group: String,
        egress: bool,
        rules: Vec<RuleRequest>,
        claims: Tags,
    },
    Revoke {
        group: String,
        egress: bool,
        rules: Vec<String>,
    },
    /// Revokes an egress rule by value.
    Strip {
        group: String,
        permission: Permission,
    },
    Modify {
        group: String,
        rules: Vec<(String, RuleRequest)>,
    },
    /// Sets the tag, or with no value deletes it.
    Claim {
        rules: Vec<String>,
        key: String,
        value: Option<String>,
    },
    CreateGroup {
        vpc: String,
        name: String,
        description: String,
        tags: Tags,
    },
    DeleteGroup(String),
    SetGroups {
        interface: String,
        groups: BTreeSet<String>,
    },
}

impl Write {
    pub fn action(&self) -> &'static str {
        match self {
            Self::Authorize { egress: false, .. } => "ec2:AuthorizeSecurityGroupIngress",
            Self::Authorize { .. } => "ec2:AuthorizeSecurityGroupEgress",
            Self::Revoke { egress: false, .. } => "ec2:RevokeSecurityGroupIngress",
            Self::Revoke { .. } | Self::Strip { .. } => "ec2:RevokeSecurityGroupEgress",
            Self::Modify { .. } => "ec2:UpdateSecurityGroupRuleDescriptionsIngress",
            Self::Claim { value: Some(_), .. } => "ec2:CreateTags",
            Self::Claim { .. } => "ec2:DeleteTags",
            Self::CreateGroup { .. } => "ec2:CreateSecurityGroup",
            Self::DeleteGroup(_) => "ec2:DeleteSecurityGroup",
            Self::SetGroups { .. } => "ec2:ModifyNetworkInterfaceAttribute",
        }
    }

    pub fn interface(&self) -> Option<&str> {
        if let Self::SetGroups { interface, .. } = self { Some(interface) } else { None }
    }

    /// Gives the rules that it made or revoked, and the id of a group that it made.
    pub fn apply(&self, aws: &mut Region) -> Answer<(Vec<Rule>, String)> {
        let (mut changed, mut made) = (Vec::new(), String::new());
        match self {
            Self::Authorize { group, rules, claims, .. } => {
                changed = aws.authorize(group, rules, claims)?;
            }
            Self::Revoke { group, egress, rules } => changed = aws.revoke(group, *egress, rules)?,
            Self::Strip { group, permission } => {
                changed = aws.revoke(group, true, &[aws.find_rule(group, permission)?])?;
            }
            Self::Modify { group, rules } => aws.modify(group, rules)?,
            Self::Claim { rules, key, value: Some(value) } => {
                aws.create_tags(rules, &tags(&[(key, value)]))?;
            }
            Self::Claim { rules, key, value: None } => {
                aws.delete_tags(rules, &[(key.clone(), None)])?;
            }
            Self::CreateGroup { vpc, name, description, tags } => {
                made = aws.create_group(vpc, name, description, tags.clone())?;
            }
            Self::DeleteGroup(group) => aws.delete_group(group)?,
            Self::SetGroups { interface, groups } => aws.set_groups(interface, groups.clone())?,
        }
        Ok((changed, made))
    }
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Authorize { group, rules, claims, .. } => {
                let rules: Vec<_> = rules.iter().map(|it| it.permission.to_string()).collect();
                write!(f, "authorize {rules:?} on {group} as {claims:?}")
            }
            Self::Revoke { group, rules, .. } => write!(f, "revoke {rules:?} from {group}"),
            Self::Strip { group, permission } => write!(f, "revoke `{permission}` from {group}"),
            Self::Modify { group, rules } => {
                let rules: Vec<_> = rules.iter().map(|(id, it)| (id, &it.description)).collect();
                write!(f, "describe {rules:?} on {group}")
            }
            Self::Claim { rules, key, value } => write!(f, "set {key} to {value:?} on {rules:?}"),
            Self::CreateGroup { name, .. } => write!(f, "create {name}"),
            Self::DeleteGroup(group) => write!(f, "delete {group}"),
            Self::SetGroups { interface, groups } => write!(f, "set {interface} to {groups:?}"),
        }
    }
}
