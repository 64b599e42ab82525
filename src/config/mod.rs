//! Reads the configuration's files into a validated [`Config`], or into [`Diagnostics`] that say
//! what is wrong.
//!
//! [`Sources`] holds the files' bytes, [`yaml`] parses them into trees, and `read` checks the trees
//! against the table in `keys`. The JSON Schema is generated from the same table.

mod connection;
mod describe;
mod diagnostics;
mod files;
mod keys;
mod pattern;
mod policy;
mod read;
mod rule;
mod schema;
mod scope;
mod sets;
mod settings;
mod snippet;
mod source;
mod team;
mod validated;
pub mod yaml;

pub use connection::{Connection, End};
pub use diagnostics::{Diagnostic, Diagnostics, quote};
pub use files::{Sources, default_path, load};
pub use keys::RULES_ALIAS;
pub use pattern::{Pattern, Patterns};
pub use policy::{Allowed, Policy, Severity, TrafficFilter};
pub use read::{
    FALSE_WORDS, MAX_PERMISSIONS, MAX_RULES, connection_from_resource, named_group, owner,
    sanitize_description, traffic_of_resource,
};
pub use rule::{DeclaredPeer, PeerSpec, Rule};
pub use schema::json_schema;
pub use scope::{NamedGroup, Scope};
pub use sets::SetMembers;
pub use settings::{Accounts, Exclusive, Keep, Kubernetes, Limits};
pub use snippet::{Pair, peer_key, rule_text, traffic_pairs, yaml_texts};
pub use source::{Source, Span};
pub use team::{Bounds, OutOfBounds, Team, TeamFiles};
pub use validated::Config;
