//! nodegate keeps the security groups of EKS nodes as declared.
//!
//! This library is the binary's own. It is not a public API, and any release may change it.
//!
//! A pass goes through these stages. Only the first and the last make calls:
//!
//! ```text
//! observe -> topology -> resolve -> place -> diff -> guard -> outcomes -> execute and report
//! ```
//!
//! To see where a rule goes, start at [`place`]. To see why a removal waits, start at `plan/guard`.
//!
//! Each module imports only from those listed above it:
//!
//! | Module | Job |
//! |---|---|
//! | [`model`] | The types that every other module uses. |
//! | [`config`] | Files to a `Config`, with diagnostics. |
//! | [`topology`] | Which machines carry which groups, and which may be written to. Pure. |
//! | [`resolve`] | Checks the names in a configuration against the fleet. Pure. |
//! | [`policy`] | Judges a permission. Pure: no I/O and no clock. |
//! | [`reach`] | What traffic passes between two ends. Pure. |
//! | [`place`] | Which permissions each group should hold. Pure. |
//! | [`plan`] | The differences, the guards and the findings. Pure. |
//! | [`report`] | A pass's result, a plan's effect, `status` and `explain`, as data. Pure. |
//! | [`flows`] | Replays flow logs against a plan. |
//! | [`aws`] | The only place that names SDK types. Imports only `model`. |
//! | [`kubernetes`] | Reads a cluster's webhooks, pools and connections, writes their status, and holds the Lease. The only place that names `kube`'s types. |
//! | [`observe`] | Reads what a plan needs, into snapshots. |
//! | [`reconcile`] | One pass: makes the reads and writes that the plans ask for. |
//! | [`doctor`] | Tries each call that a configuration needs, and changes nothing. |
//! | [`contract`] | Tries what nodegate assumes of EC2, on scratch groups. |
//! | [`import`] | Terraform, Ansible or a snapshot to a configuration. |
//! | [`daemon`] | The loop, reloading, health, metrics. |
//! | [`cli`] | A file per command, and the renderers. |

pub mod aws;
pub mod cli;
pub mod config;
pub mod contract;
pub mod daemon;
pub mod doctor;
pub mod flows;
pub mod import;
pub mod kubernetes;
pub mod model;
pub mod observe;
pub mod place;
pub mod plan;
pub mod policy;
pub mod reach;
pub mod reconcile;
pub mod report;
pub mod resolve;
pub mod topology;
