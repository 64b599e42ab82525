//! The names and kinds of pools.

use std::borrow::Borrow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// A pool's name, such as `web` or `karpenter/gpu`. It sorts, hashes and compares as its text does.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(transparent)]
pub struct NodeGroupName {
    text: Arc<str>,
    #[serde(skip)]
    kind: PoolKind,
}

impl NodeGroupName {
    pub fn new(text: impl AsRef<str>) -> Self {
        Self { text: text.as_ref().into(), kind: PoolKind::by_prefix(text.as_ref()) }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn kind(&self) -> PoolKind {
        self.kind
    }
}

impl Borrow<str> for NodeGroupName {
    fn borrow(&self) -> &str {
        &self.text
    }
}

impl Hash for NodeGroupName {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

impl fmt::Display for NodeGroupName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

/// Who makes a pool's nodes. A pool is a set of nodes that are made alike; to users, a node group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PoolKind {
    /// A managed node group of EKS.
    #[serde(rename = "managed")]
    ManagedNodeGroup,
    Karpenter,
    AutoMode,
    SelfManaged,
}

impl PoolKind {
    pub const ALL: [Self; 4] =
        [Self::ManagedNodeGroup, Self::Karpenter, Self::AutoMode, Self::SelfManaged];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::ManagedNodeGroup => "managed",
            Self::Karpenter => "karpenter",
            Self::AutoMode => "auto-mode",
            Self::SelfManaged => "self-managed",
        }
    }

    /// What the names of its pools begin with. EKS allows no `/` in a managed node group's.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::ManagedNodeGroup => "",
            Self::Karpenter => "karpenter/",
            Self::AutoMode => "auto/",
            Self::SelfManaged => "self-managed/",
        }
    }

    /// The kind that a name or a glob begins with. Names and patterns store it.
    pub fn by_prefix(name: &str) -> Self {
        let prefixed = Self::ALL[1..].iter().find(|kind| name.starts_with(kind.prefix()));
        prefixed.copied().unwrap_or(Self::ManagedNodeGroup)
    }

    pub fn pool(self, name: &str) -> NodeGroupName {
        NodeGroupName::new(format!("{}{name}", self.prefix()))
    }

    /// Whether Kubernetes has a `NodePool` for each pool of this kind.
    pub fn has_node_pools(self) -> bool {
        matches!(self, Self::Karpenter | Self::AutoMode)
    }

    /// Karpenter replaces a node that gains a group, and Auto Mode refuses the change.
    pub fn takes_attached_groups(self) -> bool {
        matches!(self, Self::ManagedNodeGroup | Self::SelfManaged)
    }
}

impl fmt::Display for PoolKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
