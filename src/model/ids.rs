//! Typed names and ids. Checking their spelling is the configuration's job: AWS's are taken as
//! they come.

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

macro_rules! names {
    ($($(#[$doc:meta])* $name:ident),* $(,)?) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn new(text: impl AsRef<str>) -> Self {
                Self(text.as_ref().into())
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    )*};
}

names! {
    AccountId,
    ClusterName,
    /// A security group's id.
    GroupId,
    InstanceId,
    InterfaceId,
    NodeGroupName,
    /// Whose rules these are: the `owner` of a configuration.
    Owner,
    PrefixListId,
    Region,
    /// EC2's id of one live rule.
    RuleId,
    VpcId,
}

impl RuleId {
    /// Stands for the id of a new rule that no reply or read has shown yet.
    pub const UNSEEN: &str = "(new)";
}
