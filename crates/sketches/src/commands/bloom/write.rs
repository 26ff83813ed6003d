//! Creating filters and adding to them.
//!
//! The log gets a `BF.RESERVE` with every property spelled out, and only the items that went in. A replica or a restart
//! with other settings then still arrives at the same filter.

use ruddle_config::Settings;
use ruddle_engine::prelude::*;
use smallvec::{SmallVec, smallvec};

use super::{NOT_FOUND, error_text, event, most_bytes};
use crate::Bloom;
use crate::bloom::{Filter, LARGEST_EXPANSION, Plan};

const LARGEST_CAPACITY: i64 = 1 << 30;

/// The properties that a request names.
#[derive(Default)]
struct FilterOptions {
    error_rate: Option<f64>,
    capacity: Option<u64>,
    expansion: Option<u32>,
    is_nonscaling: bool,
}

impl FilterOptions {
    fn set_error_rate(&mut self, argument: &[u8]) -> Result {
        let rate = argument.double().map_err(|_| Error::new("ERR bad error rate"))?;
        if !(0.0 < rate && rate < 1.0) {
            return Err(Error::new("ERR error rate must be in the range (0.000000, 1.000000)"));
        }
        self.error_rate = Some(rate);
        Ok(())
    }

    fn set_capacity(&mut self, argument: &[u8]) -> Result {
        let capacity = argument.integer_or(Error::new("ERR bad capacity"))?;
        if !(1..=LARGEST_CAPACITY).contains(&capacity) {
            return Err(Error::text(format!("ERR capacity must be in the range [1, {LARGEST_CAPACITY}]")));
        }
        self.capacity = Some(capacity as u64);
        Ok(())
    }

    fn set_growth(&mut self, keyword: &[u8], options: &mut Options) -> Result {
        match keyword {
            b"NONSCALING" => self.is_nonscaling = true,
            b"EXPANSION" => {
                let factor = options.value()?.integer_or(Error::new("ERR bad expansion"))?;
                if !(0..=LARGEST_EXPANSION.into()).contains(&factor) {
                    return Err(Error::text(format!("ERR expansion must be in the range [0, {LARGEST_EXPANSION}]")));
                }
                self.expansion = Some(factor as u32);
            }
            _ => return Err(Error::SYNTAX),
        }
        Ok(())
    }

    fn plan(&self, settings: &Settings) -> Plan {
        Plan {
            error_rate: self.error_rate.unwrap_or(settings.bf_error_rate),
            capacity: self.capacity.unwrap_or(settings.bf_initial_size),
            expansion: if self.is_nonscaling { 0 } else { self.expansion.unwrap_or(settings.bf_expansion_factor) },
        }
    }
}

fn create(cx: &mut Context, key: &[u8], requested: &FilterOptions) -> Result {
    let plan = requested.plan(cx.settings);
    let filter = Filter::new(plan, most_bytes(cx)).map_err(|full| Error::new(error_text(full)))?;
    cx.db.put(Bloom::with_value(key, filter), event("bf.reserve"));
    let growth = if plan.expansion == 0 { "NONSCALING".into() } else { format!("EXPANSION {}", plan.expansion) };
    let properties = format!("{:?} {} {growth}", plan.error_rate, plan.capacity);
    cx.db.log_as(&[b"BF.RESERVE", key].into_iter().chain(properties.split(' ').map(str::as_bytes)).collect::<Vec<_>>());
    Ok(())
}

pub fn reserve(cx: &mut Context, args: Args) -> Result {
    let (mut requested, mut options) = (FilterOptions::default(), Options(&args[4..]));
    requested.set_error_rate(args[2])?;
    requested.set_capacity(args[3])?;
    while let Some(keyword) = options.keyword() {
        requested.set_growth(&keyword, &mut options)?;
    }
    if requested.is_nonscaling && requested.expansion.is_some_and(|factor| factor > 0) {
        return Err(Error::new("ERR Nonscaling filters cannot expand"));
    }
    if cx.db.find::<Bloom>(args[1])?.is_some() {
        return Err(Error::new("ERR item exists"));
    }
    create(cx, args[1], &requested)?;
    cx.reply.ok();
    Ok(())
}

/// Writes one reply for each item. A missing filter is created with the `requested` properties, if there are any.
fn add_items(cx: &mut Context, key: &[u8], items: Args, requested: Option<&FilterOptions>) -> Result {
    if cx.db.find::<Bloom>(key)?.is_none() {
        create(cx, key, requested.ok_or(NOT_FOUND)?)?;
    }
    let most_bytes = most_bytes(cx);
    let mut filter = cx.db.edit::<Bloom>(key)?.ok_or(NOT_FOUND)?;
    let mut logged: SmallVec<[&[u8]; 8]> = smallvec![&b"BF.MADD"[..], key];
    let mut errors = Vec::new();
    for &item in items {
        match filter.add(item, most_bytes) {
            Ok(is_new) => {
                cx.reply.boolean(is_new);
                if is_new {
                    logged.push(item);
                }
            }
            Err(full) => {
                cx.reply.error(error_text(full));
                errors.push(error_text(full));
            }
        }
    }
    filter.record(event("bf.add"), logged.len() - 2);
    drop(filter);
    for error in errors {
        cx.count_error(error.as_bytes());
    }
    if logged.len() > 2 {
        cx.db.log_as(&logged);
    }
    Ok(())
}

pub fn add(cx: &mut Context, args: Args) -> Result {
    add_items(cx, args[1], &args[2..], Some(&FilterOptions::default()))
}

pub fn madd(cx: &mut Context, args: Args) -> Result {
    cx.reply.array(args.len() - 2);
    add(cx, args)
}

pub fn insert(cx: &mut Context, args: Args) -> Result {
    let (mut requested, mut may_create, mut options) = (FilterOptions::default(), true, Options(&args[2..]));
    while let Some(keyword) = options.keyword() {
        match &*keyword {
            b"ITEMS" => break,
            b"CAPACITY" => requested.set_capacity(options.value()?)?,
            b"ERROR" => requested.set_error_rate(options.value()?)?,
            b"NOCREATE" => may_create = false,
            keyword => requested.set_growth(keyword, &mut options)?,
        }
    }
    let Options(items @ [_, ..]) = options else { return Err(Error::wrong_arity("bf.insert")) };
    if !may_create && (requested.capacity.is_some() || requested.error_rate.is_some()) {
        return Err(Error::new("ERR NOCREATE cannot be used together with CAPACITY or ERROR"));
    }
    cx.reply.array(items.len());
    add_items(cx, args[1], items, may_create.then_some(&requested))
}
