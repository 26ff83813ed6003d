//! The expressions of `VSIM ... FILTER`, such as `.year >= 1980 and .genre in ["action", "drama"]`.
//!
//! An expression is compiled to postfix steps, so neither parsing nor evaluating it recurses.

mod attributes;
mod lexer;
mod operator;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::BTreeMap;

use smallvec::SmallVec;

use lexer::Token;
use operator::{Operand, Operator};

/// Of one expression, counting each value in a list.
pub const MOST_TOKENS: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadFilter {
    /// Near this offset, which is 0 if the fault is in the expression as a whole.
    Syntax(usize),
    TooLong,
}

const MALFORMED: BadFilter = BadFilter::Syntax(0);

#[derive(Clone, Debug, PartialEq)]
enum Value<'a> {
    Null,
    /// Also `true` and `false`, as 1 and 0.
    Number(f64),
    Text(Cow<'a, [u8]>),
    List(Vec<Value<'a>>),
}

enum Step<'a> {
    Constant(Value<'a>),
    Field(usize),
    Not,
    Apply(Operator),
}

/// What waits for its operands while an expression is parsed.
#[derive(Clone, Copy)]
enum Pending {
    Parenthesis,
    Not,
    Operator(Operator),
}

pub struct Filter<'a> {
    steps: Vec<Step<'a>>,
    /// The fields that it names, and their numbers in the steps.
    fields: BTreeMap<&'a [u8], usize>,
}

impl<'a> Filter<'a> {
    pub fn parse(text: &'a [u8]) -> Result<Self, BadFilter> {
        let mut filter = Self { steps: Vec::new(), fields: BTreeMap::new() };
        let (mut pending, mut has_operand) = (Vec::new(), false);
        let mut tokens = lexer::tokens(text)?.into_iter().peekable();
        while let Some(token) = tokens.next() {
            let ends_operand = matches!(token, Token::Constant(_) | Token::Field(_) | Token::Close);
            match (token, has_operand) {
                (Token::Constant(value), false) => filter.steps.push(Step::Constant(value)),
                (Token::Field(name), false) => {
                    let next = filter.fields.len();
                    filter.steps.push(Step::Field(*filter.fields.entry(name).or_insert(next)));
                }
                (Token::Open, false) => pending.push(Pending::Parenthesis),
                (Token::Not, false) => pending.push(Pending::Not),
                (Token::Not, true) if tokens.next_if_eq(&Token::Operator(Operator::In)).is_some() => {
                    filter.begin(Operator::NotIn, &mut pending);
                }
                (Token::Operator(operator), true) => filter.begin(operator, &mut pending),
                (Token::Close, true) => {
                    filter.finish_operators(&mut pending, |_| true);
                    pending.pop().ok_or(MALFORMED)?;
                }
                _ => return Err(MALFORMED),
            }
            has_operand = ends_operand;
        }
        filter.finish_operators(&mut pending, |_| true);
        if has_operand && pending.is_empty() { Ok(filter) } else { Err(MALFORMED) }
    }

    fn begin(&mut self, operator: Operator, pending: &mut Vec<Pending>) {
        self.finish_operators(pending, |earlier| earlier.goes_before(operator));
        pending.push(Pending::Operator(operator));
    }

    /// Turns pending operators into steps, back to the last parenthesis at most.
    fn finish_operators(&mut self, pending: &mut Vec<Pending>, is_due: impl Fn(Operator) -> bool) {
        loop {
            self.steps.push(match pending.last() {
                Some(Pending::Not) => Step::Not,
                Some(&Pending::Operator(operator)) if is_due(operator) => Step::Apply(operator),
                _ => return,
            });
            pending.pop();
        }
    }

    /// False, whatever the rest of the expression says, if the attributes lack a field that it names.
    pub fn matches(&self, attributes: &[u8]) -> bool {
        let Some(fields) = attributes::read(attributes, &self.fields) else { return false };
        let mut stack = SmallVec::<[Operand; 8]>::new();
        let pop = |stack: &mut SmallVec<_>| stack.pop().expect("the parser has seen the operand");
        for step in &self.steps {
            let result = match step {
                Step::Constant(value) => value.into(),
                Step::Field(number) => (&fields[*number]).into(),
                Step::Not => (!Operand::is_true(pop(&mut stack))).into(),
                Step::Apply(operator) => {
                    let right = pop(&mut stack);
                    operator.apply(pop(&mut stack), right)
                }
            };
            stack.push(result);
        }
        pop(&mut stack).is_true()
    }
}
