//! Every input that a guest has had, in order. A session is a pure function of its journal.
//!
//! These types are the checkpoint format (docs/checkpoints.md). Postcard stores fields and variants
//! by position, so any change other than a new last variant needs a new format version.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{CellResult, Limit, Limits, call::ReplyKind, limit::MIB, system::Reading};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Entry {
    /// The host wrote a scratch file, between cells.
    File {
        path: String,
        contents: Arc<[u8]>,
    },
    Start(Box<CellStart>),
    /// The request with this fingerprint became a call. Calls are numbered in journal order.
    Call {
        fingerprint: u32,
        tool: String,
        binding: String,
    },
    /// The request with this fingerprint got this answer at once: a refusal, a lookup or a search.
    Answer {
        fingerprint: u32,
        json: Arc<str>,
    },
    /// Delivered by the next `Wake`.
    Reply {
        number: u64,
        kind: ReplyKind,
        text: Arc<str>,
    },
    /// The guest went on from a wait or a sleep, this many microseconds after the last recorded time.
    Wake {
        microseconds: u64,
    },
    Clock(Reading),
    End {
        return_code: i32,
        limit: Option<String>,
        cpu_microseconds: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CellStart {
    pub id: String,
    pub code: Arc<str>,
    /// The Python names of the tools to define as globals, a line each.
    pub globals: String,
    /// Whether `globals` names every tool, so that any other must be removed.
    pub tools_changed: bool,
    pub names_digest: u32,
    pub seed: [u8; 16],
    pub microseconds: u64,
    pub first_call: u64,
    pub memory_bytes: u64,
    pub scratch_bytes: u64,
    pub input_bytes: u64,
}

/// What a session must remember even when a cell is rolled back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ledger {
    pub convention: String,
    /// Makes call ids differ between sessions.
    pub salt: [u8; 16],
    pub next_call: u64,
    pub calls_by_tool: BTreeMap<String, u64>,
    /// What the unfinished cell has used.
    pub cpu_microseconds: u64,
    pub slept_microseconds: u64,
    /// The last cell's result, if that cell is not in the journal.
    pub killed: Option<KilledCell>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct KilledCell {
    pub stdout: String,
    pub stderr: String,
    pub return_code: i32,
    pub limit: Option<String>,
}

impl KilledCell {
    pub(crate) fn of(result: &CellResult) -> Self {
        let (stdout, stderr) = (result.stdout.clone(), result.stderr.clone());
        Self {
            stdout,
            stderr,
            return_code: result.return_code,
            limit: result.limit.map(|it| it.name().into()),
        }
    }

    pub(crate) fn into_result(self) -> CellResult {
        let Self {
            stdout,
            stderr,
            return_code,
            limit,
        } = self;
        CellResult {
            stdout,
            stderr,
            return_code,
            limit: limit.as_deref().and_then(Limit::from_name),
            ..<_>::default()
        }
    }
}

impl Entry {
    /// The memory that it holds.
    pub(crate) fn weight(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::File { path, contents } => path.len() + contents.len(),
                Self::Start(start) => {
                    size_of::<CellStart>() + start.id.len() + start.code.len() + start.globals.len()
                }
                Self::Call { tool, binding, .. } => tool.len() + binding.len(),
                Self::Answer { json: text, .. } | Self::Reply { text, .. } => text.len(),
                Self::End { limit, .. } => limit.as_ref().map_or(0, String::len),
                Self::Wake { .. } | Self::Clock(_) => 0,
            }
    }

    fn cpu(&self) -> Duration {
        match self {
            Self::End {
                cpu_microseconds, ..
            } => Duration::from_micros(*cpu_microseconds),
            _ => Duration::ZERO,
        }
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
    /// How many entries the last increment left stored, and are still the same.
    saved: usize,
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
            saved: 0,
            most_weight: (limits.journal_mib * MIB) as usize,
            most_cpu: Duration::from_secs_f64(limits.replay_seconds),
        }
    }

    /// Takes entries that a checkpoint's reader has kept within the budget.
    pub(crate) fn restore(&mut self, entries: Vec<Entry>) {
        entries.into_iter().for_each(|entry| self.record(entry));
        self.saved = self.entries.len();
    }

    pub(crate) fn record(&mut self, entry: Entry) {
        let ends_cell = matches!(entry, Entry::End { .. });
        if matches!(entry, Entry::Start(_)) {
            self.cell_start = Some(self.entries.len());
        }
        if self.state == State::Whole {
            self.weight += entry.weight();
            self.cpu = self.cpu.saturating_add(entry.cpu());
            self.entries.push(entry);
            if self.weight > self.most_weight {
                self.overflow();
            }
        }
        if ends_cell {
            self.cell_start = None;
        }
        if self.state != State::Whole && self.cell_start.is_none() {
            self.truncate(0);
            self.state = State::Lost;
        }
    }

    /// `cpu` is what the running cell has used so far.
    pub(crate) fn check_replay_time(&mut self, cpu: Duration) {
        if self.state == State::Whole && self.cpu.saturating_add(cpu) > self.most_cpu {
            self.overflow();
        }
    }

    fn overflow(&mut self) {
        self.truncate(self.cell_start.unwrap_or(0));
        self.state = State::CellMissing;
    }

    /// Forgets the running cell. False when the state before it is lost, so the session starts afresh.
    pub(crate) fn roll_back(&mut self) -> bool {
        if let Some(start) = self.cell_start.take() {
            self.truncate(start);
        }
        std::mem::take(&mut self.state) != State::Lost
    }

    pub(crate) fn clear(&mut self) {
        self.truncate(0);
    }

    fn truncate(&mut self, length: usize) {
        for entry in self.entries.drain(length.min(self.entries.len())..) {
            self.weight -= entry.weight();
            self.cpu = self.cpu.saturating_sub(entry.cpu());
        }
        self.entries.shrink_to_fit();
        self.saved = self.saved.min(length);
    }

    /// The entries, unless some are missing.
    pub(crate) fn entries(&self) -> Option<&[Entry]> {
        (self.state == State::Whole).then_some(&self.entries)
    }

    /// The position from which an increment must store entries. They count as stored from now on.
    pub(crate) fn take_unsaved(&mut self) -> usize {
        std::mem::replace(&mut self.saved, self.entries.len())
    }

    pub(crate) fn weight(&self) -> usize {
        self.weight
    }
}
