//! The subcommands of `CLUSTER` about keys.

use ruddle_engine::server_prelude::*;
use ruddle_resp::Slot;

pub fn subcommands() -> Vec<Row> {
    vec![
        Row::server("cluster|keyslot", 3, LOADING | STALE, keyslot).doc("3.0.0", "key", "Returns the slot of a key."),
        Row::server("cluster|countkeysinslot", 3, STALE | ROAMS, count).doc(
            "3.0.0",
            "slot",
            "Counts this node's keys in a slot.",
        ),
        Row::server("cluster|getkeysinslot", 4, STALE | ROAMS, list).tips("nondeterministic_output").doc(
            "3.0.0",
            "slot count",
            "Lists some of this node's keys in a slot.",
        ),
        super::usage::row(),
    ]
}

pub fn slot_argument(word: &[u8]) -> Result<Slot> {
    word.integer().ok().and_then(Slot::new).ok_or(Error::new("ERR Invalid or out of range slot"))
}

fn keyslot(cx: &mut ServerContext, args: Args) -> Result {
    cx.reply.count(Slot::of(args[2]).index());
    Ok(())
}

fn count(cx: &mut ServerContext, args: Args) -> Result {
    let slot = Slot::new(args[2].integer()?).ok_or(Error::new("ERR Invalid slot"))?;
    lock(cx, slot)?;
    cx.reply.count(cx.db.slot_len(slot));
    Ok(())
}

fn list(cx: &mut ServerContext, args: Args) -> Result {
    let (Some(slot), Ok(most)) = (Slot::new(args[2].integer()?), usize::try_from(args[3].integer()?)) else {
        return Err(Error::new("ERR Invalid slot or number of keys"));
    };
    lock(cx, slot)?;
    cx.reply.array(cx.db.slot_len(slot).min(most));
    for entry in cx.db.slot_entries(slot).take(most) {
        cx.reply.bulk(entry.key());
    }
    Ok(())
}

/// The holder of the global lock locks a shard as it looks at it, which leaves the time of its transaction as it is.
fn lock(cx: &mut ServerContext, slot: Slot) -> Result {
    if cx.db.holds_global_lock() { Ok(()) } else { Ok(cx.db.lock(slot.into())?) }
}
