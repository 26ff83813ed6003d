//! The RESP2 and RESP3 wire formats, and the hash slots that cluster clients compute. This crate knows no command.

pub mod peers;
mod reply;
mod request;
mod slot;
pub mod value;

pub use reply::{Deferred, Protocol, Reply};
pub use request::{Request, RequestError, RequestLimits, RequestParser, split_args, split_request};
pub use slot::Slot;
