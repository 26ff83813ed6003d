//! Parts of strings.

use ruddle_engine::prelude::*;
use ruddle_engine::write_substring;
use ruddle_types::Str;

use super::check_len;

pub fn append(cx: &mut Context, args: Args) -> Result {
    let longest = cx.longest_string();
    let mut string = cx.db.edit_or_create::<Str>(args[1])?;
    let len = string.len();
    check_len(len + args[2].len(), longest)?;
    if string.is_new() {
        string.set(args[2])
    } else {
        string.write_at(len, args[2])
    }
    string.record(Event::string("append"), 1);
    cx.reply.count(len + args[2].len());
    Ok(())
}

pub fn setrange(cx: &mut Context, args: Args) -> Result {
    let offset = usize::try_from(args[2].integer()?).map_err(|_| Error::new("ERR offset is out of range"))?;
    let longest = cx.longest_string();
    let mut string = cx.db.edit_or_create::<Str>(args[1])?;
    if !args[3].is_empty() {
        check_len(offset + args[3].len(), longest)?;
        string.write_at(offset, args[3]);
        string.record(Event::string("setrange"), 1);
    }
    cx.reply.count(string.len());
    Ok(())
}

pub fn getrange(cx: &mut Context, args: Args) -> Result {
    let (start, end) = (args[2].integer()?, args[3].integer()?);
    let string = cx.db.read::<Str>(args[1])?;
    let len = string.map_or(0, Str::len);
    // Unlike a list's range, one that ends before the string still has the first byte, unless it runs backwards.
    let end = if start < 0 && start > end { end } else { end.max(-(len as i64)) };
    let range = ruddle_engine::args::index_range(start, end, len);
    match string {
        Some(string) => write_substring(cx.reply, string, range),
        None => cx.reply.bulk(""),
    }
    Ok(())
}
