//! Desired against live. Pure.

mod intent;

pub use intent::{Goal, Intent, Release};
