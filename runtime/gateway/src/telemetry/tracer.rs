//! Starts, ends and sends the spans of one request.

use std::sync::Arc;
use std::time::SystemTime;

use axum::http::HeaderMap;
use toolcell::{SpanEnd, SpanFormat, SpanStart};

use super::otlp::Exporter;
use super::settings::{is_wanted, setting};
use super::span::{EndedSpan, OpenSpan, SpanHeaders};
use crate::blocking;

/// The most of `tracestate` that W3C Trace Context asks to pass on. It is stored at each commit.
const HEADER_BYTES: usize = 512;

/// Makes spans, or nothing if no endpoint is set.
#[derive(Clone, Default)]
pub(crate) struct Tracer(Option<Arc<Active>>);

struct Active {
    exporter: Arc<Exporter>,
    format: SpanFormat,
    /// The client's span for the request.
    request: SpanHeaders,
}

impl Tracer {
    /// A wrong setting only turns tracing off, since the variables may be meant for other programs too.
    pub(crate) fn from_env() -> Self {
        let endpoint = setting("ENDPOINT").filter(|_| is_wanted());
        let exporter = endpoint.and_then(|endpoint| {
            let exporter = Exporter::new(&endpoint);
            (exporter.inspect_err(|reason| tracing::warn!("no spans are sent: {reason}"))).ok()
        });
        Self(exporter.map(|exporter| {
            Arc::new(Active {
                exporter: Arc::new(exporter),
                format: SpanFormat::from_env(),
                request: SpanHeaders::new(),
            })
        }))
    }

    /// One whose spans go under the span that these headers name, if they name one.
    pub(crate) fn for_request(&self, headers: &HeaderMap) -> Self {
        let header = |name: &str| {
            let values = headers.get_all(name).iter();
            let value = Vec::from_iter(values.filter_map(|value| value.to_str().ok())).join(",");
            ((1..=HEADER_BYTES).contains(&value.len())).then(|| (name.to_owned(), value))
        };
        Self(self.0.as_ref().map(|active| {
            let names = ["traceparent", "tracestate"].into_iter();
            Arc::new(Active {
                exporter: active.exporter.clone(),
                format: active.format,
                request: names.filter_map(header).collect(),
            })
        }))
    }

    /// Starts a span now, under the request's. `None` if it is not to be recorded.
    pub(crate) fn start(&self, describe: impl FnOnce(SpanFormat) -> SpanStart) -> Option<OpenSpan> {
        let active = self.0.as_ref()?;
        Some(OpenSpan {
            own: active.exporter.child_of(&active.request)?,
            parent: active.request.clone(),
            has_remote_parent: true,
            start: describe(active.format),
            started_at: SystemTime::now(),
        })
    }

    /// A span under `parent` that began at `started_at`, perhaps by another replica's clock.
    pub(crate) fn start_under(
        &self,
        parent: &OpenSpan,
        started_at: SystemTime,
        describe: impl FnOnce(SpanFormat) -> SpanStart,
    ) -> Option<OpenSpan> {
        let active = self.0.as_ref()?;
        Some(OpenSpan {
            own: active.exporter.child_of(&parent.own)?,
            parent: parent.own.clone(),
            has_remote_parent: false,
            start: describe(active.format),
            started_at: started_at.max(parent.started_at),
        })
    }

    /// The span goes nowhere until it is given to [`Self::send`].
    pub(crate) fn end(
        &self,
        span: Option<OpenSpan>,
        ended_at: SystemTime,
        describe: impl FnOnce(SpanFormat) -> SpanEnd,
    ) -> Option<EndedSpan> {
        let (active, span) = self.0.as_ref().zip(span)?;
        Some(EndedSpan {
            end: describe(active.format),
            ended_at: ended_at.max(span.started_at),
            span,
            request: active.request.clone(),
        })
    }

    /// Queues spans for a thread that sends them. It never waits: a full queue drops them.
    pub(crate) fn send(&self, spans: impl IntoIterator<Item = EndedSpan>) {
        if let Some(active) = &self.0 {
            (spans.into_iter()).for_each(|span| active.exporter.export(span));
        }
    }

    /// Ends a span now, and sends it.
    pub(crate) fn finish(
        &self,
        span: Option<OpenSpan>,
        describe: impl FnOnce(SpanFormat) -> SpanEnd,
    ) {
        self.send(self.end(span, SystemTime::now(), describe));
    }

    /// Sends what is queued, or gives up after a few seconds.
    pub(crate) async fn close(&self) {
        if let Some(active) = self.0.clone() {
            let _ = blocking::run(move || active.exporter.close()).await;
        }
    }
}
