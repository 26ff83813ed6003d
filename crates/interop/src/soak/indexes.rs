//! Whether search indexes agree with their keys, and with those of other servers.
//!
//! The first server's indexes have followed every write. A restarted server has built its own anew, so the same scores
//! there also show that no count of words has drifted.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use ruddle_testkit::transcript::render;
use ruddle_testkit::{Client, Value};

use super::node::Node;

pub const COMPARED: &str = "indexed documents compared";

/// An index of `families::SEARCHING` whose definition never changes. Its name is also the prefix of its keys.
struct Standing {
    name: &'static str,
    key_type: &'static str,
    dimensions: usize,
    vector_bytes: usize,
}

const STANDING: [Standing; 2] = [
    Standing { name: "text", key_type: "hash", dimensions: 4, vector_bytes: 4 },
    Standing { name: "record", key_type: "ReJSON-RL", dimensions: 2, vector_bytes: 8 },
];

#[derive(Default)]
struct Document {
    words: Vec<String>,
    tags: Vec<String>,
    number: Option<i64>,
    vector: Option<Vec<i64>>,
}

type Test = fn(&Document) -> bool;

const QUERIES: &[(&str, Test)] = &[
    ("*", |_| true),
    ("w1", |it| has(&it.words, "w1")),
    ("w2 | w3 -w4", |it| has(&it.words, "w2") || has(&it.words, "w3") && !has(&it.words, "w4")),
    ("w1*", |it| it.words.iter().any(|word| word.starts_with("w1"))),
    ("@tag:{t0 | t5}", |it| has(&it.tags, "t0") || has(&it.tags, "t5")),
    ("ismissing(@tag)", |it| it.tags.is_empty()),
    ("@n:[-inf (40]", |it| it.number.is_some_and(|number| number < 40)),
    ("@n:[40 +inf] -@tag:{t1}", |it| it.number.is_some_and(|number| number >= 40) && !has(&it.tags, "t1")),
];

/// The facts of `FT.INFO` that do not depend on an index's past.
const FACTS: &[&str] = &["index_definition", "attributes", "num_docs", "num_terms", "num_records"];

fn has(words: &[String], word: &str) -> bool {
    words.iter().any(|it| it == word)
}

/// Reads the keys of the standing indexes, and works out what queries must find. Gives the number of documents.
pub fn check_against_keys(node: &Node) -> Result<usize> {
    let (client, mut count) = (&mut node.reader()?, 0);
    let names = texts(&client.try_call(&["FT._LIST"])?)?;
    for index in STANDING.iter().filter(|index| has(&names, index.name)) {
        let mut documents = BTreeMap::new();
        for key in texts(&client.try_call(&["KEYS", &format!("{}:*", index.name)])?)? {
            documents.extend(index.read(client, &key)?.map(|document| (key, document)));
        }
        for (query, test) in QUERIES {
            let expected = documents.iter().filter(|(_, document)| test(document)).map(|(key, _)| Value::bulk(key));
            let found = search(client, index.name, query, &["NOCONTENT"], 1)?;
            check_same(&format!("{query} in {}", index.name), &Value::Array(expected.collect()), &found)?;
        }
        let mut expected = Vec::new();
        for (key, document) in &documents {
            let Some(vector) = &document.vector else { continue };
            let distance: i64 = vector.iter().map(|part| part * part).sum();
            expected
                .extend([Value::bulk(key), Value::Array(vec![Value::bulk("d"), Value::bulk(distance.to_string())])]);
        }
        check_same(&format!("the vectors of {}", index.name), &Value::Array(expected), &index.distances(client)?)?;
        count += documents.len();
    }
    Ok(count)
}

impl Standing {
    /// `None` for a key of another type, or with a value that does not fit its field.
    fn read(&self, client: &mut Client, key: &str) -> Result<Option<Document>> {
        if client.try_call(&["TYPE", key])?.as_str() != Some(self.key_type) {
            return Ok(None);
        }
        let is_hash = self.key_type == "hash";
        let mut parts = |field: &str| -> Result<Vec<String>> {
            let path = format!("$.{field}");
            let reply = client.try_call(&if is_hash { ["HGET", key, field] } else { ["JSON.GET", key, &path] })?;
            let text = reply.as_str().unwrap_or_default();
            Ok(text.split(['[', ']', '"', ',', ' ']).filter(|part| !part.is_empty()).map(String::from).collect())
        };
        let mut document = Document { words: parts("title")?, tags: parts("tag")?, ..Document::default() };
        if let Some(number) = parts("n")?.first() {
            let Ok(number) = number.parse() else { return Ok(None) };
            document.number = Some(number);
        }
        let vector: Vec<i64> = match is_hash {
            true => parts("v")?.concat().bytes().map(i64::from).collect(),
            false => parts("v")?.iter().map(|part| part.parse()).collect::<Result<_, _>>()?,
        };
        let fits = vector.is_empty() || vector.len() == self.dimensions;
        document.vector = Some(vector).filter(|vector| !vector.is_empty());
        Ok(fits.then_some(document))
    }

    /// Every document that has a vector, with its squared distance from the origin.
    fn distances(&self, client: &mut Client) -> Result<Value> {
        let origin = "\0".repeat(self.vector_bytes);
        let options = ["PARAMS", "2", "origin", &origin, "RETURN", "1", "d"];
        search(client, self.name, "*=>[KNN 9999 @v $origin AS d]", &options, 2)
    }
}

/// What a server says of all its indexes, by the question.
pub struct Answers(BTreeMap<String, Value>);

impl Answers {
    pub fn of(node: &Node) -> Result<Self> {
        let (client, mut answers) = (&mut node.reader()?, BTreeMap::new());
        let names = texts(&client.try_call(&["FT._LIST"])?)?;
        for name in &names {
            for (query, _) in QUERIES {
                let found = search(client, name, query, &["NOCONTENT", "WITHSCORES"], 2)?;
                answers.insert(format!("{query} in {name}"), found);
            }
            let info = client.try_call(&["FT.INFO", name])?;
            for [fact, value] in info.as_items().context("FT.INFO gives a list")?.as_chunks().0 {
                if let Some(fact) = fact.as_str().filter(|fact| FACTS.contains(fact)) {
                    answers.insert(format!("the {fact} of {name}"), value.clone());
                }
            }
            answers.insert(format!("the tags of {name}"), sorted(client.try_call(&["FT.TAGVALS", name, "tag"])?, 1));
            answers.insert(format!("the synonyms of {name}"), sorted(client.try_call(&["FT.SYNDUMP", name])?, 2));
        }
        for index in STANDING.iter().filter(|index| has(&names, index.name)) {
            answers.insert(format!("the vectors of {}", index.name), index.distances(client)?);
        }
        answers.insert("the dictionary".into(), sorted(client.try_call(&["FT.DICTDUMP", "known"])?, 1));
        Ok(Self(answers))
    }

    pub fn check(&self, actual: &Self) -> Result<()> {
        for question in self.0.keys().chain(actual.0.keys()) {
            let [expected, actual] = [self, actual].map(|answers| answers.0.get(question).unwrap_or(&Value::Null));
            check_same(question, expected, actual)?;
        }
        Ok(())
    }
}

/// All matches in the order of their keys. Each takes `width` items of the reply.
fn search(client: &mut Client, index: &str, query: &str, options: &[&str], width: usize) -> Result<Value> {
    let request = [&["FT.SEARCH", index, query, "DIALECT", "2", "TIMEOUT", "0", "LIMIT", "0", "9999"], options];
    let reply = client.try_call(&request.concat())?;
    let Some((count, rows)) = reply.as_items().and_then(<[_]>::split_first) else {
        bail!("{query} in {index}: {}", render(&reply));
    };
    ensure!(count.as_integer() == Some((rows.len() / width) as i64), "{query} in {index} miscounts its matches");
    Ok(sorted(Value::Array(rows.to_vec()), width))
}

fn sorted(reply: Value, width: usize) -> Value {
    let Some(items) = reply.as_items() else { return reply };
    let mut rows: Vec<_> = items.chunks(width).collect();
    rows.sort();
    Value::Array(rows.concat())
}

fn texts(reply: &Value) -> Result<Vec<String>> {
    let items = reply.as_items().with_context(|| format!("{} is no list", render(reply)))?;
    Ok(items.iter().filter_map(Value::as_str).map(String::from).collect())
}

/// Shows lists from just before their first difference.
fn check_same(question: &str, expected: &Value, actual: &Value) -> Result<()> {
    if expected == actual {
        return Ok(());
    }
    let [expected, actual] = [expected, actual].map(|reply| reply.as_items().unwrap_or(std::slice::from_ref(reply)));
    let start = expected.iter().zip(actual).take_while(|(a, b)| a == b).count().saturating_sub(1);
    let [expected, actual] = [expected, actual].map(|items| render(&Value::Array(items[start..].to_vec())));
    bail!("{question}, from item {start}:\nexpected {expected:.300}\n  actual {actual:.300}")
}
