//! Judges a resolved permission, and, without AWS, what can be judged of a rule. Pure.

mod judge;
mod offline;

pub use judge::{Breach, Judge};
pub use offline::check;
