//! OpenTelemetry spans. docs/telemetry.md describes them.
//!
//! A cell may end in a later request, on another replica. So an open span is plain data, which is
//! stored with its container, and the SDK sees a span only once it has ended.

#[cfg_attr(not(feature = "otel"), path = "absent.rs")]
mod otlp;
mod settings;
mod span;
mod tracer;

pub(crate) use span::{EndedSpan, OpenSpan};
pub(crate) use tracer::Tracer;
