//! `cjson.decode`. It is laxer than JSON in the ways that CJSON is: strings are any bytes, numbers are what C's
//! `strtod` reads, and a NUL ends the text.

use std::borrow::Cow;

use ruddle_text::until_nul;

use super::{ON, Setting, Settings};
use crate::vm::{Done, MAX_NESTING, Outcome, Raised, Stack};

pub fn decode(stack: &mut Stack<'_>) -> Outcome {
    let settings = Settings::for_conversion(stack)?;
    let text = stack.text_argument(1)?;
    if matches!(text, [0, _, ..] | [_, 0, ..]) {
        return Err(stack.fail("JSON parser does not support UTF-16 or UTF-32"));
    }
    stack.spend_on_bytes(text.len())?;
    let mut decoder = Decoder {
        lexer: Lexer {
            text: until_nul(text),
            offset: 0,
            token_start: 0,
            allows_invalid_numbers: settings.get(stack, Setting::DecodeInvalidNumbers) == ON,
        },
        max_depth: MAX_NESTING.min(settings.get(stack, Setting::DecodeMaxDepth) as usize),
        array_metatable: (settings.get(stack, Setting::MarkArrays) == ON).then(|| stack.push_upvalue(2)),
    };
    let first = decoder.lexer.next();
    decoder.push_value(stack, first, 0)?;
    match decoder.lexer.next() {
        Token::End => Ok(Done::Return(1)),
        other => Err(decoder.unexpected(stack, "the end", &other)),
    }
}

enum Token<'a> {
    ObjectBegin,
    ObjectEnd,
    ArrayBegin,
    ArrayEnd,
    Colon,
    Comma,
    String(Cow<'a, [u8]>),
    Number(f64),
    Boolean(bool),
    Null,
    End,
    Invalid(&'static str),
}

impl Token<'_> {
    fn name(&self) -> &'static str {
        match self {
            Self::ObjectBegin => "T_OBJ_BEGIN",
            Self::ObjectEnd => "T_OBJ_END",
            Self::ArrayBegin => "T_ARR_BEGIN",
            Self::ArrayEnd => "T_ARR_END",
            Self::Colon => "T_COLON",
            Self::Comma => "T_COMMA",
            Self::String(_) => "T_STRING",
            Self::Number(_) => "T_NUMBER",
            Self::Boolean(_) => "T_BOOLEAN",
            Self::Null => "T_NULL",
            Self::End => "T_END",
            Self::Invalid(reason) => reason,
        }
    }
}

struct Decoder<'a> {
    lexer: Lexer<'a>,
    max_depth: usize,
    /// The slot of the metatable to give to arrays.
    array_metatable: Option<usize>,
}

impl Decoder<'_> {
    fn unexpected(&self, stack: &mut Stack<'_>, expected: &str, found: &Token<'_>) -> Raised {
        let (found, position) = (found.name(), self.lexer.token_start + 1);
        stack.fail(format_args!("Expected {expected} but found {found} at character {position}"))
    }

    fn push_value(&mut self, stack: &mut Stack<'_>, token: Token<'_>, depth: usize) -> Result<(), Raised> {
        stack.spend(1)?;
        match token {
            Token::String(text) => stack.push_bytes(&text),
            Token::Number(number) => stack.push_number(number),
            Token::Boolean(value) => stack.push_boolean(value),
            Token::Null => stack.push_null(),
            Token::ObjectBegin => self.push_object(stack, depth + 1)?,
            Token::ArrayBegin => self.push_array(stack, depth + 1)?,
            other => return Err(self.unexpected(stack, "value", &other)),
        }
        Ok(())
    }

    fn push_table(&self, stack: &mut Stack<'_>, depth: usize) -> Result<usize, Raised> {
        if depth > self.max_depth || !stack.reserve(3) {
            let position = self.lexer.offset;
            return Err(stack.fail(format!("Found too many nested data structures ({depth}) at character {position}")));
        }
        Ok(stack.push_table(0, 0))
    }

    fn push_array(&mut self, stack: &mut Stack<'_>, depth: usize) -> Result<(), Raised> {
        let array = self.push_table(stack, depth)?;
        if let Some(metatable) = self.array_metatable {
            stack.push_copy(metatable);
            stack.set_metatable(array);
        }
        for position in 1.. {
            match self.lexer.next() {
                Token::ArrayEnd if position == 1 => break,
                token => self.push_value(stack, token, depth)?,
            }
            stack.set_element(array, position);
            match self.lexer.next() {
                Token::Comma => {}
                Token::ArrayEnd => break,
                other => return Err(self.unexpected(stack, "comma or array end", &other)),
            }
        }
        Ok(())
    }

    fn push_object(&mut self, stack: &mut Stack<'_>, depth: usize) -> Result<(), Raised> {
        let object = self.push_table(stack, depth)?;
        for member in 1usize.. {
            match self.lexer.next() {
                Token::ObjectEnd if member == 1 => break,
                Token::String(key) => stack.push_bytes(&key),
                other => return Err(self.unexpected(stack, "object key string", &other)),
            }
            let value = match self.lexer.next() {
                Token::Colon => self.lexer.next(),
                other => return Err(self.unexpected(stack, "colon", &other)),
            };
            self.push_value(stack, value, depth)?;
            stack.set(object)?;
            match self.lexer.next() {
                Token::Comma => {}
                Token::ObjectEnd => break,
                other => return Err(self.unexpected(stack, "comma or object end", &other)),
            }
        }
        Ok(())
    }
}

struct Lexer<'a> {
    text: &'a [u8],
    offset: usize,
    /// Where the last token began, or where it went wrong.
    token_start: usize,
    allows_invalid_numbers: bool,
}

impl<'a> Lexer<'a> {
    fn next(&mut self) -> Token<'a> {
        self.offset += count_while(&self.text[self.offset..], |byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r'));
        self.token_start = self.offset;
        let (token, len) = match &self.text[self.offset..] {
            [] => (Token::End, 0),
            [b'{', ..] => (Token::ObjectBegin, 1),
            [b'}', ..] => (Token::ObjectEnd, 1),
            [b'[', ..] => (Token::ArrayBegin, 1),
            [b']', ..] => (Token::ArrayEnd, 1),
            [b':', ..] => (Token::Colon, 1),
            [b',', ..] => (Token::Comma, 1),
            [b'"', ..] => (self.string().map_or_else(Token::Invalid, Token::String), 0),
            [b't', b'r', b'u', b'e', ..] => (Token::Boolean(true), 4),
            [b'f', b'a', b'l', b's', b'e', ..] => (Token::Boolean(false), 5),
            [b'n', b'u', b'l', b'l', ..] => (Token::Null, 4),
            rest => self.number(rest),
        };
        self.offset += len;
        token
    }

    fn number(&self, text: &[u8]) -> (Token<'a>, usize) {
        if let Some((number, len)) = leading_small_integer(text) {
            return (Token::Number(number), len);
        }
        let looks_numeric = matches!(text, [b'-' | b'0'..=b'9', ..]);
        let is_read = if is_beyond_json(text) { self.allows_invalid_numbers } else { looks_numeric };
        match is_read.then(|| leading_number(text)).flatten() {
            Some((number, len)) => (Token::Number(number), len),
            None if is_read || looks_numeric => (Token::Invalid("invalid number"), 0),
            None => (Token::Invalid("invalid token"), 0),
        }
    }

    #[inline]
    fn string(&mut self) -> Result<Cow<'a, [u8]>, &'static str> {
        let rest = &self.text[self.offset + 1..];
        let (plain, rest) = rest.split_at(memchr::memchr2(b'"', b'\\', rest).unwrap_or(rest.len()));
        self.offset += 1 + plain.len();
        if rest.first() == Some(&b'"') {
            self.offset += 1;
            return Ok(plain.into());
        }
        self.unescape(plain).map(Cow::Owned)
    }

    /// The rest of a string that has begun with `plain`. Escapes tend to lie close together, so it goes byte by byte.
    fn unescape(&mut self, plain: &[u8]) -> Result<Vec<u8>, &'static str> {
        let mut unescaped = Vec::with_capacity(plain.len() + 64);
        unescaped.extend_from_slice(plain);
        let mut rest = &self.text[self.offset..];
        let end = loop {
            match rest {
                [b'"', after @ ..] => {
                    rest = after;
                    break Ok(unescaped);
                }
                [b'\\', ..] | [] => {
                    let (character, len) = match leading_escape(rest) {
                        Ok(escape) => escape,
                        Err(error) => {
                            self.token_start = self.text.len() - rest.len();
                            break Err(error);
                        }
                    };
                    match character.is_ascii() {
                        true => unescaped.push(character as u8),
                        false => unescaped.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
                    }
                    rest = &rest[len..];
                }
                [byte, after @ ..] => {
                    unescaped.push(*byte);
                    rest = after;
                }
            }
        };
        self.offset = self.text.len() - rest.len();
        end
    }
}

fn count_while(text: &[u8], test: impl Fn(&u8) -> bool) -> usize {
    text.iter().take_while(|byte| test(byte)).count()
}

/// The character that the escape at the start of `text` stands for, and the length of the escape.
#[inline]
fn leading_escape(text: &[u8]) -> Result<(char, usize), &'static str> {
    let character = match text {
        [] => return Err("unexpected end of string"),
        [_, b'u', ..] => {
            let units = text.as_chunks::<6>().0.iter().map_while(|escape| {
                let mut digits = escape.strip_prefix(b"\\u")?.iter();
                digits.try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
            });
            let character = char::decode_utf16(units).next().and_then(Result::ok);
            return character.map(|found| (found, 6 * found.len_utf16())).ok_or("invalid unicode escape code");
        }
        [_, byte @ (b'"' | b'\\' | b'/'), ..] => char::from(*byte),
        [_, b'b', ..] => '\x08',
        [_, b'f', ..] => '\x0c',
        [_, b'n', ..] => '\n',
        [_, b'r', ..] => '\r',
        [_, b't', ..] => '\t',
        _ => return Err("invalid escape code"),
    };
    Ok((character, 2))
}

fn starts_with_word(text: &[u8], word: &str) -> bool {
    text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()))
}

/// Whether `text` starts with a plus sign, a leading zero, a hexadecimal number, an infinity or a NaN.
fn is_beyond_json(text: &[u8]) -> bool {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    text.starts_with(b"+")
        || matches!(unsigned, [b'0', b'x' | b'X' | b'0'..=b'9', ..])
        || starts_with_word(unsigned, "inf")
        || starts_with_word(unsigned, "nan")
}

/// A whole number at the start of `text` that a double holds exactly, and its length.
#[inline]
fn leading_small_integer(text: &[u8]) -> Option<(f64, usize)> {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let (mut magnitude, mut len) = (0i64, 0);
    for digit in unsigned.iter().take(15).take_while(|byte| byte.is_ascii_digit()) {
        magnitude = magnitude * 10 + i64::from(digit - b'0');
        len += 1;
    }
    let goes_on = matches!(unsigned.get(len), Some(b'0'..=b'9' | b'.' | b'e' | b'E' | b'x' | b'X'));
    if len == 0 || goes_on || len > 1 && unsigned[0] == b'0' {
        return None;
    }
    Some(if unsigned.len() < text.len() { (-(magnitude as f64), len + 1) } else { (magnitude as f64, len) })
}

/// The longest number at the start of `text`, and its length.
fn leading_number(text: &[u8]) -> Option<(f64, usize)> {
    let sign_len = |at: usize| usize::from(matches!(text.get(at), Some(b'+' | b'-')));
    let digits_end = |at: usize| at + count_while(&text[at..], u8::is_ascii_digit);
    let mut end = sign_len(0);
    if let [b'0', b'x' | b'X', digits @ ..] = &text[end..]
        && let len @ 1.. = count_while(digits, u8::is_ascii_hexdigit)
    {
        let values = digits.iter().map_while(|&digit| char::from(digit).to_digit(16));
        let magnitude = values.fold(0.0, |sum, digit| sum * 16.0 + f64::from(digit));
        return Some((if text[0] == b'-' { -magnitude } else { magnitude }, end + 2 + len));
    }
    if let Some(word) = ["infinity", "inf", "nan"].iter().find(|word| starts_with_word(&text[end..], word)) {
        end += word.len();
    } else {
        end = digits_end(end);
        if text.get(end) == Some(&b'.') {
            end = digits_end(end + 1);
        }
        let exponent = end + 1 + sign_len(end + 1);
        if matches!(text.get(end), Some(b'e' | b'E')) && text.get(exponent).is_some_and(u8::is_ascii_digit) {
            end = digits_end(exponent);
        }
    }
    Some((str::from_utf8(&text[..end]).ok()?.parse().ok()?, end))
}
