//! The commands to draw from: one file per family, listed at the end of this one.
//!
//! | in a template | draws |
//! |---|---|
//! | `<key>` | one of the family's few keys; now and then another family's, which is of the wrong type |
//! | `<key:set>`, `<anykey>` | a key of the `set` family, or of any |
//! | `<value>`, `<int>`, ... | a value from the family's pool of that name, or else a shared one (`values.rs`) |
//! | `<0..99>` | an integer; placeholders and text can be joined, as in `m<0..99>` |
//! | `{A\|B <int>}`, `[A\|B]` | one of the alternatives; with square brackets, none half of the time |
//! | `<key>...`, `{<member> <value>}...200` | one to four repeats, or one to 200 |
//! | `#<key>...` | the number of repeats (now and then a wrong one), then the repeats |
//! | `SPOP <key> ; DEL <same>` | two commands on one key: here the second undoes the first one's randomness |
//!
//! Single commands also get the wrong arity now and then. Blocking commands get short timeouts, since cutting a round
//! down may remove what served them.
//!
//! `UNWATCH` comes before the commands that `docs/compatibility.md` lists as failing a `WATCH` in only one of the servers.

use ruddle_testkit::{Server, dataset};

use super::compare::Compare;
use super::values::Pool;

pub struct Family {
    pub name: &'static str,
    /// What `<key>` starts with. Families that work on one type share it.
    pub keys: &'static str,
    /// A template that makes one key. Every round starts with it, so that other families meet the type.
    pub sample: &'static str,
    pub pools: &'static [Pool],
    pub commands: &'static [Command],
}

pub struct Command {
    pub template: &'static str,
    pub compare: Compare,
    pub weight: u32,
}

/// A command whose replies must be equal, with a weight of 10.
pub const fn command(template: &'static str) -> Command {
    Command { template, compare: Compare::Exact, weight: 10 }
}

impl Command {
    const fn compare(self, compare: Compare) -> Self {
        Self { compare, ..self }
    }

    pub const fn weight(self, weight: u32) -> Self {
        Self { weight, ..self }
    }
}

/// The families of the types that all of the servers have.
pub fn known_to(servers: &[&Server]) -> Vec<&'static Family> {
    let is_known = |family: &&Family| servers.iter().all(|server| dataset::knows(&mut server.client(), family.sample));
    ALL.iter().copied().filter(is_known).collect()
}

macro_rules! families {
    ($($module:ident,)*) => {
        $(mod $module;)*
        pub const ALL: &[&Family] = &[$(&$module::FAMILY),*];
    };
}

families! {
    array,
    bitmap,
    bloom,
    count_min,
    cuckoo,
    geo,
    hyperloglog,
    json,
    generic,
    set,
    sort,
    sorted_set,
    hash,
    list,
    scripting,
    stream,
    string,
    t_digest,
    top_k,
    time_series,
    transaction,
    vectors,
}
