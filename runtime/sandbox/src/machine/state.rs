//! What a session holds, and the ways in which it gives that up.

use std::{
    mem,
    sync::{Arc, Weak},
};

use tokio::sync::Mutex;
use toolcell_checkpoint::{KilledCell, Ledger, Snapshot};

use super::{
    Control,
    cell::Cell,
    guest::{Guest, add_note, limit_note},
    report,
};
use crate::{
    Call, CellResult, Error, Limit, Step, Stream,
    budget::{Charge, Reclaim},
    engine::Workspace,
    journal::Journal,
    resources::Resources,
    workers::{LARGE_BYTES, Workers},
};

pub(super) const KILLED: i32 = 137;
/// A stored result has no field for the report of its writes, so that follows its stderr.
const BEFORE_WRITES: &str = "\0writes\0";

pub(crate) struct Machine {
    pub(super) runtime: Arc<Resources>,
    pub(super) control: Arc<Control>,
    pub(super) me: Weak<Mutex<Machine>>,
    pub(super) journal: Journal,
    pub(super) ledger: Ledger,
    /// For what stays when the guest goes: the journal, the calls' inputs and the output.
    charge: Charge,
    pub(super) guest: Option<Guest>,
    /// Dropped after the guest.
    pub(super) workspace: Box<dyn Workspace>,
    /// The workspace's folders as they were last read, if the journal holds a copy of them.
    pub(super) snapshot: Snapshot,
    /// If not, the snapshot is right and the folders are not.
    pub(super) is_on_disk: bool,
    pub(super) cell: Option<Cell>,
    /// Of the cell, for cancelling it.
    pub(super) serial: u64,
    pub(super) last_result: Option<CellResult>,
    /// Calls that the last cell left unanswered, until a step reports them.
    abandoned: Vec<Call>,
    /// Of the tools whose globals the guest has.
    pub(super) names_digest: Option<u32>,
    /// What a replay between cells did to the variables, until the next script has been told.
    pub(super) untold: Option<&'static str>,
}

impl Reclaim for Mutex<Machine> {
    /// A machine that is locked is in use.
    fn reclaim(&self) -> bool {
        self.try_lock().is_ok_and(|mut machine| machine.hibernate())
    }
}

impl Machine {
    pub(crate) fn new(
        runtime: Arc<Resources>,
        control: Arc<Control>,
        me: Weak<Mutex<Self>>,
    ) -> Self {
        Self {
            journal: Journal::new(&runtime.policy.limits),
            ledger: Ledger {
                convention: control.tools().convention().to_string(),
                ..Ledger::default()
            },
            charge: runtime.budget.charge(),
            guest: None,
            workspace: runtime.engine.workspace(),
            snapshot: Snapshot::default(),
            is_on_disk: false,
            cell: None,
            serial: 0,
            last_result: None,
            abandoned: Vec::new(),
            names_digest: None,
            untold: None,
            runtime,
            control,
            me,
        }
    }

    /// Carries out a `close` or a `cancel`.
    pub(crate) fn obey_control(&mut self) -> Result<(), Error> {
        if self.close_if_asked() {
            return Err(Error::Closed);
        }
        if self.cell.is_some() && self.control.is_cancelled(self.serial) {
            self.kill(Limit::Cancelled);
        }
        Ok(())
    }

    pub(super) fn set_cell(&mut self, cell: Cell, serial: u64) {
        (self.cell, self.serial) = (Some(cell), serial);
        (self.last_result, self.ledger.killed) = (None, None);
        self.abandoned.clear();
    }

    pub(crate) fn take_step(&mut self) -> Result<Step, Error> {
        if let Some(guest) = &self.guest {
            guest.permit.mark_used();
        }
        let audit = self.control.audit();
        let mut leaving = self.cell.iter().flat_map(Cell::leaving);
        if leaving.any(|call| audit.call("call", call).is_err()) {
            let reason = "the host could not write its audit trail, so no more calls were made.";
            self.discard(KILLED, None, Some(reason));
        }
        let mut step = match &mut self.cell {
            Some(cell) => cell.take_step(),
            None => {
                self.take_late_replies();
                Step {
                    result: Some(self.last_result.clone().ok_or(Error::NoCell)?),
                    cancelled: mem::take(&mut self.abandoned),
                    ..Step::default()
                }
            }
        };
        for call in &mut step.cancelled {
            call.is_write = report::is_write(&self.control.tools(), &call.name);
        }
        Ok(step)
    }

    /// Gives the last result the outcomes of the replies that came after its cell's end.
    fn take_late_replies(&mut self) {
        let (replies, audit) = (self.control.take_replies(), self.control.audit());
        let Some(mut result) = self.last_result.take_if(|_| !replies.is_empty()) else {
            return;
        };
        let (is_journalled, mut has_changed) = (self.ledger.killed.is_none(), false);
        for reply in replies {
            let position = (result.calls).binary_search_by_key(&reply.number, |call| call.number);
            if let Ok(call) = position.map(|position| &mut result.calls[position])
                && call.settle_late(&reply)
            {
                audit.outcome(&call.id, &call.name, call.outcome);
                if is_journalled {
                    self.journal.record_late(call);
                }
                has_changed = true;
            }
        }
        self.last_result = Some(if has_changed {
            self.explained(result)
        } else {
            result
        });
        if has_changed && !is_journalled {
            self.keep_unjournalled_result();
        }
    }

    /// With its text.
    pub(super) fn explained(&self, mut result: CellResult) -> CellResult {
        report::explain(&mut result, &self.control.tools(), &self.journal);
        result
    }

    /// Records the end of the running cell, and gives its calls as [`Cell::close`] does.
    fn close_cell(
        &self,
        mut cell: Cell,
        return_code: i32,
        limit: Option<Limit>,
    ) -> (Vec<Call>, Vec<Call>) {
        let id = mem::take(&mut cell.id);
        let (calls, abandoned) = cell.close();
        self.control.audit().end(&id, &calls, return_code, limit);
        (calls, abandoned)
    }

    /// Charges the runtime for what the session holds beside its guest.
    pub(super) fn update_memory_charge(&mut self) -> Result<(), Error> {
        self.control.update_tools_charge();
        let bytes = self.held_bytes();
        self.charge.set(bytes)
    }

    fn held_bytes(&self) -> usize {
        let usage = (self.cell.as_ref().map(|cell| cell.usage))
            .or(self.last_result.as_ref().map(|result| result.usage));
        let inputs = usage.unwrap_or_default().input_bytes as usize;
        let hibernated = (self.cell.as_ref()).and_then(|cell| cell.hibernated_output.as_deref());
        let results = self.last_result.iter().chain(hibernated);
        let output: usize = results.map(CellResult::output_bytes).sum();
        let killed =
            (self.ledger.killed.as_ref()).map_or(0, |it| it.stdout.len() + it.stderr.len());
        self.journal.weight() + inputs + output + killed
    }

    /// Gives up the guest, if the journal can bring it back.
    pub(super) fn hibernate(&mut self) -> bool {
        let is_computing = self.cell.as_ref().is_some_and(|cell| cell.wait.is_none());
        let can_return = !is_computing && self.journal.replayable().is_some();
        let Some(mut guest) = self.guest.take_if(|_| can_return) else {
            return false;
        };
        if let Some(cell) = &mut self.cell {
            cell.hibernated_output = Some(Box::new(guest.take_output()));
        }
        // The output has moved from the guest's charge to this one, so it needs no room.
        let bytes = self.held_bytes();
        self.charge.record(bytes);
        true
    }

    /// Frees everything if the session has been closed, and says whether it has.
    pub(crate) fn close_if_asked(&mut self) -> bool {
        if !self.control.is_closed() {
            return false;
        }
        if let Some(cell) = self.cell.take() {
            self.close_cell(cell, KILLED, Some(Limit::Cancelled));
        }
        self.guest = None;
        self.workspace = self.runtime.engine.workspace();
        self.snapshot = Snapshot::default();
        self.last_result = None;
        self.ledger.killed = None;
        let journal = mem::replace(&mut self.journal, Journal::new(&self.runtime.policy.limits));
        if journal.weight() > LARGE_BYTES {
            Workers::off_caller(move || drop(journal));
        }
        self.charge = self.runtime.budget.charge();
        true
    }

    pub(crate) fn kill(&mut self, limit: Limit) {
        self.discard(KILLED, Some(limit), Some(&limit_note(limit, &self.runtime)));
    }

    /// Ends the cell with its guest. The next cell starts from the state before this one.
    pub(super) fn discard(&mut self, return_code: i32, limit: Option<Limit>, reason: Option<&str>) {
        let output = match (self.guest.take(), &mut self.cell) {
            (Some(mut guest), _) => Some(guest.take_output()),
            (None, cell) => cell
                .as_mut()
                .and_then(|it| Some(*it.hibernated_output.take()?)),
        };
        let mut result = CellResult {
            return_code,
            limit,
            ..output.unwrap_or_default()
        };
        let calls = (self.cell.as_ref().map(Cell::calls_made))
            .or_else(|| self.journal.calls_in_open_cell());
        if self.cell.is_none() {
            result.additions.writes =
                report::unreplayed_writes(&self.control.tools(), &self.journal);
        }
        let state = self.roll_back();
        if let Some(reason) = reason {
            let effects = match calls {
                None | Some(0) => String::new(),
                Some(calls) => format!("; its tool calls ({calls}) are not undone"),
            };
            add_note(&mut result.stderr, &format!("{reason} {state}{effects}."));
        }
        self.conclude(result);
        self.keep_unjournalled_result();
    }

    /// Forgets the running cell, and says for the model what is left.
    pub(super) fn roll_back(&mut self) -> &'static str {
        match (self.journal.roll_back(), self.workspace.files().is_some()) {
            (true, false) => "Variables and files are as they were before this script",
            (true, true) => "Variables are as they were before this script, and files are kept",
            (false, false) => "All variables and files are gone",
            (false, true) => "All variables are gone, but files are kept",
        }
    }

    /// Makes this the last result, with the calls and usage of the cell that it ends.
    pub(super) fn conclude(&mut self, mut result: CellResult) {
        if let Some(cell) = self.cell.take() {
            if let Some(on_output) = self.control.on_output() {
                let streams = [
                    (Stream::Stdout, &result.stdout),
                    (Stream::Stderr, &result.stderr),
                ];
                for ((stream, text), streamed) in streams.into_iter().zip(cell.streamed) {
                    if !streamed.rest_of(text).is_empty() {
                        on_output(stream, streamed.rest_of(text));
                    }
                }
            }
            result.usage = cell.usage;
            (result.calls, self.abandoned) =
                self.close_cell(cell, result.return_code, result.limit);
        }
        tracing::debug!(
            result.return_code,
            limit = result.limit.map(Limit::name),
            calls = result.calls.len(),
            "cell ended"
        );
        self.last_result = Some(self.explained(result));
        // Nothing is left to stop if there is no room.
        let _ = self.update_memory_charge();
    }

    /// Keeps the last result, which no replay would give, so that a restore has it.
    pub(super) fn keep_unjournalled_result(&mut self) {
        self.journal.mark_changed();
        self.ledger.killed = self.last_result.as_ref().map(|result| KilledCell {
            stdout: result.stdout.clone(),
            stderr: match &*result.additions.writes {
                "" if !result.stderr.contains(BEFORE_WRITES) => result.stderr.clone(),
                writes => [&*result.stderr, writes].join(BEFORE_WRITES),
            },
            return_code: result.return_code,
            limit: result.limit.map(|limit| limit.name().into()),
        });
        let _ = self.update_memory_charge();
    }

    pub(super) fn unjournalled_result(&self) -> Option<CellResult> {
        let killed = self.ledger.killed.as_ref()?;
        let parts = killed.stderr.rsplit_once(BEFORE_WRITES);
        let (stderr, writes) = parts.unwrap_or((&killed.stderr, ""));
        let mut result = CellResult {
            stdout: killed.stdout.clone(),
            stderr: stderr.to_owned(),
            return_code: killed.return_code,
            limit: killed.limit.as_deref().and_then(Limit::from_name),
            ..CellResult::default()
        };
        result.additions.writes = writes.to_owned();
        Some(self.explained(result))
    }
}
