//! The loop, reloading, health, metrics and the lease.
