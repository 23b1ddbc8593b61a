//! Spans as plain data.

use std::collections::HashMap;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use toolcell::{SpanEnd, SpanStart};

/// A span's identity, as the values of `traceparent` and `tracestate`. Empty for no span.
pub(super) type SpanHeaders = HashMap<String, String>;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OpenSpan {
    pub(super) own: SpanHeaders,
    pub(super) parent: SpanHeaders,
    pub(super) has_remote_parent: bool,
    pub(super) start: SpanStart,
    pub(super) started_at: SystemTime,
}

#[cfg_attr(not(feature = "otel"), expect(dead_code))]
pub(crate) struct EndedSpan {
    pub(super) span: OpenSpan,
    pub(super) end: SpanEnd,
    pub(super) ended_at: SystemTime,
    /// The client's span for the request in which it ended.
    pub(super) request: SpanHeaders,
}
