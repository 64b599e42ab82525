//! Identifies an account and region.

use crate::model::{AccountId, Region, Target};

/// A [`Target`] without its organizational units. The key stays the same when the account moves to
/// another unit, and while its units cannot be read.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RegionKey(AccountId, Region);

impl RegionKey {
    pub fn of(target: &Target) -> Self {
        Self(target.account.clone(), target.region.clone())
    }
}
