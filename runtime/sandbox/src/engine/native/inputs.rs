//! The seed and the time of a guest that has real ones within reach. `_toolcell/native/inputs.py`
//! is the other end.

use std::{sync::Arc, time::Duration};

use rustix::time::{ClockId, clock_gettime};
use serde_json::json;
use toolcell_checkpoint::CellStart;

use crate::engine::{Parts, clock::Clock};

#[derive(Default)]
pub(super) struct Inputs {
    pub clock: Clock,
    /// The seed of a cell that is about to start, and whether it is a command.
    cell: Option<([u8; 16], bool)>,
    /// Held back until the guest next runs, since a replay gives the clock's readings after a start.
    unsent: Option<Parts>,
    /// The guest's hash of the variables that the cell has left.
    pub variables: Option<i64>,
}

impl Inputs {
    pub(super) fn start_cell(&mut self, start: &CellStart, cell: Parts) {
        self.clock.start_cell(start.microseconds);
        self.variables = None;
        (self.cell, self.unsent) = (Some((start.seed, start.is_command())), Some(cell));
    }

    pub(super) fn wake(&mut self, microseconds: u64, replies: Parts) {
        self.clock.wake(microseconds);
        self.unsent = Some(replies);
    }

    /// What was held back, after a part that sets the guest's clock.
    pub(super) fn take_answer(&mut self) -> Option<Parts> {
        let mut parts = self.unsent.take()?;
        // The guest reads the same monotonic clock as the host.
        let offset = self.clock.real().map(|real| {
            let reading = Duration::try_from(clock_gettime(ClockId::Monotonic));
            (real as i64).wrapping_sub(reading.unwrap_or_default().as_nanos() as i64)
        });
        let head = json!([self.cell.take(), offset, self.clock.hand_over()]);
        parts.insert(0, Arc::from(head.to_string().into_bytes()));
        Some(parts)
    }

    /// False if the request is not a report of the clock's readings and the variables' hash.
    pub(super) fn adopt_report(&mut self, request: &[u8]) -> bool {
        let json = request.strip_prefix(b"report\n");
        let report = json.and_then(|json| serde_json::from_slice(json).ok());
        let Some((readings, variables)) = report else {
            return false;
        };
        self.clock.adopt(readings);
        self.variables = variables;
        true
    }
}
