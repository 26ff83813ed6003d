//! `--hotkeys`. Under an LFU policy it reads the keys' counters, and under any other it has `HOTKEYS` count for a while.

use std::cmp::Reverse;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ruddle_resp::value::Value;
use ruddle_text::Glob;

use super::scan::{STEPS_BETWEEN_PAUSES, Survey, pattern, ratio, scan};
use crate::cli::Options;
use crate::cli::format::emit;
use crate::client::{Client, Profile, error_text, info_field, succeeded};
use crate::progress;

const HOT_KEYS: usize = 16;

/// The lists that `HOTKEYS GET` may have, each with its total and its unit.
const LISTS: [(&str, &str, &str); 3] = [
    ("by-calls", "total-calls", "calls"),
    ("by-cpu-time-us", "all-commands-all-slots-us", "microseconds"),
    ("by-net-bytes", "total-net-bytes", "bytes"),
];

pub fn hottest(options: &Options, profile: &Profile) -> Result<bool> {
    let mut client = Client::connect(profile)?;
    // A user who may not ask this may still read the counters.
    let is_lfu = client
        .call_for_text(&["INFO", "memory"])
        .ok()
        .is_none_or(|info| info_field(&info, "maxmemory_policy").is_some_and(|policy| policy.ends_with("lfu")));
    match options.modes.hotkeys_seconds {
        None if is_lfu => by_frequency(options, client),
        seconds => by_counting(options, client, seconds.unwrap_or(5)),
    }
}

fn field<'a>(results: &'a Value, name: &str) -> Option<&'a Value> {
    let pairs = results.as_items()?.first()?.as_items()?.as_chunks().0;
    pairs.iter().find(|[known, _]| known.as_str() == Some(name)).map(|[_, value]| value)
}

fn by_counting(options: &Options, mut client: Client, seconds: u32) -> Result<bool> {
    let (printer, pattern, duration) = (options.printer(), pattern(options)?, seconds.to_string());
    // Redis passes over CALLS. The duration ends the counting even if this process is killed.
    let start = vec!["HOTKEYS", "START", "METRICS", "2", "CALLS", "CPU", "COUNT", "64", "DURATION", &duration];
    let mut replies = client.pipeline(&[start, vec!["HOTKEYS", "GET"]])?;
    let mut results = replies.remove(1);
    match error_text(&replies[0]) {
        None => {
            let _spinner = progress::spinner(format!("Counting for {seconds} s"));
            std::thread::sleep(Duration::from_secs(seconds.into()));
            results = client.call(&["HOTKEYS", "GET"])?;
        }
        Some(_) if field(&results, "tracking-active") == Some(&Value::Integer(1)) => {
            eprintln!("Somebody else's HOTKEYS START is running. These are its results so far.");
        }
        Some(error) => bail!("without an LFU policy this needs HOTKEYS, to which the server says: {error}"),
    }
    let number = |name| field(&results, name).and_then(Value::as_integer).map(|number| number as u64);
    let ms = number("collection-duration-ms").context("the results of HOTKEYS have been reset")?;
    let (mut page, pattern) = (String::new(), Glob::new(&pattern));
    for (list, total, unit) in LISTS {
        let Some(list) = field(&results, list).and_then(Value::as_items) else { continue };
        let total = number(total).unwrap_or(0);
        page += &format!("\n# The keys with the most of {total} {unit} in {:.1} s\n", ms as f64 / 1000.0);
        let keys = list.as_chunks().0.iter().filter_map(|[key, count]| Some((key.as_bytes()?, count.as_integer()?)));
        for (key, count) in keys.filter(|(key, _)| pattern.matches(key)).take(HOT_KEYS) {
            page += &format!("{count:>12} {:5.1}%  {}\n", 100.0 * ratio(count as u64, total), printer.quote(key));
        }
    }
    emit(page.as_bytes())?;
    Ok(true)
}

fn by_frequency(options: &Options, mut client: Client) -> Result<bool> {
    let printer = options.printer();
    let (mut survey, mut hottest) = (Survey::begin(&mut client, "hot")?, Vec::<(i64, String)>::new());
    scan(&mut client, options, STEPS_BETWEEN_PAUSES, |client, keys| {
        let requests: Vec<_> = keys.iter().map(|key| vec![b"OBJECT", &b"FREQ"[..], key]).collect();
        for (key, reply) in keys.iter().zip(client.pipeline(&requests)?) {
            let counter = succeeded(reply)?.as_integer().unwrap_or(0);
            if counter > hottest.get(HOT_KEYS - 1).map_or(0, |(least, _)| *least) {
                let key = printer.quote(key);
                survey.report(&format!("Hot key {key} found so far with counter {counter}"))?;
                hottest.push((counter, key));
                hottest.sort_by_key(|(counter, _)| Reverse(*counter));
                hottest.truncate(HOT_KEYS);
            }
        }
        survey.advance(keys.len());
        Ok(true)
    })?;
    let lines = hottest.iter().map(|(counter, key)| format!("hot key found with counter: {counter}\tkeyname: {key}\n"));
    emit((survey.summary() + &lines.collect::<String>()).as_bytes())?;
    Ok(true)
}
