//! Users and what they may do. Nothing here knows a connection.

mod accounts;
pub mod directives;
pub mod log;
pub mod rules;

pub use accounts::{Account, Accounts, DEFAULT_USER, Users};
