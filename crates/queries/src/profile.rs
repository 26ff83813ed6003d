//! `FT.PROFILE`.

use std::time::{Duration, Instant};

use ruddle_aggregate::{Stage, StageKind, Words};
use ruddle_engine::server_prelude::*;
use ruddle_fulltext::Schema;
use ruddle_fulltext::query::{Kind, Node, Tree};
use ruddle_resp::Reply;
use ruddle_search::Query;

use crate::replies::write_milliseconds;
use crate::{aggregate, hybrid};

pub struct Report {
    start: Instant,
    /// From the start to the first look at the index.
    parsing: Option<Duration>,
    /// Each with the rows that it gave, and its own time.
    steps: Vec<(&'static str, usize, Duration)>,
    pub queries: Vec<Query>,
    pub warnings: Vec<String>,
}

impl Report {
    /// A search of the index has just ended.
    pub fn add_search(&mut self, start: Instant, matches: usize) {
        self.parsing.get_or_insert(start - self.start);
        self.steps.push(("Index", matches, start.elapsed()));
    }

    pub fn add_stages(&mut self, stages: &[Stage]) {
        let mut before = Duration::ZERO;
        for stage in stages {
            let name = match stage.kind {
                StageKind::Load => "Loader",
                StageKind::Apply => "Projector",
                StageKind::Filter => "Filter",
                StageKind::Group => "Grouper",
                StageKind::Sort => "Sorter",
                StageKind::Limit => "Pager/Limiter",
            };
            self.steps.push((name, stage.rows, stage.time.saturating_sub(before)));
            before = stage.time;
        }
    }

    fn write(&self, reply: &mut Reply, is_limited: bool) {
        reply.map(5);
        reply.simple("Total profile time");
        write_milliseconds(reply, self.start.elapsed());
        reply.simple("Parsing time");
        write_milliseconds(reply, self.parsing.unwrap_or_default());
        reply.simple("Warning");
        if self.warnings.is_empty() {
            reply.lines(["None"])
        } else {
            reply.lines(&self.warnings)
        }
        reply.simple("Iterators profile");
        if self.queries.len() > 1 {
            reply.array(self.queries.len());
        }
        for query in &self.queries {
            Iterators { reply, schema: &query.definition().schema, tree: query.tree(), is_limited }.write_tree();
        }
        reply.simple("Result processors profile");
        reply.array(self.steps.len());
        for &(name, rows, time) in &self.steps {
            write_type(reply, name, 2);
            reply.simple("Time");
            write_milliseconds(reply, time);
            reply.simple("Results processed");
            reply.count(rows);
        }
    }
}

type Run = fn(&mut ServerContext, Args, &mut Report) -> Result;

pub fn profile(cx: &mut ServerContext, args: Args) -> Result {
    let run: Run = match args[2] {
        kind if kind.is("SEARCH") => search,
        kind if kind.is("AGGREGATE") => aggregate::profile,
        kind if kind.is("HYBRID") => |cx, args, report| hybrid::run(cx, args, Some(report)),
        _ => return Err(Error::new("No `SEARCH`, `AGGREGATE` or `HYBRID` provided")),
    };
    let mut words = Words(&args[3..]);
    let is_limited = words.accept("limited");
    if !words.accept("query") || words.peek().is_none() {
        return Err(Error::new("The QUERY keyword and a query are expected"));
    }
    let mut report =
        Report { start: Instant::now(), parsing: None, steps: Vec::new(), queries: Vec::new(), warnings: Vec::new() };
    let (reply_start, is_resp3) = (cx.reply.len(), cx.reply.is_resp3());
    if is_resp3 {
        cx.reply.map(2);
        cx.reply.simple("Results");
    } else {
        cx.reply.array(2);
    }
    run(cx, &[&args[..2], words.0].concat(), &mut report).inspect_err(|_| cx.reply.truncate(reply_start))?;
    if is_resp3 {
        cx.reply.simple("Profile");
    }
    cx.reply.map(2);
    cx.reply.simple("Shards");
    cx.reply.array(1);
    report.write(cx.reply, is_limited);
    cx.reply.simple("Coordinator");
    cx.reply.map(0);
    Ok(())
}

fn search(cx: &mut ServerContext, args: Args, report: &mut Report) -> Result {
    let mut found_at = report.start;
    let (query, found) = ruddle_search::search_watched(
        cx,
        args,
        Some(&mut |start, matches| {
            report.add_search(start, matches);
            found_at = Instant::now();
        }),
    )?;
    report.steps.push(("Loader", found.hits.len(), found_at.elapsed()));
    report.warnings.extend(found.warnings.into_iter().map(str::to_owned));
    report.queries.push(query);
    Ok(())
}

fn write_type(reply: &mut Reply, name: &str, further_pairs: usize) {
    reply.map(1 + further_pairs);
    reply.simple("Type");
    reply.simple(name);
}

struct Iterators<'a> {
    reply: &'a mut Reply,
    schema: &'a Schema,
    tree: &'a Tree,
    /// Whether the terms of a union are only counted.
    is_limited: bool,
}

impl Iterators<'_> {
    fn write_tree(&mut self) {
        if self.tree.nearest().is_some() {
            write_type(self.reply, "VECTOR", 1);
            self.reply.simple("Child iterator");
        }
        match &self.tree.root {
            Some(root) => self.write(root),
            None => write_type(self.reply, "EMPTY", 0),
        }
    }

    fn write(&mut self, node: &Node) {
        let name = match &node.kind {
            Kind::All => return write_type(self.reply, "WILDCARD", 0),
            Kind::Nothing => return write_type(self.reply, "EMPTY", 0),
            Kind::Intersection { children, .. } => return self.write_children("INTERSECT", children, false),
            Kind::Union(children) => {
                let has_only_terms = children.iter().all(|child| matches!(child.kind, Kind::Term { .. }));
                return self.write_children("UNION", children, self.is_limited && has_only_terms);
            }
            Kind::Not(child) | Kind::Optional(child) => {
                write_type(self.reply, if matches!(node.kind, Kind::Not(_)) { "NOT" } else { "OPTIONAL" }, 1);
                self.reply.simple("Child iterator");
                return self.write(child);
            }
            Kind::Listed(list) => {
                let is_range = *list < self.tree.vectors.len();
                return write_type(self.reply, if is_range { "METRIC - VECTOR DISTANCE" } else { "ID-LIST" }, 0);
            }
            Kind::Term { .. } | Kind::Words { .. } => "TEXT",
            Kind::Tags { .. } => "TAG",
            Kind::Numeric { .. } => "NUMERIC",
            Kind::Geo { .. } => "GEO",
            Kind::Missing { .. } => "MISSING",
        };
        write_type(self.reply, name, 1);
        self.reply.simple("Term");
        self.reply.bulk(Tree { root: Some(node.clone()), vectors: Vec::new() }.explain(self.schema).trim_end());
    }

    fn write_children(&mut self, name: &str, children: &[Node], only_counts: bool) {
        write_type(self.reply, name, 1);
        self.reply.simple("Child iterators");
        if only_counts {
            return self.reply.simple(format!("The number of iterators in the union is {}", children.len()));
        }
        self.reply.array(children.len());
        for child in children {
            self.write(child);
        }
    }
}
