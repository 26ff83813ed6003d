//! Choosing what to restore: which source, and how much of it.

use anyhow::{Result, bail};
use ruddle_persist::side::Reason;
use ruddle_types::UnixMs;

use crate::source::{Kind, Source};
use crate::time::show;
use crate::walk::{CommandId, Pattern, Place, show_command, walk};

const MOST_LISTED: usize = 20;

pub struct Point<'a> {
    pub source: &'a Source,
    /// The transactions from this number on are left out.
    pub cut: Option<u64>,
    /// Ends the sentence "Restored from this source, ...".
    pub description: String,
    /// In what way it is not exactly what was asked for.
    pub caveats: Vec<String>,
}

/// How near one source comes to a time.
struct Approach<'a> {
    source: &'a Source,
    /// The time of the data that it gives.
    reach: Option<UnixMs>,
    cut: Option<u64>,
    /// Whether it has writes that may or may not be earlier.
    lacks_times: bool,
    /// The next later time that it could give.
    next_time: Option<UnixMs>,
    damage: Option<anyhow::Error>,
}

fn approach(source: &Source, time: UnixMs) -> Approach<'_> {
    let (mut reach, mut last_kept, mut is_any_untimed) = (source.start, 0, false);
    let (mut last, mut next_time) = (0, None);
    let ending = walk(source, |place, _| {
        match place.stamp {
            _ if next_time.is_some() => {}
            Some(stamp) if stamp.end > time => next_time = Some(stamp.end),
            Some(stamp) => (reach, last_kept, is_any_untimed) = (reach.max(Some(stamp.end)), place.number, false),
            None => is_any_untimed = true,
        }
        last = place.number;
    });
    if is_any_untimed && next_time.is_none() && source.modified <= time {
        (reach, last_kept, is_any_untimed) = (Some(source.modified), last, false);
    }
    let cut = (last_kept < last || ending.is_err()).then_some(last_kept + 1);
    // Whoever asks for the very time at which the damage begins gets what is before it.
    let damage = ending.err().filter(|_| next_time.is_none() && reach != Some(time));
    Approach { source, reach, cut, next_time, lacks_times: is_any_untimed, damage }
}

impl Approach<'_> {
    /// Whether it has a later write, and so all up to the time.
    fn is_exact(&self) -> bool {
        self.next_time.is_some() && !self.lacks_times
    }
}

/// A `slots` file has only some keys, and an `unloaded` one was never this server's data.
pub fn tells_past(source: &Source) -> bool {
    !matches!(source.reason, Some(Reason::Slots | Reason::Unloaded))
}

/// The data as it was at `time`, or else the latest from before that. Without a time, the latest of all.
pub fn at_time(sources: &[Source], wanted: Option<UnixMs>) -> Result<Point<'_>> {
    if let ([source], None) = (sources, wanted) {
        let description =
            source.start.filter(|_| source.kind == Kind::Snapshot).map(|it| format!("taken at {}", show(it)));
        return Ok(Point {
            source,
            cut: None,
            description: description.unwrap_or("to its end".into()),
            caveats: vec![],
        });
    }
    let (time, usable) = (wanted.unwrap_or(UnixMs(i64::MAX)), || sources.iter().filter(|it| tells_past(it)));
    let mut approaches = Vec::from_iter(usable().filter(|it| it.start <= Some(time)).map(|it| approach(it, time)));
    let earliest = usable().filter_map(|it| it.start).chain(approaches.iter().filter_map(|it| it.next_time)).min();
    approaches.retain(|it| it.reach.is_some());
    approaches.sort_by_key(|it| (it.is_exact(), it.reach, it.source.kind != Kind::Snapshot));
    let Some(best) = approaches.pop() else {
        match earliest {
            Some(earliest) => bail!("nothing goes back to {}. The earliest time is {}", show(time), show(earliest)),
            None => bail!("the log does not say when its writes were made. Use --before"),
        }
    };
    let (Approach { source, cut, .. }, reach) = (&best, show(best.reach.unwrap_or(time)));
    if let Some(damage) = &best.damage {
        bail!("{damage:#}. What comes before the damage can be restored with --to {reach}");
    }
    let mut caveats = Vec::new();
    if !best.is_exact() {
        let damaged = approaches.iter().filter_map(|it| it.damage.as_ref());
        caveats.extend(damaged.map(|damage| format!("A log that may have come nearer is damaged: {damage:#}")));
    }
    if best.lacks_times {
        caveats.push("Its later writes have no times, and are left out. --before goes back to one of them".into());
    } else if !best.is_exact() && wanted.is_some() {
        caveats.push(format!("No file has any write from between then and {}", show(time)));
    } else if let Some(other) = approaches.last().filter(|_| wanted.is_none()) {
        caveats.push(format!("{:?} is no later, and was not used", other.source.path));
    }
    let description = format!("as of {}", if best.is_exact() { show(time) } else { reach });
    Ok(Point { source, cut: *cut, description, caveats })
}

/// A command that was looked for.
pub struct Match<'a> {
    pub source: &'a Source,
    pub id: CommandId,
    pub time: Option<UnixMs>,
    /// None if only a snapshot from before it is left.
    place: Option<Place>,
    command: String,
}

impl<'a> Match<'a> {
    pub fn in_log(source: &'a Source, place: Place, args: &[&[u8]]) -> Self {
        let (id, time) = (CommandId::of(source, place, args), place.stamp.map(|stamp| stamp.start));
        Self { source, id, time, place: Some(place), command: show_command(args) }
    }

    /// The flush for which a snapshot was taken or kept, if it fits.
    pub fn after_snapshot(source: &'a Source, fits: impl Fn(&[&[u8]]) -> bool) -> Option<Self> {
        let command = match &source.flush {
            _ if source.kind != Kind::Snapshot => None,
            Some(name) => fits(&[name]).then(|| show_command(&[name])),
            None if source.reason == Some(Reason::Flush) => {
                (fits(&[b"FLUSHALL"]) || fits(&[b"FLUSHDB"])).then(|| "FLUSHALL or FLUSHDB, at some later time".into())
            }
            None => None,
        }?;
        Some(Self {
            source,
            id: CommandId::of(source, Place::default(), &[]),
            time: source.start,
            place: None,
            command,
        })
    }

    pub fn is_in_log(&self) -> bool {
        self.place.is_some()
    }

    pub const HEADING: &'static str = "id                   time                      db  command";

    pub fn line(&self) -> String {
        let db = self.place.map_or("-".into(), |place| place.db.to_string());
        format!("{:19}  {:24}  {db:>2}  {}", self.id, self.time.map_or("unknown".into(), show), self.command)
    }

    fn point(self) -> Point<'a> {
        let Self { source, time, place, command, .. } = self;
        let (time, mut caveats) = (time.map(show), Vec::new());
        let description = if place.is_none() && source.flush.is_none() {
            caveats.push("That is the last save before the flush. Any writes between the two are in no file".into());
            format!("as of {}", time.unwrap_or_default())
        } else {
            format!("as it was just before {command}{}", time.map(|time| format!(" at {time}")).unwrap_or_default())
        };
        Point { source, cut: place.map(|place| place.number), description, caveats }
    }
}

/// Puts matches in order. A snapshot that was only kept for a flush is left out if a log has flushes.
pub fn tidy(matches: &mut Vec<Match>) {
    matches.sort_by_key(|it| (it.time, it.id.number, it.id.to_string()));
    // A log may be there twice, as a side file and in its place.
    matches.dedup_by_key(|it| it.id);
    let logs = Vec::from_iter(matches.iter().filter(|it| it.is_in_log()).map(|it| (it.source.start, it.time)));
    let is_covered = |it: &Match| logs.iter().any(|&(_, flush)| it.time <= flush);
    matches.retain(|it| it.is_in_log() || it.source.flush.is_some() || !is_covered(it));
}

/// The data as it was before the transaction that has the one command which `text` names, by its id or by a pattern.
pub fn before_command<'a>(sources: &'a [Source], text: &str) -> Result<Point<'a>> {
    let (id, pattern) = (CommandId::parse(text), Pattern::parse(text)?);
    let (mut matches, mut damages) = (Vec::<Match>::new(), Vec::new());
    for source in sources {
        let flush = Match::after_snapshot(source, |args| id.is_some() || pattern.matches(args));
        matches.extend(flush.filter(|it| id.is_none_or(|id| id == it.id)));
        let (mut last, room) = (None, matches.len() + MOST_LISTED);
        let ending = walk(source, |place, args| {
            let fits = match id {
                Some(id) => id.number == place.number && id == CommandId::of(source, place, args),
                None => pattern.matches(args),
            };
            if fits && last.replace(place.number) != Some(place.number) && matches.len() < room {
                matches.push(Match::in_log(source, place, args));
            }
        });
        damages.extend(ending.err().map(|damage| format!("A log cannot be read to its end: {damage:#}")));
    }
    tidy(&mut matches);
    match matches.len() {
        0 => {
            damages.insert(0, format!("no command fits {text:?}. `ruddle history` helps to find it"));
            if sources.iter().all(|it| it.kind == Kind::Snapshot)
                && let Some(last) = sources.iter().filter(|it| tells_past(it)).max_by_key(|it| it.start)
            {
                damages.push(format!(
                    "There is no log, so most commands leave no trace. The last save is {:?}, from {}. If that is \
                     before the command, restore that file, and copy it first if the server runs",
                    last.path,
                    show(last.start.unwrap_or(last.modified))
                ));
            }
            bail!(damages.join("\n"))
        }
        1 => {
            let mut point = matches.remove(0).point();
            point.caveats.extend(damages);
            Ok(point)
        }
        _ => {
            let lines = Vec::from_iter(matches.iter().take(MOST_LISTED).map(Match::line)).join("\n");
            bail!(
                "several commands fit {text:?}. Give --before the id of one. These are the first:\n{}\n{lines}",
                Match::HEADING
            )
        }
    }
}
