//! The only place that names SDK types.

mod api;
mod attempts;
mod caller;
mod cloud;
mod decode;
mod dry_run;
mod eks_token;
mod encode;
mod failure;
pub mod iam;
mod organization;
mod pacer;
mod queue;
mod raw_rules;
mod regional;
mod session;
mod settings;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use api::Api;
pub use cloud::{
    Cloud, GroupFilter, InterfaceFilter, ListFilter, MAX_FILTER_VALUES, Page, Reply, Token,
    all_pages,
};
pub use dry_run::{DRY_RUN_IGNORED, DryRun};
pub use eks_token::EksTokens;
pub use queue::{Message, Queue, QueueUrl};
pub use regional::Regional;
pub use session::{Aws, MemberRole, Session};

/// How the daemon watches and stops calls.
pub trait Hooks: Send + Sync {
    /// Asked before each attempt of a write, retries too. `false` fails it as fenced.
    fn may_write(&self) -> bool;
    /// Told after each attempt of any call.
    fn attempted(&self, action: &'static str, outcome: Attempt);
}

pub type SharedHooks = Arc<dyn Hooks>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attempt {
    Succeeded,
    Throttled,
    Failed,
}
