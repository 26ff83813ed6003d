//! The values in a row.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use ruddle_text::{DoubleText, parse_f64};

pub type Text = Arc<[u8]>;

/// Equality and order are total, for grouping and sorting: null, numbers with NaN last, texts, lists, maps. The
/// operators of an expression convert between texts and numbers first.
#[derive(Clone, Debug)]
pub enum Value {
    Null,
    /// A result, which is shown with 12 digits.
    Number(f64),
    /// A number from a document, which is shown with as many digits as it needs.
    Stored(f64),
    Text(Text),
    List(Arc<Items<Value>>),
    Map(Arc<Items<(Text, Value)>>),
}

/// Lists can share their parts, so adding up a size anew could take exponential time.
#[derive(Debug)]
pub struct Items<T> {
    items: Vec<T>,
    size: usize,
}

impl<T> Deref for Items<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl Value {
    pub fn text(bytes: impl AsRef<[u8]>) -> Self {
        Self::Text(bytes.as_ref().into())
    }

    pub fn list(items: Vec<Self>) -> Self {
        let size = items.iter().map(Self::size).fold(0, usize::saturating_add);
        Self::List(Arc::new(Items { items, size }))
    }

    pub fn map(items: Vec<(Text, Self)>) -> Self {
        let size = items.iter().map(|(name, value)| value.size().saturating_add(name.len()));
        let size = size.fold(0, usize::saturating_add);
        Self::Map(Arc::new(Items { items, size }))
    }

    pub(crate) fn flag(flag: bool) -> Self {
        Self::Number(f64::from(u8::from(flag)))
    }

    /// About how many bytes the value would take if it shared nothing.
    pub fn size(&self) -> usize {
        let outside = match self {
            Self::Null | Self::Number(_) | Self::Stored(_) => return size_of::<Self>(),
            Self::Text(text) => text.len(),
            Self::List(list) => list.size,
            Self::Map(map) => map.size,
        };
        outside.saturating_add(2 * size_of::<Self>())
    }

    pub fn is_true(&self) -> bool {
        match self {
            Self::Null => false,
            Self::Number(number) | Self::Stored(number) => *number != 0.0,
            Self::Text(text) => !text.is_empty(),
            Self::List(list) => !list.is_empty(),
            Self::Map(map) => !map.is_empty(),
        }
    }

    pub(crate) fn as_number(&self) -> Option<f64> {
        match self {
            Self::Number(number) | Self::Stored(number) => Some(*number),
            _ => None,
        }
    }

    /// A number, or a text that spells one. The empty text is 0.
    pub(crate) fn to_number(&self) -> Option<f64> {
        match self {
            Self::Text(text) if text.is_empty() => Some(0.0),
            Self::Text(text) => parse_f64(text),
            _ => self.as_number(),
        }
    }

    /// How a text or a number is shown.
    pub fn to_text(&self) -> Option<Cow<'_, [u8]>> {
        match self {
            Self::Text(text) => Some(Cow::Borrowed(text)),
            Self::Number(number) => Some(number_text(*number).into_bytes().into()),
            Self::Stored(number) => {
                let short = number_text(*number).into_bytes();
                let is_exact = !number.is_finite() || parse_f64(&short) == Some(*number);
                Some(if is_exact { short } else { DoubleText::new(*number).as_bytes().to_vec() }.into())
            }
            Self::Null | Self::List(_) | Self::Map(_) => None,
        }
    }

    /// The items of a list, or else the value itself.
    pub(crate) fn items(&self) -> &[Self] {
        match self {
            Self::List(list) => list,
            _ => std::slice::from_ref(self),
        }
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Null => 0,
            Self::Number(_) | Self::Stored(_) => 1,
            Self::Text(_) => 2,
            Self::List(_) => 3,
            Self::Map(_) => 4,
        }
    }
}

/// One bit pattern for both zeros, and one for every NaN.
fn canonical(number: f64) -> f64 {
    if number.is_nan() { f64::NAN.abs() } else { number + 0.0 }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Number(a) | Self::Stored(a), Self::Number(b) | Self::Stored(b)) => {
                canonical(*a).total_cmp(&canonical(*b))
            }
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::List(a), Self::List(b)) => a.items.cmp(&b.items),
            (Self::Map(a), Self::Map(b)) => a.items.cmp(&b.items),
            _ => self.rank().cmp(&other.rank()),
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u8(self.rank());
        match self {
            Self::Null => {}
            Self::Number(number) | Self::Stored(number) => canonical(*number).to_bits().hash(state),
            Self::Text(text) => text.hash(state),
            Self::List(list) => list.items.hash(state),
            Self::Map(map) => map.items.hash(state),
        }
    }
}

/// A whole number with all its digits, and any other as C's `%.12g` prints it.
pub fn number_text(number: f64) -> String {
    const DIGITS: i32 = 12;
    if number.fract() == 0.0 && number.abs() < i64::MAX as f64 {
        return (number as i64).to_string();
    }
    if !number.is_finite() {
        return number.to_string().to_lowercase();
    }
    let trim = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }.to_owned()
    };
    let scientific = format!("{number:.*e}", DIGITS as usize - 1);
    let (mantissa, exponent) = scientific.split_once('e').expect("the format has an exponent");
    let exponent: i32 = exponent.parse().expect("an exponent is a number");
    if (-4..DIGITS).contains(&exponent) {
        trim(&format!("{number:.*}", (DIGITS - 1 - exponent) as usize))
    } else {
        format!("{}e{exponent:+03}", trim(mantissa))
    }
}
