//! Aggregations that rest between two reads.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use ruddle_aggregate::Words;
use ruddle_engine::Service;
use ruddle_engine::acl::Account;
use ruddle_engine::acl::rules::User;
use ruddle_engine::server_prelude::*;
use ruddle_engine::stats::{Report, Section};
use ruddle_search::{Index, find_index};

use crate::request::{Paging, Read, unknown_argument};
use crate::results::Results;

pub struct Cursor {
    results: Results,
    paging: Paging,
    owner: Arc<Account>,
    /// What the cursor holds was found under these rules.
    rules: Arc<User>,
    last_used: Instant,
}

impl Cursor {
    pub fn new(cx: &ServerContext, results: Results, paging: Paging) -> Self {
        let owner = Arc::clone(&cx.session.account);
        Self { results, paging, rules: Arc::clone(&owner.user()), owner, last_used: Instant::now() }
    }

    fn index(&self) -> &Arc<Index> {
        self.results.query.index()
    }

    fn has_ended(&self, now: Instant) -> bool {
        now.saturating_duration_since(self.last_used) > self.paging.most_idle
            || self.index().is_dropped()
            || !Arc::ptr_eq(&self.rules, &self.owner.user())
    }
}

/// A cursor is out of the table while it is being read.
#[derive(Default)]
pub struct Cursors(Mutex<HashMap<u64, Cursor>>);

impl Cursors {
    /// Keeps a cursor under its id, or under a new one.
    pub(crate) fn keep(&self, cx: &ServerContext, mut cursor: Cursor, id: Option<u64>) -> Result<u64> {
        if id.is_none() {
            self.sweep();
        }
        let mut open = self.0.lock();
        let siblings = open.values().filter(|other| Arc::ptr_eq(other.index(), cursor.index()));
        if id.is_none() && siblings.count() >= cx.settings.search_index_cursor_limit {
            let limit = cx.settings.search_index_cursor_limit;
            return Err(Error::text(format!("INDEX_CURSOR_LIMIT of {limit} has been reached for an index")));
        }
        let bytes: usize = open.values().chain([&cursor]).map(|it| it.results.bytes()).sum();
        if id.is_none() && bytes > cx.settings.proto_max_bulk_len {
            return Err(Error::new("The open cursors would take more memory than proto-max-bulk-len"));
        }
        // Clients in JavaScript read integers as doubles.
        let id = id.unwrap_or_else(|| fastrand::u64(1..1 << 53));
        cursor.last_used = Instant::now();
        open.insert(id, cursor);
        Ok(id)
    }

    pub(crate) fn close(&self, id: u64) {
        let _freed_after_the_lock = self.0.lock().remove(&id);
    }

    pub(crate) fn write_page(
        &self,
        cx: &mut ServerContext,
        args: Args,
        mut cursor: Cursor,
        id: Option<u64>,
        start: Instant,
    ) -> Result {
        let reply_start = cx.reply.len();
        cx.reply.array(2);
        let written = cursor.results.write(cx, args, cursor.paging.rows, start);
        let next = written.and_then(|is_last| if is_last { Ok(0) } else { self.keep(cx, cursor, id) });
        let next = next.inspect_err(|_| cx.reply.truncate(reply_start))?;
        cx.reply.integer(next as i64);
        Ok(())
    }

    /// To anybody but its owner, a cursor does not exist.
    fn take(&self, cx: &ServerContext, index: &Arc<Index>, id: u64) -> Option<Cursor> {
        let mut open = self.0.lock();
        open.get(&id).filter(|it| Arc::ptr_eq(&it.owner, &cx.session.account) && Arc::ptr_eq(it.index(), index))?;
        let cursor = open.remove(&id);
        drop(open);
        cursor.filter(|cursor| !cursor.has_ended(Instant::now()))
    }

    fn sweep(&self) -> usize {
        let now = Instant::now();
        let ended = Vec::from_iter(self.0.lock().extract_if(|_, cursor| cursor.has_ended(now)));
        ended.len()
    }
}

impl Service for Cursors {
    fn report(&self, section: Section, report: &mut Report) {
        if section == Section::Search {
            report.field("search_global_total_user", self.0.lock().len());
        }
    }

    fn tick(&self, _: &mut ServerContext) {
        self.sweep();
    }
}

fn parse_id(text: &[u8]) -> Result<u64> {
    ruddle_text::parse_u64(text).ok_or(Error::new("Bad cursor ID"))
}

pub fn read(cx: &mut ServerContext, args: Args) -> Result {
    let (start, id) = (Instant::now(), parse_id(args[3])?);
    let mut words = Words(&args[4..]);
    let rows = if words.accept("count") { words.count_of("COUNT")? } else { 0 };
    if let Some(word) = words.peek() {
        return Err(unknown_argument(word));
    }
    let (index, cursors) = (find_index(cx, args[2])?, cx.engine.service::<Cursors>());
    let mut cursor = cursors.take(cx, &index, id).ok_or_else(|| Error::text(format!("Cursor not found, id: {id}")))?;
    if rows > 0 {
        cursor.paging.rows = rows;
    }
    cursors.write_page(cx, args, cursor, Some(id), start)
}

pub fn delete(cx: &mut ServerContext, args: Args) -> Result {
    let (id, index) = (parse_id(args[3])?, find_index(cx, args[2])?);
    cx.engine.service::<Cursors>().take(cx, &index, id).ok_or(Error::new("Cursor does not exist"))?;
    cx.reply.ok();
    Ok(())
}

pub fn collect(cx: &mut ServerContext, args: Args) -> Result {
    find_index(cx, args[2])?;
    cx.reply.count(cx.engine.service::<Cursors>().sweep());
    Ok(())
}
