//! `math.random` on the POSIX `lrand48` generator, so that a seed gives the numbers that it gives in Redis.
//! The stock function would share the C library's generator with the rest of the process.

use crate::rand48::Rand48;
use crate::vm::{Done, Outcome, Stack};

pub fn install(stack: &mut Stack<'_>, library: usize) {
    stack.set_functions(library, &[("random", random), ("randomseed", randomseed)]);
}

fn random(stack: &mut Stack<'_>) -> Outcome {
    let fraction = stack.state().random.fraction();
    let (low, high) = match stack.top() {
        0 => return stack.return_number(fraction),
        1 => (1, stack.integer_argument(1)? as i32),
        2 => (stack.integer_argument(1)? as i32, stack.integer_argument(2)? as i32),
        _ => return Err(stack.fail("wrong number of arguments")),
    };
    if low > high {
        return Err(stack.bad_argument(stack.top(), "interval is empty"));
    }
    let (low, high) = (f64::from(low), f64::from(high));
    stack.return_number((fraction * (high - low + 1.0)).floor() + low)
}

fn randomseed(stack: &mut Stack<'_>) -> Outcome {
    let seed = stack.integer_argument(1)?;
    stack.state().random = Rand48::with_seed(seed as u32);
    Ok(Done::Return(0))
}
