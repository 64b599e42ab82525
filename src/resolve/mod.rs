//! The names in the configuration, looked up in the fleet. Pure.
//!
//! `lookup` says whether a census has what an entry of a selector stands for. `names` does that for one
//! cluster's plan, before any write that depends on the answer. An entry that matches nothing may be a
//! typo: `similar` guesses what it was meant for, and `unmatched` reports it when the pass ends.

mod lookup;
mod names;
mod overlap;
mod similar;
mod unmatched;

pub use lookup::Lookup;
pub use names::{Names, Pause, Place, Unresolved};
pub use overlap::{Overlap, overlap};
pub use similar::is_similar;
pub use unmatched::{Asked, Unmatched, unmatched};
