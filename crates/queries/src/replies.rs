//! The shapes of replies with rows.

use std::time::Duration;

use ruddle_aggregate::{Error, Pipeline, Row, Value};
use ruddle_resp::{Protocol, Reply};
use ruddle_text::DoubleText;

/// Rows are written apart from the reply, since their number comes first and a later one may still fail.
pub struct Rows {
    encoded: Reply,
    count: usize,
}

impl Rows {
    pub fn new(like: &Reply) -> Self {
        Self { encoded: Reply::new(if like.is_resp3() { Protocol::Resp3 } else { Protocol::Resp2 }), count: 0 }
    }

    /// A row of `FT.HYBRID`.
    pub fn push(&mut self, pipeline: &Pipeline, row: &Row, most_bytes: usize) -> Result<(), Error> {
        let start = self.encoded.defer();
        let mut pairs = 0;
        for (name, value) in pipeline.fields(row) {
            self.encoded.bulk(name);
            write_value(&mut self.encoded, value);
            pairs += 1;
        }
        self.encoded.finish_map(start, pairs);
        self.count += 1;
        if self.encoded.len() > most_bytes { Err(Error::TooLarge) } else { Ok(()) }
    }

    /// A row of `FT.AGGREGATE`.
    pub fn push_result(&mut self, pipeline: &Pipeline, row: &Row, most_bytes: usize) -> Result<(), Error> {
        if !self.encoded.is_resp3() {
            return self.push(pipeline, row, most_bytes);
        }
        self.encoded.map(2);
        self.encoded.simple("extra_attributes");
        self.push(pipeline, row, most_bytes)?;
        self.encoded.simple("values");
        self.encoded.array(0);
        Ok(())
    }

    pub fn write_aggregate(&self, reply: &mut Reply, total: usize, warnings: &[String]) {
        if !reply.is_resp3() {
            reply.array(1 + self.count);
            reply.count(total);
            return reply.raw(self.encoded.as_bytes());
        }
        reply.map(5);
        reply.simple("attributes");
        reply.array(0);
        reply.simple("format");
        reply.simple("STRING");
        self.write_results(reply);
        reply.simple("total_results");
        reply.count(total);
        reply.simple("warning");
        reply.lines(warnings);
    }

    pub fn write_hybrid(&self, reply: &mut Reply, total: usize, warnings: &[String], time: Duration) {
        reply.map(4);
        reply.simple("total_results");
        reply.count(total);
        self.write_results(reply);
        reply.simple("warnings");
        reply.lines(warnings);
        reply.simple("execution_time");
        write_milliseconds(reply, time);
    }

    fn write_results(&self, reply: &mut Reply) {
        reply.simple("results");
        reply.array(self.count);
        reply.raw(self.encoded.as_bytes());
    }
}

pub fn write_milliseconds(reply: &mut Reply, time: Duration) {
    reply.double(DoubleText::new(time.as_nanos() as f64 / 1e6).as_bytes());
}

fn write_value(reply: &mut Reply, value: &Value) {
    match value {
        Value::List(items) => {
            reply.array(items.len());
            for item in items.iter() {
                write_value(reply, item);
            }
        }
        Value::Map(items) => {
            reply.map(items.len());
            for (name, item) in items.iter() {
                reply.bulk(name);
                write_value(reply, item);
            }
        }
        _ => reply.bulk_or_null(value.to_text()),
    }
}
