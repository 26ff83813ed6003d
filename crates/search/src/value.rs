//! The values of documents, as queries see them.

use std::borrow::Cow;

use ruddle_text::DoubleText;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value<'a> {
    #[default]
    Null,
    Number(f64),
    Text(Cow<'a, [u8]>),
}

impl<'a> Value<'a> {
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Number(number) => Value::Number(number),
            Self::Text(text) => Value::Text(text.into_owned().into()),
        }
    }

    /// A number keeps all its digits.
    pub fn into_text(self) -> Option<Cow<'a, [u8]>> {
        match self {
            Self::Null => None,
            Self::Number(number) => Some(DoubleText::new(number).as_bytes().to_vec().into()),
            Self::Text(text) => Some(text),
        }
    }
}
