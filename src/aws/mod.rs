//! Everything that talks to AWS. No other module uses the SDK's types.
//!
//! [`Aws`] signs in and gives a [`Session`], which has a [`Regional`] client for each account and
//! region. A pass uses that client through the [`Cloud`] trait. Every call goes through `caller`,
//! which rate-limits it and converts its errors.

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

/// Callbacks with which the daemon counts calls and blocks writes.
pub trait Hooks: Send + Sync {
    /// Called before each attempt of a write, including retries. If it returns `false`, the write
    /// is not sent and fails as `Fenced`.
    fn may_write(&self) -> bool;
    /// Called after each attempt of any call.
    fn attempted(&self, action: &'static str, outcome: Attempt);
}

pub type SharedHooks = Arc<dyn Hooks>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attempt {
    Succeeded,
    Throttled,
    Failed,
}
