//! `cmsgpack`: MessagePack without the binary and extension types, as Redis has it.

use rmp::Marker;
use rmp::encode::{self, ByteBuf};

use crate::native::truncate;
use crate::vm::{Done, MAX_NESTING, Outcome, Raised, Stack, Type};

/// Tables nested deeper are packed as nil, which is what ends a cycle.
const PACKED_NESTING: usize = 16;

pub fn install(stack: &mut Stack<'_>, library: usize) {
    stack.set_functions(
        library,
        &[("pack", pack), ("unpack", unpack), ("unpack_limit", unpack_limit), ("unpack_one", unpack_one)],
    );
    stack.set_strings(library, &[("_NAME", "cmsgpack"), ("_VERSION", "lua-cmsgpack 0.4.0")]);
}

fn pack(stack: &mut Stack<'_>) -> Outcome {
    if stack.top() == 0 {
        return Err(stack.bad_argument(0, "MessagePack pack needs input."));
    }
    if !stack.reserve(2 * PACKED_NESTING + 2) {
        return Err(stack.bad_argument(0, "Too many arguments for MessagePack pack."));
    }
    let mut output = ByteBuf::new();
    for slot in 1..=stack.top() {
        write_value(stack, &mut output, slot, 0)?;
    }
    stack.return_bytes(output.as_slice())
}

fn write_value(stack: &mut Stack<'_>, output: &mut ByteBuf, slot: usize, depth: usize) -> Result<(), Raised> {
    let len = stack.bytes(slot).map_or(0, <[u8]>::len);
    stack.spend_on_bytes(len)?;
    stack.ensure_room(output.as_slice().len() + len)?;
    match stack.type_of(slot) {
        Type::String => {
            let Ok(_) = encode::write_str_len(output, len as u32);
            output.as_mut_vec().extend_from_slice(stack.bytes(slot).unwrap_or_default());
        }
        Type::Boolean => {
            let Ok(()) = encode::write_bool(output, stack.is_truthy(slot));
        }
        Type::Number => write_number(output, stack.number(slot).unwrap_or_default()),
        Type::Table if depth < PACKED_NESTING => write_table(stack, output, slot, depth + 1)?,
        _ => {
            let Ok(()) = encode::write_nil(output);
        }
    }
    Ok(())
}

/// Takes the shortest form that loses nothing.
fn write_number(output: &mut ByteBuf, number: f64) {
    if truncate(number) as f64 == number {
        let Ok(_) = encode::write_sint(output, truncate(number));
    } else if f64::from(number as f32) == number {
        let Ok(()) = encode::write_f32(output, number as f32);
    } else {
        let Ok(()) = encode::write_f64(output, number);
    }
}

fn write_table(stack: &mut Stack<'_>, output: &mut ByteBuf, table: usize, depth: usize) -> Result<(), Raised> {
    // Distinct positive integers are 1 to n exactly when the largest is n.
    let (mut count, mut largest) = (0, Some(0));
    stack.for_each(table, |stack, key, _| {
        count += 1;
        largest = largest.zip(stack.position(key)).map(|(largest, position)| largest.max(position));
        Ok(())
    })?;
    if largest == Some(count) {
        let Ok(_) = encode::write_array_len(output, count as u32);
        for position in 1..=count {
            stack.push_element(table, position);
            write_value(stack, output, stack.top(), depth)?;
            stack.pop(1);
        }
        return Ok(());
    }
    let Ok(_) = encode::write_map_len(output, count as u32);
    stack.for_each(table, |stack, key, value| {
        write_value(stack, output, key, depth)?;
        write_value(stack, output, value, depth)
    })
}

fn unpack(stack: &mut Stack<'_>) -> Outcome {
    unpack_from(stack, 0, 0)
}

fn unpack_one(stack: &mut Stack<'_>) -> Outcome {
    let offset = stack.optional_integer(2)?.unwrap_or(0);
    unpack_from(stack, offset, 1)
}

fn unpack_limit(stack: &mut Stack<'_>) -> Outcome {
    let limit = stack.integer_argument(2)?;
    let offset = stack.optional_integer(3)?.unwrap_or(0);
    unpack_from(stack, offset, limit)
}

/// With neither an offset nor a limit, returns all the values. Otherwise the next offset comes first: -1 at the end.
fn unpack_from(stack: &mut Stack<'_>, offset: i64, limit: i64) -> Outcome {
    let input = stack.text_argument(1)?;
    let len = input.len();
    if offset < 0 || limit < 0 {
        return Err(stack.fail(format_args!("Invalid request to unpack with offset of {offset} and limit of {len}.")));
    }
    let Some(rest) = input.get(offset as usize..) else {
        return Err(stack.fail(format_args!("Start offset {offset} greater than input length {len}.")));
    };
    let wants_all = offset == 0 && limit == 0;
    let mut decoder = Decoder { rest, unclaimed: rest.len() };
    let arguments = stack.top();
    while !decoder.rest.is_empty() && (wants_all || stack.top() - arguments < limit as usize) {
        decoder.push_value(stack, 0)?;
    }
    if !wants_all {
        stack.push_number(if decoder.rest.is_empty() { -1.0 } else { (len - decoder.rest.len()) as f64 });
        stack.insert(arguments + 1);
    }
    Ok(Done::Return(stack.top() - arguments))
}

struct Decoder<'a> {
    rest: &'a [u8],
    /// Each element takes a byte, so room is made ahead for no more than this many.
    unclaimed: usize,
}

impl<'a> Decoder<'a> {
    #[inline]
    fn take(&mut self, stack: &mut Stack<'_>, len: usize) -> Result<&'a [u8], Raised> {
        self.rest.split_off(..len).ok_or_else(|| stack.fail("Missing bytes in input."))
    }

    /// Reads a marker and the big-endian number that belongs to it, which is a value or a length.
    #[inline]
    fn header(&mut self, stack: &mut Stack<'_>) -> Result<(Marker, u64), Raised> {
        use Marker::*;
        let marker = Marker::from_u8(self.take(stack, 1)?[0]);
        let size = match marker {
            FixPos(number) | FixStr(number) | FixArray(number) | FixMap(number) => return Ok((marker, number.into())),
            FixNeg(_) | Null | True | False => 0,
            U8 | I8 | Str8 => 1,
            U16 | I16 | Str16 | Array16 | Map16 => 2,
            U32 | I32 | F32 | Str32 | Array32 | Map32 => 4,
            U64 | I64 | F64 => 8,
            _ => return Err(stack.fail("Bad data format in input.")),
        };
        Ok((marker, self.take(stack, size)?.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte))))
    }

    fn push_value(&mut self, stack: &mut Stack<'_>, depth: usize) -> Result<(), Raised> {
        use Marker::*;
        if depth > MAX_NESTING || !stack.reserve(2) {
            return Err(
                stack.fail("stack overflow (too many return values at once; use unpack_one or unpack_limit instead.)")
            );
        }
        stack.spend(1)?;
        let (marker, bits) = self.header(stack)?;
        match marker {
            Null => stack.push_nil(),
            True | False => stack.push_boolean(marker == True),
            FixStr(_) | Str8 | Str16 | Str32 => {
                let text = self.take(stack, bits as usize)?;
                stack.push_bytes(text);
            }
            FixArray(_) | Array16 | Array32 => self.push_array(stack, bits as usize, depth)?,
            FixMap(_) | Map16 | Map32 => {
                let map = stack.push_table(0, 0);
                for _ in 0..bits {
                    self.push_value(stack, depth + 1)?;
                    self.push_value(stack, depth + 1)?;
                    stack.set(map)?;
                }
            }
            _ => stack.push_number(to_number(marker, bits)),
        }
        Ok(())
    }

    /// What `#` gives for a table with holes depends on its room. So the table gets just the room that it would grow to,
    /// and one with a nil is made to grow after all.
    fn push_array(&mut self, stack: &mut Stack<'_>, len: usize, depth: usize) -> Result<(), Raised> {
        let mut room = if (1..=self.unclaimed).contains(&len) { len.next_power_of_two() } else { 0 };
        self.unclaimed -= len.min(room);
        let array = stack.push_table(room, 0);
        for position in 1..=len {
            if room > 0 && self.rest.first() == Some(&Marker::Null.to_u8()) && stack.reserve(2) {
                let grown = stack.push_table(0, 0);
                for earlier in 1..position {
                    stack.push_element(array, earlier as i32);
                    stack.set_element(grown, earlier);
                }
                stack.insert(array);
                stack.pop(1);
                room = 0;
            }
            self.push_value(stack, depth + 1)?;
            stack.set_element(array, position);
        }
        Ok(())
    }
}

fn to_number(marker: Marker, bits: u64) -> f64 {
    match marker {
        Marker::FixNeg(number) => number.into(),
        Marker::I8 => (bits as i8).into(),
        Marker::I16 => (bits as i16).into(),
        Marker::I32 => (bits as i32).into(),
        Marker::I64 => bits.cast_signed() as f64,
        Marker::F32 => f32::from_bits(bits as u32).into(),
        Marker::F64 => f64::from_bits(bits),
        _ => bits as f64,
    }
}
