//! A simulated AWS on loopback: EC2, EKS, SQS, STS and Organizations, and each cluster's API server, as far as
//! nodegate uses them.
//!
//! It shares no code with nodegate, so that a mistake in one is not mirrored by the other.
//! A crate includes it at its root: `#[path = "…/tests/sim/mod.rs"] mod sim;`.
//!
//! ```ignore
//! let sim = Sim::start();
//! let group = sim.with(|aws| {
//!     aws.add_cluster("prod");
//!     aws.add_remote_access_node_group("prod", "default")
//! });
//! let denial = sim.inject(Fault::on("ec2:Authorize*").times(1).error("UnauthorizedOperation"));
//! // … run something with `sim.env()` …
//! assert_eq!(sim.rules(&group), ["egress all 0.0.0.0/0", "ingress tcp 22 0.0.0.0/0"]);
//! assert_eq!((denial.hits(), sim.writes().len()), (1, 1));
//! ```
//!
//! | Look in | For |
//! |---|---|
//! | `server.rs` | [`Sim`]: reaching the world, the log of calls, [`Settings`] |
//! | `world/fixtures.rs` | Building clusters, node groups, groups and rules |
//! | `world/layouts.rs` | Clusters as Terraform's module, eksctl, Karpenter and Auto Mode have them |
//! | `world/machines.rs` | Nodes of every kind, and interfaces |
//! | `world/kubernetes.rs` | Webhooks, Services, `NodePool`s and `Connection`s |
//! | `world/packets.rs` | Whether one packet passes |
//! | `world/rule.rs` | Rules as text: `ingress tcp 22 10.0.0.0/8` |
//! | `world/organization.rs` | Units, accounts and their roles |
//! | `flow_logs.rs` | Connections, as VPC flow logs record them |
//! | `events.rs` | Events, and their queue |
//! | `fault.rs` | [`Fault`]: errors, hangs, lost replies, lies and hooks |

// The tests, the demonstration and the benchmarks each use a part of it.
#![allow(dead_code, unused_imports, clippy::unwrap_used)]

mod buckets;
mod call;
pub mod events;
mod fault;
pub mod flow_logs;
pub mod paging;
mod server;
mod wire;
mod world;

pub use call::{Call, Outcome};
pub use fault::{Fault, Injected};
pub use server::{Actions, Settings, Sim};
pub use wire::USER_DATA;
pub use world::*;
