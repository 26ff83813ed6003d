//! Any query is refused at an offset within it, or runs, and then walking its matches agrees with asking about each.
//!
//! The input is a byte of options, a line with the query, and the text of a document and of a parameter.
#![no_main]

use libfuzzer_sys::fuzz_target;
use ruddle_fulltext::query::{Syntax, parse};
use ruddle_fulltext::text::Language;
use ruddle_fulltext::{
    Analysis, Budget, Field, FieldKind, Highlighter, InvertedIndex, Plan, Point, Schema, Scorer, Summary,
};

fn schema() -> Schema {
    let kinds = [
        (b"a", FieldKind::Text { slot: 0, weight: 2.0, is_stemmed: true }),
        (b"b", FieldKind::Text { slot: 1, weight: 1.0, is_stemmed: false }),
        (b"t", FieldKind::Tag { separator: Some(b','), is_case_sensitive: false }),
        (b"n", FieldKind::Numeric),
        (b"g", FieldKind::Geo),
        (b"v", FieldKind::Vector),
    ];
    let fields =
        kinds.map(|(name, kind)| Field { indexes_empty: true, indexes_missing: true, ..Field::new(name, kind) });
    Schema { fields: fields.into(), ..Schema::default() }
}

fuzz_target!(|input: &[u8]| {
    let Some((&choices, input)) = input.split_first() else { return };
    let mut parts = input.splitn(2, |&byte| byte == b'\n');
    let (query, own_text) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let (schema, parameters) = (schema(), [(b"p".to_vec(), own_text.to_vec()), (b"q".to_vec(), b"1".to_vec())]);
    let tree = match parse(query, &Syntax { parameters: &parameters, ..Syntax::new(&schema, choices % 2 + 1) }) {
        Ok(tree) => tree,
        Err(error) => return assert!(error.offset <= query.len()),
    };
    tree.explain(&schema);

    let (texts, mut index) = ([&b"running dogs, run"[..], b"x y x z", b"", own_text], InvertedIndex::default());
    for (number, text) in texts.into_iter().enumerate() {
        let mut analysis = Analysis::new(&schema, Language::default(), 1.0);
        (0..3).for_each(|field| analysis.add_text(field, text));
        analysis.add_number(3, number as f64);
        analysis.add_point(4, Point::new(number as f64, 0.0).unwrap());
        analysis.finish();
        index.add(&analysis);
    }
    let (budget, lists) = (Budget::until(None), vec![vec![1, 3]; tree.vectors.len()]);
    let scorer = if choices & 2 == 0 { Scorer::Bm25 } else { Scorer::TfIdf };
    let plan = Plan {
        index: &index,
        schema: &schema,
        scorer,
        budget: &budget,
        lists: &lists,
        shortest_affix: 1,
        most_scored_expansions: 2,
    };
    let (Ok(mut walked), Ok(mut asked)) = (plan.matches(tree.root.as_ref()), plan.matches(tree.root.as_ref())) else {
        return;
    };
    let mut found = Vec::new();
    while let Some(doc) = walked.next() {
        walked.explain();
        found.push(doc);
    }
    assert_eq!(found, Vec::from_iter((1..=4).filter(|&doc| asked.contains(doc))));

    let (highlighter, language) = (Highlighter::new(&schema, tree.root.as_ref(), &budget), Language::default());
    assert_eq!(highlighter.render(0, own_text, language, Some([b"", b""]), None), own_text);
    let summary = Summary { len: usize::from(choices >> 2), ..Summary::default() };
    highlighter.render(0, own_text, language, Some([b"<", b">"]), Some(&summary));
});
