//! What the operators do. Where a number is needed, text is read as one, and all else counts as 0.

use ruddle_text::parse_f64;

use super::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
    In,
    NotIn,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Power,
}

#[derive(Clone, Copy)]
pub(super) enum Operand<'a> {
    Null,
    Number(f64),
    Text(&'a [u8]),
    List(&'a [Value<'a>]),
}

impl<'a> From<&'a Value<'a>> for Operand<'a> {
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Number(number) => Self::Number(*number),
            Value::Text(text) => Self::Text(text),
            Value::List(values) => Self::List(values),
        }
    }
}

impl From<bool> for Operand<'_> {
    fn from(truth: bool) -> Self {
        Self::Number(truth.into())
    }
}

impl Operand<'_> {
    pub fn is_true(self) -> bool {
        match self {
            Self::Null => false,
            Self::Number(number) => number != 0.0,
            Self::Text(text) => !text.is_empty(),
            Self::List(_) => true,
        }
    }

    fn number(self) -> f64 {
        match self {
            Self::Number(number) => number,
            Self::Text(text) => parse_f64(text.trim_ascii_start()).unwrap_or(0.0),
            Self::Null | Self::List(_) => 0.0,
        }
    }

    fn equals(self, other: Self) -> bool {
        match (self, other) {
            (Self::Text(a), Self::Text(b)) => a == b,
            (Self::Null, Self::Null) => true,
            (Self::Null, _) | (_, Self::Null) => false,
            _ => self.number() == other.number(),
        }
    }

    fn is_in(self, other: Self) -> bool {
        match (self, other) {
            (_, Self::List(values)) => values.iter().any(|value| self.equals(value.into())),
            (Self::Text(part), Self::Text(whole)) => memchr::memmem::find(whole, part).is_some(),
            _ => false,
        }
    }
}

impl Operator {
    fn precedence(self) -> u8 {
        match self {
            Self::Or => 0,
            Self::And => 1,
            Self::Equal | Self::NotEqual | Self::In | Self::NotIn => 2,
            Self::Less | Self::AtMost | Self::Greater | Self::AtLeast => 2,
            Self::Add | Self::Subtract => 3,
            Self::Multiply | Self::Divide | Self::Remainder => 4,
            Self::Power => 5,
        }
    }

    /// Whether it takes the operand between itself and a `later` operator.
    pub fn goes_before(self, later: Self) -> bool {
        later != Self::Power && self.precedence() >= later.precedence()
    }

    pub(super) fn apply<'a>(self, a: Operand<'a>, b: Operand<'a>) -> Operand<'a> {
        match self {
            Self::Or => (a.is_true() || b.is_true()).into(),
            Self::And => (a.is_true() && b.is_true()).into(),
            Self::Equal => a.equals(b).into(),
            Self::NotEqual => (!a.equals(b)).into(),
            Self::Less => (a.number() < b.number()).into(),
            Self::AtMost => (a.number() <= b.number()).into(),
            Self::Greater => (a.number() > b.number()).into(),
            Self::AtLeast => (a.number() >= b.number()).into(),
            Self::In => a.is_in(b).into(),
            Self::NotIn => (!a.is_in(b)).into(),
            Self::Add => Operand::Number(a.number() + b.number()),
            Self::Subtract => Operand::Number(a.number() - b.number()),
            Self::Multiply => Operand::Number(a.number() * b.number()),
            Self::Divide => Operand::Number(a.number() / b.number()),
            Self::Remainder => Operand::Number(a.number() % b.number()),
            Self::Power => Operand::Number(a.number().powf(b.number())),
        }
    }
}
