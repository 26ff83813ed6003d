//! What `SCAN`, `HSCAN`, `SSCAN` and `ZSCAN` share: their options and the shape of their reply.

use ruddle_engine::prelude::*;
use ruddle_resp::{Deferred, Reply};
use ruddle_text::Glob;
use ruddle_types::{Kind, Value};

pub fn parse_cursor(cursor: &[u8]) -> Result<u64> {
    let number = str::from_utf8(cursor).ok().and_then(|text| text.parse().ok());
    number.ok_or(Error::new("ERR invalid cursor"))
}

pub struct ScanOptions<'a> {
    pattern: Option<Glob>,
    pub pattern_text: &'a [u8],
    pub count: usize,
    pub type_name: Option<&'a [u8]>,
    pub no_values: bool,
}

impl<'a> ScanOptions<'a> {
    /// Parses what follows the cursor, for a scan of a collection of this kind or else of the keyspace.
    pub fn parse(args: Args<'a>, kind: Option<Kind>) -> Result<Self> {
        let mut scan = Self { pattern: None, pattern_text: b"*", count: 10, type_name: None, no_values: false };
        let mut options = Options(args);
        while let Some(keyword) = options.keyword() {
            match &*keyword {
                b"MATCH" => {
                    scan.pattern_text = options.value()?;
                    scan.pattern = Some(Glob::new(scan.pattern_text)).filter(|glob| !glob.matches_everything());
                }
                b"COUNT" => {
                    let count = usize::try_from(options.value()?.integer()?);
                    scan.count = count.ok().filter(|&count| count > 0).ok_or(Error::SYNTAX)?;
                }
                b"TYPE" if kind.is_none() => scan.type_name = Some(options.value()?),
                b"NOVALUES" if kind == Some(Kind::Hash) => scan.no_values = true,
                b"NOVALUES" => return Err(Error::new("ERR NOVALUES option can only be used in HSCAN")),
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(scan)
    }

    #[inline]
    pub fn matches(&self, name: &[u8]) -> bool {
        self.pattern.as_ref().is_none_or(|pattern| pattern.matches(name))
    }
}

/// Puts the next cursor in front of the `len` elements written since `start`.
pub fn finish_scan(reply: &mut Reply, start: Deferred, cursor: u64, len: usize) {
    reply.finish(start, |reply| {
        reply.array(2);
        reply.bulk_integer(cursor);
        reply.array(len);
    });
}

/// Runs `HSCAN`, `SSCAN` or `ZSCAN`. `step` scans the collection at a cursor, and returns the next.
pub fn scan_collection<T: Value>(
    cx: &mut Context,
    args: Args,
    kind: Kind,
    step: impl Fn(&T, u64, &mut Page) -> u64,
) -> Result {
    let mut cursor = parse_cursor(args[2])?;
    let start = cx.reply.defer();
    let Some(collection) = cx.db.read::<T>(args[1])? else {
        finish_scan(cx.reply, start, 0, 0);
        return Ok(());
    };
    let mut page = Page { reply: cx.reply, options: ScanOptions::parse(&args[3..], Some(kind))?, seen: 0, written: 0 };
    loop {
        cursor = step(collection, cursor, &mut page);
        if cursor == 0 || page.seen >= page.options.count {
            break;
        }
    }
    finish_scan(page.reply, start, cursor, page.written);
    Ok(())
}

/// The elements that one call of a scan returns.
pub struct Page<'a> {
    reply: &'a mut Reply,
    options: ScanOptions<'a>,
    seen: usize,
    written: usize,
}

impl Page<'_> {
    /// Counts an element that is not to be shown, so that a call ends however many of those there are.
    pub fn pass_over(&mut self) {
        self.seen += 1;
    }

    /// Adds an element, and its value if it has one, as far as the options want them.
    pub fn offer(&mut self, name: &[u8], value: Option<&[u8]>) {
        self.seen += 1;
        if !self.options.matches(name) {
            return;
        }
        self.reply.bulk(name);
        self.written += 1;
        if let Some(value) = value
            && !self.options.no_values
        {
            self.reply.bulk(value);
            self.written += 1;
        }
    }
}
