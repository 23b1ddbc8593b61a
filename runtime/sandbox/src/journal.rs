//! Every input that a guest has had, in order. Replaying them makes the session again.

mod files;

use std::time::Duration;

use toolcell_checkpoint::{Entry, History, history};

use self::files::RecordedFiles;
use crate::{Call, Limits, Outcome, limit::MIB};

/// Starts the record of a late reply, which is an answer that no request asks for. No JSON starts so.
const LATE: &str = "late ";

/// The call's number and its outcome, if the entry records a late reply.
pub(crate) fn late_outcome(entry: &Entry) -> Option<(u64, Outcome)> {
    let Entry::Answer { json, .. } = entry else {
        return None;
    };
    let (number, outcome) = json.strip_prefix(LATE)?.split_once(' ')?;
    Some((number.parse().ok()?, outcome.parse().ok()?))
}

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
    /// The number of its first call, and the tool and outcome of each. They outlast an overflow.
    first_call: u64,
    cell_calls: Vec<(String, Outcome)>,
    /// How many entries are as they were at `take_changes`. `None` if nothing has changed since.
    unchanged: Option<usize>,
    /// Made when it is first asked for, and again after entries that it has seen are dropped.
    files: Option<Box<RecordedFiles>>,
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
            first_call: 0,
            cell_calls: Vec::new(),
            unchanged: Some(0),
            files: None,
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
        match &entry {
            Entry::Start(start) => {
                (self.cell_start, self.first_call) = (Some(self.entries.len()), start.first_call);
                self.cell_calls.clear();
            }
            Entry::Call { tool, .. } => self.cell_calls.push((tool.clone(), Outcome::Unknown)),
            Entry::Reply { number, kind, text } => {
                self.set_outcome(*number, |tool| Outcome::of(tool, *kind, text));
            }
            other => {
                if let Some((number, outcome)) = late_outcome(other) {
                    self.set_outcome(number, |_| outcome);
                }
            }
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
            (self.cell_start, self.cell_calls) = (None, Vec::new());
        }
        if self.state != State::Whole && self.cell_start.is_none() {
            self.lose();
        }
    }

    /// Records the outcome of a call of the running or the last cell, whose reply the script did not get.
    pub(crate) fn record_late(&mut self, call: &Call) {
        let entry = Entry::Answer {
            fingerprint: 0,
            json: format!("{LATE}{} {}", call.number, call.outcome.name()).into(),
        };
        if self.cell_start.is_some() {
            return self.record(entry);
        }
        // Format 1 allows an answer only inside a cell.
        let is_end = |entry: &Entry| matches!(entry, Entry::End { .. });
        let Some(end) = self.entries.iter().rposition(is_end) else {
            return;
        };
        if self.has_room_for(entry.weight()) {
            self.weight += entry.weight();
            self.entries.insert(end, entry);
            if let Some(files) = self.files.as_mut().filter(|it| it.seen > end) {
                files.seen += 1;
            }
            self.unchanged = Some(self.unchanged.map_or(end, |count| count.min(end)));
        }
    }

    /// Whether a reply of this size would be kept.
    pub(crate) fn has_room_for(&self, bytes: usize) -> bool {
        self.state == State::Whole && self.weight + bytes < self.most_weight
    }

    fn set_outcome(&mut self, number: u64, of: impl Fn(&str) -> Outcome) {
        let position = number.wrapping_sub(self.first_call) as usize;
        if let Some((tool, outcome @ Outcome::Unknown)) = self.cell_calls.get_mut(position) {
            *outcome = of(tool);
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
        self.cell_start.map(|_| self.cell_calls.len())
    }

    /// The tool and outcome of each of those calls. Their inputs take a replay.
    pub(crate) fn outcomes_in_open_cell(&self) -> &[(String, Outcome)] {
        &self.cell_calls[..self.calls_in_open_cell().unwrap_or(0)]
    }

    fn truncate(&mut self, length: usize) {
        for entry in self.entries.drain(length.min(self.entries.len())..) {
            self.weight -= entry.weight();
            self.cpu = self.cpu.saturating_sub(cpu_of(&entry));
        }
        self.entries.shrink_to_fit();
        self.files.take_if(|files| files.seen > length);
        self.mark_changed();
    }

    /// The folders, by the entries that are kept.
    pub(crate) fn files(&mut self) -> &RecordedFiles {
        let files = self.files.get_or_insert_default();
        files.catch_up(&self.entries);
        files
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
