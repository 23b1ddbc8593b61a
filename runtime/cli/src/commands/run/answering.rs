//! Takes a cell from pause to pause. It is built on the pull API, and not on the library's
//! callback driver, because each pause must be saved before its calls go out.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::task::{AbortHandle, JoinSet};
use toolcell::{Call, CellResult, Reply, Session, Step, Tools};
use toolcell_mcp::McpServers;

use super::approval::{Approver, Person};
use super::checkpoint::CheckpointFile;
use super::lines::{Body, Lines, Message};
use super::replies::Replies;
use super::trace::Trace;
use crate::terminal;

/// Who answers the calls that no MCP server does.
pub(super) enum Answers {
    Replies(Replies),
    Lines(Lines),
}

pub(super) struct Setup {
    pub(super) answers: Answers,
    pub(super) servers: Option<McpServers>,
    pub(super) approver: Approver,
    pub(super) call_time: Duration,
    pub(super) checkpoint: Option<CheckpointFile>,
    pub(super) trace: Trace,
}

pub(super) struct Driver<'a> {
    setup: &'a mut Setup,
    person: Person,
    waiting: HashMap<String, Waiting>,
    /// To tell a late reply, which is normal, from a wrong id, which is worth a warning.
    settled: HashSet<String>,
    server_calls: JoinSet<Reply>,
    ready: Vec<Reply>,
}

struct Waiting {
    call: Call,
    since: Instant,
    /// `None` until the call is approved and sent.
    expires: Option<Instant>,
    task: Option<AbortHandle>,
}

impl<'a> Driver<'a> {
    pub(super) fn new(setup: &'a mut Setup) -> Self {
        Self {
            setup,
            person: Person::default(),
            waiting: HashMap::new(),
            settled: HashSet::new(),
            server_calls: JoinSet::new(),
            ready: Vec::new(),
        }
    }

    /// Runs the cell from `step`, its first or a restored one, to its end.
    pub(super) async fn finish(&mut self, session: &Session, mut step: Step) -> Result<CellResult> {
        let mut calls = step.pending;
        loop {
            for call in &step.cancelled {
                if self.settle(&call.id).is_some() {
                    self.setup.trace.cancel(call)?;
                }
            }
            if let Some(result) = step.result {
                return Ok(result);
            }
            if let Some(checkpoint) = &self.setup.checkpoint {
                checkpoint.save(session).await?;
            }
            self.issue(calls).await?;
            self.wait(step.deadline).await?;
            step = session.resume(std::mem::take(&mut self.ready)).await?;
            calls = step.calls;
        }
    }

    /// The ids of the unanswered calls, oldest first.
    pub(super) fn unanswered(&self) -> Vec<String> {
        let mut waiting: Vec<_> = self.waiting.values().collect();
        waiting.sort_by_key(|waiting| waiting.since);
        waiting
            .iter()
            .map(|waiting| waiting.call.id.clone())
            .collect()
    }

    async fn issue(&mut self, calls: Vec<Call>) -> Result<()> {
        for call in &calls {
            self.setup.trace.call(call)?;
            let waiting = Waiting {
                call: call.clone(),
                since: Instant::now(),
                expires: None,
                task: None,
            };
            self.waiting.insert(call.id.clone(), waiting);
            if !call.needs_approval {
                self.send(call)?;
            }
        }
        for call in calls.iter().filter(|call| call.needs_approval) {
            match (self.setup.approver, &mut self.setup.answers) {
                (Approver::Stdio, Answers::Lines(lines)) => lines.send_approval_request(call)?,
                (Approver::Terminal, _) => {
                    // The script stays paused meanwhile, so it cannot print over the question.
                    let approved = self.person.approves(call).await?;
                    self.decide(call, approved)?;
                }
                _ => self.decide(call, false)?,
            }
        }
        Ok(())
    }

    fn decide(&mut self, call: &Call, approved: bool) -> Result<()> {
        if approved {
            self.send(call)
        } else {
            self.deliver(call.refuse())
        }
    }

    fn send(&mut self, call: &Call) -> Result<()> {
        let waiting = self
            .waiting
            .get_mut(&call.id)
            .expect("only waiting calls are sent");
        waiting.expires = call.expires.or(Some(Instant::now() + self.setup.call_time));
        match (&mut self.setup.answers, &self.setup.servers) {
            (Answers::Lines(lines), _) => lines.send_call(call),
            (Answers::Replies(replies), Some(servers))
                if !replies.covers(&call.name) && servers.catalog().get(&call.name).is_some() =>
            {
                let (servers, call) = (servers.clone(), call.clone());
                waiting.task = Some(
                    self.server_calls
                        .spawn(async move { servers.call(&call).await }),
                );
                Ok(())
            }
            (Answers::Replies(replies), _) => {
                let reply = replies.answer(call)?;
                self.deliver(reply)
            }
        }
    }

    /// Returns when there is a reply to deliver or the script's next timer is due.
    async fn wait(&mut self, deadline: Option<Instant>) -> Result<()> {
        while self.ready.is_empty() && !self.waiting.is_empty() {
            let expiries = self.waiting.values().filter_map(|waiting| waiting.expires);
            let wake = expiries.chain(deadline).min();
            tokio::select! {
                biased;
                Some(done) = self.server_calls.join_next() => self.server_replied(done)?,
                message = next_message(&mut self.setup.answers) => self.received(message?)?,
                () = sleep_until(wake) => {
                    self.expire()?;
                    break;
                }
            }
        }
        // Whatever else has arrived goes into the same step.
        while let Some(done) = self.server_calls.try_join_next() {
            self.server_replied(done)?;
        }
        while !self.waiting.is_empty()
            && let Answers::Lines(lines) = &mut self.setup.answers
            && lines.has_line()
        {
            let message = lines.receive().await?;
            self.received(message)?;
        }
        Ok(())
    }

    fn expire(&mut self) -> Result<()> {
        let now = Instant::now();
        let overdue = |waiting: &&Waiting| waiting.expires.is_some_and(|expires| expires <= now);
        let overdue = self.waiting.values().filter(overdue);
        let replies: Vec<_> = overdue.map(|waiting| waiting.call.time_out()).collect();
        replies
            .into_iter()
            .try_for_each(|reply| self.deliver(reply))
    }

    fn server_replied(&mut self, done: Result<Reply, tokio::task::JoinError>) -> Result<()> {
        match done {
            Err(error) if error.is_cancelled() => Ok(()),
            done => self.deliver(done?),
        }
    }

    fn received(&mut self, message: Option<Message>) -> Result<()> {
        let Some(Message { call_id, body }) = message else {
            return Ok(());
        };
        let ignore = |reason: &str| {
            terminal::say(format_args!(
                "warning: ignoring the line for {call_id:?}: {reason}"
            ));
            Ok(())
        };
        let Some(waiting) = self.waiting.get(&call_id) else {
            return match self.settled.contains(&call_id) {
                true => Ok(()),
                false => ignore("no call with that id is waiting"),
            };
        };
        let (call, was_sent) = (waiting.call.clone(), waiting.expires.is_some());
        match body {
            Body::Outcome(outcome) if was_sent => self.deliver(outcome.reply_to(&call)?),
            Body::Outcome(_) => ignore("the call has not been approved"),
            Body::Approval(_) if was_sent => ignore("the call is not waiting for approval"),
            Body::Approval(approved) => self.decide(&call, approved),
        }
    }

    fn deliver(&mut self, reply: Reply) -> Result<()> {
        if let Some(waiting) = self.settle(reply.id()) {
            self.setup
                .trace
                .reply(&waiting.call, &reply, waiting.since.elapsed())?;
            self.ready.push(reply);
        }
        Ok(())
    }

    fn settle(&mut self, id: &str) -> Option<Waiting> {
        let (id, waiting) = self.waiting.remove_entry(id)?;
        self.settled.insert(id);
        if let Some(task) = &waiting.task {
            task.abort();
        }
        Some(waiting)
    }
}

async fn next_message(answers: &mut Answers) -> Result<Option<Message>> {
    match answers {
        Answers::Lines(lines) => lines.receive().await,
        Answers::Replies(_) => std::future::pending().await,
    }
}

async fn sleep_until(time: Option<Instant>) {
    match time {
        Some(time) => tokio::time::sleep_until(time.into()).await,
        None => std::future::pending().await,
    }
}
