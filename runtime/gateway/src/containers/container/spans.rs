//! The OpenTelemetry spans of a container's cells and calls.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime};

use toolcell::{Call, Reply, SpanEnd, SpanFormat, Step};

use super::Container;
use crate::ApiError;
use crate::telemetry::{OpenSpan, Tracer};

/// Starts a command that is for the editor and not for bash.
pub(crate) const EDITOR_COMMAND: &str = "#!editor\n";

/// The replies of one resume, and when they came.
pub(super) struct Answers(Vec<Reply>, SystemTime);

impl Container<'_> {
    pub(crate) fn set_tracer(&mut self, tracer: &Tracer, client_id: fn(&str) -> String) {
        (self.spans.tracer, self.spans.client_id) = (tracer.clone(), client_id);
    }

    pub(super) fn start_span(&self, id: &str, code: &str, is_command: bool) -> Option<OpenSpan> {
        let tool = match is_command {
            false => "code_execution",
            // The editor's span has the model's own input and result.
            true if code.starts_with(EDITOR_COMMAND) => return None,
            true => "bash_code_execution",
        };
        (self.spans.tracer).start(|format| format.cell(tool, Some(id), code, is_command))
    }

    /// Makes `span` the cell's, or ends it if the cell did not start.
    pub(super) fn keep_span(&mut self, span: Option<OpenSpan>, failure: Option<&ApiError>) {
        match failure {
            None => self.state.span = span,
            Some(error) => self.spans.tracer.finish(span, |format| {
                format.end(Some(&error.status().to_string()), &error.message)
            }),
        }
    }

    /// Ends the span of a waiting cell whose session cannot be restored.
    pub(super) fn lose_span(&mut self) {
        let span = self.state.span.take();
        self.end_span(span, |format| format.end(Some("lost"), ""));
    }

    pub(crate) fn tracer(&self) -> &Tracer {
        &self.spans.tracer
    }

    /// Ends a span now. The next commit sends it.
    pub(crate) fn end_span(
        &mut self,
        span: Option<OpenSpan>,
        describe: impl FnOnce(SpanFormat) -> SpanEnd,
    ) {
        let ended = (self.spans.tracer).end(span, SystemTime::now(), describe);
        self.spans.ended.extend(ended);
    }

    pub(super) fn answers(&self, replies: &[Reply]) -> Option<Answers> {
        (self.state.span.is_some()).then(|| Answers(replies.to_vec(), SystemTime::now()))
    }

    /// Gives spans to the calls that have just been refused, which are never handed out.
    pub(super) fn end_refused_spans(&mut self, calls: &[Call], asked_at: SystemTime) {
        let Some(cell) = &self.state.span else { return };
        for call in calls {
            if self.state.approved.get(&call.id) == Some(&false) {
                let times = (asked_at, SystemTime::now());
                let span = self.spans.end_call(cell, call, Some(&call.refuse()), times);
                self.spans.ended.extend(span);
            }
        }
    }

    /// Ends the spans of the calls that `answers` and the `next` step close, and then perhaps the
    /// cell's. The container must still have the step before.
    pub(super) fn end_spans(&mut self, answers: Option<Answers>, next: &Step) {
        let now = SystemTime::now();
        if let Some((cell, Answers(replies, answered_at))) = self.state.span.as_ref().zip(answers) {
            let replies: HashMap<&str, &Reply> = replies.iter().map(|it| (it.id(), it)).collect();
            let pending: HashSet<&str> = next.pending.iter().map(|call| &*call.id).collect();
            let before = self.step().into_iter().flat_map(Step::answerable);
            let closed = before.filter(|call| !pending.contains(&*call.id));
            let ended = Vec::from_iter(closed.filter_map(|call| {
                let issued = u64::try_from(*self.state.issued.get(&call.id)?).ok()?;
                let issued_at = SystemTime::UNIX_EPOCH + Duration::from_millis(issued);
                let reply = replies.get(&*call.id).copied();
                let ended_at = reply.map_or(now, |_| answered_at);
                self.spans
                    .end_call(cell, call, reply, (issued_at, ended_at))
            }));
            self.spans.ended.extend(ended);
        }
        if let Some(result) = &next.result {
            let span = self.state.span.take();
            self.end_span(span, |format| format.cell_end(result));
        }
    }
}
