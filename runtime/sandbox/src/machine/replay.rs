//! Brings a fresh guest to the state that a journal describes, without calling any tool.
//!
//! Requests are matched by what they ask and not by their order, because another image lays out
//! its heap differently, which reorders sets of tasks.

use std::{
    collections::{HashMap, VecDeque},
    time::{Duration, Instant},
};

use toolcell_checkpoint::{CellStart, Entry, Extension, History, Ledger, Snapshot, history};
use toolcell_stubs::{Arguments, Binding};

use super::{
    cell::{Cell, Wait},
    guest::{Guest, LOST_VARIABLES},
    protocol::{self, Ending, Immediate, Request},
    slice::Slice,
};
use crate::{
    CellResult, CheckpointError, Error, Limit,
    engine::{Disk, Event, Message, SLICE},
    journal::late_outcome,
    resources::Resources,
};

/// A replay may run this much slower than the budget that it was recorded under.
const SLOWDOWN: f64 = 2.0;

/// How often in a row a guest with threads may look for replies before it is as far as it was.
const MOST_EARLY_WAITS: u32 = 2000;

pub(super) struct Replay<'a> {
    guest: &'a mut Guest,
    runtime: &'a Resources,
    ledger: &'a Ledger,
    cpu: Duration,
    cpu_at_last_yield: Duration,
    cells: usize,
    /// Whether the first script said that earlier variables were lost.
    is_afresh: bool,
    has_changed: bool,
}

pub(super) struct Replayed {
    /// The last cell, if the journal ends inside it.
    pub paused: Option<Cell>,
    pub last_result: Option<CellResult>,
    pub names_digest: Option<u32>,
    /// A script made the same calls as before, but printed or left something else.
    pub has_changed: bool,
}

/// One cell's entries, as the guest will ask for them.
struct Recording<'a> {
    /// By fingerprint: each entry, with the number that it has if it is a call.
    answers: HashMap<u32, VecDeque<(u64, &'a Entry)>>,
    /// From the last wake on.
    rest: &'a [Entry],
    /// The number of the first call in `rest`.
    next_call: u64,
    has_ended: bool,
    early_waits: u32,
    cell: Cell,
}

impl Recording<'_> {
    /// Whether, by its next wake, the guest had made a call that it has not made now, or had ended.
    fn is_ahead(&self) -> bool {
        let is_wake = |entry: &Entry| matches!(entry, Entry::Wake { .. });
        let next_wake = self.rest.iter().position(is_wake);
        let stretch = self.rest[..next_wake.unwrap_or(self.rest.len())].iter();
        let calls = stretch.filter_map(|entry| match entry {
            Entry::Call { fingerprint, .. } => self.answers.get(fingerprint),
            _ => None,
        });
        let mut numbered = calls.zip(0u64..);
        numbered.any(|(unasked, index)| {
            let number = self.next_call.wrapping_add(index);
            unasked.front().is_some_and(|(first, _)| *first <= number)
        }) || self.has_ended && next_wake.is_none()
    }
}

/// Where the guest stopped when the recording had no more to give it.
enum Halt {
    Waiting {
        until: Option<u64>,
        takes_replies: bool,
    },
    Done(i32, Ending),
}

impl<'a> Replay<'a> {
    pub(super) fn new(guest: &'a mut Guest, runtime: &'a Resources, ledger: &'a Ledger) -> Self {
        Self {
            guest,
            runtime,
            ledger,
            cpu: Duration::ZERO,
            cpu_at_last_yield: Duration::ZERO,
            cells: 0,
            is_afresh: false,
            has_changed: false,
        }
    }

    /// With a `disk`, each cell starts on the files that it had. Their last state is left to the caller.
    pub(super) async fn run(
        mut self,
        all: &[Entry],
        mut disk: Option<&mut dyn Disk>,
    ) -> Result<Replayed, Error> {
        self.is_afresh = history(all) == Some(History::Afresh);
        let (mut entries, mut unapplied, mut files) = (all, all, Snapshot::default());
        let (mut paused, mut last_result, mut names_digest) = (None, None, None);
        while let Some(entry) = entries.split_off_first() {
            let start = match entry {
                Entry::Start(start) => start,
                _ if entry.extension().is_some() => continue,
                Entry::File { path, contents } => {
                    self.guest.instance.files().put(path, contents)?;
                    self.guest.update_memory_charge()?;
                    tokio::task::yield_now().await;
                    continue;
                }
                _ => return Err(CheckpointError::Corrupt("an entry is outside any cell").into()),
            };
            // A command leaves only files, which the journal has. So an empty one stands in for it.
            let stand_in = start.is_command().then(|| CellStart {
                code: "".into(),
                ..CellStart::clone(start)
            });
            if let (Some(disk), None) = (&mut disk, &stand_in) {
                files.apply(&unapplied[..unapplied.len() - entries.len()]);
                unapplied = entries;
                disk.write(&files).map_err(|error| match error {
                    // The store may come back, and the variables with it.
                    Error::Blobs(_) => error,
                    _ => self.diverged(&error.to_string()),
                })?;
            }
            names_digest = Some(start.names_digest);
            let length = entries
                .iter()
                .position(|entry| matches!(entry, Entry::End { .. }))
                .unwrap_or(entries.len());
            let (body, rest) = entries.split_at(length);
            entries = rest;

            let end = entries.split_off_first();
            let start = stand_in.as_ref().unwrap_or(start);
            match (self.cell(start, body, end.is_some()).await?, end) {
                (
                    (cell, Halt::Done(code, ending)),
                    Some(Entry::End {
                        return_code,
                        limit,
                        cpu_microseconds,
                    }),
                ) if code == *return_code || start.is_command() => {
                    let limit = limit.as_deref().and_then(Limit::from_name);
                    let mut result =
                        self.guest
                            .take_result(*return_code, limit, ending, self.runtime);
                    result.usage = cell.usage;
                    result.usage.cpu = Duration::from_micros(*cpu_microseconds);
                    result.calls = cell.close().0;
                    last_result = Some(result);
                }
                (
                    (
                        cell,
                        Halt::Waiting {
                            until,
                            takes_replies,
                        },
                    ),
                    None,
                ) => paused = Some((cell, until, takes_replies)),
                _ => return Err(self.diverged("the script did not end as it did before")),
            }
        }

        self.guest.instance.end_replay()?;
        let paused = paused.map(|(mut cell, until, takes_replies)| {
            cell.wait = Some(Wait {
                deadline: until.map(|until| self.guest.instance.instant_of(until)),
                takes_replies,
            });
            cell
        });
        Ok(Replayed {
            paused,
            last_result,
            names_digest,
            has_changed: self.has_changed,
        })
    }

    async fn cell(
        &mut self,
        start: &CellStart,
        body: &[Entry],
        has_ended: bool,
    ) -> Result<(Cell, Halt), Error> {
        self.cells += 1;
        let _computing = self.runtime.budget.start_computing();
        let cell = Cell::new(start.id.clone());
        let mut recording = Recording {
            answers: HashMap::new(),
            rest: body,
            next_call: start.first_call,
            has_ended,
            early_waits: 0,
            cell,
        };
        let mut number = start.first_call;
        for entry in body {
            if let Entry::Call { fingerprint, .. } | Entry::Answer { fingerprint, .. } = entry {
                recording
                    .answers
                    .entry(*fingerprint)
                    .or_default()
                    .push_back((number, entry));
                number = number.wrapping_add(matches!(entry, Entry::Call { .. }).into());
            }
        }
        self.guest
            .start_cell(start, &self.ledger.convention, &self.runtime.policy.limits);
        if !start.is_command() && std::mem::take(&mut self.is_afresh) {
            self.guest.tell(LOST_VARIABLES);
        }
        self.expect_readings(recording.rest);

        let halt = self.run_until_halt(&mut recording).await?;
        let is_used = |entry: &Entry| !matches!(entry, Entry::Reply { .. });
        let is_call = |(_, entry): &(u64, &Entry)| matches!(entry, Entry::Call { .. });
        if recording.answers.values().flatten().any(is_call) || !recording.rest.iter().all(is_used)
        {
            return Err(self.diverged("the script made fewer calls than it did before"));
        }
        for (number, outcome) in body.iter().filter_map(late_outcome) {
            recording.cell.settle(number, |_| outcome);
        }
        if matches!(halt, Halt::Done(..)) && !self.runtime.engine.replays_exactly() {
            self.pass_unused_time(recording.rest);
            let last = body.iter().rfind(|entry| late_outcome(entry).is_none());
            if let Some(Extension::Digest(digest)) = last.and_then(Entry::extension) {
                self.has_changed |= self.guest.instance.digest() != Some(digest);
            }
        }
        Ok((recording.cell, halt))
    }

    /// A guest with threads may end after fewer waits than before. Later cells need the same time.
    fn pass_unused_time(&mut self, mut entries: &[Entry]) {
        while let Some(entry) = entries.split_off_first() {
            if let Entry::Wake { microseconds } = entry {
                self.guest.instance.wake(*microseconds, Vec::new());
                self.expect_readings(entries);
            }
        }
        self.expect_readings(&[]);
    }

    /// Yields after each slice, which is also where a cancel stops the replay.
    async fn run_until_halt(&mut self, recording: &mut Recording<'_>) -> Result<Halt, Error> {
        let most_cpu = self.runtime.policy.limits.replay_seconds * SLOWDOWN + 1.0;
        loop {
            let (slice, mut halt, mut is_running) = (Slice::begin(), None, false);
            while halt.is_none() && !is_running && !slice.is_over() {
                match self.guest.advance(&slice) {
                    Event::Preempted => break,
                    Event::Running => is_running = true,
                    Event::Message(message) => {
                        halt = (self.serve(&message, recording)).map_err(|it| self.diverged(it))?
                    }
                    Event::Stopped(_) => return Err(self.diverged("the interpreter stopped")),
                }
            }
            let (cpu, charged) = self.guest.end_slice(slice);
            charged?;
            self.cpu += cpu;
            if self.cpu.as_secs_f64() > most_cpu {
                let reason = "it computes for longer than the policy's replay_seconds allow";
                return Err(self.diverged(reason));
            }
            if is_running {
                self.guest.instance.ready().await;
            } else if halt.is_none() || self.cpu > self.cpu_at_last_yield + SLICE {
                // Many short cells hold the thread as long as one long one.
                self.cpu_at_last_yield = self.cpu;
                tokio::task::yield_now().await;
            }
            if let Some(halt) = halt {
                return Ok(halt);
            }
        }
    }

    fn serve(
        &mut self,
        message: &Message,
        recording: &mut Recording<'_>,
    ) -> Result<Option<Halt>, &'static str> {
        match Request::parse(message).ok_or("the script broke the guest's protocol")? {
            Request::Ready => {}
            Request::Immediate {
                fingerprint,
                request,
            } => self.answer(fingerprint, request, recording)?,
            Request::Cancel { number } => {
                recording.cell.cancel(number);
                self.guest.answer(None);
            }
            Request::Wait { until } => return self.wake(until, true, recording),
            Request::Sleep { until } => return self.wake(Some(until), false, recording),
            Request::Done {
                return_code,
                ending,
                ..
            } => return Ok(Some(Halt::Done(return_code, ending))),
        }
        Ok(None)
    }

    fn answer(
        &mut self,
        fingerprint: u32,
        request: Immediate<'_>,
        recording: &mut Recording<'_>,
    ) -> Result<(), &'static str> {
        const DIFFERS: &str = "the script made a call that it did not make before";
        // Threads may look a thing up more often than they did. That has no effect, unlike a call.
        let may_repeat = !self.runtime.engine.replays_exactly();
        let unasked = recording.answers.get_mut(&fingerprint);
        let recorded = unasked.and_then(|unasked| match unasked.front() {
            Some((_, Entry::Answer { .. })) if may_repeat && unasked.len() == 1 => {
                unasked.front().copied()
            }
            _ => unasked.pop_front(),
        });
        let json = match (recorded, request) {
            (Some((_, Entry::Answer { json, .. })), _) => {
                let refusal = serde_json::from_str::<(&str, serde::de::IgnoredAny)>(json);
                recording
                    .cell
                    .refusals
                    .extend(refusal.ok().and_then(|(kind, _)| Limit::from_name(kind)));
                json.clone()
            }
            (
                Some((number, Entry::Call { tool, binding, .. })),
                Immediate::Call { arguments, .. },
            ) => {
                let binding: Binding = serde_json::from_str(binding).map_err(|_| DIFFERS)?;
                let input = Arguments::parse(arguments)
                    .ok()
                    .and_then(|it| binding.apply(&it))
                    .ok_or(DIFFERS)?;
                recording
                    .cell
                    .accept(&self.ledger.salt, number, tool, input, false);
                protocol::accepted(number)
            }
            _ => return Err(DIFFERS),
        };
        self.guest.answer(Some(json));
        Ok(())
    }

    fn wake(
        &mut self,
        until: Option<u64>,
        takes_replies: bool,
        recording: &mut Recording<'_>,
    ) -> Result<Option<Halt>, &'static str> {
        // Threads do not keep their pace, and their loops visit the host at times of their own.
        let may_be_early =
            takes_replies && until.is_some() && !self.runtime.engine.replays_exactly();
        if may_be_early && recording.early_waits < MOST_EARLY_WAITS && recording.is_ahead() {
            recording.early_waits += 1;
            self.guest.wake(0, Vec::new());
            return Ok(None);
        }
        recording.early_waits = 0;
        if takes_replies {
            recording
                .cell
                .replay_wait(&self.runtime.policy.limits, Instant::now());
        }
        let mut replies = Vec::new();
        while let Some(entry) = recording.rest.split_off_first() {
            match entry {
                Entry::Reply { number, kind, text } => {
                    if !takes_replies || !recording.cell.replay_reply(*number, *kind, text) {
                        return Err("the script did not wait for a call that it waited for before");
                    }
                    replies.push((*number, *kind, text.clone()));
                }
                Entry::Call { .. } => recording.next_call = recording.next_call.wrapping_add(1),
                Entry::Wake { microseconds } => {
                    self.expect_readings(recording.rest);
                    self.guest.wake(*microseconds, replies);
                    return Ok(None);
                }
                _ => {}
            }
        }
        Ok(Some(Halt::Waiting {
            until,
            takes_replies,
        }))
    }

    /// Gives the clock the readings up to the next wake.
    fn expect_readings(&mut self, entries: &[Entry]) {
        let stretch = entries
            .iter()
            .take_while(|entry| !matches!(entry, Entry::Wake { .. }));
        let readings = stretch.filter_map(|entry| {
            if let Entry::Clock(reading) = entry {
                Some(*reading)
            } else {
                None
            }
        });
        self.guest.instance.expect_readings(readings.collect());
    }

    fn diverged(&self, reason: &str) -> Error {
        Error::Diverged {
            cell: self.cells,
            reason: reason.to_owned(),
        }
    }
}
