//! Runs the library's driver with the command's sources of replies and approvals.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::Result;
use tokio::task::{AbortHandle, JoinError, JoinSet};
use toolcell::{Action, Call, CellResult, Driver, Reply, Session, Stage, Step, Tools};

use super::approval::{Approver, NOBODY, Person};
use super::checkpoint::CheckpointFile;
use super::lines::{Body, Lines, Message, Unanswered};
use super::replies::Replies;
use super::trace::Trace;
use crate::servers::McpServers;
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
    pub(super) checkpoint: Option<CheckpointFile>,
    pub(super) trace: Trace,
}

/// Answers the calls of one cell.
pub(super) struct Answering<'a> {
    setup: &'a mut Setup,
    session: &'a Session,
    driver: Driver,
    person: Person,
    /// By id. Answered calls stay, to tell a late reply, which is normal, from a wrong id.
    calls: HashMap<String, Issued>,
    /// Each reply is timed as it arrives, since it may wait here behind an approval prompt.
    server_calls: JoinSet<(Reply, Instant)>,
}

struct Issued {
    call: Call,
    since: Instant,
    task: Option<AbortHandle>,
}

impl<'a> Answering<'a> {
    pub(super) fn new(setup: &'a mut Setup, session: &'a Session) -> Self {
        Self {
            setup,
            session,
            driver: session.driver(),
            person: Person::default(),
            calls: HashMap::new(),
            server_calls: JoinSet::new(),
        }
    }

    /// Runs the cell from `step`, its first or a restored one, to its end.
    pub(super) async fn finish(&mut self, step: Step) -> Result<CellResult> {
        self.take_step(Ok(step)).await?;
        loop {
            match self.driver.next_action() {
                Some(Action::Ask(call)) => self.ask(&call).await?,
                Some(Action::Start(call)) => self.start(call)?,
                Some(Action::Stop { call, timed_out }) => self.stop(&call, timed_out)?,
                Some(Action::End(result)) => return Ok(result),
                None => self.advance().await?,
            }
        }
    }

    /// The ids of the unanswered calls, oldest first.
    pub(super) fn unanswered(&self) -> Vec<String> {
        let calls = self.driver.open_calls();
        calls.map(|call| call.id.clone()).collect()
    }

    /// A pause is saved before its calls go out.
    async fn take_step(&mut self, step: Result<Step, toolcell::Error>) -> Result<()> {
        if let (Ok(Step { result: None, .. }), Some(checkpoint)) = (&step, &self.setup.checkpoint) {
            checkpoint.save(self.session).await?;
        }
        Ok(self.driver.step(step, Instant::now())?)
    }

    /// Takes one thing that has arrived, so that all of them go into the same resume. Failing
    /// that, it resumes the script or waits.
    async fn advance(&mut self) -> Result<()> {
        if let Some(done) = self.server_calls.try_join_next() {
            return self.server_replied(done);
        }
        let has_line = self.driver.open_calls().next().is_some()
            && matches!(&self.setup.answers, Answers::Lines(lines) if lines.has_line());
        if has_line {
            let message = next_message(&mut self.setup.answers).await?;
            return self.received(message);
        }
        if let Some(replies) = self.driver.next_resume() {
            let step = self.session.resume(replies).await;
            return self.take_step(step).await;
        }
        tokio::select! {
            biased;
            Some(done) = self.server_calls.join_next() => self.server_replied(done)?,
            message = next_message(&mut self.setup.answers) => match message {
                // The script has ended, and its last writes will not be answered.
                Err(error) if error.is::<Unanswered>() && self.driver.is_finishing() => {
                    self.driver.wake();
                }
                message => self.received(message?)?,
            },
            () = sleep_until(self.driver.wake_at()) => self.driver.wake(),
        }
        Ok(())
    }

    /// Traces a call when it is first seen.
    fn note(&mut self, call: &Call) -> Result<()> {
        if self.calls.contains_key(&call.id) {
            return Ok(());
        }
        let issued = Issued {
            call: call.clone(),
            since: Instant::now(),
            task: None,
        };
        self.calls.insert(call.id.clone(), issued);
        self.setup.trace.call(call)
    }

    async fn ask(&mut self, call: &Call) -> Result<()> {
        self.note(call)?;
        let (approved, by) = match (self.setup.approver, &mut self.setup.answers) {
            (Approver::Stdio, Answers::Lines(lines)) => return lines.send_approval_request(call),
            // The script stays paused meanwhile, so it cannot print over the prompt.
            (Approver::Terminal, _) => self.person.approves(call).await?,
            _ => (false, NOBODY.to_owned()),
        };
        self.decide(call, approved, &by)
    }

    fn decide(&mut self, call: &Call, approved: bool, by: &str) -> Result<()> {
        let now = Instant::now();
        if self.driver.decide(call, approved, by, now) && !approved {
            self.trace_reply(&call.refuse(), now)?;
        }
        Ok(())
    }

    fn start(&mut self, call: Call) -> Result<()> {
        self.note(&call)?;
        match (&mut self.setup.answers, &self.setup.servers) {
            (Answers::Lines(lines), _) => lines.send_call(&call),
            (Answers::Replies(replies), Some(servers))
                if !replies.covers(&call.name) && servers.catalog().get(&call.name).is_some() =>
            {
                let (servers, issued) = (servers.clone(), self.calls.get_mut(&call.id));
                let calling = async move { (servers.call(&call).await, Instant::now()) };
                issued.expect("it was noted").task = Some(self.server_calls.spawn(calling));
                Ok(())
            }
            (Answers::Replies(replies), _) => {
                let reply = replies.answer(&call)?;
                self.deliver(reply, Instant::now())
            }
        }
    }

    fn stop(&mut self, call: &Call, timed_out: bool) -> Result<()> {
        if let Some(task) = &self.calls[&call.id].task {
            task.abort();
        }
        if timed_out {
            return self.trace_reply(&call.time_out(), Instant::now());
        }
        self.setup.trace.cancel(call)
    }

    fn server_replied(&mut self, done: Result<(Reply, Instant), JoinError>) -> Result<()> {
        match done {
            Ok((reply, arrived)) => self.deliver(reply, arrived),
            Err(error) if error.is_cancelled() => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    fn received(&mut self, message: Option<Message>) -> Result<()> {
        let Some(message) = message else {
            return Ok(());
        };
        let ignore = |reason: &str| {
            terminal::say(format_args!(
                "warning: ignoring the line for {:?}: {reason}",
                message.call_id
            ));
            Ok(())
        };
        let Some(call) = self.calls.get(&message.call_id).map(|it| it.call.clone()) else {
            return ignore("no call with that id is waiting");
        };
        match (self.driver.stage(&call), &message.body) {
            (None, _) => Ok(()),
            (Some(Stage::Running), Body::Result(result)) => {
                self.deliver(result.reply(&call), message.arrived)
            }
            (Some(Stage::Running), _) => ignore("the call is not waiting for approval"),
            (Some(Stage::Asking), Body::Approval(approved, by)) => {
                self.decide(&call, *approved, by.as_deref().unwrap_or("stdio"))
            }
            (Some(Stage::Asking), _) => ignore("the call has not been approved"),
        }
    }

    fn deliver(&mut self, reply: Reply, arrived: Instant) -> Result<()> {
        if self.driver.reply(reply.clone(), arrived) {
            self.trace_reply(&reply, arrived)?;
        }
        Ok(())
    }

    fn trace_reply(&mut self, reply: &Reply, arrived: Instant) -> Result<()> {
        let Issued { call, since, .. } = &self.calls[reply.id()];
        self.setup.trace.reply(call, reply, arrived - *since)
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
