//! `CLIENT LIST` and `CLIENT INFO`.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ruddle_engine::args::Keyword;
use ruddle_engine::client::Client;
use ruddle_engine::client::LinkTo;
use ruddle_engine::server_prelude::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Normal,
    Subscriber,
    Replica,
    Primary,
}

impl Kind {
    pub fn parse(word: &[u8]) -> Result<Self> {
        match &*Keyword::new(word) {
            b"NORMAL" => Ok(Self::Normal),
            b"PUBSUB" => Ok(Self::Subscriber),
            b"REPLICA" | b"SLAVE" => Ok(Self::Replica),
            b"MASTER" => Ok(Self::Primary),
            _ => Err(Error::quoting("ERR Unknown client type '", word, "'")),
        }
    }

    pub fn of(client: &Client) -> Self {
        match client.link_to.get() {
            Some(LinkTo::Primary) => Self::Primary,
            Some(LinkTo::Replica) => Self::Replica,
            None if client.is_subscriber() => Self::Subscriber,
            None => Self::Normal,
        }
    }
}

pub fn info(cx: &mut ServerContext, _: Args) -> Result {
    publish_own_state(cx);
    let text = lines(cx, std::slice::from_ref(&cx.session.client));
    cx.reply.verbatim(b"txt", text);
    Ok(())
}

pub fn list(cx: &mut ServerContext, args: Args) -> Result {
    let registry = &cx.engine.clients;
    let mut clients = match args[2..] {
        [] => registry.all(),
        [option, kind] if option.is("TYPE") => {
            let kind = Kind::parse(kind)?;
            registry.all().into_iter().filter(|client| Kind::of(client) == kind).collect()
        }
        [option, _, ..] if option.is("ID") => {
            let find = |id: &&[u8]| Ok(registry.get(id.integer_or(Error::new("ERR Invalid client ID"))? as u64));
            args[3..].iter().map(find).filter_map(Result::transpose).collect::<Result<_>>()?
        }
        _ => return Err(Error::SYNTAX),
    };
    clients.retain(|client| !client.is_killed());
    publish_own_state(cx);
    let text = lines(cx, &clients);
    cx.reply.verbatim(b"txt", text);
    Ok(())
}

/// These are otherwise published only when the batch ends.
fn publish_own_state(cx: &ServerContext) {
    let activity = &cx.session.client.activity;
    activity.last_active_ms.store(cx.db.now().0, Relaxed);
    activity.db.store(cx.db.db().0, Relaxed);
}

fn lines(cx: &ServerContext, clients: &[Arc<Client>]) -> Vec<u8> {
    let mut text = Vec::new();
    for client in clients {
        client.describe(cx.engine.table, cx.db.now(), &mut text);
        text.push(b'\n');
    }
    text
}
