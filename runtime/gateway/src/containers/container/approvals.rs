//! Gets a decision on each call of a script that needs approval, before the call is handed out.
//!
//! A refusal reaches the script at once, unless other new calls wait beside it. Then it goes with the
//! next resume, so that the script does not end over calls that it made but that nobody was given.

use std::time::{Duration, Instant, SystemTime};

use futures::future::join_all;
use toolcell::{Call, Step};
use toolcell_json::object;

use super::Container;
use super::cells::run_until;
use crate::ApiError;
use crate::approvals::Approver;
use crate::containers::state::State;

/// How many questions about one step are open at a time.
const AT_ONCE: usize = 32;

impl Container<'_> {
    pub(crate) fn set_approver(&mut self, approver: &Approver) {
        self.approver = approver.clone();
    }

    /// Runs on from `step` to the first that the client may be given.
    pub(super) async fn settle_approvals(&mut self, mut step: Step) -> Result<Step, ApiError> {
        let (mut cancelled, interrupted) = (Vec::new(), self.place.interrupted.clone());
        let mut has_asked = false;
        loop {
            let held = self.undecided(&step);
            has_asked |= !held.is_empty();
            let is_decided = held.is_empty()
                || (interrupted.run_until_cancelled(self.decide(&held)).await).is_some();
            clear_approved(&self.state, &mut step);
            let refused = hide_refused(&self.state, &mut step);
            cancelled.append(&mut step.cancelled);
            if is_decided && (refused.is_empty() || !step.calls.is_empty()) {
                self.loaded().refused = refused;
                break;
            }
            let loaded = self.loaded();
            if !is_decided {
                loaded.session.cancel();
            }
            let refusals: Vec<_> = refused.iter().map(Call::refuse).collect();
            let running = loaded.session.resume(refusals);
            let outcome = run_until(&interrupted, &loaded.session, running).await;
            step = self.end_change(None, outcome)?;
        }
        step.cancelled = cancelled;
        let (state, loaded) = (&mut self.state, self.loaded.as_ref());
        let loaded = loaded.expect("a cell has run");
        let open = || step.pending.iter().chain(&loaded.refused);
        state
            .approved
            .retain(|id, _| open().any(|call| call.id == *id));
        if has_asked {
            // A call's time starts when it is handed out, which the decisions have put off.
            let is_new = |call: &Call| !state.issued.contains_key(&call.id);
            let waited = |call: &Call| is_new(call).then_some(Duration::ZERO);
            loaded.session.backdate(&mut step, waited);
        }
        Ok(step)
    }

    /// A call that was handed out under other settings may be running already, so it is left out.
    fn undecided(&self, step: &Step) -> Vec<Call> {
        let is_undecided = |call: &&Call| {
            call.needs_approval
                && !self.approver.is_client()
                && !self.state.issued.contains_key(&call.id)
                && !self.state.approved.contains_key(&call.id)
        };
        step.pending.iter().filter(is_undecided).cloned().collect()
    }

    async fn decide(&mut self, held: &[Call]) {
        for calls in held.chunks(AT_ONCE) {
            let mut asking = Vec::new();
            for call in calls {
                let fields = object! {"id": call.id, "name": call.name, "input": call.input, "caller": call.caller};
                asking.push(self.approver.approves(fields, Some(&self.id)));
            }
            let asked_at = SystemTime::now();
            let answers = join_all(asking).await;
            let ids = calls.iter().map(|call| call.id.clone());
            self.state.approved.extend(ids.zip(answers));
            self.end_refused_spans(calls, asked_at);
        }
    }
}

/// Takes the flag off the calls that got a yes, so that the client does not ask again.
pub(super) fn clear_approved(state: &State, step: &mut Step) {
    for call in step.pending.iter_mut().chain(&mut step.calls) {
        call.needs_approval &= state.approved.get(&call.id) != Some(&true);
    }
}

/// Takes the calls that got a no out of the step, and returns those that are still pending.
pub(super) fn hide_refused(state: &State, step: &mut Step) -> Vec<Call> {
    let is_refused = |call: &Call| state.approved.get(&call.id) == Some(&false);
    step.calls.retain(|call| !is_refused(call));
    step.cancelled.retain(|call| !is_refused(call));
    let refused: Vec<Call> = (step.pending.extract_if(.., |call| is_refused(call))).collect();
    if !refused.is_empty() {
        // A client of the sessions API resumes at the deadline, which delivers the refusals.
        step.deadline = Some(Instant::now());
    }
    refused
}
