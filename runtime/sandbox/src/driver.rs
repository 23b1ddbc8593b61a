//! Takes a cell from step to step. It does no I/O and is told the time, so every front end that
//! calls tools runs this same state machine.
//!
//! A front end repeats three things until it gets [`Action::End`]:
//!
//! 1. It carries out each [`Driver::next_action`].
//! 2. If [`Driver::next_resume`] gives replies, it resumes the session with them.
//! 3. It waits for a step, a reply, a decision or [`Driver::wake_at`], and tells the driver.

use std::{
    collections::{BTreeMap, VecDeque},
    time::{Duration, Instant},
};

use crate::{Call, CellResult, Error, Limits, Reply, Step, rules::expiry};

const BUSY_RETRY: Duration = Duration::from_millis(10);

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
        }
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
        for call in &step.cancelled {
            self.stop(call.number, call.timed_out);
        }
        if let Some(result) = step.result {
            self.end(result);
            return Ok(());
        }

        self.wake_by(step.wake_at());
        self.is_due |= step.pending.is_empty();
        let calls = if is_first { step.pending } else { step.calls };
        // A front end may block while it asks, so the calls that need no approval go out first.
        let (held, free): (Vec<_>, Vec<_>) = calls.into_iter().partition(|it| it.needs_approval);
        for call in free {
            let start = self.start(call);
            self.actions.push_back(start);
        }
        for call in held {
            self.open.insert(call.number, (call.clone(), Stage::Asking));
            self.actions.push_back(Action::Ask(call));
        }
        Ok(())
    }

    /// Takes the answer to an [`Action::Ask`]. After a yes, the next action starts the call.
    ///
    /// False, with no effect, if the call does not wait for a decision.
    pub fn decide(&mut self, call: &Call, approved: bool, now: Instant) -> bool {
        if self.stage(call) != Some(Stage::Asking) {
            return false;
        }
        if !approved {
            return self.reply(call.refuse(), now);
        }
        let mut call = call.clone();
        self.replies.push(call.start_timer(&self.limits, now));
        self.wake_by(call.expires);
        let start = self.start(call);
        self.actions.push_front(start);
        true
    }

    /// Takes a reply, which is in time if it `arrived` in time, however late it is delivered.
    ///
    /// False, with no effect, if its call is not open.
    pub fn reply(&mut self, reply: Reply, arrived: Instant) -> bool {
        let open = self.open.get(&reply.number);
        if open.is_none_or(|(call, _)| call.id != reply.id()) {
            return false;
        }
        self.open.remove(&reply.number);
        self.replies.push(reply.arrived_at(arrived));
        self.is_due = true;
        true
    }

    /// Asks for a resume: [`Driver::wake_at`] has come, or the session was cancelled or closed.
    pub fn wake(&mut self) {
        self.is_due = true;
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

    /// The calls that have no reply yet, oldest first.
    pub fn open_calls(&self) -> impl Iterator<Item = &Call> {
        self.open.values().map(|(call, _)| call)
    }

    /// Every call that reaches a tool passes through here.
    fn start(&mut self, call: Call) -> Action {
        let open = (call.clone(), Stage::Running);
        self.open.insert(call.number, open);
        Action::Start(call)
    }

    fn stop(&mut self, number: u64, timed_out: bool) {
        let Some((call, _)) = self.open.remove(&number) else {
            return;
        };
        // It may have been approved while the script ran, and not started yet.
        self.actions
            .retain(|action| !matches!(action, Action::Start(it) if it.number == number));
        self.actions.push_back(Action::Stop { call, timed_out });
    }

    fn end(&mut self, result: CellResult) {
        while let Some(&number) = self.open.keys().next() {
            self.stop(number, false);
        }
        self.phase = Phase::Ended;
        self.actions.push_back(Action::End(result));
    }

    fn wake_by(&mut self, time: Option<Instant>) {
        self.wake_at = self.wake_at.into_iter().chain(time).min();
    }
}

#[cfg(test)]
mod tests;
