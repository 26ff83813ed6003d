//! `FT.INFO`, `FT._LIST` and `FT.TAGVALS`.

use std::sync::atomic::Ordering::Relaxed;

use ruddle_engine::server_prelude::*;
use ruddle_fulltext::query::Pattern;
use ruddle_fulltext::{Field, FieldKind, Space};
use ruddle_hnsw::Algorithm;
use ruddle_resp::Reply;
use ruddle_text::DoubleText;

use super::UNKNOWN_INDEX;
use crate::access::{Rights, see_definitions};
use crate::index::{Contents, Failures};
use crate::{Attribute, Definition, Index, QueryOptions, Search, Source, find_index};

/// A part of the reply. Clients read some maps by position, so their order is RediSearch's.
enum Part {
    Text(Vec<u8>),
    Count(usize),
    Number(f64),
    List(Vec<Part>),
    Map(Pairs),
    /// RESP2 has the flags after the pairs, and RESP3 has them as one more pair.
    Flagged(Pairs, Vec<&'static str>),
}

type Pairs = Vec<(&'static str, Part)>;

fn text(text: impl AsRef<[u8]>) -> Part {
    Part::Text(text.as_ref().into())
}

fn texts(texts: impl IntoIterator<Item: AsRef<[u8]>>) -> Part {
    Part::List(texts.into_iter().map(text).collect())
}

fn megabytes(bytes: usize) -> Part {
    Part::Number(bytes as f64 / f64::from(1 << 20))
}

fn write_pairs(reply: &mut Reply, pairs: Pairs) {
    for (name, part) in pairs {
        reply.simple(name);
        part.write(reply);
    }
}

impl Part {
    fn write(self, reply: &mut Reply) {
        match self {
            Self::Text(text) => reply.bulk(text),
            Self::Count(count) => reply.count(count),
            Self::Number(number) => reply.double(DoubleText::new(number).as_bytes()),
            Self::List(parts) => {
                reply.array(parts.len());
                parts.into_iter().for_each(|part| part.write(reply));
            }
            Self::Map(pairs) => {
                reply.map(pairs.len());
                write_pairs(reply, pairs);
            }
            Self::Flagged(mut pairs, flags) if reply.is_resp3() => {
                pairs.push(("flags", texts(flags)));
                Self::Map(pairs).write(reply);
            }
            Self::Flagged(pairs, flags) => {
                reply.array(2 * pairs.len() + flags.len());
                write_pairs(reply, pairs);
                flags.into_iter().for_each(|flag| reply.simple(flag));
            }
        }
    }
}

fn describe_rule(definition: &Definition) -> Part {
    let key_type = if definition.source == Source::Json { "JSON" } else { "HASH" };
    let mut pairs = vec![("key_type", text(key_type)), ("prefixes", texts(&definition.prefixes))];
    pairs.extend(definition.filter.as_ref().map(|filter| ("filter", text(&filter.expression))));
    let language = Some(definition.schema.language).filter(|language| *language != Default::default());
    pairs.extend(language.map(|language| ("default_language", text(language.name()))));
    pairs.extend(definition.language_field.as_ref().map(|field| ("language_field", text(&field.name))));
    pairs.push(("default_score", Part::Number(definition.default_score)));
    pairs.extend(definition.score_field.as_ref().map(|field| ("score_field", text(&field.name))));
    pairs.extend(definition.payload_field.as_ref().map(|field| ("payload_field", text(&field.name))));
    pairs.push(("indexes_all", text(definition.indexes_all.to_string())));
    Part::Map(pairs)
}

fn names(field: &Field, attribute: &Attribute) -> Pairs {
    vec![("identifier", text(&attribute.identifier)), ("attribute", text(&field.name))]
}

fn describe_field(field: &Field, attribute: &Attribute) -> Part {
    let mut pairs = names(field, attribute);
    pairs.push(("type", text(field.kind.name())));
    match field.kind {
        // The weight reads as it was written, and not with the digits that widening it would add.
        FieldKind::Text { weight, .. } => {
            pairs.push(("WEIGHT", Part::Number(weight.to_string().parse().unwrap_or(1.0))))
        }
        FieldKind::Tag { separator, .. } => pairs.push(("SEPARATOR", text(separator.as_slice()))),
        _ => {}
    }
    if let Some(vector) = &attribute.vector {
        pairs.extend([
            ("algorithm", text(if vector.algorithm == Algorithm::Flat { "FLAT" } else { "HNSW" })),
            ("data_type", text(vector.element_name())),
            ("dim", Part::Count(vector.space.dimension())),
            ("distance_metric", text(vector.metric_name())),
        ]);
        if let Algorithm::Hnsw { m, ef_construction } = vector.algorithm {
            pairs.extend([("M", Part::Count(m)), ("ef_construction", Part::Count(ef_construction))]);
        }
    }
    let flags = [
        ("CASESENSITIVE", matches!(field.kind, FieldKind::Tag { is_case_sensitive: true, .. })),
        ("SORTABLE", attribute.is_sortable),
        ("UNF", attribute.is_unnormalized),
        ("NOSTEM", matches!(field.kind, FieldKind::Text { is_stemmed: false, .. })),
        ("NOINDEX", !field.is_indexed),
        ("WITHSUFFIXTRIE", attribute.has_suffix_trie),
        ("INDEXEMPTY", field.indexes_empty),
        ("INDEXMISSING", field.indexes_missing),
    ];
    Part::Flagged(pairs, flags.into_iter().filter(|flag| flag.1).map(|flag| flag.0).collect())
}

fn describe_failures(failures: &Failures, rights: &Rights) -> Part {
    let is_shown = failures.count > 0 && rights.may_read(&failures.last_key);
    Part::Map(vec![
        ("indexing failures", Part::Count(failures.count)),
        ("last indexing error", text(failures.last_reason.unwrap_or("N/A"))),
        ("last indexing error key", text(if is_shown { &failures.last_key[..] } else { b"N/A" })),
    ])
}

fn describe_sizes(contents: &Contents) -> Pairs {
    let (sizes, documents) = (contents.words.sizes(), contents.words.len());
    let inverted = sizes.posting_bytes + sizes.number_bytes;
    let tables = contents.keys.table_bytes() + sizes.record_bytes;
    let total = inverted
        + tables
        + sizes.dictionary_bytes
        + contents.vector_bytes()
        + contents.keys.key_bytes
        + contents.keys.column_bytes;
    let ratio = |part: usize, whole: usize| Part::Number(part as f64 / whole as f64);
    vec![
        ("num_docs", Part::Count(documents)),
        ("max_doc_id", Part::Count(contents.words.id_limit().saturating_sub(1))),
        ("num_terms", Part::Count(sizes.terms)),
        ("num_records", Part::Count(sizes.postings)),
        ("inverted_sz_mb", megabytes(inverted)),
        ("vector_index_sz_mb", megabytes(contents.vector_bytes())),
        ("total_inverted_index_blocks", Part::Count(sizes.terms)),
        // Positions lie in the postings and with the documents.
        ("offset_vectors_sz_mb", megabytes(0)),
        ("doc_table_size_mb", megabytes(tables)),
        ("sortable_values_size_mb", megabytes(contents.keys.column_bytes)),
        ("key_table_size_mb", megabytes(contents.keys.key_bytes)),
        ("tag_overhead_sz_mb", megabytes(0)),
        ("text_overhead_sz_mb", megabytes(sizes.dictionary_bytes)),
        ("total_index_memory_sz_mb", megabytes(total)),
        ("geoshapes_sz_mb", megabytes(0)),
        ("records_per_doc_avg", ratio(sizes.postings, documents)),
        ("bytes_per_record_avg", ratio(sizes.posting_bytes, sizes.postings)),
        ("offsets_per_term_avg", Part::Number(0.0)),
        ("offset_bits_per_record_avg", Part::Number(0.0)),
    ]
}

fn describe(cx: &mut ServerContext, args: Args, index: &Index) -> Part {
    let (definition, rights, usage) = (index.definition(), Rights::of(cx, args), &index.usage);
    let fields = || definition.schema.fields.iter().zip(&definition.attributes);
    let mut pairs = vec![
        ("index_name", text(index.name())),
        ("index_options", texts(&definition.flags)),
        ("index_definition", describe_rule(&definition)),
        ("attributes", Part::List(fields().map(|(field, attribute)| describe_field(field, attribute)).collect())),
    ];
    let contents = index.view(cx);
    let (is_scanning, progress) = (index.is_scanning(), index.progress());
    pairs.extend(describe_sizes(&contents));
    drop(contents);
    let (failures, by_field) = usage.failures.lock().clone();
    let zeros = |names: &[&'static str]| Part::Map(names.iter().map(|&name| (name, Part::Number(0.0))).collect());
    pairs.extend([
        ("hash_indexing_failures", Part::Count(failures.count)),
        ("total_indexing_time", Part::Number(usage.indexing_micros.load(Relaxed) as f64 / 1000.0)),
        ("indexing", Part::Count(is_scanning.into())),
        ("percent_indexed", Part::Number(progress)),
        ("number_of_uses", Part::Count(usage.queries.load(Relaxed) as usize)),
        ("cleaning", Part::Count(0)),
        // There is never any garbage to collect.
        (
            "gc_stats",
            zeros(&[
                "bytes_collected",
                "total_ms_run",
                "total_cycles",
                "average_cycle_time_ms",
                "last_run_time_ms",
                "gc_numeric_trees_missed",
                "gc_blocks_denied",
            ]),
        ),
    ]);
    if definition.has_own_stop_words {
        pairs.push(("stopwords_list", texts(definition.schema.stop_words.words())));
    }
    let dialects = ["dialect_1", "dialect_2", "dialect_3", "dialect_4"].into_iter().zip(1..);
    let dialects = dialects.map(|(name, bit)| (name, Part::Count(usage.dialects.load(Relaxed) as usize >> bit & 1)));
    let statistics = fields().enumerate().map(|(number, (field, attribute))| {
        let mut pairs = names(field, attribute);
        pairs.push(("Index Errors", describe_failures(by_field.get(number).unwrap_or(&Failures::default()), &rights)));
        Part::Map(pairs)
    });
    pairs.extend([
        ("dialect_stats", Part::Map(dialects.collect())),
        ("Index Errors", describe_failures(&failures, &rights)),
        ("field statistics", Part::List(statistics.collect())),
    ]);
    Part::Map(pairs)
}

pub fn info(cx: &mut ServerContext, args: Args) -> Result {
    crate::service::require_all_keys(cx)?;
    let index = find_index(cx, args[1]).map_err(|_| UNKNOWN_INDEX)?;
    describe(cx, args, &index).write(cx.reply);
    Ok(())
}

pub fn list(cx: &mut ServerContext, _: Args) -> Result {
    see_definitions(cx);
    let catalog = cx.engine.service::<Search>().catalog();
    see_definitions(cx);
    cx.reply.set(catalog.indexes.len());
    for name in catalog.indexes.keys() {
        cx.reply.bulk(name);
    }
    Ok(())
}

pub fn tag_values(cx: &mut ServerContext, args: Args) -> Result {
    let index = find_index(cx, args[1])?;
    let schema = &index.definition().schema;
    let field = schema.find(args[2]).ok_or(Error::new("No such field"))?;
    if !matches!(schema.fields[field].kind, FieldKind::Tag { .. }) {
        return Err(Error::new("Not a tag field"));
    }
    index.await_scan(cx, &QueryOptions::new(&cx.settings), |gap| gap.has_field(field))?;
    let mut tags = Vec::new();
    index.walk(cx, args, Space::tags(field), &Pattern::Prefix(Vec::new()), |tag, _| tags.push(tag.to_vec()));
    cx.reply.set(tags.len());
    for tag in tags {
        cx.reply.bulk(tag);
    }
    Ok(())
}
