//! The commands, with the replies and the error texts of Redis 8. Many of those have no code such as `ERR`.

mod bloom;
mod count_min;
mod cuckoo;
mod t_digest;
mod top_k;

use std::sync::Arc;

use ruddle_engine::prelude::*;
use ruddle_engine::table::Group;
use ruddle_engine::{Allowance, Family, Handler};
use ruddle_resp::Reply;
use ruddle_resp::peers::Module;
use ruddle_text::DoubleText;

use crate::blocks::BLOCK_BYTES;
use crate::{NoRoom, Room};

const PEERS: Peers = Peers::redis(8, 0).with(Module::Bloom);

const NOT_FOUND: Error = Error::new("ERR not found");
const EXISTS: Error = Error::new("ERR item exists");
const UNKNOWN_ARGUMENT: Error = Error::of(ErrorKind::NotUnderstood, "Unknown argument received");

const TOO_LARGE: &str = "ERR filter would exceed maximum allowed size (proto-max-bulk-len)";
const OUT_OF_MEMORY: &str = "OOM command not allowed when it would take used memory past its limit.";

const LARGEST_CAPACITY: i64 = 1 << 30;

/// The most bytes in a reply of `BF.SCANDUMP` or `CF.SCANDUMP`.
const CHUNK_BYTES: usize = 16 << 20;

pub fn family() -> Family {
    vec![
        (Group::with_own_category("bf", "bloom"), bloom::rows()),
        (Group::with_own_category("cf", "cuckoo"), cuckoo::rows()),
        (Group::with_own_category("cms", "cms"), count_min::rows()),
        (Group::with_own_category("topk", "topk"), top_k::rows()),
        (Group::with_own_category("tdigest", "tdigest"), t_digest::rows()),
    ]
}

fn reads(name: &'static str, arity: isize, speed: Flags, handler: Handler) -> Row {
    Row::new(name, arity, READONLY | speed, handler).key(1, RO | ACCESS)
}

fn writes(name: &'static str, arity: isize, access: KeyFlags, handler: Handler) -> Row {
    Row::new(name, arity, WRITE | DENYOOM, handler).key(1, RW | access).peers(PEERS)
}

/// A chunk is a copy already, so the reply takes it as it is.
fn write_chunk(reply: &mut Reply, chunk: Vec<u8>) {
    struct Lent(Arc<Vec<u8>>);

    impl AsRef<[u8]> for Lent {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }

    if chunk.len() > BLOCK_BYTES && reply.may_borrow(chunk.len()) {
        let chunk = Arc::new(chunk);
        reply.borrow_bulk(&chunk, || Lent(chunk.clone()));
    } else {
        reply.bulk(chunk);
    }
}

const SLOW: Flags = Flags::empty();

/// A sketch may be as large as a string, if the memory is there.
#[derive(Clone, Copy)]
struct Limits<'a> {
    most_bytes: usize,
    memory: Allowance<'a>,
}

impl<'a> Limits<'a> {
    #[inline]
    fn of(cx: &Context<'a, '_>) -> Self {
        Self { most_bytes: cx.longest_string(), memory: cx.allowance() }
    }
}

impl Room for Limits<'_> {
    fn admits(self, held: usize, more: usize) -> std::result::Result<(), NoRoom> {
        self.most_bytes.admits(held, more)?;
        self.memory.covers(more).then_some(()).ok_or(NoRoom::OutOfMemory)
    }
}

fn no_room(reason: NoRoom, too_large: &'static str) -> Error {
    match reason {
        NoRoom::TooLarge => Error::of(ErrorKind::NotUnderstood, too_large),
        NoRoom::OutOfMemory => Error::of(ErrorKind::OutOfMemory, OUT_OF_MEMORY),
    }
}

/// Answers with an error for one item. The command does not fail, since Redis sends it to its replicas all the same.
fn refuse_item(cx: &mut Context, text: &str) {
    cx.reply.error(text);
    cx.count_error(text.as_bytes());
}

/// Logs the request that consists of `head` and `items`.
fn log_items(cx: &mut Context, head: Args, items: Args) {
    let request = if cx.db.is_logging() { [head, items].concat() } else { Vec::new() };
    cx.db.log_as(&request);
}

/// What follows the first `keyword` among the options. Redis passes over words that it does not look for.
fn after<'a>(options: Args<'a>, keyword: &str) -> Option<Args<'a>> {
    options.iter().position(|word| word.is(keyword)).map(|index| &options[index + 1..])
}

fn write_double(reply: &mut Reply, number: f64) {
    reply.double(DoubleText::new(number).as_bytes());
}

fn write_figures(reply: &mut Reply, figures: &[(&str, u64)]) {
    reply.map(figures.len());
    for &(label, figure) in figures {
        reply.simple(label);
        reply.integer(figure.try_into().unwrap_or(i64::MAX));
    }
}
