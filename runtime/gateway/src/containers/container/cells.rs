//! Starts, resumes and cancels a container's cells.

use std::pin::pin;

use tokio_util::sync::CancellationToken;
use toolcell::{Call, Reply, Session, Step};
use tracing::{Instrument, Span, info_span};

use super::Container;
use crate::ApiError;
use crate::containers::aliases;
use crate::containers::state::now;

const DISPLACED_KEPT: usize = 16;

impl Container<'_> {
    pub(crate) async fn start(&mut self, cell: &str, code: &str) -> Result<&Step, ApiError> {
        self.start_cell(cell, code, false).await
    }

    /// Starts a script or, on the native engine, a command for bash.
    pub(crate) async fn start_cell(
        &mut self,
        cell: &str,
        code: &str,
        is_command: bool,
    ) -> Result<&Step, ApiError> {
        Box::pin(self.place_supplies()).await?;
        let (before, interrupted) = (self.begin_change(), self.place.interrupted.clone());
        let exported = self.start_span(cell, code, is_command);
        let (session, span) = (&self.loaded().session, cell_span(cell));
        let running = async {
            match is_command {
                true => session.start_command(code, cell).await,
                false => session.start_with_id(code, cell).await,
            }
        };
        let running = running.instrument(span.clone());
        let outcome = run_until(&interrupted, session, running).await;
        let started = self.end_change(before, outcome);
        self.keep_span(exported, started.as_ref().err());
        let step = started?;
        self.loaded().cell_span = span;
        self.new_aliases.push(aliases::cell(&self.owner, cell));
        (self.state.has_run, self.state.cell) = (true, Some(cell.to_owned()));
        let step = self.settle_approvals(step).await?;
        self.end_spans(None, &step);
        Ok(self.record(step))
    }

    /// Gives the script the replies that `answer` has for its calls.
    pub(crate) async fn resume(
        &mut self,
        answer: impl Fn(&Call) -> Option<Reply>,
    ) -> Result<&Step, ApiError> {
        let calls = self.step().into_iter().flat_map(Step::answerable);
        let mut replies: Vec<Reply> = calls.filter_map(answer).collect();
        replies.extend(self.loaded().refused.iter().map(Call::refuse));
        let answers = self.answers(&replies);
        let (before, interrupted) = (self.begin_change(), self.place.interrupted.clone());
        let loaded = self.loaded();
        let running = loaded.session.resume(replies);
        let running = running.instrument(loaded.cell_span.clone());
        let outcome = run_until(&interrupted, &loaded.session, running).await;
        let step = self.end_change(before, outcome)?;
        let step = self.settle_approvals(step).await?;
        self.end_spans(answers, &step);
        Ok(self.record(step))
    }

    pub(crate) async fn cancel(&mut self) -> Result<&Step, ApiError> {
        self.loaded().session.cancel();
        self.resume(|_| None).await
    }

    /// Cancels the waiting cell so that another can run.
    pub(crate) async fn displace(&mut self) -> Result<(), ApiError> {
        self.state.displaced.splice(..0, self.state.cell.clone());
        self.state.displaced.truncate(DISPLACED_KEPT);
        self.cancel().await?;
        // The store must match the session even if the next cell fails to start.
        self.commit_under("", String::new()).await
    }

    pub(crate) fn was_displaced(&self, cell: &str) -> bool {
        self.state.displaced.iter().any(|id| id == cell)
    }

    /// Keeps the state, the metrics and the spans up to date with a step.
    fn record(&mut self, step: Step) -> &Step {
        let issued = std::mem::take(&mut self.state.issued);
        for call in &step.pending {
            let time = issued.get(&call.id).copied().unwrap_or_else(now);
            self.state.issued.insert(call.id.clone(), time);
        }
        let ended = (step.result.as_ref()).filter(|_| self.state.cell.take().is_some());
        let (metrics, loaded) = (&self.shared.metrics, self.loaded());
        metrics.calls.inc_by(step.calls.len() as u64);
        let mut spans = std::mem::take(&mut loaded.call_spans);
        for call in &step.pending {
            let span = spans.remove(&call.id).unwrap_or_else(
                || info_span!(parent: &loaded.cell_span, "call", id = call.id, tool = call.name),
            );
            loaded.call_spans.insert(call.id.clone(), span);
        }
        if let Some(result) = ended {
            let outcome = match result.limit {
                Some(limit) => limit.name(),
                None if result.return_code == 0 => "ok",
                None => "error",
            };
            let labels = [("outcome", outcome.to_owned())];
            metrics.cells.get_or_create(&labels).inc();
            std::mem::replace(&mut loaded.cell_span, Span::none()).record("outcome", outcome);
        }
        loaded.step.insert(step)
    }
}

/// Waits for a step, and cancels the cell if the request is interrupted first.
pub(super) async fn run_until(
    interrupted: &CancellationToken,
    session: &Session,
    running: impl Future<Output = Result<Step, toolcell::Error>>,
) -> Result<Step, toolcell::Error> {
    let mut running = pin!(running);
    tokio::select! {
        // A cancel stops only the cells that have been started, so `running` is polled first.
        biased;
        step = &mut running => return step,
        () = interrupted.cancelled() => session.cancel(),
    }
    match running.await? {
        // It paused just before the cancel, which the next step reports.
        Step { result: None, .. } => session.resume([]).await,
        step => Ok(step),
    }
}

pub(super) fn cell_span(id: &str) -> Span {
    // A cell outlasts the request that starts it, so it has no parent.
    info_span!(parent: None, "cell", id, outcome = tracing::field::Empty)
}
