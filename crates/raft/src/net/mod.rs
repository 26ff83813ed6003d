//! How nodes talk. Whoever dials sends requests, and gets one response for each, in order.

mod client;
mod links;
mod server;
mod wire;

pub(crate) use client::Network;
pub use links::{Dial, Links};
pub use server::{Responder, serve};
pub use wire::Stream;
pub(crate) use wire::Target;
