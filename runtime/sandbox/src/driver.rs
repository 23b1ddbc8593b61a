//! Takes a cell from step to step. It is told the time and does no I/O but for the audit trail, so
//! every front end that calls tools runs this same state machine.
//!
//! A front end repeats three things until it gets [`Action::End`]:
//!
//! 1. It carries out each [`Driver::next_action`].
//! 2. If [`Driver::next_resume`] gives replies, it resumes the session with them.
//! 3. It waits for a step, a reply, a decision or [`Driver::wake_at`], and tells the driver.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::{Duration, Instant},
};

use crate::{Audit, Call, CellResult, Error, Limit, Limits, Outcome, Reply, Step, rules::expiry};

const BUSY_RETRY: Duration = Duration::from_millis(10);
/// How long writes in flight may go on after a failure, so that the model can be told how they ended.
const GRACE: Duration = Duration::from_secs(5);

/// The state of one cell's calls, between its session and the host's tools.
#[derive(Debug)]
pub struct Driver {
    limits: Limits,
    phase: Phase,
    /// The calls that have no reply yet, by number.
    open: BTreeMap<u64, (Call, Stage)>,
    actions: VecDeque<Action>,
    /// For the next resume.
    replies: Vec<Reply>,
    /// Whether there is a reason to resume.
    is_due: bool,
    wake_at: Option<Instant>,
    /// When to stop retrying, while the runtime is busy.
    give_up_at: Option<Instant>,
    audit: Audit,
    /// The open calls that the script has given up on, which go on until `grace_ends`.
    finishing: BTreeSet<u64>,
    grace_ends: Option<Instant>,
    /// Whether the last resume raised an error in the script.
    has_raised: bool,
    /// The cell's result, while writes are finishing.
    result: Option<CellResult>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Starting,
    Paused,
    Resuming,
    Ended,
}

/// How far a call without a reply has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// It waits for [`Driver::decide`].
    Asking,
    /// It waits for [`Driver::reply`].
    Running,
}

/// What the front end must do.
#[derive(Debug)]
pub enum Action {
    /// Ask whether the call may run, and tell [`Driver::decide`].
    Ask(Call),
    /// Run the tool, and tell [`Driver::reply`].
    Start(Call),
    /// Stop the tool or the request for approval: nobody waits for it any more.
    Stop {
        /// As it was asked about or started.
        call: Call,
        /// Its time ran out. Otherwise the script stopped waiting, or ended.
        timed_out: bool,
    },
    /// The cell has ended, and every call has been stopped.
    End(CellResult),
}

impl Driver {
    /// A driver that waits for its first step.
    pub fn new(limits: &Limits) -> Self {
        Self {
            limits: limits.clone(),
            phase: Phase::Starting,
            open: BTreeMap::new(),
            actions: VecDeque::new(),
            replies: Vec::new(),
            is_due: false,
            wake_at: None,
            give_up_at: None,
            audit: Audit::default(),
            finishing: BTreeSet::new(),
            grace_ends: None,
            has_raised: false,
            result: None,
        }
    }

    pub(crate) fn with_audit(self, audit: Audit) -> Self {
        Self { audit, ..self }
    }

    /// Takes the first step, which may be a restored one, and then what each resume gave.
    ///
    /// Tools have already run for the cell, so a busy runtime is retried for `call_seconds`.
    pub fn step(&mut self, step: Result<Step, Error>, now: Instant) -> Result<(), Error> {
        let is_first = std::mem::replace(&mut self.phase, Phase::Paused) == Phase::Starting;
        let step = match step {
            Err(Error::Busy { .. })
                if now < *self.give_up_at.get_or_insert(expiry(&self.limits, now)) =>
            {
                // The session has kept the replies.
                self.wake_by(Some(now + BUSY_RETRY));
                return Ok(());
            }
            step => step?,
        };
        self.give_up_at = None;
        // A `TaskGroup` cancels its tasks on an error, and the script may clean up before it fails.
        let is_failing = step.result.as_ref().map_or(self.has_raised, |result| {
            result.return_code != 0 && result.limit != Some(Limit::Cancelled)
        });
        let is_over = self.grace_ends.is_some_and(|ends| ends <= now);
        if is_over || step.result.is_some() && !is_failing {
            self.stop_finishing();
        }
        for call in &step.cancelled {
            if is_failing && call.is_write && !call.timed_out && self.has_started(call) {
                self.finishing.insert(call.number);
                self.grace_ends = Some(now + GRACE);
            } else {
                self.stop(call.number, call.timed_out);
            }
        }
        if let Some(result) = step.result {
            for number in Vec::from_iter(self.open_calls().map(|call| call.number)) {
                self.stop(number, false);
            }
            (self.result, self.is_due, self.wake_at) = (Some(result), false, self.grace_ends);
            self.end_if_finished();
            return Ok(());
        }

        self.wake_by(self.grace_ends);
        self.wake_by(step.wake_at());
        self.is_due |= step.pending.is_empty();
        let calls = if is_first { step.pending } else { step.calls };
        // A front end may block while it asks, so the calls that need no approval go out first.
        let (held, free): (Vec<_>, Vec<_>) = calls.into_iter().partition(|it| it.needs_approval);
        for call in free {
            let start = self.start(call);
            self.actions.extend(start);
        }
        for call in held {
            self.open.insert(call.number, (call.clone(), Stage::Asking));
            self.actions.push_back(Action::Ask(call));
        }
        Ok(())
    }

    /// Takes the answer to an [`Action::Ask`], and who gave it. After a yes, the next action starts
    /// the call, unless the audit trail cannot be written.
    ///
    /// False, with no effect, if the call does not wait for a decision.
    pub fn decide(&mut self, call: &Call, approved: bool, by: &str, now: Instant) -> bool {
        if self.stage(call) != Some(Stage::Asking) {
            return false;
        }
        let recorded = self.audit.approval(&call.id, &call.name, approved, by);
        if !approved || recorded.is_err() {
            return self.reply(call.refuse(), now);
        }
        let mut call = call.clone();
        self.replies.push(call.start_timer(&self.limits, now));
        self.wake_by(call.expires);
        if let Some(start) = self.start(call) {
            self.actions.push_front(start);
        }
        true
    }

    /// Makes a started call wait for [`Driver::decide`], because its tool wants approval for this
    /// input and has not run. False, with no effect, if the script no longer waits for the call.
    pub fn hold(&mut self, call: &Call) -> bool {
        let is_awaited = self.stage(call).is_some() && !self.finishing.contains(&call.number);
        if is_awaited {
            self.open.insert(call.number, (call.clone(), Stage::Asking));
        }
        is_awaited
    }

    /// Takes a reply, which is in time if it `arrived` in time, however late it is delivered.
    ///
    /// False, with no effect, if its call is not open.
    pub fn reply(&mut self, reply: Reply, arrived: Instant) -> bool {
        let open = self.open.get(&reply.number);
        if open.is_none_or(|(call, _)| call.id != reply.id()) {
            return false;
        }
        let expires = (self.open.remove(&reply.number)).and_then(|(call, _)| call.expires);
        // A client that gives up at the expiry reports that as a failure, which tells no outcome.
        let gave_up = reply.is_error() && expires.is_some_and(|expires| expires <= arrived);
        if !(self.finishing.remove(&reply.number) && gave_up) {
            self.replies.push(reply.arrived_at(arrived));
        }
        self.is_due |= self.result.is_none();
        self.end_if_finished();
        true
    }

    /// Asks for a resume: [`Driver::wake_at`] has come, or the session was cancelled or closed.
    pub fn wake(&mut self) {
        if self.result.is_none() {
            self.is_due = true;
            return;
        }
        self.stop_finishing();
        self.end_if_finished();
    }

    /// Whether the cell has ended, and only its writes are awaited. [`Driver::wake`] stops them.
    pub fn is_finishing(&self) -> bool {
        self.result.is_some()
    }

    /// The next thing to do, if there is one.
    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// Whether [`Driver::next_resume`] would give replies.
    pub fn can_resume(&self) -> bool {
        self.phase == Phase::Paused && self.is_due && self.actions.is_empty()
    }

    /// The replies to resume with, if it is time to. Give the outcome to [`Driver::step`].
    pub fn next_resume(&mut self) -> Option<Vec<Reply>> {
        if !self.can_resume() {
            return None;
        }
        (self.phase, self.is_due, self.wake_at) = (Phase::Resuming, false, None);
        self.has_raised = self.replies.iter().any(Reply::is_error);
        Some(std::mem::take(&mut self.replies))
    }

    /// When to call [`Driver::wake`], if nothing else happens first.
    pub fn wake_at(&self) -> Option<Instant> {
        self.wake_at.filter(|_| self.phase == Phase::Paused)
    }

    /// `None` once the call is answered or stopped.
    pub fn stage(&self, call: &Call) -> Option<Stage> {
        let (open, stage) = self.open.get(&call.number)?;
        (open.id == call.id).then_some(*stage)
    }

    /// The calls that the script waits for, oldest first.
    pub fn open_calls(&self) -> impl Iterator<Item = &Call> {
        let calls = self.open.values().map(|(call, _)| call);
        calls.filter(|call| !self.finishing.contains(&call.number))
    }

    /// Every call that reaches a tool passes through here.
    fn start(&mut self, call: Call) -> Option<Action> {
        if call.is_restored && self.audit.call("restored_call", &call).is_err() {
            // It may have left before the checkpoint, so its outcome stays unknown.
            self.open.remove(&call.number);
            self.replies.push(call.time_out());
            self.is_due = true;
            return None;
        }
        let open = (call.clone(), Stage::Running);
        self.open.insert(call.number, open);
        Some(Action::Start(call))
    }

    /// A call may have been approved while the script ran, and not started yet.
    fn has_started(&self, call: &Call) -> bool {
        let starts = |action: &Action| matches!(action, Action::Start(it) if it.id == call.id);
        self.stage(call) == Some(Stage::Running) && !self.actions.iter().any(starts)
    }

    fn stop(&mut self, number: u64, timed_out: bool) {
        let Some((call, _)) = self.open.get(&number).cloned() else {
            return;
        };
        // Only this tells the session that the tool never ran.
        if !self.has_started(&call) && !call.is_restored {
            self.replies.push(call.refuse());
        }
        self.open.remove(&number);
        self.actions
            .retain(|action| !matches!(action, Action::Start(it) if it.number == number));
        self.actions.push_back(Action::Stop { call, timed_out });
    }

    fn stop_finishing(&mut self) {
        self.grace_ends = None;
        for number in std::mem::take(&mut self.finishing) {
            self.stop(number, false);
        }
    }

    /// Replies that came too late for the script go to the session first, for the result's outcomes.
    fn end_if_finished(&mut self) {
        let Some(result) = self.result.take_if(|_| self.finishing.is_empty()) else {
            return;
        };
        let is_unknown = |call: &Call| call.outcome == Outcome::Unknown;
        if !self.replies.is_empty() && result.calls.iter().any(is_unknown) {
            self.is_due = true;
        } else {
            self.phase = Phase::Ended;
            self.actions.push_back(Action::End(result));
        }
    }

    fn wake_by(&mut self, time: Option<Instant>) {
        self.wake_at = self.wake_at.into_iter().chain(time).min();
    }
}

#[cfg(test)]
mod tests;
