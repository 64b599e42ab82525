//! Typed names and ids. Checking their spelling is the configuration's job: AWS's are taken as
//! they come.

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

use arrayvec::ArrayString;

use super::NodeGroupName;
use super::text::is_a_dns_label;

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
    InstanceId,
    InterfaceId,
    /// Whose rules these are: the `owner` of a configuration.
    Owner,
    PrefixListId,
    Region,
    /// EC2's id of one live rule.
    RuleId,
    VpcId,
}

/// A key of `teams`. It is part of the team's claim keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct TeamName(ArrayString<{ TeamName::LONGEST }>);

impl TeamName {
    /// A claim's key that is cut to EC2's limit still has the whole name, beside the longest owner.
    pub const LONGEST: usize = 32;

    /// `None` unless it is 1 to 32 lower-case letters, digits and `-`.
    pub fn new(text: &str) -> Option<Self> {
        ArrayString::from(text).ok().filter(|_| is_a_dns_label(text)).map(Self)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for TeamName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A security group.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum GroupId {
    /// The group that `attach` is going to make for this node group. Every rule has ids, so they are kept small.
    Planned(Arc<(ClusterName, NodeGroupName)>),
    Ec2(Arc<str>),
}

impl GroupId {
    pub fn new(id: impl AsRef<str>) -> Self {
        Self::Ec2(id.as_ref().into())
    }

    /// The node group that it is to be made for, if it does not exist yet.
    pub fn planned_for(&self) -> Option<&NodeGroupName> {
        if let Self::Planned(pool) = self { Some(&pool.1) } else { None }
    }
}

impl fmt::Display for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Planned(pool) => f.pad(&format!("(new for {})", pool.1)),
            Self::Ec2(id) => f.pad(id),
        }
    }
}

impl serde::Serialize for GroupId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
