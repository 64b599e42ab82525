//! What a pass did, how the fleet stands and what can reach it, as data. Pure.
//!
//! The commands serialize these types as their JSON output. `cli` only renders them.

mod carried;
pub mod edit;
pub mod effect;
pub mod explain;
pub mod flows;
mod grants;
pub mod inventory;
pub mod other_ends;
mod pass;
mod preview;
pub mod status;
pub mod webhooks;

pub use carried::Carried;
pub use grants::Grant;
pub use pass::{ClusterReport, ClusterState, RegionReport, Report};
pub use preview::Preview;

fn as_text<S: serde::Serializer>(
    value: &impl std::fmt::Display,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}
