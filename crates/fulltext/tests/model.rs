//! Random queries on an index under random changes, beside a model that reads each document's words.

use std::collections::BTreeMap;

use proptest::prelude::*;
use ruddle_fulltext::query::{Syntax, parse};
use ruddle_fulltext::text::Language;
use ruddle_fulltext::{Analysis, Budget, DocId, Field, FieldKind, InvertedIndex, Plan, Schema, Scorer};

const WORDS: [&str; 9] = ["xa", "xab", "xac", "xb", "xbb", "xbc", "ya", "yb", "yc"];

#[derive(Clone, Debug)]
struct Document {
    texts: [Vec<&'static str>; 2],
    tags: Vec<&'static str>,
    numbers: Vec<i8>,
}

#[derive(Clone, Debug)]
enum Query {
    Word(Option<usize>, &'static str),
    Start(Option<usize>, &'static str),
    Phrase(Vec<&'static str>),
    Near { words: Vec<&'static str>, slop: usize, is_in_order: bool },
    Tags(Vec<&'static str>),
    Range(i8, i8),
    NoTags,
    And(Vec<Query>),
    Or(Vec<Query>),
    Not(Box<Query>),
    Optional(Box<Query>),
}

fn words(count: std::ops::Range<usize>) -> impl Strategy<Value = Vec<&'static str>> {
    prop::collection::vec(prop::sample::select(&WORDS[..]), count)
}

fn document(most_numbers: usize) -> impl Strategy<Value = Document> {
    (words(0..6), words(0..4), words(0..3), prop::collection::vec(-4..4i8, 0..=most_numbers))
        .prop_map(|(title, body, tags, numbers)| Document { texts: [title, body], tags, numbers })
}

fn query() -> impl Strategy<Value = Query> {
    let field = || prop::option::of(0..2usize);
    let leaf = prop_oneof![
        (field(), prop::sample::select(&WORDS[..])).prop_map(|(field, word)| Query::Word(field, word)),
        (field(), prop::sample::select(&["", "x", "xa", "y"][..]))
            .prop_map(|(field, start)| Query::Start(field, start)),
        words(2..4).prop_map(Query::Phrase),
        (prop::sample::subsequence(&WORDS[..], 2..4).prop_shuffle(), 0..4usize, any::<bool>())
            .prop_map(|(words, slop, is_in_order)| Query::Near { words, slop, is_in_order }),
        words(1..9).prop_map(Query::Tags),
        (-5..5i8, -5..5i8).prop_map(|(min, max)| Query::Range(min, max)),
        Just(Query::NoTags),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 2..4).prop_map(Query::And),
            prop::collection::vec(inner.clone(), 2..9).prop_map(Query::Or),
            inner.clone().prop_map(|child| Query::Not(child.into())),
            inner.prop_map(|child| Query::Optional(child.into())),
        ]
    })
}

/// Whether some choice of one position for each word passes `accepts`.
fn any_choice(text: &[&str], words: &[&str], chosen: &mut Vec<usize>, accepts: &dyn Fn(&[usize]) -> bool) -> bool {
    let Some((word, rest)) = words.split_first() else { return accepts(chosen) };
    (0..text.len()).filter(|&at| text[at] == *word).any(|at| {
        chosen.push(at);
        let is_found = any_choice(text, rest, chosen, accepts);
        chosen.pop();
        is_found
    })
}

impl Query {
    fn text(&self) -> String {
        let prefix = |field: &Option<usize>| field.map_or("", |field| ["@title:", "@body:"][field]);
        let all = |children: &[Self], between| Vec::from_iter(children.iter().map(Self::text)).join(between);
        match self {
            Self::Word(field, word) => format!("{}{word}", prefix(field)),
            Self::Start(field, start) => format!("{}w'{start}*'", prefix(field)),
            Self::Phrase(words) => format!("\"{}\"", words.join(" ")),
            Self::Near { words, slop, is_in_order } => {
                format!("({})=>{{$slop: {slop}; $inorder: {is_in_order}}}", words.join(" "))
            }
            Self::Tags(tags) => format!("@tags:{{{}}}", tags.join(" | ")),
            Self::Range(min, max) => format!("@number:[{min} ({max}]"),
            Self::NoTags => "ismissing(@tags)".into(),
            Self::And(children) => format!("({})", all(children, " ")),
            Self::Or(children) => format!("({})", all(children, " | ")),
            Self::Not(child) => format!("-{}", child.text()),
            Self::Optional(child) => format!("~{}", child.text()),
        }
    }

    fn matches(&self, document: &Document) -> bool {
        let words_in = |field: &Option<usize>| field.map_or(document.texts.concat(), |it| document.texts[it].clone());
        match self {
            Self::Word(field, word) => words_in(field).contains(word),
            Self::Start(field, start) => words_in(field).iter().any(|word| word.starts_with(start)),
            Self::Phrase(words) => document.texts.iter().any(|text| text.windows(words.len()).any(|run| run == words)),
            Self::Near { words, slop, is_in_order } => {
                any_choice(&words_in(&None), words, &mut Vec::new(), &|places| {
                    let span = places.iter().max().unwrap() - places.iter().min().unwrap();
                    span < slop + places.len() && (!is_in_order || places.is_sorted())
                })
            }
            Self::Tags(tags) => tags.iter().any(|tag| document.tags.contains(tag)),
            Self::Range(min, max) => document.numbers.iter().any(|number| (min..max).contains(&number)),
            Self::NoTags => document.tags.is_empty(),
            Self::And(children) => children.iter().all(|child| child.matches(document)),
            Self::Or(children) => children.iter().any(|child| child.matches(document)),
            Self::Not(child) => !child.matches(document),
            Self::Optional(_) => true,
        }
    }
}

fn schema() -> Schema {
    let text = |slot, weight| FieldKind::Text { slot, weight, is_stemmed: true };
    let tags = Field::new(b"tags", FieldKind::Tag { separator: Some(b','), is_case_sensitive: false });
    let fields = vec![
        Field::new(b"title", text(0, 2.0)),
        Field::new(b"body", text(1, 1.0)),
        Field { indexes_missing: true, ..tags },
        Field::new(b"number", FieldKind::Numeric),
    ];
    Schema { fields, ..Schema::default() }
}

fn analyse<'a>(schema: &'a Schema, document: &Document) -> Analysis<'a> {
    analyse_with_score(schema, document, 1.0)
}

fn analyse_with_score<'a>(schema: &'a Schema, document: &Document, score: f32) -> Analysis<'a> {
    let mut analysis = Analysis::new(schema, Language::default(), score);
    for (field, words) in document.texts.iter().enumerate() {
        analysis.add_text(field, words.join(" ").as_bytes());
    }
    match document.tags.is_empty() {
        true => analysis.add_missing(2),
        false => analysis.add_text(2, document.tags.join(", ").as_bytes()),
    }
    for &number in &document.numbers {
        analysis.add_number(3, number.into());
    }
    analysis.finish();
    analysis
}

fn plan<'a>(index: &'a InvertedIndex, schema: &'a Schema, budget: &'a Budget) -> Plan<'a> {
    Plan { index, schema, scorer: Scorer::Bm25, budget, lists: &[], shortest_affix: 1, most_scored_expansions: 7 }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn queries_match_what_the_documents_say(
        changes in (1..3usize).prop_flat_map(|most| prop::collection::vec((0..30u8, prop::option::weighted(0.8, document(most))), 0..60)),
        queries in prop::collection::vec(query(), 12),
    ) {
        let (schema, budget) = (schema(), Budget::until(None));
        let (mut index, mut model) = (InvertedIndex::default(), BTreeMap::<u8, (DocId, Document)>::new());
        for (name, document) in changes {
            match (model.remove(&name), document) {
                (Some((doc, _)), None) => index.remove(doc),
                (Some((doc, _)), Some(document)) => {
                    index.replace(doc, &analyse(&schema, &document));
                    model.insert(name, (doc, document));
                }
                (None, Some(document)) => _ = model.insert(name, (index.add(&analyse(&schema, &document)), document)),
                (None, None) => {}
            }
        }
        let documents = BTreeMap::from_iter(model.into_values());
        prop_assert!(index.id_limit() <= 31 && index.len() == documents.len());
        for query in queries {
            let tree = parse(query.text().as_bytes(), &Syntax::new(&schema, 2)).unwrap();
            let expected = Vec::from_iter(documents.iter().filter(|it| query.matches(it.1)).map(|it| *it.0));
            let matches = || plan(&index, &schema, &budget).matches(tree.root.as_ref()).unwrap();
            prop_assert!(matches().exact_count().is_none_or(|count| count == expected.len()));
            prop_assert_eq!(&Vec::from_iter(matches()), &expected, "{}", query.text());
            let mut asked = matches();
            prop_assert_eq!(&Vec::from_iter(documents.keys().copied().filter(|&doc| asked.contains(doc))), &expected);
        }
    }

    #[test]
    fn a_bar_hides_only_what_is_below_it(
        documents in prop::collection::vec((document(1), -1.0..3f32, 0..400usize), 1..30),
        queries in prop::collection::vec(prop_oneof![query(), words(1..9).prop_map(|words| {
            Query::Or(words.into_iter().map(|word| Query::Word((word < "xb").then_some(0), word)).collect())
        })], 8),
        bar in 0.0..8f64,
    ) {
        let (schema, budget, mut index) = (schema(), Budget::until(None), InvertedIndex::default());
        let mut empty = Analysis::new(&schema, Language::default(), 1.0);
        empty.finish();
        for (document, score, gap) in &documents {
            index.add(&analyse_with_score(&schema, document, *score));
            (0..*gap).for_each(|_| _ = index.add(&empty));
        }
        for query in queries {
            let tree = parse(query.text().as_bytes(), &Syntax::new(&schema, 2)).unwrap();
            let matches = || plan(&index, &schema, &budget).matches(tree.root.as_ref()).unwrap();
            let (mut walked, mut all, mut offered) = (matches(), Vec::new(), Vec::new());
            while let Some(doc) = walked.next() {
                all.push((doc, walked.score()));
            }
            let count = matches().each_above(|doc, score| {
                offered.push((doc, score));
                bar
            });
            prop_assert_eq!(count, all.len());
            [&mut all, &mut offered].into_iter().for_each(|list| list.retain(|it| it.1 > bar));
            prop_assert_eq!(offered, all, "{}", query.text());
        }
    }

    #[test]
    fn a_word_scores_by_bm25(documents in prop::collection::vec(document(0), 1..20)) {
        let (schema, budget, mut index) = (schema(), Budget::until(None), InvertedIndex::default());
        let weighted = |document: &Document, counts: &dyn Fn(&str) -> bool| {
            let [title, body] = document.texts.each_ref().map(|text| text.iter().filter(|word| counts(word)).count());
            (2 * title + body) as f64
        };
        for document in &documents {
            index.add(&analyse(&schema, document));
        }
        let total = documents.len() as f64;
        let average = documents.iter().map(|it| weighted(it, &|_| true)).sum::<f64>() / total;
        let having = documents.iter().filter(|it| weighted(it, &|word| word == "xa") > 0.0).count() as f64;
        let tree = parse(b"xa", &Syntax::new(&schema, 2)).unwrap();
        let mut matches = plan(&index, &schema, &budget).matches(tree.root.as_ref()).unwrap();
        while let Some(doc) = matches.next() {
            let document = &documents[doc as usize - 1];
            let (frequency, length) = (weighted(document, &|word| word == "xa"), weighted(document, &|_| true));
            let rarity = (1.0 + (total - having + 0.5) / (having + 0.5)).ln();
            let expected = rarity * frequency * 2.2 / (frequency + 1.2 * (0.25 + 0.75 * length / average));
            prop_assert!((matches.score() - expected).abs() < 1e-9);
        }
    }

    #[test]
    fn any_text_parses_or_fails_within_itself(
        pieces in prop::collection::vec(prop::sample::select(&[
            "xa", "w", "é", "1", "@title", "@tags", "@number", "ismissing", "$p", " ", "=>", "KNN",
            ":", "(", ")", "{", "}", "[", "]", "|", "-", "~", "*", "%", "'", "\"", "\\", ";", "$", ">",
        ][..]), 0..12),
        dialect in 1..3u8,
    ) {
        let (schema, text, parameters) = (schema(), pieces.concat(), [(b"p".to_vec(), b"1".to_vec())]);
        match parse(text.as_bytes(), &Syntax { parameters: &parameters, ..Syntax::new(&schema, dialect) }) {
            Ok(tree) => prop_assert!(tree.explain(&schema).ends_with('\n')),
            Err(error) => prop_assert!(error.offset <= text.len()),
        }
    }
}
