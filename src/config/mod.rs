//! Files to a [`Config`], with diagnostics.
//!
//! [`Sources`] holds the bytes, [`yaml`] makes trees of them, and `read` checks the trees against
//! the table in `keys`, from which the JSON Schema is made too.

mod describe;
mod diagnostics;
mod files;
mod keys;
mod read;
mod schema;
mod scope;
mod source;
mod suggest;
mod types;
pub mod yaml;

pub use diagnostics::{Diagnostic, Diagnostics, quote};
pub use files::{Sources, default_path};
pub use keys::RULES_ALIAS;
pub use read::{FALSE_WORDS, MAX_PERMISSIONS, MAX_RULES, owner, spelt_as_description};
pub use schema::json_schema;
pub use scope::{NamedGroup, Pattern, Patterns, Scope};
pub use source::{Source, Span};
pub use suggest::{Pair, peer_key, rule_text, traffic_pairs, yaml_texts};
pub use types::*;
