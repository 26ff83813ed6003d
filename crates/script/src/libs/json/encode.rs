//! `cjson.encode`.

use super::{ARRAY_MARK, OFF, ON, Setting, Settings};
use crate::read_only;
use crate::vm::{MAX_NESTING, Outcome, Raised, Stack, Type};

pub fn encode(stack: &mut Stack<'_>) -> Outcome {
    let settings = Settings::for_conversion(stack)?;
    let mut encoder = Encoder {
        output: Vec::with_capacity(128),
        settings,
        max_depth: MAX_NESTING.min(settings.get(stack, Setting::EncodeMaxDepth) as usize),
        precision: settings.get(stack, Setting::NumberPrecision) as usize,
    };
    encoder.value(stack, 1, 0)?;
    stack.return_bytes(&encoder.output)
}

struct Encoder {
    output: Vec<u8>,
    settings: Settings,
    max_depth: usize,
    precision: usize,
}

fn refuse(stack: &mut Stack<'_>, slot: usize, reason: &str) -> Raised {
    stack.fail(format!("Cannot serialise {}: {reason}", stack.type_of(slot).name()))
}

impl Encoder {
    fn value(&mut self, stack: &mut Stack<'_>, slot: usize, depth: usize) -> Result<(), Raised> {
        stack.spend(1)?;
        stack.ensure_room(self.output.len())?;
        match stack.type_of(slot) {
            Type::String => self.string(stack, slot)?,
            Type::Number => self.number(stack, slot)?,
            Type::Table => self.table(stack, slot, depth + 1)?,
            Type::Boolean if stack.is_truthy(slot) => self.output.extend(b"true"),
            Type::Boolean => self.output.extend(b"false"),
            Type::Nil | Type::Null => self.output.extend(b"null"),
            _ => return Err(refuse(stack, slot, "type not supported")),
        }
        Ok(())
    }

    fn string(&mut self, stack: &mut Stack<'_>, slot: usize) -> Result<(), Raised> {
        // Escapes make a string up to six times as long, so a long one is checked against the limit piece by piece.
        const PIECE: usize = 64 << 10;
        self.output.push(b'"');
        for start in (0..stack.bytes(slot).map_or(0, <[u8]>::len)).step_by(PIECE) {
            let rest = &stack.bytes(slot).unwrap_or_default()[start..];
            let len = rest.len().min(PIECE);
            write_escaped(&mut self.output, &rest[..len]);
            stack.spend_on_bytes(len)?;
            stack.ensure_room(self.output.len())?;
        }
        self.output.push(b'"');
        Ok(())
    }

    fn number(&mut self, stack: &mut Stack<'_>, slot: usize) -> Result<(), Raised> {
        let number = stack.number(slot).unwrap_or_default();
        if number.is_finite() {
            write_general(&mut self.output, number, self.precision);
            return Ok(());
        }
        let text = match self.settings.get(stack, Setting::EncodeInvalidNumbers) {
            OFF => return Err(refuse(stack, slot, "must not be NaN or Inf")),
            ON if number.is_nan() => "nan",
            ON if number < 0.0 => "-inf",
            ON => "inf",
            _ => "null",
        };
        self.output.extend(text.as_bytes());
        Ok(())
    }

    fn table(&mut self, stack: &mut Stack<'_>, table: usize, depth: usize) -> Result<(), Raised> {
        if depth > self.max_depth || !stack.reserve(5) {
            return Err(stack.fail(format_args!("Cannot serialise, excessive nesting ({depth})")));
        }
        match self.array_len(stack, table)? {
            Some(len) => self.array(stack, table, len, depth),
            None => self.object(stack, table, depth),
        }
    }

    /// `None` if the table is to be written as an object.
    fn array_len(&self, stack: &mut Stack<'_>, table: usize) -> Result<Option<i32>, Raised> {
        let top = stack.top();
        let is_marked = stack.push_metatable(table) && {
            let metatable = read_only::contents(stack, stack.top());
            stack.push_field(metatable, ARRAY_MARK);
            stack.is_truthy(stack.top())
        };
        stack.pop(stack.top() - top);
        if is_marked {
            return Ok(Some(stack.len(table) as i32));
        }

        let (mut count, mut largest) = (0i64, 0);
        let all_positions = stack.for_each(table, |stack, key, _| {
            count += 1;
            let Some(position) = stack.position(key) else { return Err(()) };
            largest = largest.max(position);
            Ok(())
        });
        stack.pop(stack.top() - top);
        if all_positions.is_err() || count == 0 {
            return Ok(None);
        }
        if i64::from(largest) > count {
            let ratio = i64::from(self.settings.get(stack, Setting::SparseRatio));
            if ratio > 0
                && i64::from(largest) > count * ratio
                && largest > self.settings.get(stack, Setting::SparseSafe)
            {
                let converts = self.settings.get(stack, Setting::SparseConvert) == ON;
                return if converts { Ok(None) } else { Err(refuse(stack, table, "excessively sparse array")) };
            }
        }
        Ok(Some(largest))
    }

    fn array(&mut self, stack: &mut Stack<'_>, table: usize, len: i32, depth: usize) -> Result<(), Raised> {
        self.output.push(b'[');
        for position in 1..=len {
            if position > 1 {
                self.output.push(b',');
            }
            stack.push_element(table, position);
            self.value(stack, stack.top(), depth)?;
            stack.pop(1);
        }
        self.output.push(b']');
        Ok(())
    }

    fn object(&mut self, stack: &mut Stack<'_>, table: usize, depth: usize) -> Result<(), Raised> {
        self.output.push(b'{');
        let start = self.output.len();
        stack.for_each(table, |stack, key, value| {
            if self.output.len() > start {
                self.output.push(b',');
            }
            self.key(stack, key)?;
            self.value(stack, value, depth)
        })?;
        self.output.push(b'}');
        Ok(())
    }

    fn key(&mut self, stack: &mut Stack<'_>, key: usize) -> Result<(), Raised> {
        match stack.type_of(key) {
            Type::String => self.string(stack, key)?,
            Type::Number => {
                self.output.push(b'"');
                self.number(stack, key)?;
                self.output.push(b'"');
            }
            _ => return Err(refuse(stack, key, "table key must be a number or string")),
        }
        self.output.push(b':');
        Ok(())
    }
}

fn write_escaped(output: &mut Vec<u8>, text: &[u8]) {
    let mut copied = 0;
    for (at, &byte) in text.iter().enumerate() {
        let letter = ESCAPES[usize::from(byte)];
        if letter == 0 {
            continue;
        }
        if copied < at {
            output.extend_from_slice(&text[copied..at]);
        }
        copied = at + 1;
        output.extend_from_slice(&[b'\\', letter]);
        if letter == b'u' {
            let digit = |value: u8| b"0123456789abcdef"[usize::from(value)];
            output.extend_from_slice(&[b'0', b'0', digit(byte >> 4), digit(byte & 0xf)]);
        }
    }
    output.extend_from_slice(&text[copied..]);
}

/// For each byte, what follows the backslash of its escape, or 0 if it has none.
static ESCAPES: [u8; 256] = {
    let (mut table, mut index) = ([0; 256], 0);
    while index < table.len() {
        table[index] = match index as u8 {
            0x08 => b'b',
            0x0c => b'f',
            b'\t' => b't',
            b'\n' => b'n',
            b'\r' => b'r',
            byte @ (b'"' | b'/' | b'\\') => byte,
            ..b' ' | 0x7f => b'u',
            _ => 0,
        };
        index += 1;
    }
    table
};

/// Writes a finite number as C's `%.*g` does.
fn write_general(output: &mut Vec<u8>, number: f64, precision: usize) {
    let integer = number as i64;
    if (integer as f64).to_bits() == number.to_bits() && integer.unsigned_abs() < 10u64.pow(precision as u32) {
        return output.extend(itoa::Buffer::new().format(integer).as_bytes());
    }
    let scientific = format!("{number:.*e}", precision - 1);
    let (mantissa, exponent) = scientific.split_once('e').expect("the format has an exponent");
    let exponent: i32 = exponent.parse().expect("an exponent is an integer");
    if (-4..precision as i32).contains(&exponent) {
        let decimals = (precision as i32 - 1 - exponent) as usize;
        output.extend(without_trailing_zeroes(&format!("{number:.decimals$}")).as_bytes());
    } else {
        output.extend(format!("{}e{exponent:+03}", without_trailing_zeroes(mantissa)).as_bytes());
    }
}

fn without_trailing_zeroes(digits: &str) -> &str {
    if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { digits }
}
