//! The languages whose words can be stemmed or cut.

use std::borrow::Cow;

use rust_stemmers::{Algorithm, Stemmer};

/// Some stemmers take quadratic time, and nothing this long is a word.
const LONGEST_STEMMED: usize = 128;

/// Latin words in Chinese text are stemmed as English.
const LANGUAGES: [(&str, Algorithm); 19] = [
    ("english", Algorithm::English),
    ("chinese", Algorithm::English),
    ("arabic", Algorithm::Arabic),
    ("danish", Algorithm::Danish),
    ("dutch", Algorithm::Dutch),
    ("finnish", Algorithm::Finnish),
    ("french", Algorithm::French),
    ("german", Algorithm::German),
    ("greek", Algorithm::Greek),
    ("hungarian", Algorithm::Hungarian),
    ("italian", Algorithm::Italian),
    ("norwegian", Algorithm::Norwegian),
    ("portuguese", Algorithm::Portuguese),
    ("romanian", Algorithm::Romanian),
    ("russian", Algorithm::Russian),
    ("spanish", Algorithm::Spanish),
    ("swedish", Algorithm::Swedish),
    ("tamil", Algorithm::Tamil),
    ("turkish", Algorithm::Turkish),
];

/// The default is English.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Language(u8);

impl Language {
    pub const CHINESE: Self = Self(1);

    pub fn named(name: &[u8]) -> Option<Self> {
        let found = LANGUAGES.iter().position(|(known, _)| name.eq_ignore_ascii_case(known.as_bytes()));
        found.map(|number| Self(number as u8))
    }

    pub fn name(self) -> &'static str {
        LANGUAGES[usize::from(self.0)].0
    }

    /// The stem of a word in lower case, which may be the word itself.
    pub fn stem(self, word: &[u8]) -> Cow<'_, [u8]> {
        match str::from_utf8(word) {
            Ok(text) if text.len() <= LONGEST_STEMMED => {
                match Stemmer::create(LANGUAGES[usize::from(self.0)].1).stem(text) {
                    Cow::Owned(stem) if !stem.is_empty() => Cow::Owned(stem.into_bytes()),
                    _ => Cow::Borrowed(word),
                }
            }
            _ => Cow::Borrowed(word),
        }
    }

    /// The stem under which a document's word is indexed too, if there is one.
    pub(crate) fn indexed_stem(self, word: &[u8], shortest: usize) -> Option<Cow<'_, [u8]>> {
        (word.len() >= shortest).then(|| self.stem(word)).filter(|stem| **stem != *word)
    }
}
