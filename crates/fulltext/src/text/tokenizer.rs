//! Cutting text into words.
//!
//! Spaces, control characters and all ASCII punctuation but `_` part words. A backslash makes the next character a
//! part of the word. Chinese is cut further by a dictionary.

use std::ops::Range;
use std::sync::LazyLock;

use jieba_rs::Jieba;

use super::Language;

static CHINESE: LazyLock<Jieba> = LazyLock::new(Jieba::new);

impl Language {
    /// Spares the first text the time that this takes, for whoever would hold a lock then.
    pub fn load_dictionary(self) {
        if self == Self::CHINESE {
            LazyLock::force(&CHINESE);
        }
    }
}

pub struct Token<'a> {
    /// In lower case, without escapes.
    pub word: &'a [u8],
    /// Where it stands in the text.
    pub range: Range<usize>,
    /// Whether it is a shorter word within the Chinese word before it.
    pub is_part: bool,
}

#[inline]
pub fn is_separator(byte: u8) -> bool {
    byte.is_ascii() && !byte.is_ascii_alphanumeric() && byte != b'_'
}

/// Bytes that are not UTF-8 stay as they are.
pub fn push_lowercase(text: &[u8], to: &mut Vec<u8>) {
    if text.is_ascii() {
        return to.extend(text.iter().map(u8::to_ascii_lowercase));
    }
    for chunk in text.utf8_chunks() {
        // Greek has two small sigmas for one capital.
        for letter in chunk.valid().chars().flat_map(char::to_lowercase).map(|it| if it == 'ς' { 'σ' } else { it }) {
            to.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
        }
        to.extend_from_slice(chunk.invalid());
    }
}

pub fn lowercase(text: &[u8]) -> Vec<u8> {
    let mut lower = Vec::with_capacity(text.len());
    push_lowercase(text, &mut lower);
    lower
}

pub fn tokenize(text: &[u8], language: Language, mut visit: impl FnMut(Token)) {
    let (mut at, mut word) = (0, Vec::new());
    while at < text.len() {
        let (start, mut piece) = (at, at);
        word.clear();
        while at < text.len() {
            if text[at] == b'\\' && at + 1 < text.len() {
                push_lowercase(&text[piece..at], &mut word);
                (piece, at) = (at + 1, at + 2);
            } else if is_separator(text[at]) {
                break;
            } else {
                at += 1;
            }
        }
        let run = &text[start..at];
        if language == Language::CHINESE
            && piece == start
            && !run.is_ascii()
            && let Ok(run) = str::from_utf8(run)
        {
            cut_chinese(run, start, &mut visit);
        } else if !run.is_empty() {
            push_lowercase(&text[piece..at], &mut word);
            visit(Token { word: &word, range: start..at, is_part: false });
        }
        at += 1;
    }
}

fn cut_chinese(run: &str, offset: usize, visit: &mut impl FnMut(Token)) {
    let mut emit = |word: &str, is_part| {
        let start = offset + (word.as_ptr().addr() - run.as_ptr().addr());
        visit(Token { word: &lowercase(word.as_bytes()), range: start..start + word.len(), is_part });
    };
    for word in CHINESE.cut(run, true).into_iter().map(|token| token.word) {
        if !word.chars().any(char::is_alphanumeric) {
            continue;
        }
        emit(word, false);
        if word.chars().nth(2).is_some() && !word.is_ascii() {
            for part in CHINESE.cut_for_search(word, true).into_iter().filter(|part| part.word != word) {
                emit(part.word, true);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str, language: Language) -> String {
        let mut words = Vec::new();
        tokenize(text.as_bytes(), language, |token| words.push(String::from_utf8_lossy(token.word).into_owned()));
        words.join(" ")
    }

    #[test]
    fn punctuation_parts_words_unless_it_is_escaped() {
        let text = "Hello,World\nsnake_case a\\-B 3.14 ÉCOLE back\\\\slash end\\";
        assert_eq!(words(text, Language::default()), "hello world snake_case a-b 3 14 école back\\slash end");
    }

    #[test]
    fn chinese_is_cut_by_a_dictionary() {
        assert_eq!(words("我喜欢编程，Rust", Language::CHINESE), "我 喜欢 编程 rust");
        assert_eq!(words("清华大学", Language::CHINESE), "清华大学 清华 华大 大学");
        assert_eq!(words("我喜欢编程", Language::default()), "我喜欢编程");
    }
}
