use crate::{BlobError, CheckpointError, PolicyError};

/// A fault that the operator must act on. A script's own faults are in its
/// [`CellResult`](crate::CellResult).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The runtime's budget of sessions or memory stayed full. Nothing is lost: try again.
    #[error(
        "the runtime is busy: its {budget} budget is in use by running scripts; try again shortly"
    )]
    #[non_exhaustive]
    Busy {
        /// The policy's key for the budget.
        budget: &'static str,
    },
    /// The session has been closed.
    #[error("the session is closed")]
    Closed,
    /// This is possible only between cells.
    #[error("a cell is still running: resume or cancel it first")]
    CellRunning,
    /// There is nothing to resume.
    #[error("no cell has been started")]
    NoCell,
    /// The catalog is past the policy's limit.
    #[error("the catalog has {count} tools, and the policy allows {limit}")]
    #[non_exhaustive]
    TooManyTools {
        /// The catalog's size.
        count: usize,
        /// The policy's `tools`.
        limit: u64,
    },
    /// The text given to [`Call::reply_json`](crate::Call::reply_json) is not JSON.
    #[error("the reply is not JSON: {0}")]
    InvalidJson(#[source] serde_json::Error),
    /// A scratch file cannot be read or written.
    #[error("scratch file {path:?}: {reason}")]
    #[non_exhaustive]
    File {
        /// The path as it was given.
        path: String,
        /// What is wrong.
        reason: String,
    },
    /// The variables given to [`Session::set_variables`](crate::Session::set_variables) are unusable.
    #[error("cannot set the variables: {0}")]
    Variables(String),
    /// The checkpoint cannot be read.
    #[error(transparent)]
    Checkpoint(#[from] CheckpointError),
    /// The script did not do on replay what it did when it was recorded.
    #[error("replay diverged in cell {cell}: {reason}")]
    #[non_exhaustive]
    Diverged {
        /// Which cell, from 1.
        cell: usize,
        /// What differed.
        reason: String,
    },
    /// The session goes on, but cannot be saved.
    #[error(
        "the session has outgrown the policy's journal_mib or replay_seconds, so it has no checkpoint"
    )]
    JournalFull,
    /// Only the native engine runs commands.
    #[error("bash needs the native engine, and this runtime has the wasm engine")]
    NoBash,
    /// A limit is out of range.
    #[error(transparent)]
    Policy(#[from] PolicyError),
    /// A line of the audit trail was not written, so what it records was not done.
    #[error("cannot write the audit trail: {0}")]
    Audit(String),
    /// The host could not load or run the interpreter.
    #[error("the sandbox engine failed: {0}")]
    Engine(String),
    /// The gateway's file store failed, or lacks some of the session's files.
    #[doc(hidden)]
    #[error(transparent)]
    Blobs(BlobError),
}
