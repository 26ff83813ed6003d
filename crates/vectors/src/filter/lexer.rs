//! Splitting an expression into tokens. A whole list is one.

use std::borrow::Cow;

use super::operator::Operator::{self, *};
use super::{BadFilter, MOST_TOKENS, Value};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token<'a> {
    Constant(Value<'a>),
    Field(&'a [u8]),
    Operator(Operator),
    Not,
    Open,
    Close,
}

/// A spelling comes before those that it starts with.
const SPELLINGS: &[(&str, Token)] = &[
    ("||", Token::Operator(Or)),
    ("or", Token::Operator(Or)),
    ("&&", Token::Operator(And)),
    ("and", Token::Operator(And)),
    ("==", Token::Operator(Equal)),
    ("!=", Token::Operator(NotEqual)),
    ("<=", Token::Operator(AtMost)),
    ("<", Token::Operator(Less)),
    (">=", Token::Operator(AtLeast)),
    (">", Token::Operator(Greater)),
    ("in", Token::Operator(In)),
    ("+", Token::Operator(Add)),
    ("-", Token::Operator(Subtract)),
    ("**", Token::Operator(Power)),
    ("*", Token::Operator(Multiply)),
    ("/", Token::Operator(Divide)),
    ("%", Token::Operator(Remainder)),
    ("!", Token::Not),
    ("not", Token::Not),
    ("(", Token::Open),
    (")", Token::Close),
];

pub(super) fn tokens(text: &[u8]) -> Result<Vec<Token<'_>>, BadFilter> {
    let (mut lexer, mut tokens) = (Lexer { rest: text, count: 0 }, Vec::new());
    while let Some(first) = lexer.peek() {
        let follows_operand = matches!(tokens.last(), Some(Token::Constant(_) | Token::Field(_) | Token::Close));
        match lexer.token(first, follows_operand) {
            _ if lexer.count > MOST_TOKENS => return Err(BadFilter::TooLong),
            Some(token) => tokens.push(token),
            None if lexer.rest.is_empty() => return Err(BadFilter::Syntax(0)),
            None => return Err(BadFilter::Syntax(text.len() - lexer.rest.len())),
        }
    }
    Ok(tokens)
}

fn is_part_of_operator(byte: &u8) -> bool {
    byte.is_ascii_alphabetic() || b"+-*/%!()<>=|&".contains(byte)
}

/// A method gives `None` for a fault, which lies just before the rest.
struct Lexer<'a> {
    rest: &'a [u8],
    count: usize,
}

impl<'a> Lexer<'a> {
    /// The next byte that is no space.
    fn peek(&mut self) -> Option<u8> {
        self.rest = self.rest.trim_ascii_start();
        self.rest.first().copied()
    }

    fn take(&mut self, len: usize) -> &'a [u8] {
        let taken;
        (taken, self.rest) = self.rest.split_at(len);
        taken
    }

    fn take_while(&mut self, belongs: impl Fn(&u8) -> bool) -> &'a [u8] {
        self.take(self.rest.iter().take_while(|byte| belongs(byte)).count())
    }

    fn eat(&mut self, expected: &str) -> bool {
        self.rest.strip_prefix(expected.as_bytes()).map(|rest| self.rest = rest).is_some()
    }

    fn token(&mut self, first: u8, follows_operand: bool) -> Option<Token<'a>> {
        self.count += 1;
        if self.eat(".") {
            return Some(Token::Field(self.take_while(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte))));
        }
        if self.eat("[") {
            return self.list().map(Token::Constant);
        }
        if (first != b'-' || follows_operand)
            && let Some((_, token)) = SPELLINGS.iter().find(|(spelling, _)| self.eat(spelling))
        {
            return Some(token.clone());
        }
        let scalar = self.scalar(first);
        if scalar.is_none() && is_part_of_operator(&first) {
            // Redis points past all that might have been an operator.
            self.take_while(is_part_of_operator);
        }
        scalar.map(Token::Constant)
    }

    fn scalar(&mut self, first: u8) -> Option<Value<'a>> {
        match first {
            b'"' | b'\'' => self.text(first).map(Value::Text),
            b'-' | b'0'..=b'9' => self.number().map(Value::Number),
            _ => match self.take_while(u8::is_ascii_alphabetic) {
                b"null" => Some(Value::Null),
                b"true" => Some(Value::Number(1.0)),
                b"false" => Some(Value::Number(0.0)),
                _ => None,
            },
        }
    }

    fn number(&mut self) -> Option<f64> {
        let start = self.rest;
        if self.eat("-") && !self.rest.first().is_some_and(u8::is_ascii_digit) {
            // Outside a list, Redis takes this for an operator that lacks an operand.
            self.rest = &[];
            return None;
        }
        let digits = self.take_while(|byte| byte.is_ascii_digit() || b".eE".contains(byte));
        if matches!(digits.last(), Some(b'e' | b'E')) && (self.eat("-") || self.eat("+")) {
            self.take_while(u8::is_ascii_digit);
        }
        str::from_utf8(&start[..start.len() - self.rest.len()]).ok()?.parse().ok()
    }

    /// Takes the escapes of JSON. Before any other byte, a backslash only makes it stand for itself.
    fn text(&mut self, quote: u8) -> Option<Cow<'a, [u8]>> {
        self.take(1);
        let is_plain = |&byte: &u8| byte != quote && byte != b'\\';
        let mut text = Cow::Borrowed(self.take_while(is_plain));
        while self.eat("\\") {
            match self.rest.split_off_first()? {
                b'n' => text.to_mut().push(b'\n'),
                b'r' => text.to_mut().push(b'\r'),
                b't' => text.to_mut().push(b'\t'),
                b'b' => text.to_mut().push(0x08),
                b'f' => text.to_mut().push(0x0c),
                b'u' => text.to_mut().extend(self.escaped_character()?.encode_utf8(&mut [0; 4]).bytes()),
                &byte => text.to_mut().push(byte),
            }
            text.to_mut().extend(self.take_while(is_plain));
        }
        self.rest.split_off_first().map(|_| text)
    }

    fn escaped_character(&mut self) -> Option<char> {
        let first = self.code_unit()?;
        let second = if (0xd800..0xdc00).contains(&first) && self.eat("\\u") { self.code_unit() } else { None };
        char::decode_utf16([first].into_iter().chain(second)).next()?.ok()
    }

    fn code_unit(&mut self) -> Option<u16> {
        let digits = self.rest.split_off(..4)?;
        digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
    }

    fn list(&mut self) -> Option<Value<'a>> {
        let mut values = Vec::new();
        loop {
            let first = self.peek()?;
            if self.eat("]") || self.count > MOST_TOKENS {
                return Some(Value::List(values));
            }
            self.count += 1;
            values.push(self.scalar(first)?);
            if self.peek()? != b']' && !self.eat(",") {
                return None;
            }
        }
    }
}
