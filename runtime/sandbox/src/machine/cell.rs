//! The bookkeeping of one cell's calls, and the one place that times them out. It does no I/O, and
//! is told the time.

use std::{
    collections::{BTreeMap, HashSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use toolcell_checkpoint::ReplyKind;

use crate::{
    Call, Caller, CellResult, Limit, Limits, Outcome, Reply, Step, Usage,
    call::Content,
    engine::Streamed,
    rules::{check_result, expiry},
};

/// What a paused guest waits for.
#[derive(Clone, Copy)]
pub(super) struct Wait {
    pub deadline: Option<Instant>,
    /// False in `time.sleep`, which blocks the event loop.
    pub takes_replies: bool,
}

pub(super) struct Cell {
    pub id: String,
    pub is_command: bool,
    /// `None` while the guest computes.
    pub wait: Option<Wait>,
    /// Whether the guest has run since the last step was taken.
    pub has_news: bool,
    pub usage: Usage,
    pub slept: Duration,
    pub streamed: [Streamed; 2],
    /// The limits that refused the script something, and so can be what it fails on.
    pub refusals: HashSet<Limit>,
    pub accepted: u64,
    /// When the guest last went on from a wait for replies.
    woken: Option<Instant>,
    /// What had been printed when the session hibernated, in case the cell is cancelled meanwhile.
    pub hibernated_output: Option<Box<CellResult>>,
    /// Accepted, and waiting for the script's event loop to go idle or for `calls_in_flight` to allow it.
    queued: VecDeque<Call>,
    pending: BTreeMap<u64, Call>,
    issued: Vec<Call>,
    /// How many of `issued` a step has reported.
    reported: usize,
    cancelled: Vec<Call>,
    ready: Vec<(u64, ReplyKind, Arc<str>)>,
    /// The calls that have just got an outcome, by position in `issued`.
    settled: Vec<(usize, Settled)>,
    /// The results whose shapes the catalog has yet to learn, each with its tool.
    pub lessons: Vec<(String, ReplyKind, Arc<str>)>,
    /// The tools that have returned a result.
    sampled: HashSet<String>,
}

/// How a call got its outcome.
pub(super) enum Settled {
    /// By this reply, which the script gets.
    InTime(ReplyKind, Arc<str>),
    /// By a reply that came after the script had stopped waiting.
    Late,
}

impl Cell {
    pub(super) fn new(id: String) -> Self {
        Self {
            id,
            is_command: false,
            wait: None,
            has_news: false,
            usage: Usage::default(),
            slept: Duration::ZERO,
            streamed: Default::default(),
            refusals: HashSet::new(),
            accepted: 0,
            woken: None,
            hibernated_output: None,
            queued: VecDeque::new(),
            pending: BTreeMap::new(),
            issued: Vec::new(),
            reported: 0,
            cancelled: Vec::new(),
            ready: Vec::new(),
            settled: Vec::new(),
            lessons: Vec::new(),
            sampled: HashSet::new(),
        }
    }

    /// The processor time that a replay would spend on it.
    pub(super) fn replay_time(&self) -> Duration {
        match self.is_command {
            true => Duration::ZERO,
            false => self.usage.cpu,
        }
    }

    /// Queues a call. Its id depends on its tool and input, so a call that differs after a restore
    /// never reuses an idempotency key.
    pub(super) fn accept(
        &mut self,
        salt: &[u8],
        number: u64,
        name: &str,
        input: Box<RawValue>,
        needs_approval: bool,
    ) {
        let digest = Sha256::new_with_prefix(salt)
            .chain_update(number.to_le_bytes())
            .chain_update(name);
        let id = format!(
            "toolu_{}",
            hex::encode(&digest.chain_update(input.get()).finalize()[..12])
        );
        self.accepted += 1;
        self.usage.input_bytes += input.get().len() as u64;
        let (name, caller) = (
            name.to_owned(),
            Caller {
                tool_id: self.id.clone(),
            },
        );
        self.queued.push_back(Call {
            id,
            name,
            input: input.into(),
            caller,
            needs_approval,
            expires: None,
            outcome: Outcome::Unknown,
            number,
            timed_out: false,
            is_write: false,
            is_restored: false,
        });
    }

    /// Makes queued calls pending, up to `calls_in_flight`.
    pub(super) fn issue(&mut self, limits: &Limits, now: Instant) {
        while (self.pending.len() as u64) < limits.calls_in_flight
            && let Some(mut call) = self.queued.pop_front()
        {
            call.expires = (!call.needs_approval).then(|| expiry(limits, now));
            self.issued.push(call.clone());
            self.pending.insert(call.number, call);
        }
    }

    /// The script has stopped waiting for this call. A number that it made up matches nothing.
    pub(super) fn cancel(&mut self, number: u64) {
        self.take_queued(number);
        let Some(call) = self.pending.remove(&number) else {
            return;
        };
        match self.issued[self.reported..]
            .iter()
            .position(|unreported| unreported.number == number)
        {
            Some(position) => drop(self.issued.remove(self.reported + position)),
            None => self.cancelled.push(call),
        }
    }

    fn take_queued(&mut self, number: u64) -> Option<Call> {
        let position = self.queued.iter().position(|call| call.number == number)?;
        self.queued.remove(position)
    }

    /// Takes the replies that answer a pending call in time, and expires the calls that are overdue.
    pub(super) fn receive(&mut self, replies: Vec<Reply>, limits: &Limits, now: Instant) {
        // While the script ran, the host could deliver nothing, so that time is not held against a call.
        if let Some(woken) = self.woken.take() {
            self.pending
                .values_mut()
                .flat_map(|call| &mut call.expires)
                .for_each(|expires| *expires += now - woken);
        }
        let is_overdue = |call: &Call, at| call.expires.is_some_and(|expires| expires <= at);
        let (mut answers, mut late) = (Vec::new(), Vec::new());
        for reply in replies {
            let pending = self.pending.get_mut(&reply.number);
            let Some(call) = pending.filter(|call| call.id == reply.id()) else {
                late.push(reply);
                continue;
            };
            match reply.content {
                Content::TimerStart(since) => call.expires = Some(expiry(limits, since)),
                Content::Answer { arrived, .. } if is_overdue(call, arrived.unwrap_or(now)) => {
                    late.push(reply);
                }
                Content::Answer { kind, text, .. } => {
                    answers.push(within_limits(call, kind, text, limits));
                    self.pending.remove(&reply.number);
                }
            }
        }
        let overdue = self.pending.extract_if(.., |_, call| is_overdue(call, now));
        let overdue: Vec<(u64, Call)> = overdue.collect();
        for (number, mut call) in overdue {
            if let Some(position) = self.position(number) {
                self.issued[position].timed_out = true;
            }
            self.ready
                .push(within_limits(&call, ReplyKind::TimedOut, "".into(), limits));
            call.timed_out = true;
            self.cancelled.push(call);
        }
        for (number, kind, text) in answers {
            let settled = self.settle(number, |tool| Outcome::of(tool, kind, &text));
            (self.settled).extend(settled.map(|at| (at, Settled::InTime(kind, text.clone()))));
            self.ready.push((number, kind, text));
        }
        self.receive_late(&late);
    }

    /// Takes only the outcomes from these replies.
    fn receive_late(&mut self, replies: &[Reply]) {
        for reply in replies {
            let position = self.position(reply.number);
            let settled = position.filter(|at| self.issued[*at].settle_late(reply));
            self.settled.extend(settled.map(|at| (at, Settled::Late)));
        }
    }

    /// Gives a call its outcome, unless it has one. Returns its position if it got one.
    pub(super) fn settle(&mut self, number: u64, of: impl Fn(&str) -> Outcome) -> Option<usize> {
        let position = self.position(number)?;
        let call = Some(&mut self.issued[position]).filter(|it| it.outcome == Outcome::Unknown)?;
        call.outcome = of(&call.name);
        (call.outcome != Outcome::Unknown).then_some(position)
    }

    fn position(&self, number: u64) -> Option<usize> {
        // Only a restore can leave them out of order.
        let sorted = self.issued.binary_search_by_key(&number, |it| it.number);
        (sorted.ok()).or_else(|| self.issued.iter().rposition(|it| it.number == number))
    }

    pub(super) fn has_settled(&self) -> bool {
        !self.settled.is_empty()
    }

    /// The calls that got an outcome since the last time, and whether each has its tool's first result.
    pub(super) fn take_settled(&mut self, mut each: impl FnMut(&Call, Settled, bool)) {
        for (position, settled) in self.settled.drain(..) {
            let call = &self.issued[position];
            let is_new = call.outcome == Outcome::Ok && !self.sampled.contains(&call.name);
            self.sampled.extend(is_new.then(|| call.name.clone()));
            each(call, settled, is_new);
        }
    }

    /// The calls that the next step hands out.
    pub(super) fn leaving(&self) -> &[Call] {
        &self.issued[self.reported..]
    }

    pub(super) fn has_replies(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Whether the host has calls to answer, or has yet to learn that it need not.
    pub(super) fn needs_host(&self) -> bool {
        !self.pending.is_empty() || !self.cancelled.is_empty()
    }

    pub(super) fn take_replies(&mut self, now: Instant) -> Vec<(u64, ReplyKind, Arc<str>)> {
        self.woken = Some(now);
        let replies = std::mem::take(&mut self.ready);
        for (_, kind, text) in &replies {
            self.count_reply(*kind, text);
        }
        replies
    }

    /// Notes a reply that was delivered when the cell was recorded. False if no such call is open.
    pub(super) fn replay_reply(&mut self, number: u64, kind: ReplyKind, text: &str) -> bool {
        // It is still queued if more calls could be in flight then than now.
        let queued = if self.pending.contains_key(&number) {
            None
        } else {
            self.take_queued(number)
        };
        self.issued.extend(queued.clone());
        self.count_reply(kind, text);
        self.settle(number, |tool| Outcome::of(tool, kind, text));
        self.pending.remove(&number).or(queued).is_some()
    }

    /// Notes a wait of the recorded cell, at which its calls left and the host learnt of everything.
    pub(super) fn replay_wait(&mut self, limits: &Limits, now: Instant) {
        self.issue(limits, now);
        self.reported = self.issued.len();
        self.cancelled.clear();
    }

    fn count_reply(&mut self, kind: ReplyKind, text: &str) {
        self.usage.result_bytes += text.len() as u64;
        match kind {
            ReplyKind::TimedOut => self.refusals.extend([Limit::CallTime]),
            ReplyKind::TooLarge => self.refusals.extend([Limit::Result]),
            ReplyKind::Json | ReplyKind::Text | ReplyKind::Failed => {}
        }
    }

    /// After a restore: keeps the open calls that `authorise` passes, and fails the others.
    pub(super) fn reopen(
        &mut self,
        limits: &Limits,
        now: Instant,
        authorise: impl Fn(&Call) -> Result<bool, String>,
    ) {
        let mut open: Vec<Call> = std::mem::take(&mut self.pending).into_values().collect();
        let reissued: HashSet<u64> = open.iter().map(|call| call.number).collect();
        self.issued.retain(|call| !reissued.contains(&call.number));
        open.extend(self.queued.drain(..));
        for mut call in open {
            match authorise(&call) {
                Ok(needs_approval) => {
                    (call.needs_approval, call.is_restored) = (needs_approval, true);
                    self.queued.push_back(call);
                }
                Err(message) => self
                    .ready
                    .push((call.number, ReplyKind::Failed, message.into())),
            }
        }
        self.replay_wait(limits, now);
    }

    pub(super) fn calls_made(&self) -> usize {
        self.reported
    }

    pub(super) fn take_step(&mut self) -> Step {
        self.has_news = false;
        let first_new = std::mem::replace(&mut self.reported, self.issued.len());
        Step {
            calls: self.issued[first_new..].to_vec(),
            pending: self.pending.values().cloned().collect(),
            cancelled: std::mem::take(&mut self.cancelled),
            deadline: self.wait.and_then(|wait| wait.deadline),
            result: None,
        }
    }

    /// The calls that left the sandbox, and those of them that the host need no longer answer.
    pub(super) fn close(mut self) -> (Vec<Call>, Vec<Call>) {
        for unreported in self.issued.split_off(self.reported) {
            self.pending.remove(&unreported.number);
        }
        self.issued.sort_by_key(|call| call.number);
        self.cancelled.extend(self.pending.into_values());
        (self.issued, self.cancelled)
    }
}

/// The reply as the script gets it.
fn within_limits(
    call: &Call,
    kind: ReplyKind,
    text: Arc<str>,
    limits: &Limits,
) -> (u64, ReplyKind, Arc<str>) {
    let (name, seconds) = (&call.name, limits.call_seconds);
    if matches!(kind, ReplyKind::TimedOut) {
        // The hosted service's words, which models have seen.
        let message = format!("Calling tool ['{name}'] timed out (no response after {seconds}s).");
        return (call.number, kind, message.into());
    }
    match check_result(limits, name, text.len()) {
        Ok(()) => (call.number, kind, text),
        Err(refusal) => (call.number, ReplyKind::TooLarge, refusal.message.into()),
    }
}

#[cfg(test)]
mod tests;
