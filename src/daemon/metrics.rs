//! The counters, and the `/metrics` page. Label values come from fixed lists, so the number of
//! series is bounded.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, MetricEncoder, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use tracing_appender::non_blocking::ErrorCounter;

use super::gauges::Gauge;
use crate::aws::Attempt;
use crate::model::Action;

type Counters<const LABELS: usize> = Family<[(&'static str, &'static str); LABELS], Counter>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PassResult {
    Success,
    Held,
    Error,
}

impl PassResult {
    fn as_str(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Held => "held",
            Self::Error => "error",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum EventResult {
    Used,
    Ignored,
    Unreadable,
}

impl EventResult {
    fn as_str(self) -> &'static str {
        match self {
            Self::Used => "used",
            Self::Ignored => "ignored",
            Self::Unreadable => "unreadable",
        }
    }
}

pub struct Metrics {
    registry: Registry,
    passes: Counters<1>,
    duration: Histogram,
    changes: Counters<1>,
    reloads: Counters<1>,
    calls: Counters<2>,
    events: Counters<1>,
    gauges: Arc<Gauges>,
}

impl Metrics {
    pub fn new(lost_lines: ErrorCounter) -> Self {
        let results = [PassResult::Success, PassResult::Held, PassResult::Error];
        let passes = zeroed("result", results.map(PassResult::as_str));
        let duration = Histogram::new([0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0]);
        let changes = zeroed("action", Action::ALL.map(Action::as_str));
        let reloads = zeroed("result", ["success", "error"]);
        let results = [EventResult::Used, EventResult::Ignored, EventResult::Unreadable];
        let events = zeroed("result", results.map(EventResult::as_str));
        let (calls, gauges) = (Counters::default(), Arc::<Gauges>::default());

        let mut registry = Registry::with_prefix("nodegate");
        registry.register("passes", "Passes over one region of one account", passes.clone());
        registry.register("pass_duration_seconds", "How long passes took", duration.clone());
        registry.register("changes", "Changes that AWS confirmed", changes.clone());
        registry.register("config_reloads", "Reloads of the configuration", reloads.clone());
        registry.register("aws_calls", "Attempts at calls to AWS, retries too", calls.clone());
        registry.register("events", "Messages from the queue", events.clone());
        registry.register(
            "log_lines_lost",
            "Lines that the log's reader was too slow for",
            LostLines(lost_lines),
        );
        registry.register_collector(Box::new(gauges.clone()));
        Self { registry, passes, duration, changes, reloads, calls, events, gauges }
    }

    /// `took` is `None` for a pass that could not start.
    pub fn record_pass(&self, result: PassResult, took: Option<Duration>) {
        self.passes.get_or_create(&[("result", result.as_str())]).inc();
        if let Some(took) = took {
            self.duration.observe(took.as_secs_f64());
        }
    }

    pub fn record_change(&self, action: Action) {
        self.changes.get_or_create(&[("action", action.as_str())]).inc();
    }

    pub fn record_event(&self, result: EventResult) {
        self.events.get_or_create(&[("result", result.as_str())]).inc();
    }

    pub fn record_reload(&self, succeeded: bool) {
        self.reloads
            .get_or_create(&[("result", if succeeded { "success" } else { "error" })])
            .inc();
    }

    pub fn record_call(&self, action: &'static str, outcome: Attempt) {
        let result = match outcome {
            Attempt::Succeeded => "success",
            Attempt::Throttled => "throttled",
            Attempt::Failed => "error",
        };
        self.calls.get_or_create(&[("action", action), ("result", result)]).inc();
    }

    /// Replaces all gauges, so that the series of a deleted cluster disappear.
    pub fn set_gauges(&self, gauges: Vec<Gauge>) {
        *self.gauges.0.lock().unwrap_or_else(PoisonError::into_inner) = gauges;
    }

    /// Renders the metrics in Prometheus's classic text format, which every scraper and `promtool`
    /// can read. The encoder writes `OpenMetrics`, whose only difference here is that a counter's
    /// header lines lack `_total`.
    pub fn page(&self) -> Result<String, std::fmt::Error> {
        let mut open_metrics = String::new();
        text::encode_registry(&mut open_metrics, &self.registry)?;
        let counters = open_metrics
            .lines()
            .filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" counter"));
        Ok(counters.fold(open_metrics.clone(), |page, name| {
            page.replace(&format!(" {name} "), &format!(" {name}_total "))
        }))
    }
}

/// Creates a counter at 0 for each value, because `rate()` misses the first increment of a series
/// that did not start at 0.
fn zeroed(label: &'static str, values: impl IntoIterator<Item = &'static str>) -> Counters<1> {
    let counters = Counters::default();
    for value in values {
        counters.get_or_create(&[(label, value)]).inc_by(0);
    }
    counters
}

#[derive(Debug)]
struct LostLines(ErrorCounter);

impl EncodeMetric for LostLines {
    fn encode(&self, encoder: MetricEncoder) -> std::fmt::Result {
        ConstCounter::new(self.0.dropped_lines() as u64).encode(encoder)
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Counter
    }
}

#[derive(Debug, Default)]
struct Gauges(Mutex<Vec<Gauge>>);

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        let gauges = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        gauges.iter().try_for_each(|gauge| gauge.encode(&mut encoder))
    }
}
