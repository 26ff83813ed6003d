//! The cluster's state machine in the seeded network, and its two formats.

mod chaos;
mod formats;
mod moves;
mod resignation;
mod scenarios;
mod strangers;
mod traffic;
mod world;
