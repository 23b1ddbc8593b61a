//! What a session hands back when its script pauses or ends.

use std::time::{Duration, Instant};

use serde::Serialize;

use crate::{Call, Limit};

/// A pause of a cell, or its end.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Step {
    /// The calls made since the last step.
    pub calls: Vec<Call>,
    /// Every call that has no reply yet, oldest first.
    pub pending: Vec<Call>,
    /// Calls that stopped being pending without a reply: the script gave up on them, or they expired.
    pub cancelled: Vec<Call>,
    /// The script's next timer.
    pub deadline: Option<Instant>,
    /// Set when the cell has ended.
    pub result: Option<CellResult>,
}

impl Step {
    /// When to resume even with no replies: at the script's next timer or a call's expiry, or now
    /// if no call is pending. `None` if only a reply can make the script go on, or it has ended.
    pub fn wake_at(&self) -> Option<Instant> {
        if self.pending.is_empty() {
            return self.result.is_none().then(Instant::now);
        }
        let expiries = self.pending.iter().filter_map(|call| call.expires);
        expiries.chain(self.deadline).min()
    }
}

/// How a cell ended. [`CellResult::to_text`] is all that the model needs to see.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct CellResult {
    /// What it printed. Past the policy's `output_kib`, the middle is cut.
    pub stdout: String,
    /// Its error output and traceback, and what to do about a limit.
    pub stderr: String,
    /// 0 for success, 1 for an exception, 137 when it was killed, or the code it exited with.
    pub return_code: i32,
    /// The limit that ended it.
    pub limit: Option<Limit>,
    /// The calls that left the sandbox, in order.
    pub calls: Vec<Call>,
    /// What it used.
    #[serde(skip)]
    pub usage: Usage,
}

/// What a cell used.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Usage {
    /// The size of its calls' inputs.
    pub input_bytes: u64,
    /// The size of the replies that it received.
    pub result_bytes: u64,
    /// Its processor time.
    pub cpu: Duration,
}

/// One of a script's output streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stream {
    /// `sys.stdout`
    Stdout,
    /// `sys.stderr`
    Stderr,
}
