//! `CLIENT TRACKING` and its relatives.

use std::collections::BTreeSet;
use std::ops::Bound::{Included, Unbounded};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use ruddle_text::until_nul;

use crate::args::{Arg, Args, Keyword, Options};
use crate::client::{Client, Tracker, TrackingMode};
use crate::error::{Error, Result};
use crate::execution::{Row, ServerContext};
use crate::table::flags::*;

pub fn rows() -> Vec<Row> {
    let own = |name, arity, handler| Row::server(name, arity, NOSCRIPT | LOADING | STALE | KEEPS_CACHING, handler);
    vec![
        own("client|tracking", -3, tracking).global_lock_if(|args| args[2].is("ON")).doc(
            "6.0.0",
            "<ON|OFF> [REDIRECT client-id] [PREFIX prefix ...] [BCAST] [OPTIN] [OPTOUT] [NOLOOP]",
            "Has the server tell this connection when keys that it may have cached change.",
        ),
        own("client|caching", 3, caching).doc("6.0.0", "<YES|NO>", "Says whether the next command's keys are tracked."),
        own("client|getredir", 2, get_redirect).doc("6.0.0", "", "Returns the connection that invalidations go to."),
        own("client|trackinginfo", 2, info).doc("6.2.0", "", "Describes this connection's tracking."),
    ]
}

/// The options as they were given, which may contradict each other.
#[derive(Default)]
struct TrackingOptions<'a> {
    redirect: Option<(u64, Weak<Client>)>,
    prefixes: Vec<&'a [u8]>,
    broadcast: bool,
    opt_in: bool,
    opt_out: bool,
    no_loop: bool,
}

impl<'a> TrackingOptions<'a> {
    fn parse(cx: &ServerContext, mut options: Options<'a>) -> Result<Self> {
        let mut given = Self::default();
        while let Some(keyword) = options.keyword() {
            match &*keyword {
                b"REDIRECT" => {
                    let id = options.value()?;
                    if given.redirect.is_some() {
                        return Err(Error::new("ERR A client can only redirect to a single other client"));
                    }
                    let other = cx.engine.clients.get(id.integer()? as u64);
                    let other = other.ok_or(Error::new("ERR The client ID you want redirect to does not exist"))?;
                    given.redirect = Some((other.id, Arc::downgrade(&other)));
                }
                b"PREFIX" => given.prefixes.push(options.value()?),
                b"BCAST" => given.broadcast = true,
                b"OPTIN" => given.opt_in = true,
                b"OPTOUT" => given.opt_out = true,
                b"NOLOOP" => given.no_loop = true,
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(given)
    }

    fn mode(&self, current: Option<TrackingMode>) -> Result<TrackingMode> {
        let no_switch = |what| {
            Error::text(format!(
                "ERR You can't switch {what} before disabling tracking for this client, and then re-enabling it with a \
                 different mode."
            ))
        };
        if !self.broadcast && !self.prefixes.is_empty() {
            return Err(Error::new("ERR PREFIX option requires BCAST mode to be enabled"));
        }
        if current.is_some_and(|mode| (mode == TrackingMode::Broadcast) != self.broadcast) {
            return Err(no_switch("BCAST mode on/off"));
        }
        match (self.broadcast, self.opt_in, self.opt_out, current) {
            (true, false, false, _) => Ok(TrackingMode::Broadcast),
            (true, ..) => Err(Error::new("ERR OPTIN and OPTOUT are not compatible with BCAST")),
            (_, true, true, _) => Err(Error::new("ERR You can't specify both OPTIN mode and OPTOUT mode")),
            (_, true, _, Some(TrackingMode::OptOut)) | (_, _, true, Some(TrackingMode::OptIn)) => {
                Err(no_switch("OPTIN/OPTOUT mode"))
            }
            (_, true, ..) => Ok(TrackingMode::OptIn),
            (_, _, true, _) => Ok(TrackingMode::OptOut),
            _ => Ok(TrackingMode::Default),
        }
    }

    fn added_to(&self, mut existing: BTreeSet<Vec<u8>>) -> Result<BTreeSet<Vec<u8>>> {
        let clash = |one: &[u8], kind: &str, other: &[u8]| {
            let end = b"'. Prefixes for a single client must not overlap.";
            let between = format!("' overlaps with {kind} prefix '");
            Error::text([b"ERR Prefix '", until_nul(one), between.as_bytes(), until_nul(other), end].concat())
        };
        let mut new = BTreeSet::new();
        for &prefix in &self.prefixes {
            if let Some(other) = overlap(&existing, prefix) {
                return Err(clash(prefix, "an existing", other));
            }
            if let Some(earlier) = overlap(&new, prefix) {
                return Err(clash(earlier, "another provided", prefix));
            }
            new.insert(prefix.to_vec());
        }
        if self.broadcast && new.is_empty() {
            new.insert(Vec::new());
        }
        existing.append(&mut new);
        Ok(existing)
    }
}

/// Among prefixes that do not overlap, only the neighbours of a new one can overlap with it.
fn overlap<'a>(prefixes: &'a BTreeSet<Vec<u8>>, new: &[u8]) -> Option<&'a [u8]> {
    let before = prefixes.range::<[u8], _>((Unbounded, Included(new))).next_back();
    let after = prefixes.range::<[u8], _>((Included(new), Unbounded)).next();
    before.filter(|other| new.starts_with(other)).or(after.filter(|other| other.starts_with(new))).map(Vec::as_slice)
}

fn tracking(cx: &mut ServerContext, args: Args) -> Result {
    let given = TrackingOptions::parse(cx, Options(&args[3..]))?;
    match &*Keyword::new(args[2]) {
        b"ON" => start(cx, given)?,
        b"OFF" => cx.stop_tracking(),
        _ => return Err(Error::SYNTAX),
    }
    cx.reply.ok();
    Ok(())
}

fn start(cx: &mut ServerContext, given: TrackingOptions) -> Result {
    let current = cx.session.client.tracker.load_full();
    let tracker = Tracker {
        mode: given.mode(current.as_ref().map(|tracker| tracker.mode))?,
        prefixes: given.added_to(current.map(|tracker| tracker.prefixes.clone()).unwrap_or_default())?,
        skips_own_writes: given.no_loop,
        redirect: given.redirect,
        is_broken: false.into(),
    };
    cx.set_tracking_active(true);
    cx.engine.tracking.registry.write().set(&cx.session.client, Some(Arc::new(tracker)));
    Ok(())
}

fn caching(cx: &mut ServerContext, args: Args) -> Result {
    let mode = cx.session.client.tracker.load().as_ref().map(|tracker| tracker.mode).ok_or(Error::new(
        "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled",
    ))?;
    match (&*Keyword::new(args[2]), mode) {
        (b"YES", TrackingMode::OptIn) | (b"NO", TrackingMode::OptOut) => Ok(()),
        (b"YES", _) => Err(Error::new("ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.")),
        (b"NO", _) => Err(Error::new("ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.")),
        _ => Err(Error::SYNTAX),
    }?;
    cx.session.caching_exception = true;
    cx.reply.ok();
    Ok(())
}

fn get_redirect(cx: &mut ServerContext, _: Args) -> Result {
    cx.reply.integer(Tracker::redirect_id(&cx.session.client));
    Ok(())
}

fn flag_words(tracker: &Tracker, caching_exception: bool) -> Vec<&'static str> {
    let words = [
        ("on", true),
        ("bcast", tracker.mode == TrackingMode::Broadcast),
        ("optin", tracker.mode == TrackingMode::OptIn),
        ("caching-yes", tracker.mode == TrackingMode::OptIn && caching_exception),
        ("optout", tracker.mode == TrackingMode::OptOut),
        ("caching-no", tracker.mode == TrackingMode::OptOut && caching_exception),
        ("noloop", tracker.skips_own_writes),
        ("broken_redirect", tracker.is_broken.load(Relaxed)),
    ];
    words.into_iter().filter_map(|(word, is_set)| is_set.then_some(word)).collect()
}

fn info(cx: &mut ServerContext, _: Args) -> Result {
    let tracker = cx.session.client.tracker.load_full();
    let flags = tracker.as_ref().map_or(vec!["off"], |tracker| flag_words(tracker, cx.session.caching_exception));
    cx.reply.map(3);
    cx.reply.bulk("flags");
    cx.reply.set(flags.len());
    flags.into_iter().for_each(|flag| cx.reply.bulk(flag));
    cx.reply.bulk("redirect");
    cx.reply.integer(Tracker::redirect_id(&cx.session.client));
    cx.reply.bulk("prefixes");
    cx.reply.bulks(tracker.as_ref().map_or(&BTreeSet::new(), |tracker| &tracker.prefixes));
    Ok(())
}
