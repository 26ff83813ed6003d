//! A client as `CLIENT LIST` shows it.

use std::sync::atomic::Ordering::Relaxed;

use ruddle_text::report::write_pairs;
use ruddle_types::UnixMs;

use super::{Client, LinkTo, Tracker};
use crate::stats::Value;
use crate::table::{Spec, Table};

fn flags(client: &Client) -> String {
    let [tracks, redirect_is_broken, broadcast] = Tracker::flags(client);
    let flags = [
        ('O', client.activity.is_monitor.load(Relaxed)),
        ('S', client.link_to.get() == Some(&LinkTo::Replica)),
        ('M', client.link_to.get() == Some(&LinkTo::Primary)),
        ('P', client.is_subscriber()),
        ('x', client.activity.queued.load(Relaxed) > 0),
        ('b', client.blocked().is_some()),
        tracks,
        redirect_is_broken,
        broadcast,
        ('r', client.activity.reads_replicas.load(Relaxed)),
        ('U', client.peer.is_unix),
        ('e', client.activity.no_evict.load(Relaxed)),
        ('T', client.activity.no_touch.load(Relaxed)),
    ];
    let letters: String = flags.iter().filter(|(_, set)| *set).map(|(letter, _)| letter).collect();
    if letters.is_empty() { "N".into() } else { letters }
}

/// Each command is followed by its subcommands.
fn row_with_id(table: &Table, id: usize) -> Option<&Spec> {
    let command = table.commands()[..table.commands().partition_point(|command| command.id <= id)].last()?;
    if command.id == id { Some(command) } else { command.subcommands.get(id - command.id - 1) }
}

impl Client {
    /// The fields of Redis in its order, since some clients require each of them. Input and output are each one buffer
    /// here, so the fields for Redis's other buffers are zero.
    pub fn fields(&self, table: &Table, now: UnixMs) -> Vec<(&'static str, Value)> {
        let (peer, activity, labels) = (&self.peer, &self.activity, self.labels.lock().clone());
        let [channels, patterns, shard_channels] = activity.subscriptions.each_ref().map(|count| count.load(Relaxed));
        let last_command = activity.last_command.load(Relaxed).checked_sub(1).and_then(|id| row_with_id(table, id));
        let output = self.output_len() + activity.stream_len.load(Relaxed);
        let text = |bytes: &[u8]| Value::Text(String::from_utf8_lossy(bytes).into_owned());
        let mut fields = Vec::with_capacity(34);
        fields.extend([
            ("id", self.id.into()),
            ("addr", peer.address.as_str().into()),
            ("laddr", peer.local_address.as_str().into()),
            ("fd", peer.descriptor.into()),
            ("name", text(&labels.name)),
            ("age", self.created.elapsed().as_secs().into()),
            ("idle", ((now.0 - activity.last_active_ms.load(Relaxed)).max(0) / 1000).into()),
            ("flags", flags(self).into()),
            ("db", activity.db.load(Relaxed).into()),
            ("sub", channels.into()),
            ("psub", patterns.into()),
            ("ssub", shard_channels.into()),
            ("multi", (activity.queued.load(Relaxed) as i64 - 1).into()),
            ("watch", activity.watched.load(Relaxed).into()),
            ("qbuf", activity.input_len.load(Relaxed).into()),
        ]);
        fields.extend(["qbuf-free", "argv-mem", "multi-mem", "rbs", "rbp", "obl", "oll"].map(|name| (name, 0.into())));
        fields.extend([
            ("omem", output.into()),
            ("tot-mem", self.memory().into()),
            ("events", if output > 0 { "rw" } else { "r" }.into()),
            ("cmd", last_command.map_or("NULL", |spec| spec.name).into()),
            ("user", text(&self.account().name)),
            ("redir", Tracker::redirect_id(self).into()),
            ("resp", if activity.is_resp3.load(Relaxed) { 3 } else { 2 }.into()),
            ("lib-name", text(&labels.library_name)),
            ("lib-ver", text(&labels.library_version)),
            ("io-thread", 0.into()),
            ("tot-net-in", activity.input_total.load(Relaxed).into()),
            ("tot-net-out", activity.output_total.load(Relaxed).into()),
            ("tot-cmds", activity.commands.load(Relaxed).into()),
        ]);
        fields
    }

    /// Appends the [fields](Self::fields) as one line, without its end.
    pub fn describe(&self, table: &Table, now: UnixMs, out: &mut Vec<u8>) {
        out.reserve(512);
        write_pairs(out, &self.fields(table, now), b' ');
    }
}
