//! What a session hands back when its script pauses or ends.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::value::RawValue;

use crate::{Call, Limit, Outcome};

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
    /// The calls whose replies are of use: the pending ones, and those whose outcome is still open.
    #[doc(hidden)]
    pub fn answerable(&self) -> impl Iterator<Item = &Call> {
        let given_up = (self.result.as_ref()).map_or(&self.cancelled, |result| &result.calls);
        let calls = self.pending.iter().chain(given_up);
        calls.filter(|call| call.outcome == Outcome::Unknown)
    }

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

/// How a cell ended. [`CellResult::text`] is all that the model needs to see.
#[derive(Clone, Debug, Default)]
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
    pub usage: Usage,
    /// Its last expression, unless that is `None` or not JSON data.
    pub value: Option<Arc<RawValue>>,
    /// What to give the model: the output and the value. After a failure it also has the shapes of
    /// the results that the failing code used, and the writes that were already made.
    pub text: String,
    pub(crate) additions: Additions,
}

/// What `text` has besides the output.
#[derive(Clone, Debug, Default)]
pub(crate) struct Additions {
    pub value: String,
    /// The Python names of the tools that `shapes` has yet to describe.
    pub used: Vec<String>,
    pub shapes: String,
    pub writes: String,
}

impl Serialize for CellResult {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("stdout", &self.stdout)?;
        map.serialize_entry("stderr", &self.stderr)?;
        map.serialize_entry("return_code", &self.return_code)?;
        map.serialize_entry("limit", &self.limit)?;
        map.serialize_entry("calls", &self.calls)?;
        // Beside the calls and not in them, so that each stays a `tool_use` block.
        if !self.calls.is_empty() {
            let outcomes = self.calls.iter().map(|call| call.outcome);
            map.serialize_entry("outcomes", &outcomes.collect::<Vec<_>>())?;
        }
        map.serialize_entry("value", &self.value.as_deref())?;
        map.serialize_entry("text", &self.text)?;
        map.end()
    }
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
