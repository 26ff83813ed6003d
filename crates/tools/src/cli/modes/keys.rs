//! `--scan`, `--bigkeys` and `--memkeys`.

use anyhow::{Result, bail};

use super::scan::{STEPS_BETWEEN_PAUSES, Survey, ratio, scan};
use crate::cli::Options;
use crate::cli::format::{Format, emit};
use crate::client::{Client, Profile, error_text, succeeded};

/// Each type, the command that measures it, and its unit.
const TYPES: [(&str, &str, &str); 6] = [
    ("list", "LLEN", "items"),
    ("hash", "HLEN", "fields"),
    ("stream", "XLEN", "entries"),
    ("string", "STRLEN", "bytes"),
    ("set", "SCARD", "members"),
    ("zset", "ZCARD", "members"),
];

pub fn list(options: &Options, profile: &Profile) -> Result<bool> {
    let printer = options.printer();
    scan(&mut Client::connect(profile)?, options, 1, |_, keys| {
        let mut lines = Vec::new();
        for key in keys {
            lines.extend(if printer.format == Format::Standard { printer.quote(key).into() } else { key.to_vec() });
            lines.push(b'\n');
        }
        emit(&lines)?;
        Ok(true)
    })?;
    Ok(true)
}

#[derive(Default)]
struct Tally {
    name: String,
    /// The command that counts its elements, if one is known.
    measure: Option<&'static str>,
    unit: &'static str,
    keys: u64,
    total: u64,
    biggest: Option<(String, u64)>,
}

pub fn biggest(options: &Options, profile: &Profile) -> Result<bool> {
    let (mut client, printer, by_memory) = (Client::connect(profile)?, options.printer(), !options.modes.bigkeys);
    let samples = options.modes.memkeys_samples.map(|samples| samples.to_string());
    let tally = |name: &str, measure, unit| Tally {
        name: name.into(),
        measure,
        unit: if by_memory { "bytes" } else { unit },
        ..Tally::default()
    };
    let mut tallies = Vec::from(TYPES.map(|(name, measure, unit)| tally(name, Some(measure), unit)));
    let (mut survey, mut key_bytes) = (Survey::begin(&mut client, "biggest")?, 0);
    scan(&mut client, options, STEPS_BETWEEN_PAUSES, |client, keys| {
        let types = client.pipeline(&keys.iter().map(|key| vec![b"TYPE", *key]).collect::<Vec<_>>())?;
        let (mut found, mut requests) = (Vec::new(), Vec::new());
        for (key, reply) in keys.iter().zip(types) {
            let name = succeeded(reply)?.as_bytes().unwrap_or_default().escape_ascii().to_string();
            if name == "none" {
                continue;
            }
            let place = tallies.iter().position(|known| known.name == name).unwrap_or(tallies.len());
            tallies.extend((place == tallies.len()).then(|| tally(&name, None, "bytes")));
            requests.push(match (tallies[place].measure.filter(|_| !by_memory), &samples) {
                (Some(measure), _) => vec![measure.as_bytes(), key],
                (None, Some(samples)) => vec![&b"MEMORY"[..], b"USAGE", *key, b"SAMPLES", samples.as_bytes()],
                (None, None) => vec![&b"MEMORY"[..], b"USAGE", *key],
            });
            found.push((key, place));
        }
        for (&(key, place), reply) in found.iter().zip(client.pipeline(&requests)?) {
            // A key that has changed its type meanwhile counts as empty.
            if let Some(error) = error_text(&reply).filter(|error| !error.starts_with("WRONGTYPE")) {
                bail!(error);
            }
            let (tally, size) = (&mut tallies[place], reply.as_integer().unwrap_or(0) as u64);
            (tally.keys, tally.total, key_bytes) = (tally.keys + 1, tally.total + size, key_bytes + key.len() as u64);
            if size > tally.biggest.as_ref().map_or(0, |(_, most)| *most) {
                let key = printer.quote(key);
                survey.report(&format!("Biggest {:6} found so far {key} with {size} {}", tally.name, tally.unit))?;
                tally.biggest = Some((key, size));
            }
        }
        survey.advance(found.len());
        Ok(true)
    })?;
    let mut page = survey.summary();
    page += &format!("Total key length in bytes is {key_bytes} (avg len {:.2})\n\n", ratio(key_bytes, survey.sampled));
    for Tally { name, unit, biggest, .. } in &tallies {
        page.extend(biggest.iter().map(|(key, size)| format!("Biggest {name:>6} found {key} has {size} {unit}\n")));
    }
    page.push('\n');
    for &Tally { ref name, unit, keys, total, .. } in &tallies {
        let (share, mean) = (100.0 * ratio(keys, survey.sampled), ratio(total, keys));
        page += &format!("{keys} {name}s with {total} {unit} ({share:05.2}% of keys, avg size {mean:.2})\n");
    }
    emit(page.as_bytes())?;
    Ok(true)
}
