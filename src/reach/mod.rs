//! Between two ends, which protocols and ports pass? Pure.
//!
//! Traffic passes if the sender's groups let it out and the receiver's let it in, in one address
//! family. What a sender lets out turns only on the receiver's address and groups, and the other way
//! round. So each [`Side`] is worked out alone, as packets for each slice of the other end's
//! addresses, and a [`Passage`] is every pairing of two sides' slices.

mod end;
mod neighbourhood;
mod packets;
mod passage;
mod rules;
mod surroundings;
pub mod webhooks;

pub use end::{End, Fit, Whereabouts};
pub use neighbourhood::Neighbourhood;
pub use packets::Packets;
pub use passage::{Answer, Passage, Side};
pub use rules::Rules;
pub use surroundings::{Party, Role, Surroundings};
