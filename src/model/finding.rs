//! Holds, warnings and errors: one type, drawn by every renderer.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{
    AccountId, ClusterName, Code, GroupId, NodeGroupName, Permission, Region, RuleId, Target,
    TeamName,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub code: Code,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<AccountId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<Region>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterName>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub node_groups: Vec<NodeGroupName>,
    #[serde(rename = "security_group_id", skip_serializing_if = "Option::is_none")]
    pub group: Option<GroupId>,
    /// The team whose connections or rules it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub team: Option<TeamName>,
    /// The thing, the numbers and the cause.
    pub message: String,
    /// A sentence for each part of what the message sums up.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
    /// The next step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    /// Lines to paste under `rules`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub suggested_rules: Vec<String>,
    /// The id that lets a guard's removals go.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
    /// A report should not invite that approval: it is much more likely to be a mistake than meant.
    #[serde(skip)]
    pub advises_against_approval: bool,
    /// The live rules that it keeps, or is about.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub permissions: Vec<HeldRule>,
    /// The IAM action, if this reports that a call was denied.
    #[serde(skip)]
    pub denied_action: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct HeldRule {
    #[serde(flatten)]
    pub permission: Permission,
    /// `None` for a rule that the pass itself has just added.
    pub rule_id: Option<RuleId>,
}

impl From<&super::LiveRule> for HeldRule {
    fn from(rule: &super::LiveRule) -> Self {
        Self { permission: rule.permission.clone(), rule_id: rule.id.clone() }
    }
}

impl Finding {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            account: None,
            region: None,
            cluster: None,
            node_groups: Vec::new(),
            group: None,
            team: None,
            message: message.into(),
            details: Vec::new(),
            fix: None,
            suggested_rules: Vec::new(),
            approval: None,
            advises_against_approval: false,
            permissions: Vec::new(),
            denied_action: None,
        }
    }

    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    /// It stands until a person approves `id`.
    pub fn approvable_by(self, id: &str) -> Self {
        let how = format!("{}add `approve: [\"{id}\"]` to the configuration", by_flag(id));
        let fix = self.fix.as_ref().map(|fix| format!("{fix}. If the removal is intended, {how}"));
        Self { approval: Some(id.into()), fix, ..self }
    }

    /// The id, if a report is to offer it.
    pub fn offered_approval(&self) -> Option<&str> {
        self.approval.as_deref().filter(|_| !self.advises_against_approval)
    }

    /// For the daemon, which has no `--approve`.
    pub fn fix_without_flags(&self) -> Option<String> {
        let fix = self.fix.as_ref()?;
        Some(self.approval.as_ref().map_or_else(|| fix.clone(), |id| fix.replace(&by_flag(id), "")))
    }

    pub fn at(self, target: &Target) -> Self {
        Self { account: Some(target.account.clone()), region: Some(target.region.clone()), ..self }
    }

    pub fn in_cluster(self, cluster: &ClusterName) -> Self {
        Self { cluster: Some(cluster.clone()), ..self }
    }

    pub fn on(self, group: &GroupId) -> Self {
        Self { group: Some(group.clone()), ..self }
    }

    pub fn for_team(self, team: Option<TeamName>) -> Self {
        Self { team, ..self }
    }

    pub fn of<'a>(self, node_groups: impl IntoIterator<Item = &'a NodeGroupName>) -> Self {
        Self { node_groups: node_groups.into_iter().cloned().collect(), ..self }
    }

    pub fn listing<T: Into<HeldRule>>(self, rules: impl IntoIterator<Item = T>) -> Self {
        let mut permissions: Vec<HeldRule> = rules.into_iter().map(Into::into).collect();
        permissions.sort();
        Self { permissions, ..self }
    }
}

fn by_flag(id: &str) -> String {
    format!("pass `--approve {id}`, or ")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    Error,
    Held,
    Warning,
}

impl Weight {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Held => "held",
            Self::Warning => "warning",
        }
    }
}

/// Findings by weight. A hold or an error means that something is not as declared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Findings {
    pub held: Vec<Finding>,
    pub warnings: Vec<Finding>,
    pub errors: Vec<Finding>,
}

impl Findings {
    pub fn error(finding: Finding) -> Self {
        Self { errors: vec![finding], ..Self::default() }
    }

    pub fn is_ok(&self) -> bool {
        self.held.is_empty() && self.errors.is_empty()
    }

    pub fn push(&mut self, weight: Weight, finding: Finding) {
        match weight {
            Weight::Error => self.errors.push(finding),
            Weight::Held => self.held.push(finding),
            Weight::Warning => self.warnings.push(finding),
        }
    }

    pub fn extend(&mut self, other: Self) {
        self.held.extend(other.held);
        self.warnings.extend(other.warnings);
        self.errors.extend(other.errors);
    }

    /// The lightest first.
    pub fn weighed(&self) -> impl Iterator<Item = (Weight, &Finding)> {
        [
            (Weight::Warning, &self.warnings),
            (Weight::Held, &self.held),
            (Weight::Error, &self.errors),
        ]
        .into_iter()
        .flat_map(|(weight, list)| list.iter().map(move |finding| (weight, finding)))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Finding> {
        self.held.iter_mut().chain(&mut self.warnings).chain(&mut self.errors)
    }

    /// Puts each list in a fixed order, without repeats. A rule that several findings suggest stays in the
    /// first, since a file with the same line twice is not valid.
    pub fn tidy(&mut self) {
        for list in [&mut self.held, &mut self.warnings, &mut self.errors] {
            list.sort();
            list.dedup();
        }
        let mut suggested = BTreeSet::new();
        for finding in self.iter_mut() {
            finding.suggested_rules.retain(|line| suggested.insert(line.clone()));
        }
    }
}
