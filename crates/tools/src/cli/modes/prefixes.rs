//! `--prefixes`: keys and their memory by prefix, and the biggest keys.

use anyhow::Result;
use indicatif::HumanBytes;
use ruddle_survey::Survey;

use super::scan::{STEPS_BETWEEN_PAUSES, count_keys, pattern, ratio, scan};
use crate::cli::Options;
use crate::cli::format::{Printer, emit};
use crate::client::{Client, Profile, succeeded};
use crate::progress;

pub fn survey(options: &Options, profile: &Profile) -> Result<bool> {
    let mut client = Client::connect(profile)?;
    let keys_in_all = count_keys(&mut client)?;
    // How many keys match a pattern is not known, so a sample of those would say nothing of the whole.
    let wanted = match options.modes.sample {
        sample if sample > 0 && pattern(options)? == b"*" => sample,
        _ => u64::MAX,
    };
    let (mut survey, bar) = (Survey::default(), progress::bar(keys_in_all.min(wanted), "keys"));
    scan(&mut client, options, STEPS_BETWEEN_PAUSES, |client, keys| {
        let requests =
            keys.iter().flat_map(|&key| [vec![b"TYPE", key], vec![b"PTTL", key], vec![b"MEMORY", b"USAGE", key]]);
        let replies = client.pipeline::<&[u8]>(&Vec::from_iter(requests))?;
        let replies = replies.into_iter().map(succeeded).collect::<Result<Vec<_>>>()?;
        for (key, [kind, ttl, bytes]) in keys.iter().zip(replies.as_chunks().0) {
            // A key that has gone meanwhile has no size.
            if let (Some(kind), Some(bytes)) = (kind.as_bytes(), bytes.as_integer()) {
                survey.add(key, &kind.escape_ascii().to_string(), bytes as u64, ttl.as_integer() != Some(-1));
            }
        }
        bar.set_position(survey.total.keys);
        Ok(survey.total.keys < wanted)
    })?;
    bar.finish_and_clear();
    let keys_in_all = if survey.total.keys < wanted { survey.total.keys } else { keys_in_all.max(survey.total.keys) };
    emit(page(&survey, keys_in_all, &options.printer()).as_bytes())?;
    Ok(true)
}

fn page(survey: &Survey, keys_in_all: u64, printer: &Printer) -> String {
    let seen = survey.total.keys;
    let estimate = |count: u64| (count as f64 * ratio(keys_in_all, seen)).round() as u64;
    let mut page = match seen == keys_in_all {
        true => format!("# All {seen} keys\n"),
        false => format!("# Estimated from {seen} of {keys_in_all} keys. --sample 0 looks at all.\n"),
    };
    page += &format!("{:>12} {:>6} {:>12} {:>7}  prefix\n", "memory", "share", "keys", "no TTL");
    for row in survey.rows() {
        page += &format!(
            "{:>12} {:5.1}% {:>12} {:6.1}%  {}\n",
            HumanBytes(estimate(row.tally.bytes)).to_string(),
            100.0 * ratio(row.tally.bytes, survey.total.bytes),
            estimate(row.tally.keys),
            100.0 * ratio(row.tally.lasting, row.tally.keys),
            if row.prefix.is_empty() { "(others)".into() } else { printer.quote(&row.prefix) },
        );
    }
    page += "\n# The biggest of these keys\n";
    for key in survey.biggest() {
        let (bytes, ttl) = (HumanBytes(key.bytes).to_string(), if key.expires { "" } else { "no TTL" });
        let cut = if key.name.len() < key.name_len { "..." } else { "" };
        page += &format!("{bytes:>12} {:>19} {ttl:>7}  {}{cut}\n", key.kind, printer.quote(&key.name));
    }
    page
}
