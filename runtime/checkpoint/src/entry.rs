//! What a checkpoint holds.
//!
//! Postcard stores fields and variants by position, so any change here other than a new last
//! variant needs a new format version.

#![expect(missing_docs, reason = "the fields that need words have them")]

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

/// One input to a guest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Entry {
    /// The host wrote a scratch file, between cells.
    File {
        path: String,
        contents: Arc<[u8]>,
    },
    Start(Box<CellStart>),
    /// The request with this fingerprint became a call. Calls are numbered in journal order.
    /// `binding` says, in JSON, which key of the input each argument went to.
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
pub struct CellStart {
    pub id: String,
    pub code: Arc<str>,
    /// The Python names of the tools to define as globals, a line each. A first line such as
    /// `#2` numbers the rules that the cell ran under; without one, they are the first.
    pub globals: String,
    /// Whether `globals` names every tool, so that any other must be removed.
    pub tools_changed: bool,
    pub names_digest: u32,
    /// Its SHA-256 seeds the ChaCha12 stream that the cell's entropy comes from.
    pub seed: [u8; 16],
    /// Since the last recorded time, or since the Unix epoch.
    pub microseconds: u64,
    pub first_call: u64,
    pub memory_bytes: u64,
    pub scratch_bytes: u64,
    pub input_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReplyKind {
    Json,
    Text,
    Failed,
    TimedOut,
    TooLarge,
}

/// A reading of the clock that returned real time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    /// Which reading this is, counted from the last recorded one or the last wake.
    pub ordinal: u64,
    /// Microseconds since the last recorded time.
    pub advance: u64,
}

/// What a session must remember even when a cell is rolled back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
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
pub struct KilledCell {
    pub stdout: String,
    pub stderr: String,
    pub return_code: i32,
    pub limit: Option<String>,
}

impl Entry {
    /// The memory that it holds.
    pub fn weight(&self) -> usize {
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
}
