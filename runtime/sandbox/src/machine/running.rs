//! Runs a cell for real, and journals everything that its guest is given.

use std::time::{Duration, Instant};

use toolcell_checkpoint::Entry;

use super::{
    Machine,
    cell::{Cell, Wait},
    guest::{Guest, Turn},
    protocol::Request,
    questions::Examiner,
};
use crate::{
    CellResult, Error, Limit, Limits, Stream,
    engine::{Event, Stop},
    workers::Workers,
};

const KILLED: i32 = 137;
const CRASHED: i32 = 134;

pub(super) enum Progress {
    /// The cell has ended, or waits for the host.
    Settled,
    /// It has had its turn.
    Busy,
    NeedsGuest,
    Sleep {
        until: Instant,
        ticket: u64,
    },
}

/// How a turn ended.
enum Outcome {
    Busy,
    Waiting,
    Done {
        return_code: i32,
        limit: Option<Limit>,
    },
    Killed(Limit),
    Exited(i32),
    Crashed,
}

impl Machine {
    /// Does at most one turn's work.
    pub(super) fn advance(&mut self) -> Result<Progress, Error> {
        self.obey_control()?;
        if let Some(progress) = self.end_wait() {
            return Ok(progress);
        }
        let _ticking = Workers::get()?.ticker.ticking();
        match self.take_turn() {
            Outcome::Busy => return Ok(Progress::Busy),
            Outcome::Waiting => return Ok(self.end_wait().unwrap_or(Progress::Busy)),
            Outcome::Done { return_code, limit } => self.finish(return_code, limit),
            Outcome::Killed(limit) => self.kill(limit),
            Outcome::Exited(return_code) => self.discard(return_code, None, None),
            Outcome::Crashed => {
                self.discard(CRASHED, None, Some("the interpreter crashed.".into()))
            }
        }
        Ok(Progress::Settled)
    }

    /// Wakes the guest if what it waits for has come. `None` when it can run.
    fn end_wait(&mut self) -> Option<Progress> {
        let (limits, now) = (&self.runtime.policy.limits, Instant::now());
        let Some(cell) = &mut self.cell else {
            self.control.take_replies();
            return Some(Progress::Settled);
        };
        let wait = cell.wait?;
        let is_due = wait.deadline.is_some_and(|deadline| deadline <= now);
        if wait.takes_replies {
            cell.receive(self.control.take_replies(), limits, now);
            if !cell.has_replies() {
                cell.issue(limits, now);
                if cell.needs_host() && (cell.has_news || !is_due) {
                    return Some(Progress::Settled);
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
                    return Some(Progress::Sleep {
                        until,
                        ticket: self.ticket,
                    });
                }
                Some(_) => self.kill(Limit::Sleep),
                None => self.kill(Limit::Deadlock),
            }
            return Some(Progress::Settled);
        }

        let Some(guest) = &mut self.guest else {
            return Some(Progress::NeedsGuest);
        };
        let replies = if wait.takes_replies {
            cell.take_replies(now)
        } else {
            Vec::new()
        };
        for (number, kind, text) in replies.iter().cloned() {
            self.journal.record(Entry::Reply { number, kind, text });
        }
        let microseconds = guest.instance.system().clock.lag();
        self.journal.record(Entry::Wake { microseconds });
        guest.wake(microseconds, replies);
        cell.wait = None;
        None
    }

    fn take_turn(&mut self) -> Outcome {
        let (Some(guest), Some(cell)) = (&mut self.guest, &mut self.cell) else {
            return Outcome::Crashed;
        };
        let (policy, turn) = (&*self.runtime.policy, Turn::begin());
        let mut examiner = Examiner {
            tools: self.control.tools(),
            policy,
            ledger: &mut self.ledger,
            cell,
        };

        let outcome = loop {
            let event = guest.instance.advance();
            guest
                .instance
                .system()
                .clock
                .take_readings()
                .for_each(|it| self.journal.record(Entry::Clock(it)));
            let park = match event {
                Event::Tick => break Outcome::Busy,
                Event::Stopped(stop) => break outcome_of(stop, guest),
                Event::Parked(park) => park,
            };
            match Request::parse(&park) {
                None => break Outcome::Crashed,
                Some(Request::Ready) => {}
                Some(Request::Question { question, .. })
                    if question.is_slow() && !Workers::is_current() =>
                {
                    guest.instance.system().door.park(park);
                    break Outcome::Busy;
                }
                Some(Request::Question {
                    fingerprint,
                    question,
                }) => match examiner.answer(fingerprint, question) {
                    Ok((entry, json)) => {
                        self.journal.record(entry);
                        guest.answer(Some(json));
                    }
                    Err(limit) => break Outcome::Killed(limit),
                },
                Some(Request::Cancel { number }) => {
                    examiner.cell.cancel(number);
                    guest.answer(None);
                }
                Some(Request::Wait { until }) => break wait(examiner.cell, guest, until, true),
                Some(Request::Sleep { until }) => {
                    break wait(examiner.cell, guest, Some(until), false);
                }
                Some(Request::Done { return_code, limit }) => {
                    break Outcome::Done { return_code, limit };
                }
            }
            if turn.is_over() {
                break Outcome::Busy;
            }
        };

        cell.has_news = true;
        cell.usage.cpu += turn.cpu();
        self.journal.check_replay_time(cell.usage.cpu);
        if let Some(listener) = self.control.listener() {
            for (index, stream) in [Stream::Stdout, Stream::Stderr].into_iter().enumerate() {
                let text = guest.instance.system().output[index].stream(&mut cell.streamed[index]);
                if !text.is_empty() {
                    listener(stream, &text);
                }
            }
        }

        let is_paid = guest.pay()
            & self
                .charge
                .set(self.journal.weight() + cell.usage.input_bytes as usize);
        match outcome {
            Outcome::Busy | Outcome::Waiting
                if cell.usage.cpu.as_secs_f64() > policy.limits.cpu_seconds =>
            {
                Outcome::Killed(Limit::Cpu)
            }
            Outcome::Busy | Outcome::Waiting if !is_paid => Outcome::Killed(Limit::RuntimeMemory),
            outcome => outcome,
        }
    }

    /// The guest says which limit the script failed on. That is believed only if the limit did refuse it something.
    fn finish(&mut self, return_code: i32, claimed: Option<Limit>) {
        let (Some(guest), Some(cell)) = (&mut self.guest, &self.cell) else {
            return;
        };
        let limit = claimed.filter(|limit| {
            return_code != 0
                && match limit {
                    Limit::Memory => guest.instance.system().memory.refused,
                    Limit::Scratch => guest.instance.system().files.tree.refused,
                    Limit::Deadlock => true,
                    other => cell.refusals.contains(other),
                }
        });
        // The session would be left with its memory full.
        if limit == Some(Limit::Memory) {
            return self.kill(Limit::Memory);
        }
        let cpu_microseconds = cell.usage.cpu.as_micros() as u64;
        self.journal.record(Entry::End {
            return_code,
            limit: limit.map(|it| it.name().into()),
            cpu_microseconds,
        });
        let result = finished(guest, return_code, limit, &self.runtime.policy.limits);
        self.last_result = Some(self.conclude(result));
    }

    pub(super) fn kill(&mut self, limit: Limit) {
        let advice = format!(
            "limit {limit}: {}",
            limit.advice(&self.runtime.policy.limits)
        );
        self.discard(KILLED, Some(limit), Some(advice));
    }

    /// Ends the cell with its guest. The next cell starts from the state before this one.
    fn discard(&mut self, return_code: i32, limit: Option<Limit>, reason: Option<String>) {
        let output = match (self.guest.take(), &mut self.cell) {
            (Some(mut guest), _) => guest.output(),
            (None, cell) => cell
                .as_mut()
                .and_then(|cell| cell.hibernated_output.take())
                .map(|it| *it)
                .unwrap_or_default(),
        };
        let mut result = CellResult {
            return_code,
            limit,
            ..output
        };
        let state = match self.journal.roll_back() {
            true => "Variables and files are as they were before this script",
            false => "All variables and files are gone",
        };
        let calls = self.cell.as_ref().map_or(0, Cell::calls_made);
        if let Some(reason) = reason {
            let effects = if calls == 0 {
                String::new()
            } else {
                format!("; its tool calls ({calls}) are not undone")
            };
            add_note(&mut result.stderr, &format!("{reason} {state}{effects}."));
        }
        let result = self.conclude(result);
        self.set_unjournalled_result(result);
    }

    fn conclude(&mut self, mut result: CellResult) -> CellResult {
        drop(self.running.take());
        let Some(cell) = self.cell.take() else {
            return result;
        };
        if let Some(listener) = self.control.listener() {
            let rests = [
                (Stream::Stdout, &result.stdout),
                (Stream::Stderr, &result.stderr),
            ];
            for ((stream, text), streamed) in rests.into_iter().zip(cell.streamed) {
                if !streamed.rest_of(text).is_empty() {
                    listener(stream, streamed.rest_of(text));
                }
            }
        }
        result.usage = cell.usage;
        (result.calls, self.abandoned) = cell.close();
        self.charge
            .set(self.journal.weight() + result.usage.input_bytes as usize);
        tracing::debug!(
            result.return_code,
            limit = result.limit.map(Limit::name),
            calls = result.calls.len(),
            "cell ended"
        );
        result
    }
}

fn outcome_of(stop: Stop, guest: &Guest) -> Outcome {
    match stop {
        Stop::Exit(return_code) => Outcome::Exited(return_code),
        Stop::Deadlock => Outcome::Killed(Limit::Deadlock),
        // C code that cannot allocate aborts, or follows a null pointer.
        _ if guest.instance.system().memory.refused => Outcome::Killed(Limit::Memory),
        Stop::StackOverflow => Outcome::Killed(Limit::Stack),
        Stop::Crash => Outcome::Crashed,
    }
}

fn wait(cell: &mut Cell, guest: &Guest, until: Option<u64>, takes_replies: bool) -> Outcome {
    cell.wait = Some(Wait {
        deadline: until.map(|until| guest.instance.system().clock.instant_of(until)),
        takes_replies,
    });
    Outcome::Waiting
}

/// The result of a cell that ended by itself.
pub(super) fn finished(
    guest: &mut Guest,
    return_code: i32,
    limit: Option<Limit>,
    limits: &Limits,
) -> CellResult {
    let mut result = CellResult {
        return_code,
        limit,
        ..guest.output()
    };
    // The other limits raise exceptions in our own words.
    if limit == Some(Limit::Scratch) {
        add_note(
            &mut result.stderr,
            &format!("limit scratch: {}", Limit::Scratch.advice(limits)),
        );
    }
    result
}

fn add_note(stderr: &mut String, note: &str) {
    if !stderr.is_empty() && !stderr.ends_with('\n') {
        stderr.push('\n');
    }
    stderr.extend(["toolcell: ", note, "\n"]);
}
