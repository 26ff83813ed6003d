//! Numbers, glob patterns, quoting, the order of texts and the lines of `INFO`, as Redis has them.

mod collation;
mod double;
mod fixed;
mod float_syntax;
mod glob;
mod integer;
mod long_double;
mod quoting;
pub mod report;
mod user_data;

pub use collation::Collation;
pub use double::{DoubleText, parse_f64};
pub use fixed::write_fixed;
pub use glob::Glob;
pub use integer::{parse_i64, parse_u64};
pub use long_double::LongDouble;
pub use quoting::{UnbalancedQuotes, Words, quote, split_words, until_nul};
pub use user_data::{REDACTED, UserDataSwitch, is_user_data_hidden, quote_user_data};
