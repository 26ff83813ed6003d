//! Who is subscribed to what.

mod hub;
mod subscriptions;

pub use hub::{Hub, Message};
pub(crate) use subscriptions::Subscriptions;
