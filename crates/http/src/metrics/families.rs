//! Metrics, grouped by name as the text format wants them.

use prometheus::TextEncoder;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};
use ruddle_engine::stats::Value;

pub type Labels<'a> = &'a [(&'a str, String)];

pub fn label(value: Option<&Value>) -> String {
    value.map(Value::to_string).unwrap_or_default()
}

#[derive(Default)]
pub struct Families(Vec<MetricFamily>);

impl Families {
    pub fn push(&mut self, name: &str, help: &str, kind: MetricType, labels: Labels, mut metric: Metric) {
        let pair = |(name, value): &(&str, String)| {
            let mut pair = LabelPair::default();
            pair.set_name((*name).into());
            pair.set_value(value.clone());
            pair
        };
        metric.set_label(labels.iter().map(pair).collect());
        let name = format!("redis_{name}");
        let position = self.0.iter().rposition(|family| family.name() == name).unwrap_or_else(|| {
            let mut family = MetricFamily::default();
            family.set_name(name);
            family.set_help(help.into());
            family.set_field_type(kind);
            self.0.push(family);
            self.0.len() - 1
        });
        self.0[position].mut_metric().push(metric);
    }

    /// A figure that the server does not have is left out.
    pub fn add(&mut self, name: &str, help: &str, labels: Labels, value: Option<f64>) {
        let (Some(value), mut metric) = (value, Metric::default()) else { return };
        if name.ends_with("_total") {
            let mut counter = Counter::default();
            counter.set_value(value);
            metric.set_counter(counter);
            self.push(name, help, MetricType::COUNTER, labels, metric);
        } else {
            let mut gauge = Gauge::default();
            gauge.set_value(value);
            metric.set_gauge(gauge);
            self.push(name, help, MetricType::GAUGE, labels, metric);
        }
    }

    pub fn encode(&self) -> String {
        TextEncoder::new().encode_to_string(&self.0).expect("every family has a name and a metric")
    }
}
