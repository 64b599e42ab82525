//! The only place that names the types of the `kube` crate.

pub mod lease;
