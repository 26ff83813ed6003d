//! Choosing series by their labels.

use ruddle_keyspace::LabelHash;

use crate::labels::Labels;

/// One expression: `name=value` or `name=(value,...)`, `name=` for the lack of a label, or one of those with `!=`.
struct Matcher<'a> {
    name: &'a [u8],
    /// They are sorted. Without a list, any value will do.
    values: Option<Vec<&'a [u8]>>,
    /// Whether a series must have such a label, or else must not.
    is_wanted: bool,
}

/// Expressions that must all hold.
pub struct Filter<'a>(Vec<Matcher<'a>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadFilter {
    Syntax,
    /// None of the expressions asks for a value, so the index cannot answer.
    Unbounded,
}

impl<'a> Matcher<'a> {
    fn parse(text: &'a [u8]) -> Option<Self> {
        let equals = text.iter().position(|&byte| byte == b'=')?;
        let (name, is_equal) = text[..equals].strip_suffix(b"!").map_or((&text[..equals], true), |name| (name, false));
        let mut values = match &text[equals + 1..] {
            [] => None,
            b"()" => Some(Vec::new()),
            [b'(', list @ .., b')'] => Some(list.split(|&byte| byte == b',').collect()),
            [b'(', ..] => return None,
            value => Some(vec![value]),
        };
        if let Some(values) = &mut values {
            values.sort_unstable();
            values.dedup();
        }
        let is_complete = !name.is_empty() && values.iter().flatten().all(|value| !value.is_empty());
        is_complete.then(|| Self { name, is_wanted: is_equal == values.is_some(), values })
    }

    fn matches(&self, labels: &Labels) -> bool {
        let is_listed = |value| self.values.as_ref().is_none_or(|values| values.binary_search(&value).is_ok());
        labels.values_of(self.name).any(is_listed) == self.is_wanted
    }
}

impl<'a> Filter<'a> {
    pub fn parse(expressions: &[&'a [u8]]) -> Result<Self, BadFilter> {
        let matchers: Option<Vec<_>> = expressions.iter().map(|text| Matcher::parse(text)).collect();
        let matchers = matchers.ok_or(BadFilter::Syntax)?;
        let is_bounded = matchers.iter().any(|matcher| matcher.is_wanted && matcher.values.is_some());
        if is_bounded { Ok(Self(matchers)) } else { Err(BadFilter::Unbounded) }
    }

    /// Sets of labels, of each of which a matching series has one.
    pub fn choices(&self) -> Vec<Vec<LabelHash>> {
        let choice = |matcher: &Matcher| {
            Some(matcher.values.as_ref()?.iter().map(|value| LabelHash::of(matcher.name, value)).collect())
        };
        self.0.iter().filter(|matcher| matcher.is_wanted).filter_map(choice).collect()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|matcher| matcher.matches(labels))
    }
}
