//! Every input that a guest has had, in order. A session is a pure function of its journal.

use std::time::Duration;

use toolcell_checkpoint::{Entry, History, history};

use crate::{Limits, limit::MIB};

fn cpu_of(entry: &Entry) -> Duration {
    match entry {
        Entry::End {
            cpu_microseconds, ..
        } => Duration::from_micros(*cpu_microseconds),
        _ => Duration::ZERO,
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Whole,
    /// The running cell went past a budget. What came before it is kept, so it can be rolled back.
    CellMissing,
    /// Such a cell finished, and nothing is kept.
    Lost,
}

pub(crate) struct Journal {
    entries: Vec<Entry>,
    weight: usize,
    /// The processor time of the finished cells, which a replay spends again.
    cpu: Duration,
    state: State,
    /// Where the running cell starts.
    cell_start: Option<usize>,
    cell_calls: usize,
    /// How many entries are as they were at `take_changes`. `None` if nothing has changed since.
    unchanged: Option<usize>,
    most_weight: usize,
    most_cpu: Duration,
}

impl Journal {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self {
            entries: Vec::new(),
            weight: 0,
            cpu: Duration::ZERO,
            state: State::Whole,
            cell_start: None,
            cell_calls: 0,
            unchanged: Some(0),
            most_weight: (limits.journal_mib * MIB) as usize,
            most_cpu: Duration::from_secs_f64(limits.replay_seconds),
        }
    }

    /// Takes entries that a checkpoint's reader has kept within the budget.
    pub(crate) fn restore(&mut self, entries: Vec<Entry>) {
        entries.into_iter().for_each(|entry| self.record(entry));
        self.unchanged = None;
    }

    pub(crate) fn record(&mut self, entry: Entry) {
        let ends_cell = matches!(entry, Entry::End { .. });
        match entry {
            Entry::Start(_) => (self.cell_start, self.cell_calls) = (Some(self.entries.len()), 0),
            Entry::Call { .. } => self.cell_calls += 1,
            _ => {}
        }
        if self.state == State::Whole {
            self.mark_changed();
            self.weight += entry.weight();
            self.cpu = self.cpu.saturating_add(cpu_of(&entry));
            self.entries.push(entry);
            if self.weight > self.most_weight {
                self.overflow();
            }
        }
        if ends_cell {
            self.cell_start = None;
        }
        if self.state != State::Whole && self.cell_start.is_none() {
            self.lose();
        }
    }

    /// `cpu` is what the running cell has used so far.
    pub(crate) fn check_replay_time(&mut self, cpu: Duration) {
        if self.state == State::Whole && self.cpu.saturating_add(cpu) > self.most_cpu {
            self.overflow();
        }
    }

    /// For an input that is too large even to record.
    pub(crate) fn give_up(&mut self) {
        match (self.cell_start, self.state) {
            (Some(_), State::Whole | State::CellMissing) => self.overflow(),
            _ => self.lose(),
        }
    }

    fn overflow(&mut self) {
        self.truncate(self.cell_start.unwrap_or(0));
        self.state = State::CellMissing;
    }

    /// Forgets the running cell. False when the state before it is lost, so the session starts afresh.
    pub(crate) fn roll_back(&mut self) -> bool {
        if self.is_files_only() {
            self.lose();
        }
        if let Some(start) = self.cell_start.take() {
            self.truncate(start);
        }
        std::mem::take(&mut self.state) != State::Lost
    }

    /// Forgets everything. The next `roll_back` says so, and starts afresh.
    pub(crate) fn lose(&mut self) {
        self.truncate(0);
        self.state = State::Lost;
    }

    /// How many calls the unfinished cell has made, if there is one.
    pub(crate) fn calls_in_open_cell(&self) -> Option<usize> {
        self.cell_start.map(|_| self.cell_calls)
    }

    fn truncate(&mut self, length: usize) {
        for entry in self.entries.drain(length.min(self.entries.len())..) {
            self.weight -= entry.weight();
            self.cpu = self.cpu.saturating_sub(cpu_of(&entry));
        }
        self.entries.shrink_to_fit();
        self.mark_changed();
    }

    /// The entries, unless some are missing.
    pub(crate) fn entries(&self) -> Option<&[Entry]> {
        (self.state == State::Whole).then_some(&self.entries)
    }

    /// The entries, if a replay of them gives the guest's variables.
    pub(crate) fn replayable(&self) -> Option<&[Entry]> {
        self.entries().filter(|_| !self.is_files_only())
    }

    fn is_files_only(&self) -> bool {
        history(&self.entries) == Some(History::FilesOnly)
    }

    /// Makes the next increment necessary, as when only the ledger has changed.
    pub(crate) fn mark_changed(&mut self) {
        let length = self.entries.len();
        self.unchanged = Some(self.unchanged.map_or(length, |count| count.min(length)));
    }

    /// How many entries are as they were at the last call. `None` if there is nothing to save.
    pub(crate) fn take_changes(&mut self) -> Option<usize> {
        self.unchanged.take()
    }

    pub(crate) fn weight(&self) -> usize {
        self.weight
    }
}

#[cfg(test)]
mod tests;
