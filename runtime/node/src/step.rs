//! What a session hands back when its script pauses or ends.

use std::time::Instant;

use napi::Result;
use napi_derive::napi;

use crate::{
    call::{Call, milliseconds_until, row},
    errors::to_json,
};

#[napi]
pub struct Step {
    pub(crate) inner: toolcell::Step,
}

impl Step {
    pub(crate) fn ended(result: toolcell::CellResult) -> Self {
        let mut inner = toolcell::Step::default();
        inner.result = Some(result);
        Self { inner }
    }

    /// `name` is a `CallList` of `lib/native.d.ts`.
    fn list(&self, name: &str) -> &[toolcell::Call] {
        match (name, &self.inner.result) {
            ("calls", _) => &self.inner.calls,
            ("pending", _) => &self.inner.pending,
            ("cancelled", _) => &self.inner.cancelled,
            (_, Some(result)) => &result.calls,
            (_, None) => &[],
        }
    }
}

#[napi]
impl Step {
    /// The milliseconds until the script's next timer, and until it must be resumed.
    #[napi]
    pub fn times(&self) -> (Option<i64>, Option<i64>) {
        let now = Instant::now();
        let from_now = |time| milliseconds_until(time, now);
        let (deadline, wake_at) = (self.inner.deadline, self.inner.wake_at());
        (deadline.map(from_now), wake_at.map(from_now))
    }

    #[napi]
    pub fn has_ended(&self) -> bool {
        self.inner.result.is_some()
    }

    /// A `ResultRow` of `lib/native.d.ts`, once the cell has ended.
    #[napi]
    pub fn result(&self) -> Result<Option<String>> {
        let describe = |result: &toolcell::CellResult| {
            to_json(&(
                &result.stdout,
                &result.stderr,
                result.return_code,
                result.limit,
                &result.text,
                result.value.as_ref().map(|value| value.get()),
                result.usage.cpu.as_secs_f64(),
                result.usage.input_bytes,
                result.usage.result_bytes,
            ))
        };
        self.inner.result.as_ref().map(describe).transpose()
    }

    #[napi]
    pub fn rows(&self, list: String) -> Result<String> {
        let now = Instant::now();
        let rows = self.list(&list).iter().map(|call| row(call, now));
        to_json(&Vec::from_iter(rows))
    }

    #[napi]
    pub fn call(&self, list: String, index: u32) -> Result<Call> {
        Call::of(self.list(&list).get(index as usize))
    }
}
