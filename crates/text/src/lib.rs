//! Numbers, glob patterns, quoting and the order of texts, as Redis has them.

mod collation;
mod double;
mod float_syntax;
mod glob;
mod integer;
mod long_double;
mod quoting;
mod user_data;

pub use collation::Collation;
pub use double::{DoubleText, parse_f64};
pub use glob::Glob;
pub use integer::{parse_i64, parse_u64};
pub use long_double::LongDouble;
pub use quoting::{UnbalancedQuotes, Words, quote, split_words, until_nul};
pub use user_data::{REDACTED, UserDataSwitch, is_user_data_hidden, quote_user_data};
