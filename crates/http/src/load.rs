//! Where the load and the memory are. The server works for these only while a page keeps asking.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use ruddle_admin::viewer::{HeldLock, HotKey, Viewer};
use ruddle_engine::Engine;
use ruddle_survey::{BigKey, Row, Tally};
use ruddle_types::excerpt::Clipped;
use ruddle_types::lock::Holder;
use serde_json::{Value, json};
use tokio::task::yield_now;

use crate::answer::Refusal;
use crate::json;
use crate::keys::{id, pass_barrier, patiently};
use crate::routes::Query;

/// A request takes steps of the survey for this long, and the page sends one a second.
const SURVEY_TIME: Duration = Duration::from_millis(50);

const MOST_LOCKS: usize = 100;

/// Other connections get a turn after so many keys.
const LOCKS_PER_TURN: usize = 64;

/// It is null until the first two seconds have been counted.
pub async fn hot_keys(viewer: &mut Viewer<'_>) -> Result<Value, Refusal> {
    let Some(heat) = viewer.heat()? else { return Ok(Value::Null) };
    pass_barrier(viewer).await?;
    let key = |HotKey { name, calls, micros, bytes }: &HotKey| json!({ "name": json::key_name(name), "calls": calls, "micros": micros, "bytes": bytes });
    let keys: Value = heat.keys.iter().map(key).collect();
    Ok(json!({ "sampleRatio": heat.sample_ratio, "calls": heat.calls, "keys": keys }))
}

fn tally(Tally { keys, bytes, lasting }: Tally) -> Value {
    json!({ "keys": keys, "bytes": bytes, "lasting": lasting })
}

pub async fn survey(engine: &Engine, viewer: &mut Viewer<'_>, query: &Query<'_>) -> Result<Value, Refusal> {
    let (db, started) = (query.number("db")?, Instant::now());
    while patiently(engine, || viewer.advance_survey(db)).await? && started.elapsed() < SURVEY_TIME {
        yield_now().await;
    }
    let findings = viewer.findings(db)?;
    pass_barrier(viewer).await?;
    let prefix =
        |row: &Row| json!({ "prefix": json::key_name(&Clipped::name(&row.prefix)), "tally": tally(row.tally) });
    let big_key = |key: &BigKey| {
        let name = Clipped { start: key.name.clone(), len: key.name_len };
        json!({ "name": json::key_name(&name), "id": id(&name), "type": key.kind, "bytes": key.bytes, "expires": key.expires })
    };
    Ok(json!({
        "share": findings.share_visited,
        "age": findings.age.map(|age| age.as_secs()),
        "total": tally(findings.total),
        "prefixes": findings.prefixes.iter().map(prefix).collect::<Value>(),
        "biggest": findings.biggest.iter().map(big_key).collect::<Value>(),
    }))
}

fn lock((lock, waiters): &(HeldLock, Vec<String>)) -> Value {
    let holder = |(owner, holder): &(Clipped, Holder)| json!({ "owner": json::clipped(owner), "mode": holder.mode.name(), "token": holder.token, "left": holder.ends.0 });
    json!({
        "name": json::key_name(&lock.name),
        "id": id(&lock.name),
        "holders": lock.holders.iter().map(holder).collect::<Value>(),
        "holderCount": lock.holder_count,
        "waiters": waiters,
        "waiterCount": lock.waiter_count,
    })
}

/// Those with the most waiters first.
pub async fn locks(engine: &Engine, viewer: &mut Viewer<'_>, query: &Query<'_>) -> Result<Value, Refusal> {
    let (db, mut held) = (query.number("db")?, Vec::new());
    for (number, (key, waiters)) in (1..).zip(viewer.lock_candidates(db)?) {
        held.extend(patiently(engine, || viewer.held_lock(db, &key)).await?.map(|lock| (lock, waiters)));
        if number % LOCKS_PER_TURN == 0 {
            yield_now().await;
        }
    }
    held.sort_by_key(|(lock, _)| Reverse(lock.waiter_count));
    pass_barrier(viewer).await?;
    Ok(
        json!({ "locks": held.iter().take(MOST_LOCKS).map(lock).collect::<Value>(), "hasMore": held.len() > MOST_LOCKS }),
    )
}
