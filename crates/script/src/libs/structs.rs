//! `struct`: packing numbers and strings into binary records, with the sizes of a 64-bit little-endian machine.

use ruddle_text::until_nul;

use crate::native::truncate;
use crate::vm::{Buffer, Done, Outcome, Raised, Stack};

const MAX_INTEGER_SIZE: usize = 32;
const NATIVE_ALIGNMENT: usize = 8;

pub fn install(stack: &mut Stack<'_>, library: usize) {
    stack.set_functions(library, &[("pack", pack), ("size", size), ("unpack", unpack)]);
}

#[derive(Clone, Copy)]
enum Field {
    Signed(usize),
    Unsigned(usize),
    Float,
    Double,
    Padding,
    Chars(usize),
    /// `c0`: all of the string when packing; as many bytes as the previous value says when unpacking.
    CountedChars,
    /// `s`: a string that ends in a NUL.
    Terminated,
}

impl Field {
    fn fixed_size(self) -> usize {
        match self {
            Self::Signed(size) | Self::Unsigned(size) | Self::Chars(size) => size,
            Self::Float => 4,
            Self::Double => 8,
            Self::Padding => 1,
            Self::CountedChars | Self::Terminated => 0,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Endian {
    Little,
    Big,
}

/// What is left of a format string, and the options that it has set so far.
struct Format<'a> {
    rest: &'a [u8],
    endian: Endian,
    alignment: usize,
}

impl<'a> Format<'a> {
    #[inline]
    fn from_argument(stack: &mut Stack<'a>) -> Result<Self, Raised> {
        let rest = until_nul(stack.text_argument(1)?);
        stack.spend(rest.len())?;
        Ok(Self { rest, endian: Endian::Little, alignment: 1 })
    }

    #[inline(always)]
    fn next_field(&mut self, stack: &mut Stack<'_>) -> Result<Option<Field>, Raised> {
        while let Some(&option) = self.rest.split_off_first() {
            match option {
                b' ' => {}
                b'<' => self.endian = Endian::Little,
                b'>' => self.endian = Endian::Big,
                b'!' => match self.count(stack, NATIVE_ALIGNMENT)? {
                    alignment if alignment.is_power_of_two() => self.alignment = alignment,
                    other => return Err(stack.fail(format_args!("alignment {other} is not a power of 2"))),
                },
                letter => return self.field(stack, letter).map(Some),
            }
        }
        Ok(None)
    }

    #[inline(always)]
    fn field(&mut self, stack: &mut Stack<'_>, letter: u8) -> Result<Field, Raised> {
        let integer = if letter.is_ascii_lowercase() { Field::Signed } else { Field::Unsigned };
        Ok(match letter {
            b'b' | b'B' => integer(1),
            b'h' | b'H' => integer(2),
            b'l' | b'L' | b'T' => integer(8),
            b'i' | b'I' => match self.count(stack, 4)? {
                size @ ..=MAX_INTEGER_SIZE => integer(size),
                size => {
                    return Err(stack.fail(format!("integral size {size} is larger than limit of {MAX_INTEGER_SIZE}")));
                }
            },
            b'f' => Field::Float,
            b'd' => Field::Double,
            b'x' => Field::Padding,
            b's' => Field::Terminated,
            b'c' => match self.count(stack, 1)? {
                0 => Field::CountedChars,
                size => Field::Chars(size),
            },
            _ => return Err(stack.bad_argument(1, format_args!("invalid format option '{}'", char::from(letter)))),
        })
    }

    #[inline]
    fn count(&mut self, stack: &mut Stack<'_>, default: usize) -> Result<usize, Raised> {
        let digits;
        (digits, self.rest) = self.rest.split_at(self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        if digits.is_empty() {
            return Ok(default);
        }
        let count = digits.iter().try_fold(0i32, |sum, digit| sum.checked_mul(10)?.checked_add((digit - b'0').into()));
        count.map(|count| count as usize).ok_or_else(|| stack.fail("integral size overflow"))
    }

    /// The bytes to skip at `offset` so that `field` is aligned.
    fn gap_before(&self, field: Field, offset: usize) -> usize {
        match (field, field.fixed_size().min(self.alignment)) {
            (Field::Chars(_), _) | (_, 0) => 0,
            (_, unit) => (unit - (offset & (unit - 1))) & (unit - 1),
        }
    }

    /// Writes the low `size` bytes of `bits`, with zeroes beyond the eighth.
    #[inline]
    fn write(&self, stack: &mut Stack<'_>, output: &mut Buffer<'_>, bits: u64, size: usize) -> Result<(), Raised> {
        let mut bytes = [0; MAX_INTEGER_SIZE];
        bytes[..8].copy_from_slice(&bits.to_le_bytes());
        if self.endian == Endian::Big {
            bytes[..size].reverse();
        }
        stack.append(output, &bytes[..size])
    }

    /// Reads the low 64 bits of a number.
    fn read(&self, bytes: &[u8]) -> u64 {
        let shift_in = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        match self.endian {
            Endian::Big => bytes.iter().fold(0, shift_in),
            Endian::Little => bytes.iter().rev().fold(0, shift_in),
        }
    }
}

fn pack(stack: &mut Stack<'_>) -> Outcome {
    let mut format = Format::from_argument(stack)?;
    let mut output = stack.buffer();
    // Redis reports a missing value as a nil.
    stack.push_nil();
    let mut slot = 1;
    while let Some(field) = format.next_field(stack)? {
        let gap = format.gap_before(field, output.as_bytes().len());
        if gap > 0 {
            format.write(stack, &mut output, 0, gap)?;
        }
        if !matches!(field, Field::Padding) {
            slot += 1;
        }
        let bits = match field {
            Field::Signed(_) | Field::Unsigned(_) => match stack.number_argument(slot)? {
                number if number < 0.0 => truncate(number).cast_unsigned(),
                number => number as u64,
            },
            Field::Float => (stack.number_argument(slot)? as f32).to_bits().into(),
            Field::Double => stack.number_argument(slot)?.to_bits(),
            Field::Padding => 0,
            Field::Chars(_) | Field::CountedChars | Field::Terminated => {
                pack_string(stack, &mut output, field, slot)?;
                continue;
            }
        };
        format.write(stack, &mut output, bits, field.fixed_size())?;
    }
    stack.return_bytes(&output.into_bytes())
}

fn pack_string(stack: &mut Stack<'_>, output: &mut Buffer<'_>, field: Field, slot: usize) -> Result<(), Raised> {
    let text = stack.text_argument(slot)?;
    match field {
        Field::Chars(size) if size > text.len() => Err(stack.bad_argument(slot + 1, "string too short")),
        Field::Chars(size) => stack.append(output, &text[..size]),
        Field::Terminated => stack.append(output, text).and_then(|()| stack.append(output, b"\0")),
        _ => stack.append(output, text),
    }
}

fn unpack(stack: &mut Stack<'_>) -> Outcome {
    let mut format = Format::from_argument(stack)?;
    let data = stack.text_argument(2)?;
    let Ok(mut offset) = usize::try_from(stack.optional_integer(3)?.unwrap_or(1).saturating_sub(1)) else {
        return Err(stack.bad_argument(3, "offset must be 1 or greater"));
    };
    let arguments = stack.top();
    while let Some(field) = format.next_field(stack)? {
        offset += format.gap_before(field, offset);
        let size = match field {
            Field::CountedChars => pop_count(stack, arguments)?,
            Field::Terminated if offset <= data.len() => {
                memchr::memchr(0, &data[offset..]).ok_or_else(|| stack.fail("unfinished string in data"))? + 1
            }
            _ => field.fixed_size(),
        };
        let Some(bytes) = data.get(offset..).and_then(|rest| rest.get(..size)) else {
            return Err(stack.bad_argument(2, "data string too short"));
        };
        if !stack.reserve(2) {
            return Err(stack.fail("stack overflow (too many results)"));
        }
        offset += size;
        match field {
            Field::Unsigned(_) => stack.return_number(format.read(bytes) as f64),
            Field::Signed(size) => {
                let unused = 64 - 8 * size.clamp(1, 8);
                stack.return_number((format.read(bytes).cast_signed() << unused >> unused) as f64)
            }
            Field::Float => stack.return_number(f32::from_bits(format.read(bytes) as u32)),
            Field::Double => stack.return_number(f64::from_bits(format.read(bytes))),
            Field::Chars(_) | Field::CountedChars => stack.return_bytes(bytes),
            Field::Terminated => stack.return_bytes(&bytes[..size - 1]),
            Field::Padding => continue,
        }?;
    }
    stack.push_number(offset as f64 + 1.0);
    Ok(Done::Return(stack.top() - arguments))
}

fn pop_count(stack: &mut Stack<'_>, arguments: usize) -> Result<usize, Raised> {
    let Some(count) = stack.number(stack.top()).filter(|_| stack.top() > arguments) else {
        return Err(stack.fail("format 'c0' needs a previous size"));
    };
    stack.pop(1);
    Ok(truncate(count) as usize)
}

fn size(stack: &mut Stack<'_>) -> Outcome {
    let mut format = Format::from_argument(stack)?;
    let mut total = 0;
    while let Some(field) = format.next_field(stack)? {
        match field {
            Field::Terminated => return Err(stack.bad_argument(1, "option 's' has no fixed size")),
            Field::CountedChars => return Err(stack.bad_argument(1, "option 'c0' has no fixed size")),
            _ => total += format.gap_before(field, total) + field.fixed_size(),
        }
    }
    stack.return_number(total as f64)
}
