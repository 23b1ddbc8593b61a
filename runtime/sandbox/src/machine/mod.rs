//! One session's state: its journal, its guest if it has one, and its running cell.
//!
//! The guest is only a cache of the journal. It is dropped when a cell is killed or the session
//! hibernates, and rebuilt by replay when it is next needed.

mod cell;
mod control;
mod guest;
mod marshal;
mod protocol;
mod questions;
mod replay;
mod running;

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use tokio::sync::Mutex;
use toolcell_checkpoint::{CellStart, Entry, KilledCell, Ledger, Saved};

pub(crate) use control::Control;

use cell::Cell;
use guest::Guest;
use replay::Replay;
use running::Progress;

use crate::{
    Call, CellResult, Error, Limit, Runtime, Step, budget::Charge, engine::Tree, journal::Journal,
    limit::MIB, workers::Workers,
};

const LONG_SLEEP: Duration = Duration::from_secs(1);

pub(crate) struct Machine {
    runtime: Runtime,
    control: Arc<Control>,
    me: Weak<Mutex<Machine>>,
    journal: Journal,
    ledger: Ledger,
    /// For the journal and the calls' inputs, which stay when the guest goes.
    charge: Charge,
    guest: Option<Guest>,
    cell: Option<Cell>,
    ticket: u64,
    running: Option<crate::budget::RunningCell>,
    last_result: Option<CellResult>,
    /// Calls that the last cell left unanswered, until a step reports them.
    abandoned: Vec<Call>,
    /// Of the tools whose globals the guest has.
    names_digest: Option<u32>,
}

pub(crate) fn random_bytes() -> Result<[u8; 16], Error> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| Error::Engine(error.to_string()))?;
    Ok(bytes)
}

impl Machine {
    pub(crate) fn new(runtime: Runtime, control: Arc<Control>, me: Weak<Mutex<Self>>) -> Self {
        Self {
            journal: Journal::new(&runtime.policy.limits),
            ledger: Ledger {
                convention: control.tools().convention().to_string(),
                ..Ledger::default()
            },
            charge: runtime.budget.charge(),
            guest: None,
            cell: None,
            ticket: 0,
            running: None,
            last_result: None,
            abandoned: Vec::new(),
            names_digest: None,
            runtime,
            control,
            me,
        }
    }

    /// Carries out a `close` or a `cancel`.
    pub(crate) fn obey_control(&mut self) -> Result<(), Error> {
        if self.control.is_closed() {
            self.close();
            return Err(Error::Closed);
        }
        if self
            .cell
            .as_ref()
            .is_some_and(|_| self.control.is_cancelled(self.ticket))
        {
            self.kill(Limit::Cancelled);
        }
        Ok(())
    }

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
        let stderr = format!("toolcell: limit code: {}\n", Limit::Code.advice(limits));
        self.set_unjournalled_result(CellResult {
            stderr,
            return_code: 1,
            limit: Some(Limit::Code),
            ..<_>::default()
        });
        Ok(false)
    }

    pub(crate) async fn run_cell(
        &mut self,
        ticket: u64,
        id: String,
        code: Arc<str>,
    ) -> Result<(), Error> {
        let seed = random_bytes()?;
        if self.ledger.next_call == 0 {
            self.ledger.salt = random_bytes()?;
        }
        let microseconds = self.wake().await?.instance.system().clock.lag();
        let (tools, limits) = (self.control.tools(), &self.runtime.policy.limits);
        let names_digest = tools.names_digest();
        let tools_changed = self
            .names_digest
            .replace(names_digest)
            .is_some_and(|before| before != names_digest);
        let start = CellStart {
            id: id.clone(),
            globals: questions::globals_for(&code, &tools, tools_changed).join("\n"),
            code,
            tools_changed,
            names_digest,
            seed,
            microseconds,
            first_call: self.ledger.next_call,
            memory_bytes: limits.memory_mib * MIB,
            scratch_bytes: limits.scratch_mib * MIB,
            input_bytes: limits.input_mib * MIB,
        };
        tracing::debug!(id, bytes = start.code.len(), "cell started");
        if let Some(guest) = &mut self.guest {
            guest.start_cell(&start, &self.ledger.convention, limits);
        }
        self.journal.record(Entry::Start(Box::new(start)));
        self.cell = Some(Cell::new(id));
        (self.ticket, self.running) = (ticket, Some(self.runtime.budget.start_cell()));
        (self.last_result, self.ledger.killed) = (None, None);
        self.abandoned.clear();
        self.settle().await
    }

    /// Runs the cell until the host has something to do.
    pub(crate) async fn settle(&mut self) -> Result<(), Error> {
        loop {
            match self.advance()? {
                Progress::Settled => return Ok(()),
                Progress::Busy => tokio::task::yield_now().await,
                Progress::NeedsGuest => _ = self.wake().await?,
                Progress::Sleep { until, ticket } => {
                    let began = Instant::now();
                    // A sleeper keeps its machine locked, so it must make room of its own accord.
                    if until > began + LONG_SLEEP && self.runtime.budget.is_crowded() {
                        self.hibernate();
                    }
                    let _ =
                        tokio::time::timeout_at(until.into(), self.control.cancellation(ticket))
                            .await;
                    if let Some(cell) = &mut self.cell {
                        cell.slept += began.elapsed();
                    }
                }
            }
        }
    }

    pub(crate) fn take_step(&mut self) -> Result<Step, Error> {
        if let Some(guest) = &self.guest {
            guest.lease.mark_used();
        }
        if let Some(cell) = &mut self.cell {
            return Ok(cell.take_step());
        }
        let result = Some(self.last_result.clone().ok_or(Error::NoCell)?);
        Ok(Step {
            cancelled: std::mem::take(&mut self.abandoned),
            result,
            ..Step::default()
        })
    }

    async fn wake(&mut self) -> Result<&mut Guest, Error> {
        let guest = match self.guest.take() {
            Some(guest) => guest,
            None => self.replay().await?.guest,
        };
        Ok(self.guest.insert(guest))
    }

    async fn replay(&mut self) -> Result<replay::Replayed, Error> {
        let budget = &self.runtime.budget;
        let guest = Guest::new(
            budget.admit(&self.me).await?,
            budget.charge(),
            &self.runtime.policy.limits,
        )?;
        let replay = Replay::new(guest, &self.runtime, &self.control, &self.ledger);
        let replayed = replay
            .run(self.journal.entries().ok_or(Error::JournalFull)?)
            .await?;
        self.names_digest = replayed.names_digest;
        Ok(replayed)
    }

    pub(crate) async fn restore(&mut self, saved: Saved) -> Result<(), Error> {
        self.journal.restore(saved.entries);
        self.ledger = saved.ledger;
        if !self.charge.set(self.journal.weight()) {
            return Err(Error::Busy {
                budget: "runtime_memory_mib",
            });
        }
        let replayed = self.replay().await?;
        self.guest = Some(replayed.guest);
        self.last_result = self
            .ledger
            .killed
            .clone()
            .map(result_of)
            .or(replayed.last_result);

        let Some(mut cell) = replayed.paused else {
            return Ok(());
        };
        let (tools, policy) = (self.control.tools(), &self.runtime.policy);
        self.ticket = self.control.next_ticket();
        self.running = Some(self.runtime.budget.start_cell());
        cell.usage.cpu = Duration::from_micros(self.ledger.cpu_microseconds);
        cell.slept = Duration::from_micros(self.ledger.slept_microseconds);
        cell.reopen(&policy.limits, Instant::now(), |call| {
            questions::authorise(call, &tools, policy, &self.ledger)
        });
        if self.cell.insert(cell).has_replies() {
            self.settle().await?;
        }
        Ok(())
    }

    pub(crate) fn checkpoint(&mut self, increment: bool) -> Result<Vec<u8>, Error> {
        let (cpu, slept) = self
            .cell
            .as_ref()
            .map(|cell| (cell.usage.cpu, cell.slept))
            .unwrap_or_default();
        (self.ledger.cpu_microseconds, self.ledger.slept_microseconds) =
            (cpu.as_micros() as u64, slept.as_micros() as u64);
        let base = if increment { self.journal.saved() } else { 0 };
        let entries = self.journal.entries().ok_or(Error::JournalFull)?;
        let frame =
            toolcell_checkpoint::write(toolcell_guest::IMAGE_HASH, &self.ledger, entries, base);
        if increment {
            self.journal.mark_saved();
        }
        Ok(frame)
    }

    pub(crate) async fn write_file(
        &mut self,
        path: String,
        contents: Arc<[u8]>,
    ) -> Result<(), Error> {
        if self.cell.is_some() {
            return Err(Error::CellRunning);
        }
        let guest = self.wake().await?;
        guest
            .instance
            .system()
            .tree()
            .put(&path, &contents)
            .map_err(|errno| errno.for_file(&path))?;
        guest.pay();
        self.journal.record(Entry::File { path, contents });
        self.charge.set(self.journal.weight());
        Ok(())
    }

    pub(crate) async fn with_files<T>(
        &mut self,
        look: impl FnOnce(&Tree) -> T,
    ) -> Result<T, Error> {
        Ok(look(&self.wake().await?.instance.system().files.tree))
    }

    /// Gives up the guest, if the journal can bring it back.
    pub(crate) fn hibernate(&mut self) -> bool {
        let is_computing = self.cell.as_ref().is_some_and(|cell| cell.wait.is_none());
        let Some(mut guest) = self
            .guest
            .take_if(|_| !is_computing && self.journal.entries().is_some())
        else {
            return false;
        };
        if let Some(cell) = &mut self.cell {
            cell.hibernated_output = Some(Box::new(guest.output()));
        }
        true
    }

    pub(crate) fn close(&mut self) {
        // Resetting an instance's memory takes longer than a small script does.
        if let (Some(guest), Ok(workers)) = (self.guest.take(), Workers::get()) {
            let instance = guest.instance;
            workers.spawn(async move { drop(instance) });
        }
        (self.cell, self.running, self.last_result) = (None, None, None);
        self.journal.clear();
        self.charge.set(0);
    }

    fn set_unjournalled_result(&mut self, result: CellResult) {
        self.ledger.killed = Some(KilledCell {
            stdout: result.stdout.clone(),
            stderr: result.stderr.clone(),
            return_code: result.return_code,
            limit: result.limit.map(|limit| limit.name().into()),
        });
        self.last_result = Some(result);
    }
}

fn result_of(
    KilledCell {
        stdout,
        stderr,
        return_code,
        limit,
    }: KilledCell,
) -> CellResult {
    CellResult {
        stdout,
        stderr,
        return_code,
        limit: limit.as_deref().and_then(Limit::from_name),
        ..CellResult::default()
    }
}
