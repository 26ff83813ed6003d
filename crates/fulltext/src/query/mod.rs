//! The query language, in dialects 1 to 4. Dialects 2 and up share a grammar.

mod clauses;
mod explain;
mod parser;
mod scanner;
mod tree;
mod vectors;

pub use parser::{Syntax, parse};
pub use scanner::{QueryError, parse_number};
pub use tree::{HybridPolicy, Kind, Node, NumericRange, Pattern, Reach, Symbol, Tree, VectorClause};
