//! From text to words: cutting, case, stop words and stems.

mod language;
mod stop_words;
mod tokenizer;

pub use language::Language;
pub use stop_words::StopWords;
pub use tokenizer::{Token, is_separator, lowercase, push_lowercase, tokenize};
