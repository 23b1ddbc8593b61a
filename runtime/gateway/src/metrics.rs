//! Prometheus metrics. No label comes from a client, so their number is bounded.

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

type Counters<const LABELS: usize> = Family<[(&'static str, String); LABELS], Counter>;

pub(crate) struct Metrics {
    registry: Registry,
    pub(crate) requests: Counters<2>,
    pub(crate) model_turns: Counters<1>,
    pub(crate) tokens: Counters<1>,
    pub(crate) cells: Counters<1>,
    pub(crate) calls: Counter,
    pub(crate) restores: Counter,
    pub(crate) repeats: Counter,
    pub(crate) request_seconds: Histogram,
    pub(crate) model_seconds: Histogram,
    pub(crate) store_seconds: Histogram,
    pub(crate) requests_in_flight: Gauge,
    pub(crate) cached_containers: Gauge,
    pub(crate) live_sessions: Gauge,
    pub(crate) session_memory_bytes: Gauge,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut registry = Registry::with_prefix("toolcell");
        let all = &mut registry;
        let seconds = || Histogram::new(exponential_buckets(0.0005, 3.0, 13));
        Self {
            requests: add(
                all,
                "requests",
                "HTTP requests by route and status",
                Family::default(),
            ),
            model_turns: add(
                all,
                "model_turns",
                "Upstream requests by status",
                Family::default(),
            ),
            tokens: add(
                all,
                "tokens",
                "Tokens that the upstream reported",
                Family::default(),
            ),
            cells: add(all, "cells", "Finished cells by outcome", Family::default()),
            calls: add(
                all,
                "calls",
                "Tool calls made by scripts",
                Counter::default(),
            ),
            restores: add(
                all,
                "restores",
                "Containers read back from the store",
                Counter::default(),
            ),
            repeats: add(
                all,
                "repeats",
                "Retried messages answered from the store",
                Counter::default(),
            ),
            request_seconds: add(
                all,
                "request_seconds",
                "Time until a response starts",
                seconds(),
            ),
            model_seconds: add(all, "model_seconds", "Time of one model turn", seconds()),
            store_seconds: add(
                all,
                "store_seconds",
                "Time of one commit to the store",
                seconds(),
            ),
            requests_in_flight: add(
                all,
                "requests_in_flight",
                "Requests in progress",
                Gauge::default(),
            ),
            cached_containers: add(
                all,
                "cached_containers",
                "Containers in memory",
                Gauge::default(),
            ),
            live_sessions: add(
                all,
                "live_sessions",
                "Sessions that hold an interpreter",
                Gauge::default(),
            ),
            session_memory_bytes: add(
                all,
                "session_memory_bytes",
                "Memory that counts against runtime_memory_mib",
                Gauge::default(),
            ),
            registry,
        }
    }

    pub(crate) fn render(&self) -> String {
        let mut text = String::new();
        encode(&mut text, &self.registry).expect("writing to a string cannot fail");
        text
    }
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}
