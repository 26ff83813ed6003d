//! `CLIENT KILL`.

use ruddle_engine::client::Client;
use ruddle_engine::server_prelude::*;

use super::list::Kind;
use ruddle_engine::acl::Accounts;

#[derive(Default)]
struct Filter<'a> {
    id: Option<u64>,
    kind: Option<Kind>,
    address: Option<&'a [u8]>,
    local_address: Option<&'a [u8]>,
    user: Option<&'a [u8]>,
    min_age_seconds: u64,
    includes_caller: bool,
}

impl<'a> Filter<'a> {
    fn parse(mut options: Options<'a>, accounts: &Accounts) -> Result<Self> {
        let mut filter = Self::default();
        while let Some(keyword) = options.keyword() {
            let value = options.value()?;
            match &*keyword {
                b"ID" => {
                    filter.id = Some(value.at_least(1, Error::new("ERR client-id should be greater than 0"))? as u64)
                }
                b"TYPE" => filter.kind = Some(Kind::parse(value)?),
                b"ADDR" => filter.address = Some(value),
                b"LADDR" => filter.local_address = Some(value),
                b"USER" if accounts.get(value).is_some() => filter.user = Some(value),
                b"USER" => return Err(Error::quoting("ERR No such user '", value, "'")),
                b"SKIPME" if value.is("YES") || value.is("NO") => filter.includes_caller = value.is("NO"),
                b"MAXAGE" => match value.integer_or(Error::new("ERR maxage is not an integer or out of range"))? {
                    ..=0 => return Err(Error::new("ERR maxage should be greater than 0")),
                    seconds => filter.min_age_seconds = seconds as u64,
                },
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(filter)
    }

    fn matches(&self, client: &Client) -> bool {
        self.id.is_none_or(|id| id == client.id)
            && self.kind.is_none_or(|kind| kind == Kind::of(client))
            && self.address.is_none_or(|address| address == client.peer.address.as_bytes())
            && self.local_address.is_none_or(|address| address == client.peer.local_address.as_bytes())
            && self.user.is_none_or(|name| name == client.account().name)
            && client.created.elapsed().as_secs() >= self.min_age_seconds
    }
}

pub fn kill(cx: &mut ServerContext, args: Args) -> Result {
    if let [address] = args[2..] {
        if kill_matching(cx, &Filter { address: Some(address), includes_caller: true, ..Filter::default() }) == 0 {
            return Err(Error::new("ERR No such client"));
        }
        cx.reply.ok();
    } else {
        let killed = kill_matching(cx, &Filter::parse(Options(&args[2..]), &cx.engine.accounts)?);
        cx.reply.count(killed);
    }
    Ok(())
}

fn kill_matching(cx: &mut ServerContext, filter: &Filter) -> usize {
    let mut killed = 0;
    let candidates = match filter.id {
        Some(id) => Vec::from_iter(cx.engine.clients.get(id)),
        None => cx.engine.clients.all(),
    };
    for client in candidates.iter().filter(|client| filter.matches(client) && !client.is_killed()) {
        if client.id != cx.session.client.id {
            client.kill();
        } else if filter.includes_caller {
            cx.session.closing = true;
        } else {
            continue;
        }
        killed += 1;
    }
    killed
}
