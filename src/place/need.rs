//! A read that most passes can do without. A plan that cannot asks for it, and is made again.

use crate::model::ClusterName;
use crate::resolve::Lookup;

#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    /// What EKS says of the region's other clusters.
    Neighbours,
    /// What the API servers of these neighbours say.
    Kubernetes(Vec<ClusterName>),
    /// Every interface in the VPC, and the entries of prefix lists.
    Surroundings,
    /// As much of the rest of the fleet as it takes to find these entries, or to know that it lacks them.
    Names(Vec<Lookup>),
}
