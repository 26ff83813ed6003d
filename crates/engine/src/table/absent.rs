//! Commands of Redis, Valkey and their modules that a table may lack.
//!
//! Files written for those servers name them, mostly to forbid them. Any other unknown name stays an error, since a
//! misspelt rule would forbid nothing.

use super::Table;

/// One that ends in a dot stands for all that begin so.
const OF_OTHERS: &str = "host: hotkeys module post sentinel stralgo trimslots clusterscan \
    client|import-source script|debug cluster|cancelslotmigrations cluster|flushslot cluster|getslotmigrations \
    cluster|migrateslots cluster|migration cluster|syncslots \
    bf.load ft.add ft.safeadd ft.debug ft._debug ft.synadd ft.cursor|profile ft.internal_update json._cacheinfo \
    json._cacheinit tfcall tfcallasync tfunction _ft. _rg_internals. ai. graph. redisgears_2. rg. search. timeseries.";

fn is_of_others(name: &[u8]) -> bool {
    let name = name.to_ascii_lowercase();
    let mut known = OF_OTHERS.split(' ').map(str::as_bytes);
    known.any(|known| if known.ends_with(b".") { name.starts_with(known) } else { name == known })
}

impl Table {
    /// Whether this command, or `command|subcommand`, is another server's and not in the table.
    pub fn is_absent_command(&self, name: &[u8]) -> bool {
        let parts: Vec<_> = name.split(|&byte| byte == b'|').collect();
        match self.command(parts[0]) {
            None => parts.len() <= 2 && is_of_others(parts[0]),
            Some(_) => self.find(&parts).is_none() && is_of_others(name),
        }
    }
}
