//! Changing the inside of a list.

use ruddle_engine::args::index_range;
use ruddle_engine::prelude::*;
use ruddle_types::List;
use ruddle_types::list::End;

use super::parse_directed;
use super::read::parse_index;

pub fn lset(cx: &mut Context, args: Args) -> Result {
    let mut list = cx.db.edit::<List>(args[1])?.ok_or(Error::NO_SUCH_KEY)?;
    let index = parse_index(args[2], list.len())?.ok_or(Error::new("ERR index out of range"))?;
    list.set(index, args[3], cx.settings.list_limit());
    list.record(Event::list("lset"), 1);
    cx.reply.ok();
    Ok(())
}

pub fn linsert(cx: &mut Context, args: Args) -> Result {
    let offset = match args[2] {
        side if side.is("BEFORE") => 0,
        side if side.is("AFTER") => 1,
        _ => return Err(Error::SYNTAX),
    };
    let Some(mut list) = cx.db.edit::<List>(args[1])? else {
        cx.reply.integer(0);
        return Ok(());
    };
    match list.iter().position(|element| *element == *args[3]) {
        Some(pivot) => {
            list.insert(pivot + offset, args[4], cx.settings.list_limit());
            list.record(Event::list("linsert"), 1);
            cx.reply.count(list.len());
        }
        None => cx.reply.integer(-1),
    }
    Ok(())
}

pub fn lrem(cx: &mut Context, args: Args) -> Result {
    let (from, count) = parse_directed(args[2])?;
    let mut removed = 0;
    if let Some(mut list) = cx.db.edit::<List>(args[1])? {
        removed =
            list.remove_equal(args[3], from, if count == 0 { usize::MAX } else { count }, cx.settings.list_limit());
        list.record(Event::list("lrem"), removed);
    }
    cx.reply.count(removed);
    Ok(())
}

pub fn ltrim(cx: &mut Context, args: Args) -> Result {
    let (start, stop) = (args[2].integer()?, args[3].integer()?);
    if let Some(mut list) = cx.db.edit::<List>(args[1])? {
        let (len, event) = (list.len(), Event::list("ltrim"));
        let kept = index_range(start, stop, len);
        if kept.len() == len {
            list.announce(event);
        } else {
            list.trim(End::Right, len - kept.end, cx.settings.list_limit());
            list.trim(End::Left, kept.start, cx.settings.list_limit());
            list.record(event, len - kept.len());
        }
    }
    cx.reply.ok();
    Ok(())
}
