//! `XGROUP`.

use ruddle_engine::prelude::*;
use ruddle_keyspace::Edit;
use ruddle_types::Stream;
use ruddle_types::stream::Group;

use super::{group_of, id, record_group_change};

const NO_KEY: Error = Error::new(
    "ERR The XGROUP subcommand requires the key to exist. \
     Note that for CREATE you may want to use the MKSTREAM option to create an empty stream automatically.",
);

#[derive(Default)]
struct GroupOptions {
    make_stream: bool,
    entries_read: Option<u64>,
}

impl GroupOptions {
    fn parse(args: Args) -> Result<Self> {
        let (mut options, mut parsed) = (Options(&args[5..]), Self::default());
        while let Some(keyword) = options.keyword() {
            match (&*keyword, options.0) {
                (b"MKSTREAM", _) if args[1].is("CREATE") => parsed.make_stream = true,
                (b"ENTRIESREAD", [_, ..]) => match options.value()?.integer()? {
                    ..-1 => return Err(Error::new("ERR value for ENTRIESREAD must be positive or -1")),
                    count => parsed.entries_read = u64::try_from(count).ok(),
                },
                _ => return Err(Error::bad_subcommand(args)),
            }
        }
        Ok(parsed)
    }

    fn entries_read(&self, stream: &Stream) -> Option<u64> {
        self.entries_read.map(|read| read.min(stream.entries().history().added))
    }

    /// Valkey would not cap `ENTRIESREAD`, so the capped count is logged.
    fn log(&self, cx: &mut Context, args: Args, entries_read: Option<u64>) {
        let mut digits = itoa::Buffer::new();
        let mut command = args[..5].to_vec();
        if self.make_stream {
            command.push(b"MKSTREAM");
        }
        if let Some(count) = entries_read {
            command.extend([b"ENTRIESREAD", digits.format(count).as_bytes()]);
        }
        cx.db.log_as(&command);
    }
}

pub fn create(cx: &mut Context, args: Args) -> Result {
    let parsed = GroupOptions::parse(args)?;
    let mut stream = cx.db.edit_or_create::<Stream>(args[2])?;
    if stream.is_new() && !parsed.make_stream {
        return Err(NO_KEY);
    }
    if args.len() > 8 {
        return Err(Error::bad_subcommand(args));
    }
    let id = if args[4] == b"$" { stream.entries().history().last_id } else { id::one(args[4])? };
    if stream.group(args[3]).is_some() {
        return Err(Error::new("BUSYGROUP Consumer Group name already exists"));
    }
    let entries_read = parsed.entries_read(&stream);
    stream.insert_group(args[3], Group::new(id, entries_read));
    if stream.is_new() {
        stream.record(Event::stream("xgroup-create"), 1);
    } else {
        record_group_change(&mut stream, "xgroup-create", true);
    }
    drop(stream);
    parsed.log(cx, args, entries_read);
    cx.reply.ok();
    Ok(())
}

/// The stream of a subcommand whose group must exist.
fn with_group<'t, 'k>(db: &'t mut ruddle_keyspace::Txn<'k>, args: Args) -> Result<Edit<'t, 'k, Stream>> {
    let stream = db.edit::<Stream>(args[2])?.ok_or(NO_KEY)?;
    group_of(&stream, args[3])?;
    Ok(stream)
}

pub fn setid(cx: &mut Context, args: Args) -> Result {
    let parsed = GroupOptions::parse(args)?;
    let mut stream = with_group(cx.db, args)?;
    if args.len() > 7 {
        return Err(Error::bad_subcommand(args));
    }
    let id = if args[4] == b"$" { stream.entries().history().last_id } else { id::or_extreme(args[4], 0)? };
    let entries_read = parsed.entries_read(&stream);
    if let Some((group, _)) = stream.group_mut(args[3]) {
        (group.last_delivered, group.entries_read) = (id, entries_read);
    }
    record_group_change(&mut stream, "xgroup-setid", true);
    drop(stream);
    parsed.log(cx, args, entries_read);
    cx.db.wake_consumers(args[2], args[3]);
    cx.reply.ok();
    Ok(())
}

pub fn destroy(cx: &mut Context, args: Args) -> Result {
    let mut stream = cx.db.edit::<Stream>(args[2])?.ok_or(NO_KEY)?;
    let removed = stream.remove_group(args[3]);
    record_group_change(&mut stream, "xgroup-destroy", removed);
    drop(stream);
    cx.db.wake_consumers(args[2], args[3]);
    cx.reply.flag(removed);
    Ok(())
}

pub fn createconsumer(cx: &mut Context, args: Args) -> Result {
    let now = cx.db.now();
    let mut stream = with_group(cx.db, args)?;
    let (group, _) = stream.group_mut(args[3]).expect("the group was found");
    let created = group.consumer(args[4]).is_none();
    if created {
        group.see_consumer(args[4], now);
    }
    record_group_change(&mut stream, "xgroup-createconsumer", created);
    cx.reply.flag(created);
    Ok(())
}

pub fn delconsumer(cx: &mut Context, args: Args) -> Result {
    let mut stream = with_group(cx.db, args)?;
    let (group, _) = stream.group_mut(args[3]).expect("the group was found");
    let pending = group.remove_consumer(args[4]);
    record_group_change(&mut stream, "xgroup-delconsumer", pending.is_some());
    cx.reply.count(pending.unwrap_or(0));
    Ok(())
}
