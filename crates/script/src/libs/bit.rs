//! `bit`: operations on 32-bit integers, as in LuaBitOp.

use crate::vm::{Outcome, Raised, Stack};

pub fn install(stack: &mut Stack<'_>, library: usize) {
    stack.set_functions(
        library,
        &[
            ("tobit", |stack| unary(stack, |bits| bits)),
            ("bnot", |stack| unary(stack, |bits| !bits)),
            ("bswap", |stack| unary(stack, u32::swap_bytes)),
            ("band", |stack| fold(stack, |a, b| a & b)),
            ("bor", |stack| fold(stack, |a, b| a | b)),
            ("bxor", |stack| fold(stack, |a, b| a ^ b)),
            ("lshift", |stack| shift(stack, u32::wrapping_shl)),
            ("rshift", |stack| shift(stack, u32::wrapping_shr)),
            ("arshift", |stack| shift(stack, |bits, by| bits.cast_signed().wrapping_shr(by).cast_unsigned())),
            ("rol", |stack| shift(stack, u32::rotate_left)),
            ("ror", |stack| shift(stack, u32::rotate_right)),
            ("tohex", tohex),
        ],
    );
}

/// Adding 2^52 + 2^51 rounds a number to an integer and leaves that in the low bits of the mantissa.
#[inline]
fn argument(stack: &mut Stack<'_>, slot: usize) -> Result<u32, Raised> {
    Ok((stack.number_argument(slot)? + (3u64 << 51) as f64).to_bits() as u32)
}

fn unary(stack: &mut Stack<'_>, operation: impl Fn(u32) -> u32) -> Outcome {
    let bits = argument(stack, 1)?;
    stack.return_number(operation(bits).cast_signed())
}

fn fold(stack: &mut Stack<'_>, operation: impl Fn(u32, u32) -> u32) -> Outcome {
    let mut bits = argument(stack, 1)?;
    for slot in 2..=stack.top() {
        bits = operation(bits, argument(stack, slot)?);
    }
    stack.return_number(bits.cast_signed())
}

fn shift(stack: &mut Stack<'_>, operation: impl Fn(u32, u32) -> u32) -> Outcome {
    let (bits, by) = (argument(stack, 1)?, argument(stack, 2)?);
    stack.return_number(operation(bits, by).cast_signed())
}

/// A negative width asks for upper case.
fn tohex(stack: &mut Stack<'_>) -> Outcome {
    let bits = argument(stack, 1)?;
    let width = if stack.top() < 2 { 8 } else { argument(stack, 2)?.cast_signed() };
    let mut digits = [0; 8];
    hex::encode_to_slice(bits.to_be_bytes(), &mut digits).expect("a byte has two digits");
    if width < 0 {
        digits.make_ascii_uppercase();
    }
    stack.return_bytes(&digits[8 - width.unsigned_abs().min(8) as usize..])
}
