//! Replication, Sentinel and Cluster as state machines: messages and time in, actions out.

pub mod cluster;
pub mod replication;
pub mod sentinel;
#[cfg(feature = "simulation")]
pub mod simulation;
