//! From text to a tree, by recursive descent.

use std::cmp::Ordering;

use indexmap::IndexSet;
use ruddle_text::parse_f64;

use super::{Expression, MATCHED_TERMS, Node, Operator, Parameters, functions};
use crate::error::{Error, Result, shown};
use crate::value::Value;

const MOST_DEPTH: usize = 64;
const MOST_OPERANDS: usize = 10_000;
/// A parameter that is named many times is copied as often.
const MOST_PARAMETER_BYTES: usize = 16 << 20;

/// From the loosest to the tightest. Where one symbol begins another, the longer comes first.
const LEVELS: [&[(&str, Operator)]; 5] = [
    &[("||", Operator::Or)],
    &[("&&", Operator::And)],
    &[
        ("==", Operator::Equal),
        ("!=", Operator::Unequal),
        ("<=", Operator::Order(Ordering::is_le)),
        (">=", Operator::Order(Ordering::is_ge)),
        ("<", Operator::Order(Ordering::is_lt)),
        (">", Operator::Order(Ordering::is_gt)),
    ],
    &[("+", Operator::Arithmetic(|a, b| a + b)), ("-", Operator::Arithmetic(|a, b| a - b))],
    &[
        ("*", Operator::Arithmetic(|a, b| a * b)),
        ("/", Operator::Arithmetic(|a, b| if b == 0.0 { f64::NAN } else { a / b })),
        ("%", Operator::Arithmetic(|a, b| a % b)),
    ],
];

pub(super) fn parse(text: &[u8], parameters: Parameters) -> Result<Expression> {
    let mut parser =
        Parser { text, offset: 0, parameters, properties: IndexSet::new(), depth: 0, operands: 0, parameter_bytes: 0 };
    let root = parser.chain(0)?;
    if parser.peek().is_some() {
        return Err(parser.syntax_error());
    }
    Ok(Expression { root, properties: parser.properties.into_iter().collect() })
}

struct Parser<'a> {
    text: &'a [u8],
    offset: usize,
    parameters: Parameters<'a>,
    properties: IndexSet<Box<[u8]>>,
    depth: usize,
    operands: usize,
    parameter_bytes: usize,
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.text[self.offset..]
    }

    /// The next byte that is no space.
    fn peek(&mut self) -> Option<u8> {
        self.offset = self.text.len() - self.rest().trim_ascii_start().len();
        self.rest().first().copied()
    }

    fn accept(&mut self, symbol: &str) -> bool {
        self.peek();
        let is_next = self.rest().starts_with(symbol.as_bytes());
        if is_next {
            self.offset += symbol.len();
        }
        is_next
    }

    fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.accept(symbol) { Ok(()) } else { Err(self.syntax_error()) }
    }

    fn syntax_error(&self) -> Error {
        let near = &self.rest()[..self.rest().len().min(20)];
        Error::invalid(format!("Syntax error at offset {} near '{}'", self.offset, shown(near)))
    }

    fn chain(&mut self, level: usize) -> Result<Node> {
        let Some(operators) = LEVELS.get(level) else { return self.power() };
        let first = self.chain(level + 1)?;
        let mut rest = Vec::new();
        while let Some((_, operator)) = operators.iter().find(|(symbol, _)| self.accept(symbol)) {
            rest.push((*operator, self.chain(level + 1)?));
        }
        Ok(if rest.is_empty() { first } else { Node::Chain(Box::new(first), rest) })
    }

    /// Every recursion passes here.
    fn power(&mut self) -> Result<Node> {
        self.depth += 1;
        self.operands += 1;
        if self.depth > MOST_DEPTH {
            return Err(Error::invalid(format!("The expression is nested too deeply at offset {}", self.offset)));
        }
        if self.operands > MOST_OPERANDS {
            return Err(Error::invalid(format!("The expression has more than {MOST_OPERANDS} operands")));
        }
        let mut node = self.operand()?;
        if self.accept("^") {
            node = Node::Chain(Box::new(node), vec![(Operator::Arithmetic(f64::powf), self.power()?)]);
        }
        self.depth -= 1;
        Ok(node)
    }

    fn operand(&mut self) -> Result<Node> {
        let Some(first) = self.peek() else { return Err(self.syntax_error()) };
        if let Some(number) = self.number() {
            return Ok(Node::Literal(Value::Number(number)));
        }
        if first.is_ascii_alphabetic() {
            return self.call();
        }
        let start = self.offset;
        self.offset += 1;
        match first {
            b'(' => {
                let inner = self.chain(0)?;
                self.expect(")")?;
                Ok(inner)
            }
            b'!' => Ok(Node::Not(Box::new(self.power()?))),
            b'-' => {
                let zero = Box::new(Node::Literal(Value::Number(0.0)));
                Ok(Node::Chain(zero, vec![(Operator::Arithmetic(|a, b| a - b), self.power()?)]))
            }
            b'"' | b'\'' => self.string(first),
            b'@' => {
                let name = self.name()?;
                Ok(self.property(&name))
            }
            b'$' => self.parameter(),
            _ => {
                self.offset = start;
                Err(self.syntax_error())
            }
        }
    }

    /// A sign belongs to the number after it, so `-2^2` is 4.
    fn number(&mut self) -> Option<f64> {
        let rest = self.rest();
        let run =
            |from: usize, is_part: fn(&u8) -> bool| from + rest[from..].iter().take_while(|it| is_part(it)).count();
        let sign = usize::from(matches!(rest[0], b'+' | b'-'));
        let mut end = run(sign, |byte| byte.is_ascii_digit() || *byte == b'.');
        if end == sign {
            end = run(sign, is_in_name);
        } else if matches!(rest.get(end), Some(b'e' | b'E')) {
            end = run(end + 1 + usize::from(matches!(rest.get(end + 1), Some(b'+' | b'-'))), u8::is_ascii_digit);
        }
        let number = parse_f64(&rest[..end])?;
        self.offset += end;
        Some(number)
    }

    fn string(&mut self, quote: u8) -> Result<Node> {
        let start = self.offset - 1;
        let text = self.unescape_while(|byte| *byte != quote);
        if self.rest().is_empty() {
            self.offset = start;
            return Err(self.syntax_error());
        }
        self.offset += 1;
        Ok(Node::Literal(Value::text(text)))
    }

    fn name(&mut self) -> Result<Vec<u8>> {
        let name = self.unescape_while(is_in_name);
        if name.is_empty() { Err(self.syntax_error()) } else { Ok(name) }
    }

    /// A backslash makes a plain byte of the punctuation or space after it.
    fn unescape_while(&mut self, is_part: impl Fn(&u8) -> bool) -> Vec<u8> {
        let mut text = Vec::new();
        loop {
            match self.rest() {
                [b'\\', byte, ..] if byte.is_ascii_punctuation() || byte.is_ascii_whitespace() => {
                    text.push(*byte);
                    self.offset += 2;
                }
                [byte, ..] if is_part(byte) => {
                    text.push(*byte);
                    self.offset += 1;
                }
                _ => return text,
            }
        }
    }

    fn property(&mut self, name: &[u8]) -> Node {
        Node::Property(self.properties.insert_full(name.into()).0)
    }

    fn parameter(&mut self) -> Result<Node> {
        let name = self.name()?;
        let Ok(place) = self.parameters.binary_search_by(|(known, _)| known.cmp(&name)) else {
            return Err(Error::invalid(format!("No such parameter `{}`", shown(&name))));
        };
        let value = &self.parameters[place].1;
        self.parameter_bytes += value.len();
        if self.parameter_bytes > MOST_PARAMETER_BYTES {
            Err(Error::TooLarge)
        } else {
            Ok(Node::Literal(Value::text(value)))
        }
    }

    fn call(&mut self) -> Result<Node> {
        let start = self.offset;
        let written = self.name()?;
        let name = written.to_ascii_lowercase();
        if !self.accept("(") {
            return match &name[..] {
                b"null" => Ok(Node::Literal(Value::Null)),
                _ => Err(Error::invalid(format!("Unknown symbol '{}' at offset {start}", shown(&written)))),
            };
        }
        let mut arguments = Vec::new();
        while !self.accept(")") {
            if !arguments.is_empty() {
                self.expect(",")?;
            }
            arguments.push(self.chain(0)?);
        }
        let count = arguments.len();
        let wrong_count = || Error::invalid(format!("Function '{}' cannot take {count} arguments", shown(&name)));
        match &name[..] {
            b"exists" => {
                let [operand] = arguments.try_into().map_err(|_| wrong_count())?;
                return Ok(Node::Exists(Box::new(operand)));
            }
            b"case" => return Ok(Node::Case(arguments.try_into().map_err(|_| wrong_count())?)),
            b"matched_terms" => arguments.insert(0, self.property(MATCHED_TERMS)),
            _ => {}
        }
        let Some(function) = functions::find(&name) else {
            return Err(Error::invalid(format!("Unknown function name '{}'", shown(&written))));
        };
        if function.arguments.contains(&arguments.len()) {
            Ok(Node::Call(function, arguments))
        } else {
            Err(wrong_count())
        }
    }
}

fn is_in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii()
}
