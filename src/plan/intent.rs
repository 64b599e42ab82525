//! What the person behind a pass asked for, beyond the configuration.

use std::collections::BTreeSet;

use crate::config::Rule;
use crate::model::RuleId;

#[derive(Clone, Debug, Default)]
pub struct Intent {
    pub goal: Goal,
    /// Approval ids, beside those in the configuration.
    pub approve: Vec<String>,
    /// Approves whatever the guards hold.
    pub force: bool,
}

#[derive(Clone, Debug, Default)]
pub enum Goal {
    #[default]
    Declared,
    /// The files on disk are broken or keep changing, and this is the last good configuration. What
    /// its author wants now is unknown, so nothing is removed but expired rules.
    LastGood,
    /// Removes the rules whose time is up, and does nothing else. It may run beside another pass.
    Expiries,
    Release(Release),
    /// The configuration's one rule is a grant. Nothing is removed.
    Grant,
    /// Closes the grants that this rule stands for, and does nothing else.
    EndGrant(Box<Rule>),
}

impl Goal {
    /// Whether it is to bring the cluster to what the files declare.
    pub fn follows_the_files(&self) -> bool {
        matches!(self, Self::Declared | Self::LastGood)
    }
}

/// Giving up this owner's rules.
#[derive(Clone, Debug, Default)]
pub struct Release {
    pub only_stranded: bool,
    /// Delete the claims and leave the rules.
    pub keep_rules: bool,
    /// The rules that a person was shown and agreed to. No others are touched.
    pub agreed: Option<BTreeSet<RuleId>>,
}
