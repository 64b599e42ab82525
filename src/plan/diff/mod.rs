//! The placement against the live rules: what must be added, and what should go.

pub mod additions;
pub mod attach;
pub mod dissolve;
pub mod enforce;
pub mod exclusive;
pub mod expired;
pub mod hand_over;
pub mod removals;
pub mod unclaimed;
