//! Accounts, the tree that they hang in, and where a pass runs.

use std::fmt;

use super::{AccountId, Region};

/// An organizational unit, or the root.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Unit {
    pub id: String,
    pub name: String,
    pub arn: String,
    pub parent_id: Option<String>,
    pub parent_name: Option<String>,
    /// Such as `Root/Test/App1`.
    pub path: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Account {
    pub id: AccountId,
    pub name: String,
    pub parent_id: String,
    pub active: bool,
}

/// A whole tree: one that could be read only in part is an error instead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Organization {
    /// The root first, and every unit after its parent.
    pub units: Vec<Unit>,
    pub accounts: Vec<Account>,
}

/// One region of one account: the scope of AWS's rate limits, and of a pass's reads.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub account: AccountId,
    pub region: Region,
    /// The units above the account, root first. Empty unless the configuration asks about units.
    pub units: Vec<Unit>,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.account, self.region)
    }
}
