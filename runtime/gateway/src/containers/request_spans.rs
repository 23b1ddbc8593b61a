//! The OpenTelemetry spans that one request ends in a container.
//!
//! They are sent when the step that ends them is committed. So a step that two replicas compute, or
//! that a client retries, gives them once.

use std::time::SystemTime;

use toolcell::{Call, Reply};

use crate::telemetry::{EndedSpan, OpenSpan, Tracer};

pub(super) struct RequestSpans {
    pub(super) tracer: Tracer,
    /// Gives a call's id as the client knows it.
    pub(super) client_id: fn(&str) -> String,
    /// For the next commit.
    pub(super) ended: Vec<EndedSpan>,
}

impl Default for RequestSpans {
    fn default() -> Self {
        Self {
            tracer: Tracer::default(),
            client_id: str::to_owned,
            ended: Vec::new(),
        }
    }
}

impl RequestSpans {
    pub(super) fn send_committed(&mut self) {
        self.tracer.send(self.ended.drain(..));
    }

    pub(super) fn end_call(
        &self,
        cell: &OpenSpan,
        call: &Call,
        reply: Option<&Reply>,
        (started_at, ended_at): (SystemTime, SystemTime),
    ) -> Option<EndedSpan> {
        let span = self.tracer.start_under(cell, started_at, |format| {
            let mut call = call.clone();
            call.id = (self.client_id)(&call.id);
            format.call(&call)
        });
        (self.tracer).end(span, ended_at, |format| format.call_end(call, reply))
    }
}
