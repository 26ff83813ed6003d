//! The options by which string commands set an expiry.

use ruddle_engine::args::{TimeForm, invalid_expire_time};
use ruddle_engine::prelude::*;
use ruddle_keyspace::NewDeadline;
use ruddle_types::UnixMs;

#[derive(Clone, Copy, Default)]
pub enum ExpiryOption<'a> {
    #[default]
    Absent,
    Timed(TimeForm, &'a [u8]),
    /// `KEEPTTL` or `PERSIST`: the opposite of what the command does by default.
    Opposite,
}

impl<'a> ExpiryOption<'a> {
    /// Takes `keyword`, which must be a time form or `opposite`. An option may be repeated, but not mixed with another.
    #[inline]
    pub fn parse(&mut self, keyword: &[u8], options: &mut Options<'a>, opposite: &[u8]) -> Result {
        *self = match (*self, TimeForm::of_keyword(keyword)) {
            (Self::Absent, Some(form)) => Self::Timed(form, options.value()?),
            (Self::Timed(earlier, _), Some(form)) if earlier == form => Self::Timed(form, options.value()?),
            (Self::Absent | Self::Opposite, None) if keyword == opposite => Self::Opposite,
            _ => return Err(Error::SYNTAX),
        };
        Ok(())
    }

    #[inline]
    pub fn resolve(self, command: &[u8], now: UnixMs, default: NewDeadline) -> Result<NewDeadline> {
        match self {
            Self::Absent => Ok(default),
            Self::Opposite => Ok(if default == NewDeadline::Keep { NewDeadline::Clear } else { NewDeadline::Keep }),
            Self::Timed(form, amount) => {
                let amount = amount.integer()?;
                let deadline = form.deadline(amount, now).filter(|_| amount > 0);
                deadline.map(NewDeadline::At).ok_or_else(|| invalid_expire_time(command))
            }
        }
    }
}
