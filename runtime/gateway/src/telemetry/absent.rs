//! Stands in for the exporter in a build without the `otel` feature.

use super::span::{EndedSpan, SpanHeaders};

pub(super) enum Exporter {}

impl Exporter {
    pub(super) fn new(_endpoint: &str) -> Result<Self, String> {
        Err("this build lacks the cargo feature `otel`".into())
    }

    pub(super) fn child_of(&self, _parent: &SpanHeaders) -> Option<SpanHeaders> {
        match *self {}
    }

    pub(super) fn export(&self, _span: EndedSpan) {
        match *self {}
    }

    pub(super) fn close(&self) {
        match *self {}
    }
}
