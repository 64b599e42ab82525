//! Files to a [`Config`], with diagnostics.
//!
//! [`Sources`] holds the bytes, [`yaml`] makes trees of them, and `read` checks the trees against
//! the table in `keys`, from which the JSON Schema is made too.

mod connection;
mod describe;
mod diagnostics;
mod files;
mod keys;
mod read;
mod schema;
mod scope;
mod sets;
mod source;
mod suggest;
mod team;
mod types;
pub mod yaml;

pub use connection::{Connection, End};
pub use diagnostics::{Diagnostic, Diagnostics, quote};
pub use files::{Sources, default_path, load};
pub use keys::RULES_ALIAS;
pub use read::{
    FALSE_WORDS, MAX_PERMISSIONS, MAX_RULES, connection_from_resource, named_group, owner,
    spelt_as_description, traffic_of_resource,
};
pub use schema::json_schema;
pub use scope::{NamedGroup, Pattern, Patterns, Scope};
pub use sets::SetMembers;
pub use source::{Source, Span};
pub use suggest::{Pair, peer_key, rule_text, traffic_pairs, yaml_texts};
pub use team::{Bounds, OutOfBounds, Team, TeamFiles};
pub use types::*;
