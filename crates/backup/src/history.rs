//! `ruddle history`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use indicatif::{HumanBytes, HumanCount};
use ruddle_tools::say;
use ruddle_types::UnixMs;

use crate::home::Home;
use crate::point::{Match, tells_past, tidy};
use crate::source::{Depth, Kind, Source, Sources};
use crate::time::{self, show};
use crate::walk::{Pattern, walk};

/// Show how far back the files of a server go, and find commands in its logs. The server may be running
#[derive(clap::Parser)]
pub struct Options {
    /// Look only at this file or folder
    source: Option<PathBuf>,
    /// A command's name, and any of its arguments, with wildcards: 'DEL user:*' [default: FLUSH*, or * within times]
    #[arg(long, value_name = "PATTERN")]
    find: Option<String>,
    /// List no command from before this time
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    since: Option<UnixMs>,
    /// List no command from after this time
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    until: Option<UnixMs>,
    /// List at most this many commands
    #[arg(long, value_name = "NUMBER", default_value_t = 50)]
    limit: usize,
    #[command(flatten)]
    home: Home,
}

/// What a source holds.
#[derive(Default)]
struct Span {
    first: Option<UnixMs>,
    last: Option<UnixMs>,
    writes: u64,
    untimed: u64,
}

pub fn run(Options { source, find, since, until, limit, home }: &Options) -> Result<()> {
    if source.is_none() {
        home.require()?;
    }
    let settings = home.settings()?;
    let path = source.as_ref().unwrap_or(&settings.dir);
    let Sources { all, mut faults } = Sources::at(path, &settings, Depth::Past)?;
    let has_bounds = since.is_some() || until.is_some();
    let text = find.as_deref().unwrap_or(if has_bounds { "*" } else { "FLUSH*" });
    let pattern = Pattern::parse(text)?;
    let is_within = |start: UnixMs, end: UnixMs| since.is_none_or(|it| end > it) && until.is_none_or(|it| start <= it);

    let (mut matches, mut spans, mut has_more) = (Vec::new(), Vec::new(), false);
    for source in &all {
        let flush = Match::after_snapshot(source, |args| pattern.matches(args));
        matches.extend(flush.filter(|it| it.time.is_none_or(|time| is_within(time, UnixMs(time.0 + 1)))));
        let (mut span, room) = (Span::default(), matches.len().saturating_add(*limit));
        let ending = walk(source, |place, args| {
            (span.writes, span.untimed) = (span.writes + 1, span.untimed + u64::from(place.stamp.is_none()));
            let end = place.stamp.map(|stamp| stamp.end);
            (span.first, span.last) = (span.first.or(end), span.last.max(end));
            if place.stamp.map_or(!has_bounds, |it| is_within(it.start, it.end)) && pattern.matches(args) {
                has_more |= matches.len() == room;
                matches.extend((matches.len() < room).then(|| Match::in_log(source, place, args)));
            }
        });
        faults.extend(ending.err());
        spans.push(span);
    }

    print_sources(path, &all, &spans);
    faults.iter().for_each(|fault| say!("Damaged: {fault:#}"));
    tidy(&mut matches);
    if matches.is_empty() {
        say!("\nNo command fits {text:?}.");
        return Ok(());
    }
    say!("\n{}", Match::HEADING);
    matches.iter().take(*limit).for_each(|it| say!("{}", it.line()));
    if has_more || matches.len() > *limit {
        say!("More commands fit. Narrow them down with --find, --since and --until, or raise --limit.");
    }
    say!("`ruddle restore --before ID` goes back to just before one.");
    Ok(())
}

fn print_sources(folder: &Path, sources: &[Source], spans: &[Span]) {
    say!("{:24}  {:24}  {:>11}  {:>11}  file", "from", "to", "writes", "size");
    for (source, span) in sources.iter().zip(spans) {
        let from = source.start.or(span.first).map_or("unknown".into(), show);
        let (to, writes) = match source.kind {
            Kind::Snapshot => ("-".into(), "-".into()),
            _ if span.writes == 0 => ("-".into(), "0".into()),
            _ => (span.last.map_or("unknown".into(), show), HumanCount(span.writes).to_string()),
        };
        let name = source.path.strip_prefix(folder).ok().filter(|it| *it != Path::new("")).unwrap_or(&source.path);
        let (size, name) = (HumanBytes(source.len).to_string(), name.to_string_lossy());
        say!("{from:24}  {to:24}  {writes:>11}  {size:>11}  {}", name.escape_debug());
    }
    let usable = || sources.iter().zip(spans).filter(|(source, _)| tells_past(source));
    let earliest = usable().filter_map(|(source, span)| source.start.or(span.first)).min();
    if let Some(earliest) = earliest {
        say!("The earliest time to go back to is {}.", show(earliest));
    }
    if usable().all(|(source, _)| source.kind == Kind::Snapshot) {
        say!("There is no log, so only these instants can be restored. With `appendonly yes` any time can.");
    }
    for (source, span) in usable().filter(|(_, span)| span.untimed > 0) {
        say!(
            "{:?} has no times for {}. --before works there, and --to does not.",
            source.path,
            crate::count(span.untimed, "write")
        );
    }
}
