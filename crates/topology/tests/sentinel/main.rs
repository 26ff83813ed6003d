//! Real sentinels and the real replication protocol, on a simulated network.
//!
//!     SEEDS=0..10000 cargo test --release -p ruddle-topology --test sentinel chaos
//!     SEEDS=17..18 TRACE=1 cargo test -p ruddle-topology --test sentinel chaos -- --nocapture

mod candidates;
mod chaos;
mod forced;
mod process;
mod referee;
mod restarts;
mod scenarios;
mod server;
mod strangers;
mod world;
