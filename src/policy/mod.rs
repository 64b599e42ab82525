//! Judges a resolved permission. Pure.

mod judge;

pub use judge::{Breach, judge};
