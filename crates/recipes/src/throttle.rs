//! `CL.THROTTLE`: the generic cell rate algorithm, with the replies of the redis-cell module.
//!
//! Each action costs `period / count` of time. The key holds the moment, in Unix nanoseconds, at which all past actions
//! will be paid for, and expires then. An action is allowed if that leaves a debt of at most `max_burst + 1` actions.
//! A negative quantity pays debt back, but never more than there is.

use ruddle_commands::store;
use ruddle_engine::prelude::*;
use ruddle_keyspace::NewDeadline;
use ruddle_types::{Str, UnixMs};

const SECOND: i128 = 1_000_000_000;
const MILLISECOND: i128 = 1_000_000;

/// About 146 years, so that the end of any debt fits 64 bits.
const LARGEST_DEBT: i128 = 1 << 62;

/// Times are in nanoseconds.
struct Rate {
    /// How many actions may come at once.
    limit: i128,
    cost: i128,
}

#[derive(Debug, PartialEq, Eq)]
struct Decision {
    is_allowed: bool,
    remaining: i128,
    /// `None` if no wait is needed, or none would help.
    retry_after: Option<i128>,
    debt: i128,
}

impl Rate {
    fn decide(&self, debt: i128, quantity: i128) -> Decision {
        let (price, credit) = (quantity * self.cost, self.limit * self.cost);
        let is_allowed = debt + price <= credit;
        let retry_after = (!is_allowed && price <= credit).then_some(debt + price - credit);
        let debt = if is_allowed { (debt + price).max(0) } else { debt };
        Decision { is_allowed, remaining: (credit - debt).max(0) / self.cost, retry_after, debt }
    }
}

fn rounded_up(nanoseconds: i128, unit: i128) -> i64 {
    ((nanoseconds + unit - 1) / unit) as i64
}

fn number(argument: &[u8], name: &str, least: i64) -> Result<i128> {
    let number = argument.integer()?;
    if number < least {
        return Err(Error::text(format!("ERR {name} must be at least {least}")));
    }
    Ok(number.into())
}

pub fn throttle(cx: &mut Context, args: Args) -> Result {
    if args.len() > 6 {
        return Err(Error::wrong_arity("cl.throttle"));
    }
    let (limit, count) = (number(args[2], "max_burst", 0)? + 1, number(args[3], "count", 1)?);
    let rate = Rate { limit, cost: number(args[4], "period", 1)? * SECOND / count };
    let quantity = args.get(5).map_or(Ok(1), |quantity| quantity.integer().map(i128::from))?;
    if rate.cost == 0 {
        return Err(Error::new("ERR the rate is above one action in a nanosecond"));
    }
    if rate.cost.saturating_mul(rate.limit) > LARGEST_DEBT {
        return Err(Error::new("ERR a full burst would take more than 146 years to recover"));
    }
    let paid_at = cx.db.find::<Str>(args[1])?.map_or(Ok(0), |time| time.bytes().integer())?;
    let now = i128::from(cx.db.keyspace().clock.now_ns());
    let decision = rate.decide((i128::from(paid_at) - now).max(0), quantity);
    if quantity < 0 && decision.debt == 0 {
        if cx.db.delete(args[1]) {
            cx.db.log_as(&[b"DEL", args[1]]);
        }
    } else if decision.is_allowed && quantity != 0 {
        let paid_at = now + decision.debt;
        let deadline = NewDeadline::At(UnixMs(rounded_up(paid_at, MILLISECOND)));
        store(cx, args[1], itoa::Buffer::new().format(paid_at).as_bytes(), deadline);
    }
    cx.reply.array(5);
    cx.reply.flag(!decision.is_allowed);
    cx.reply.integer(rate.limit as i64);
    cx.reply.integer(decision.remaining as i64);
    cx.reply.integer(decision.retry_after.map_or(-1, |wait| rounded_up(wait, SECOND)));
    cx.reply.integer(rounded_up(decision.debt, SECOND));
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Rate;

    proptest! {
        /// The model is a bucket of `limit * cost` drops that gains one with each tick.
        #[test]
        fn it_agrees_with_a_token_bucket(
            limit in 1..6i128,
            cost in 1..20i128,
            actions in prop::collection::vec((0..30i128, -4..8i128), 0..100),
        ) {
            let (rate, mut debt, mut drops) = (Rate { limit, cost }, 0, limit * cost);
            for (pause, quantity) in actions {
                drops = (drops + pause).min(limit * cost);
                let decision = rate.decide((debt - pause).max(0), quantity);
                let lack = quantity * cost - drops;
                prop_assert_eq!(decision.is_allowed, lack <= 0);
                prop_assert_eq!(decision.retry_after, (lack > 0 && quantity <= limit).then_some(lack));
                drops = if decision.is_allowed { (drops - quantity * cost).min(limit * cost) } else { drops };
                prop_assert_eq!(decision.remaining, drops / cost);
                debt = decision.debt;
            }
        }
    }
}
