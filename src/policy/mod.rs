//! Judges a resolved permission, and, without AWS, what can be judged of a rule. Pure.

mod judge;
mod offline;
mod reach;

pub use judge::{Breach, judge};
pub use offline::check;
