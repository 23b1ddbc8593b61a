//! Runs a cell for real, and journals everything that its guest is given.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use toolcell_checkpoint::{CellStart, Entry, Extension};

use super::{
    Machine,
    cell::{Cell, Wait},
    guest::{Guest, add_note, limit_note},
    protocol::{Ending, Request, Rules},
    report,
    requests::{self, RequestHandler},
    slice::Slice,
};
use crate::{
    CellResult, Error, Limit, Stream,
    engine::{Event, Stop},
    limit::MIB,
    workers::Workers,
};

const CRASHED: i32 = 134;
const LONG_SLEEP: Duration = Duration::from_secs(1);

/// Building the stubs of more tools than this may outlast a slice.
const MANY_TOOLS: usize = 32;

/// What a cell needs next.
enum Next {
    /// It has ended, or waits for the host.
    Report,
    Slice,
    /// Its guest computes elsewhere.
    Event,
    Replay,
    Sleep {
        until: Instant,
    },
}

/// How a slice ended.
enum Outcome {
    Preempted,
    Running,
    Waiting,
    Done {
        return_code: i32,
        limit: Option<Limit>,
        ending: Ending,
    },
    Stopped(Stop),
}

pub(crate) fn random_bytes() -> Result<[u8; 16], Error> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| Error::Engine(error.to_string()))?;
    Ok(bytes)
}

impl Machine {
    /// False when the code is refused, which is then the cell's result.
    pub(crate) fn accept_cell(&mut self, code: &str) -> Result<bool, Error> {
        let (limits, count) = (
            &self.runtime.policy.limits,
            self.control.tools().tools().len(),
        );
        if self.cell.is_some() {
            return Err(Error::CellRunning);
        }
        if count as u64 > limits.tools {
            return Err(Error::TooManyTools {
                count,
                limit: limits.tools,
            });
        }
        if code.len() as u64 <= limits.code_kib * 1024 {
            return Ok(true);
        }
        let mut result = CellResult {
            return_code: 1,
            limit: Some(Limit::Code),
            ..<_>::default()
        };
        add_note(&mut result.stderr, &limit_note(Limit::Code, &self.runtime));
        self.conclude(result);
        self.keep_unjournalled_result();
        Ok(false)
    }

    pub(crate) async fn run_cell(
        &mut self,
        serial: u64,
        id: String,
        code: Arc<str>,
        is_command: bool,
    ) -> Result<(), Error> {
        let seed = random_bytes()?;
        if self.ledger.next_call == 0 {
            self.ledger.salt = random_bytes()?;
        }
        let tools = self.control.tools();
        if tools.tools().len() > MANY_TOOLS && !tools.has_stubs() {
            let tools = tools.clone();
            let building = Workers::run_blocking(move || tools.names_digest());
            self.control.unless_cancelled(serial, building).await;
        }
        if !self.control.is_cancelled(serial) {
            self.ensure_guest(serial).await?;
        }
        self.record_files()?;
        self.control.audit().cell(&id, &code)?;
        let mut cell = Cell::new(id.clone());
        cell.is_command = is_command;
        self.set_cell(cell, serial);
        self.obey_control()?;
        let (Some(guest), Some(_)) = (&mut self.guest, &self.cell) else {
            return Ok(());
        };

        let limits = &self.runtime.policy.limits;
        // A command leaves the tools' globals as they are.
        let names_digest =
            (self.names_digest.filter(|_| is_command)).unwrap_or(tools.names_digest());
        let tools_changed =
            (self.names_digest.replace(names_digest)).is_some_and(|before| before != names_digest);
        let mut start = CellStart {
            id,
            globals: Rules::CURRENT.mark(&requests::globals_for(&code, &tools, tools_changed)),
            code,
            tools_changed,
            names_digest,
            seed,
            microseconds: guest.instance.lag(),
            first_call: self.ledger.next_call,
            memory_bytes: limits.memory_mib * MIB,
            scratch_bytes: limits.scratch_mib * MIB,
            input_bytes: limits.input_mib * MIB,
        };
        if is_command {
            start.globals = CellStart::COMMAND.into();
        }
        tracing::debug!(id = start.id, bytes = start.code.len(), "cell started");
        guest.start_cell(&start, &self.ledger.convention, limits);
        if let Some(note) = self.untold.take_if(|_| !is_command) {
            guest.tell(note);
        }
        self.journal.record(Entry::Start(Box::new(start)));
        self.run_until_step().await
    }

    /// Replays a loaded checkpoint, and checks its open calls against this host's tools and policy.
    pub(crate) async fn restore(&mut self) -> Result<(), Error> {
        let control = self.control.clone();
        let serial = control.next_serial();
        // Nobody has the session yet, so only dropping it can cancel.
        let replayed = control.unless_cancelled(serial, self.rebuild()).await;
        let replayed = replayed.ok_or(Error::Closed)??;
        let last_result = replayed.last_result.map(|result| self.explained(result));
        self.last_result = self.unjournalled_result().or(last_result);
        let Some(mut cell) = replayed.paused else {
            self.report_on_variables();
            return Ok(());
        };
        let (tools, policy) = (control.tools(), &self.runtime.policy);
        cell.usage.cpu = Duration::from_micros(self.ledger.cpu_microseconds);
        cell.slept = Duration::from_micros(self.ledger.slept_microseconds);
        cell.reopen(&policy.limits, Instant::now(), |call| {
            requests::authorise_restored(call, &tools, policy, &self.ledger)
        });
        let has_replies = cell.has_replies();
        self.set_cell(cell, serial);
        if has_replies {
            self.run_until_step().await?;
        }
        Ok(())
    }

    /// Runs the cell until the host has something to do.
    pub(crate) async fn run_until_step(&mut self) -> Result<(), Error> {
        let mut computing = None;
        loop {
            let next = self.advance()?;
            computing = matches!(next, Next::Slice)
                .then(|| computing.unwrap_or_else(|| self.runtime.budget.start_computing()));
            match next {
                Next::Report => return Ok(()),
                Next::Slice => tokio::task::yield_now().await,
                Next::Event => {
                    if let Some(guest) = &mut self.guest {
                        (self
                            .control
                            .unless_cancelled(self.serial, guest.instance.ready()))
                        .await;
                    }
                }
                Next::Replay => _ = self.ensure_guest(self.serial).await?,
                Next::Sleep { until } => {
                    let began = Instant::now();
                    // The machine stays locked, so no other session can make this one hibernate.
                    if until > began + LONG_SLEEP && self.runtime.budget.is_crowded() {
                        self.hibernate();
                    }
                    let sleep = tokio::time::sleep_until(until.into());
                    self.control.unless_cancelled(self.serial, sleep).await;
                    if let Some(cell) = &mut self.cell {
                        cell.slept += began.elapsed();
                    }
                }
            }
        }
    }

    /// Does at most one slice's work.
    fn advance(&mut self) -> Result<Next, Error> {
        self.obey_control()?;
        if let Some(next) = self.end_wait() {
            return Ok(next);
        }
        match self.run_slice() {
            Outcome::Preempted => return Ok(Next::Slice),
            Outcome::Running => return Ok(Next::Event),
            Outcome::Waiting => return Ok(self.end_wait().unwrap_or(Next::Slice)),
            Outcome::Done {
                return_code,
                limit,
                ending,
            } => self.finish(return_code, limit, ending),
            Outcome::Stopped(Stop::Limit(limit)) => self.kill(limit),
            Outcome::Stopped(Stop::Exit(return_code)) => self.discard(return_code, None, None),
            Outcome::Stopped(Stop::Crash) => {
                self.discard(CRASHED, None, Some("the interpreter crashed."))
            }
        }
        Ok(Next::Report)
    }

    /// Wakes the guest if what it waits for has come. `None` when it can run.
    fn end_wait(&mut self) -> Option<Next> {
        let (limits, now) = (&self.runtime.policy.limits, Instant::now());
        let Some(cell) = &mut self.cell else {
            return Some(Next::Report);
        };
        let wait = cell.wait?;
        let is_due = wait.deadline.is_some_and(|deadline| deadline <= now);
        if wait.takes_replies {
            cell.receive(self.control.take_replies(), limits, now);
            report::record_outcomes(cell, &mut self.journal, &self.control);
            if !cell.has_replies() {
                cell.issue(limits, now);
                if cell.needs_host() && (cell.has_news || !is_due) {
                    return Some(Next::Report);
                }
            }
        }

        if !(is_due || wait.takes_replies && cell.has_replies()) {
            let allowance =
                Duration::from_secs_f64(limits.sleep_seconds).saturating_sub(cell.slept);
            match wait.deadline {
                // The slack is for the rounding of a sleep of exactly the allowance.
                Some(until)
                    if until - now <= allowance + Duration::from_millis(1)
                        && !allowance.is_zero() =>
                {
                    return Some(Next::Sleep { until });
                }
                Some(_) => self.kill(Limit::Sleep),
                None => self.kill(Limit::Deadlock),
            }
            return Some(Next::Report);
        }

        let Some(guest) = &mut self.guest else {
            return Some(Next::Replay);
        };
        let replies = if wait.takes_replies {
            cell.take_replies(now)
        } else {
            Vec::new()
        };
        for (number, kind, text) in replies.iter().cloned() {
            self.journal.record(Entry::Reply { number, kind, text });
        }
        let microseconds = guest.instance.lag();
        self.journal.record(Entry::Wake { microseconds });
        guest.wake(microseconds, replies);
        cell.wait = None;
        None
    }

    fn run_slice(&mut self) -> Outcome {
        let (Some(guest), Some(cell)) = (&mut self.guest, &mut self.cell) else {
            return Outcome::Stopped(Stop::Crash);
        };
        let (policy, slice) = (&self.runtime.policy, Slice::begin());
        let tools = self.control.tools();
        report::learn_shapes(cell, &tools);
        let mut handler = RequestHandler {
            tools,
            rules: guest.rules,
            policy,
            ledger: &mut self.ledger,
            cell,
        };

        let outcome = loop {
            let event = guest.advance(&slice);
            for entry in guest.instance.take_entries() {
                self.journal.record(entry);
            }
            let message = match event {
                Event::Preempted => break Outcome::Preempted,
                Event::Running => break Outcome::Running,
                Event::Stopped(stop) => break Outcome::Stopped(stop),
                Event::Message(message) => message,
            };
            match Request::parse(&message) {
                None => break Outcome::Stopped(Stop::Crash),
                Some(Request::Ready) => {}
                Some(Request::Immediate { request, .. })
                    if !Workers::is_current() && request.is_slow(&handler.tools) =>
                {
                    guest.postponed = Some(message);
                    break Outcome::Preempted;
                }
                Some(Request::Immediate {
                    fingerprint,
                    request,
                }) => match handler.answer(fingerprint, request) {
                    Ok((entry, json)) => {
                        self.journal.record(entry);
                        guest.answer(Some(json));
                    }
                    Err(limit) => break Outcome::Stopped(Stop::Limit(limit)),
                },
                Some(Request::Cancel { number }) => {
                    handler.cell.cancel(number);
                    guest.answer(None);
                }
                Some(Request::Wait { until }) => break wait(handler.cell, guest, until, true),
                Some(Request::Sleep { until }) => {
                    break wait(handler.cell, guest, Some(until), false);
                }
                Some(Request::Done {
                    return_code,
                    limit,
                    ending,
                }) => {
                    break Outcome::Done {
                        return_code,
                        limit,
                        ending,
                    };
                }
            }
            if slice.is_over() {
                break Outcome::Preempted;
            }
        };

        let (cpu, guest_charged) = guest.end_slice(slice);
        cell.has_news = true;
        cell.usage.cpu += cpu;
        self.journal.check_replay_time(cell.replay_time());
        if let Some(on_output) = self.control.on_output() {
            for (index, stream) in [Stream::Stdout, Stream::Stderr].into_iter().enumerate() {
                let text = guest.instance.output()[index].stream(&mut cell.streamed[index]);
                if !text.is_empty() {
                    on_output(stream, &text);
                }
            }
        }

        let is_out_of_time = cell.usage.cpu.as_secs_f64() > policy.limits.cpu_seconds;
        let charged = guest_charged.and(self.update_memory_charge());
        match outcome {
            Outcome::Done { .. } | Outcome::Stopped(_) => outcome,
            _ if is_out_of_time => Outcome::Stopped(Stop::Limit(Limit::Cpu)),
            _ if charged.is_err() => Outcome::Stopped(Stop::Limit(Limit::RuntimeMemory)),
            _ => outcome,
        }
    }

    /// The guest says which limit the script failed on. That is believed only if the limit did refuse it something.
    fn finish(&mut self, return_code: i32, claimed: Option<Limit>, ending: Ending) {
        let (Some(guest), Some(cell)) = (&mut self.guest, &self.cell) else {
            return;
        };
        let limit = claimed.filter(|limit| {
            let was_refused = guest.instance.refused(*limit) || cell.refusals.contains(limit);
            return_code != 0 && (was_refused || *limit == Limit::Deadlock)
        });
        // The session would be left with its memory full.
        if limit == Some(Limit::Memory) {
            return self.kill(Limit::Memory);
        }
        if let Some(digest) = guest.instance.digest() {
            self.journal.record(Extension::Digest(digest).entry());
        }
        let cpu_microseconds = cell.replay_time().as_micros() as u64;
        self.journal.record(Entry::End {
            return_code,
            limit: limit.map(|it| it.name().into()),
            cpu_microseconds,
        });
        let result = guest.take_result(return_code, limit, ending, &self.runtime);
        let is_command = cell.is_command;
        self.conclude(result);
        if is_command {
            self.keep_unjournalled_result();
        }
    }
}

fn wait(cell: &mut Cell, guest: &Guest, until: Option<u64>, takes_replies: bool) -> Outcome {
    cell.wait = Some(Wait {
        deadline: until.map(|until| guest.instance.instant_of(until)),
        takes_replies,
    });
    Outcome::Waiting
}
