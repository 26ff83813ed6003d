//! The ten elements that `COMMAND INFO` gives for a row.

use ruddle_engine::table::Spec;
use ruddle_engine::table::Table;
use ruddle_engine::table::flags::{Flags, KeyFlags, OW, RM, RO, RW};
use ruddle_engine::table::keys::{Begin, Find, KeySpec};
use ruddle_resp::Reply;

pub fn write(reply: &mut Reply, table: &Table, spec: &Spec) {
    reply.array(10);
    reply.bulk(spec.name);
    reply.integer(spec.arity as i64);
    write_words(reply, (spec.flags & Flags::PUBLIC).iter_names().map(|(name, _)| name.to_lowercase()));
    key_range(&spec.keys).into_iter().for_each(|number| reply.integer(number as i64));
    write_words(reply, table.category_names(spec.categories).map(|name| format!("@{name}")));
    reply.set(spec.tips.split_whitespace().count());
    spec.tips.split_whitespace().for_each(|tip| reply.bulk(tip));
    reply.set(spec.keys.len());
    spec.keys.iter().for_each(|key| write_key_spec(reply, key));
    // Redis gives a set if it is empty, and an array otherwise.
    if spec.subcommands.is_empty() {
        reply.set(0)
    } else {
        reply.array(spec.subcommands.len())
    }
    spec.subcommands.iter().for_each(|subcommand| write(reply, table, subcommand));
}

pub fn write_words(reply: &mut Reply, words: impl IntoIterator<Item: AsRef<[u8]>>) {
    let words: Vec<_> = words.into_iter().collect();
    reply.set(words.len());
    words.into_iter().for_each(|word| reply.simple(word));
}

pub fn write_key_flags(reply: &mut Reply, flags: KeyFlags) {
    let spell =
        |(name, flag): (&str, _)| if (RO | RW | OW | RM).contains(flag) { name.into() } else { name.to_lowercase() };
    write_words(reply, flags.iter_names().map(spell));
}

/// First key, last key and step, for clients that predate key specs. It covers the keys at fixed, adjacent places.
fn key_range(keys: &[KeySpec]) -> [isize; 3] {
    let fixed = keys.iter().filter_map(|key| match (key.begin, key.find) {
        (Begin::Index(first), Find::Range { last, step, .. }) => {
            Some([first as isize, if last < 0 { last } else { first as isize + last }, step as isize])
        }
        _ => None,
    });
    let join = |range: [isize; 3], [first, last, step]: [isize; 3]| {
        if first == range[1] + 1 && step == 1 { [range[0], last, 1] } else { range }
    };
    fixed.reduce(join).unwrap_or_default()
}

fn write_key_spec(reply: &mut Reply, key: &KeySpec) {
    reply.map(3);
    reply.bulk("flags");
    write_key_flags(reply, key.flags);
    reply.bulk("begin_search");
    match key.begin {
        Begin::Index(index) => write_rule(reply, "index", None, &[("index", index as i64)]),
        Begin::Keyword(word, from) => write_rule(reply, "keyword", Some(word), &[("startfrom", from as i64)]),
        Begin::Unknown => write_rule(reply, "unknown", None, &[]),
    }
    reply.bulk("find_keys");
    match (key.begin, key.find) {
        (Begin::Unknown, _) => write_rule(reply, "unknown", None, &[]),
        (_, Find::Range { last, step, limit }) => {
            let numbers = [("lastkey", last as i64), ("keystep", step as i64), ("limit", limit as i64)];
            write_rule(reply, "range", None, &numbers);
        }
        (_, Find::Counted { step }) => {
            write_rule(reply, "keynum", None, &[("keynumidx", 0), ("firstkey", 1), ("keystep", step as i64)]);
        }
    }
}

fn write_rule(reply: &mut Reply, kind: &str, keyword: Option<&str>, numbers: &[(&str, i64)]) {
    reply.map(2);
    ["type", kind, "spec"].into_iter().for_each(|text| reply.bulk(text));
    reply.map(numbers.len() + usize::from(keyword.is_some()));
    if let Some(keyword) = keyword {
        reply.bulk("keyword");
        reply.bulk(keyword);
    }
    for &(name, number) in numbers {
        reply.bulk(name);
        reply.integer(number);
    }
}
