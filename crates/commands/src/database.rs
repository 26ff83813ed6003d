//! Commands on whole databases.

use ruddle_engine::commands::databases_for_peer;
use ruddle_engine::prelude::*;

pub fn rows() -> Vec<Row> {
    vec![
        Row::new("dbsize", 1, READONLY | FAST | GLOBAL_LOCK | ALL_SHARDS, dbsize)
            .acl(Acl::KEYSPACE)
            .tips("request_policy:all_shards response_policy:agg_sum")
            .doc("1.0.0", "", "Counts the keys of the selected database."),
        Row::new("swapdb", 3, WRITE | FAST | GLOBAL_LOCK | ALL_SHARDS, swapdb)
            .peers_by(Peers::ALL, |args, replica| databases_for_peer(&args[1..], replica))
            .acl(Acl::KEYSPACE | Acl::DANGEROUS)
            .doc("4.0.0", "index1 index2", "Exchanges the contents of two databases."),
    ]
}

fn db_number(argument: &[u8]) -> Result<i64> {
    argument.integer_in(i32::MIN.into()..=i32::MAX.into())
}

fn dbsize(cx: &mut Context, _: Args) -> Result {
    cx.reply.count(cx.db.key_count());
    Ok(())
}

fn swapdb(cx: &mut Context, args: Args) -> Result {
    if cx.settings.cluster_enabled {
        return Err(Error::not_in_cluster("SWAPDB"));
    }
    let first = db_number(args[1]).map_err(|_| Error::new("ERR invalid first DB index"))?;
    let second = db_number(args[2]).map_err(|_| Error::new("ERR invalid second DB index"))?;
    let (first, second) = cx.db.keyspace().db(first).zip(cx.db.keyspace().db(second)).ok_or(Error::NO_SUCH_DB)?;
    cx.db.swap(first, second);
    cx.reply.ok();
    Ok(())
}
