//! The language of `APPLY` and `FILTER`.

mod dates;
mod functions;
mod parse;

use std::cmp::Ordering;

use crate::error::{Error, Result, shown};
use crate::value::Value;
use functions::Function;

/// The property from which `matched_terms()` takes its list.
pub const MATCHED_TERMS: &[u8] = b"__matched_terms";

/// How many bytes one evaluation may read and make. That bounds both its time and its result.
const MOST_WORK: usize = 256 << 20;

/// The names and values of `PARAMS`, in the order of the names.
pub type Parameters<'a> = &'a [(Vec<u8>, Vec<u8>)];

#[derive(Clone, Debug)]
pub struct Expression {
    root: Node,
    properties: Vec<Box<[u8]>>,
}

#[derive(Clone, Debug)]
enum Node {
    Literal(Value),
    /// A place in the list of properties.
    Property(usize),
    Not(Box<Node>),
    /// Operators that apply from left to right. A long sum is thus no deeper than a short one.
    Chain(Box<Node>, Vec<(Operator, Node)>),
    Exists(Box<Node>),
    Case(Box<[Node; 3]>),
    Call(&'static Function, Vec<Node>),
}

#[derive(Clone, Copy, Debug)]
enum Operator {
    Or,
    And,
    Equal,
    Unequal,
    Order(fn(Ordering) -> bool),
    Arithmetic(fn(f64, f64) -> f64),
}

impl Expression {
    pub fn parse(text: &[u8]) -> Result<Self> {
        Self::parse_with(text, &[])
    }

    pub fn parse_with(text: &[u8], parameters: Parameters) -> Result<Self> {
        parse::parse(text, parameters)
    }

    /// The names that follow an `@`, each once, in the order in which they first appear.
    pub fn properties(&self) -> &[Box<[u8]>] {
        &self.properties
    }

    /// `property` is asked by the place in [`Self::properties`], and gives nothing for a field that is missing.
    pub fn evaluate(&self, property: &dyn Fn(usize) -> Option<Value>) -> Result<Value> {
        self.evaluate_counting(property).map(|(value, _)| value)
    }

    /// Also gives the work, in bytes.
    pub(crate) fn evaluate_counting(&self, property: &dyn Fn(usize) -> Option<Value>) -> Result<(Value, usize)> {
        let mut evaluation = Evaluation { names: &self.properties, property, work: 0 };
        Ok((evaluation.value(&self.root)?, evaluation.work))
    }
}

struct Evaluation<'a> {
    names: &'a [Box<[u8]>],
    property: &'a dyn Fn(usize) -> Option<Value>,
    work: usize,
}

impl Evaluation<'_> {
    fn value(&mut self, node: &Node) -> Result<Value> {
        let value = match node {
            Node::Literal(value) => value.clone(),
            Node::Property(place) => (self.property)(*place).ok_or_else(|| missing(&self.names[*place]))?,
            Node::Not(operand) => Value::flag(!self.value(operand)?.is_true()),
            Node::Chain(first, rest) => {
                let mut left = self.value(first)?;
                for (operator, right) in rest {
                    left = self.operate(&left, *operator, right)?;
                }
                left
            }
            Node::Exists(operand) => {
                let value = match **operand {
                    Node::Property(place) => (self.property)(place),
                    _ => Some(self.value(operand)?),
                };
                Value::flag(!matches!(value, None | Some(Value::Null)))
            }
            Node::Case(parts) => {
                let [condition, if_true, if_false] = &**parts;
                let chosen = if self.value(condition)?.is_true() { if_true } else { if_false };
                self.value(chosen)?
            }
            Node::Call(function, arguments) => {
                let arguments = arguments.iter().map(|node| self.value(node)).collect::<Result<Vec<_>>>()?;
                function.call(&arguments)?
            }
        };
        self.work = self.work.saturating_add(value.size());
        if self.work > MOST_WORK { Err(Error::TooLarge) } else { Ok(value) }
    }

    fn operate(&mut self, left: &Value, operator: Operator, right: &Node) -> Result<Value> {
        Ok(match operator {
            Operator::Or => Value::flag(left.is_true() || self.value(right)?.is_true()),
            Operator::And => Value::flag(left.is_true() && self.value(right)?.is_true()),
            Operator::Equal => Value::flag(is_equal(left, &self.value(right)?)),
            Operator::Unequal => Value::flag(!is_equal(left, &self.value(right)?)),
            Operator::Order(holds) => Value::flag(compare(left, &self.value(right)?)?.is_some_and(holds)),
            Operator::Arithmetic(apply) => match (left.to_number(), self.value(right)?.to_number()) {
                (Some(left), Some(right)) => Value::Number(apply(left, right)),
                _ => return Err(Error::invalid("Invalid numeric value")),
            },
        })
    }
}

fn missing(name: &[u8]) -> Error {
    let name = shown(name);
    Error::invalid(format!(
        "Could not find the value for a parameter name, consider using EXISTS if applicable for {name}"
    ))
}

fn is_equal(left: &Value, right: &Value) -> bool {
    compare(left, right) == Ok(Some(Ordering::Equal))
}

/// A text beside a number is read as a number. NaN has no order.
fn compare(left: &Value, right: &Value) -> Result<Option<Ordering>> {
    let number = |value: &Value| {
        value.to_number().ok_or_else(|| {
            let text = value.to_text().unwrap_or_default();
            Error::invalid(format!("Error converting string '{}' to number", shown(&text)))
        })
    };
    match (left, right) {
        (Value::Null, _) | (_, Value::Null) => Ok(Some(left.cmp(right))),
        _ if left.as_number().or(right.as_number()).is_some() => Ok(number(left)?.partial_cmp(&number(right)?)),
        _ => Ok(Some(left.cmp(right))),
    }
}
