//! The names in the configuration, looked up in the fleet. Pure.
//!
//! `lookup` says what a name or a selector matches. When one matches nothing, `typos` says which writes
//! that must hold, and `unmatched` reports it.

mod lookup;
mod overlap;
mod typos;
mod unmatched;

pub use overlap::{Overlap, overlap};
pub use typos::{Exception, Typos};
pub use unmatched::{Asked, Unmatched, unmatched};
