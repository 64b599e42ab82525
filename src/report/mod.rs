//! What a pass did, how the fleet stands and what can reach it, as data. Pure.
//!
//! These types are the commands' JSON. `cli` only draws them.

mod carried;
pub mod explain;
mod pass;
pub mod status;

pub use carried::Carried;
pub use pass::{ClusterReport, ClusterState, RegionReport, Report};
