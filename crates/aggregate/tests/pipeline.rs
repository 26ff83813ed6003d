//! Pipelines over made-up documents, against plain models.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use proptest::prelude::*;
use ruddle_aggregate::fusion::{Method, fuse};
use ruddle_aggregate::{
    Budget, Clauses, Error, Inputs, Limits, Pipeline, Row, Schema, Source, StageKind, Value, Words,
};

/// Each has its place as `id`, a group `g`, and perhaps a number `n`.
struct Documents {
    all: Vec<(u8, Option<i32>)>,
    read: usize,
}

impl Schema for Documents {
    fn offers(&self, name: &[u8], _step: StageKind, _loads_all: bool) -> bool {
        matches!(name, b"id" | b"g" | b"n")
    }
}

impl Source for Documents {
    fn next(&mut self, inputs: &Inputs, _: &mut Budget) -> Result<Option<Row>, Error> {
        let Some(&(group, number)) = self.all.get(self.read) else { return Ok(None) };
        let mut row = Row::default();
        for input in &inputs.fields {
            match (&input.field[..], number) {
                (b"id", _) => row.set(input.column, Value::Stored(self.read as f64)),
                (b"g", _) => row.set(input.column, Value::text(group.to_string())),
                (b"n", Some(number)) => row.set(input.column, Value::Stored(number.into())),
                _ => {}
            }
        }
        self.read += 1;
        Ok(Some(row))
    }
}

const ROOMY: Limits = Limits { deadline: None, most_bytes: 64 << 20 };

fn show(value: &Value) -> String {
    match value {
        Value::List(items) => format!("[{}]", items.iter().map(show).collect::<Vec<_>>().join(",")),
        Value::Map(items) => format!("<{}>", items.iter().map(|(_, value)| show(value)).collect::<Vec<_>>().join(",")),
        _ => value.to_text().map_or("null".into(), |text| String::from_utf8_lossy(&text).into()),
    }
}

fn plan(request: &str, all: &[(u8, Option<i32>)]) -> Result<(Pipeline, Documents), Error> {
    let words: Vec<_> = request.split(' ').map(str::as_bytes).collect();
    let (mut words, mut clauses) = (Words(&words), Clauses::default());
    while clauses.read(&mut words)? {}
    assert_eq!(words.peek(), None);
    let documents = Documents { all: all.to_vec(), read: 0 };
    let mut pipeline = clauses.plan(&[], &documents, &[])?;
    pipeline.set_total(all.len());
    Ok((pipeline, documents))
}

/// Reads three rows at a time, as a cursor would.
fn run_within(limits: Limits, request: &str, all: &[(u8, Option<i32>)]) -> Result<Vec<String>, Error> {
    let (mut pipeline, mut documents) = plan(request, all)?;
    let mut rows = Vec::new();
    let mut take = |pipeline: &Pipeline, row: Row| {
        rows.push(pipeline.fields(&row).map(|(_, value)| show(value)).collect::<Vec<_>>().join(" "));
        Ok(())
    };
    while !pipeline.read(&mut documents, limits, 3, &mut take)? {}
    Ok(rows)
}

fn run(request: &str, all: &[(u8, Option<i32>)]) -> Vec<String> {
    run_within(ROOMY, request, all).unwrap()
}

fn counting(count: i32) -> Vec<(u8, Option<i32>)> {
    (0..count).map(|number| ((number % 2) as u8, Some(number))).collect()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn a_sort_is_stable_and_puts_missing_values_last(
        all in prop::collection::vec((0..3u8, prop::option::of(-5..5i32)), 0..60), skip in 0..8usize, take in 0..12usize,
    ) {
        let mut model: Vec<_> = all.iter().enumerate().collect();
        model.sort_by_key(|(_, (group, number))| (number.is_none(), number.map(|number| -number), *group));
        let expected: Vec<_> = model.iter().skip(skip).take(take).map(|(id, _)| id.to_string()).collect();
        let rows = run(&format!("LOAD 1 id SORTBY 3 @n DESC @g LIMIT {skip} {take}"), &all);
        prop_assert_eq!(rows.iter().map(|row| row.split(' ').next().unwrap()).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn reducers_agree_with_a_model(all in prop::collection::vec((0..4u8, prop::option::of(-9..9)), 0..60)) {
        let mut groups: BTreeMap<u8, (usize, Vec<i32>)> = BTreeMap::new();
        for (group, number) in &all {
            let (count, numbers) = groups.entry(*group).or_default();
            *count += 1;
            numbers.extend(number);
        }
        let mut expected = Vec::new();
        for (group, (count, mut numbers)) in groups {
            numbers.sort();
            let (sum, distinct) = (numbers.iter().sum::<i32>(), numbers.iter().collect::<BTreeSet<_>>().len());
            let [min, max] = [numbers.first(), numbers.last()].map(|it| it.map_or("null".into(), i32::to_string));
            let median = numbers.get(numbers.len().saturating_sub(1) / 2).map_or("nan".into(), i32::to_string);
            expected.push(format!("{group} {count} {sum} {distinct} {distinct} {min} {max} {median} {max}"));
        }
        let request = "GROUPBY 1 @g REDUCE COUNT 0 REDUCE SUM 1 @n REDUCE COUNT_DISTINCT 1 @n REDUCE COUNT_DISTINCTISH 1 @n \
            REDUCE MIN 1 @n REDUCE MAX 1 @n REDUCE QUANTILE 2 @n 0.5 REDUCE FIRST_VALUE 4 @n BY @n DESC SORTBY 1 @g";
        prop_assert_eq!(run(request, &all), expected);
    }
}

#[test]
fn sorts_and_limits_combine() {
    let all = counting(30);
    assert_eq!(run("SORTBY 2 @n DESC", &all).len(), 10);
    assert_eq!(run("LIMIT 1 2 SORTBY 2 @n DESC", &all), ["28", "27"]);
    assert_eq!(run("SORTBY 2 @n DESC MAX 3 LIMIT 2 5", &all), ["27"]);
    assert_eq!(run("SORTBY 2 @n DESC FILTER @n<5 LIMIT 0 2", &all), ["4", "3"]);
    assert_eq!(run("SORTBY 2 @n DESC GROUPBY 0 REDUCE COUNT 0 REDUCE FIRST_VALUE 1 @n", &all), ["30 29"]);
}

#[test]
fn lists_spread_over_groups_and_are_collected() {
    let all = counting(4);
    let request = "APPLY split(format('all,%s',@g)) AS tags GROUPBY 1 @tags REDUCE TOLIST 1 @n REDUCE AVG 1 @n";
    assert_eq!(run(request, &all), ["all [0,1,2,3] 1.5", "0 [0,2] 1", "1 [1,3] 2"]);
    assert_eq!(
        run("GROUPBY 1 @g REDUCE COLLECT 10 FIELDS 1 @n SORTBY 2 @n DESC LIMIT 0 1", &all),
        ["0 [<2>]", "1 [<3>]"]
    );
    assert_eq!(run("GROUPBY 0 REDUCE COLLECT 4 FIELDS 1 @g DISTINCT", &all), ["[<0>,<1>]"]);
    assert_eq!(run("GROUPBY 0 REDUCE STDDEV 1 @n REDUCE RANDOM_SAMPLE 2 @g 9", &all), ["1.29099444874 [0,1,0,1]"]);
}

#[test]
fn an_estimate_of_many_values_is_close() {
    let estimate: f64 = run("GROUPBY 0 REDUCE COUNT_DISTINCTISH 1 @n", &counting(20_000))[0].parse().unwrap();
    assert!((estimate / 20_000.0 - 1.0).abs() < 0.12, "{estimate}");
}

#[test]
fn only_the_rows_that_are_asked_for_are_read() {
    let (mut pipeline, mut documents) = plan("FILTER @n%2==1 LIMIT 0 2", &counting(100)).unwrap();
    assert_eq!(pipeline.read(&mut documents, ROOMY, 10, |_, _| Ok(())), Ok(true));
    assert_eq!(documents.read, 4);

    let (mut pipeline, mut documents) = plan("FILTER @n%2==1 LIMIT 0 0", &counting(100)).unwrap();
    assert_eq!(pipeline.read(&mut documents, ROOMY, 10, |_, _| Ok(())), Ok(true));
    assert_eq!((pipeline.total(), pipeline.held_bytes()), (50, 0));
}

#[test]
fn time_and_memory_are_bounded() {
    let (all, tight) = (counting(2000), Limits { deadline: None, most_bytes: 20_000 });
    assert_eq!(run_within(tight, "SORTBY 2 @n DESC MAX 1", &all).unwrap(), ["1999"]);
    for request in ["SORTBY 1 @n MAX 2000", "GROUPBY 1 @n", "GROUPBY 0 REDUCE TOLIST 1 @n"] {
        assert_eq!(run_within(tight, request, &all), Err(Error::TooLarge), "{request}");
    }
    let doubling = ["APPLY format('%s%s',@g,@g) AS g"; 60].join(" ");
    assert_eq!(run_within(tight, &doubling, &all), Err(Error::TooLarge));
    let nesting = ["GROUPBY 0 REDUCE COLLECT 2 FIELDS * AS a REDUCE COLLECT 2 FIELDS * AS b"; 60].join(" ");
    assert_eq!(run_within(tight, &nesting, &all[..1]), Err(Error::TooLarge));
    let late = Limits { deadline: Some(Instant::now()), ..ROOMY };
    assert_eq!(run_within(late, "GROUPBY 1 @g", &all), Err(Error::TimedOut));
    assert_eq!(run(&["FILTER @n<1"; 256].join(" "), &all[..2]), ["0"]);
    assert!(plan(&["FILTER 1"; 257].join(" "), &all).is_err());
}

#[test]
fn fusion_adds_up_both_rankings() {
    let rankings = || [vec![("a", 4.0), ("b", 2.0)], vec![("b", 0.5), ("c", 0.25)]];
    let scores = |method| fuse(method, rankings()).iter().map(|it| (it.key, it.score)).collect::<Vec<_>>();
    assert_eq!(scores(Method::ReciprocalRank { constant: 0.0 }), [("b", 1.5), ("a", 1.0), ("c", 0.5)]);
    assert_eq!(scores(Method::Linear { weights: [1.0, 2.0] }), [("a", 4.0), ("b", 3.0), ("c", 0.5)]);
}
