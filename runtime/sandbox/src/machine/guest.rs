//! A live instance, and the steps that recording and replay must take alike.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use rustix::time::{ClockId, clock_gettime};
use toolcell_checkpoint::{CellStart, ReplyKind};

use super::protocol;
use crate::{
    CellResult, Convention, Error, Limits,
    budget::{Charge, INSTANCE_BYTES, Lease},
    engine::{Capture, System},
    engine::{Instance, Interpreter, TICK},
    limit::MIB,
};

/// What a call's request holds besides its input: the verb, the tool's name and the brackets.
const REQUEST_OVERHEAD: u64 = 1024;

pub(super) struct Guest {
    pub instance: Instance,
    pub lease: Lease,
    charge: Charge,
    takes_values: bool,
}

impl Guest {
    pub(super) fn new(lease: Lease, mut charge: Charge, limits: &Limits) -> Result<Self, Error> {
        charge.set(INSTANCE_BYTES);
        let instance = Instance::new(Interpreter::get()?, System::new(limits.scratch_mib * MIB))?;
        Ok(Self {
            instance,
            lease,
            charge,
            takes_values: false,
        })
    }

    /// A cell replays under the limits that it was recorded with, unless the policy's are now lower.
    pub(super) fn start_cell(&mut self, start: &CellStart, convention: &str, limits: &Limits) {
        self.takes_values = matches!(convention.parse(), Ok(Convention::Values));
        let mut system = self.instance.system();
        system.seed(&start.seed);
        system.clock.start_cell(start.microseconds);
        system.output = [(); 2].map(|()| Capture::new(limits.output_kib as usize * 1024));
        system.memory.limit = start.memory_bytes.min(limits.memory_mib * MIB) as usize;
        system.memory.refused = false;
        system.files.tree.quota = start.scratch_bytes.min(limits.scratch_mib * MIB);
        system.files.tree.refused = false;
        system.door.longest_request =
            (start.input_bytes.min(limits.input_mib * MIB) + REQUEST_OVERHEAD) as usize;
        system.door.answer(protocol::cell(start, convention));
    }

    pub(super) fn answer(&mut self, json: Option<Arc<str>>) {
        self.instance.system().door.answer(json.map(Arc::from));
    }

    pub(super) fn wake(&mut self, microseconds: u64, replies: Vec<(u64, ReplyKind, Arc<str>)>) {
        let mut system = self.instance.system();
        system.clock.wake(microseconds);
        system
            .door
            .answer(protocol::replies(replies, self.takes_values));
    }

    /// Takes the cell's output.
    pub(super) fn output(&mut self) -> CellResult {
        let [stdout, stderr] =
            std::mem::take(&mut self.instance.system().output).map(|capture| capture.text());
        CellResult {
            stdout,
            stderr,
            ..CellResult::default()
        }
    }

    /// False when the runtime has no room for what the guest has grown by.
    pub(super) fn pay(&mut self) -> bool {
        let bytes = INSTANCE_BYTES + self.instance.system().footprint();
        self.charge.set(bytes)
    }
}

/// One stretch of running on a thread, host work on the guest's behalf included.
pub(super) struct Turn {
    began: Instant,
    cpu_before: Duration,
}

impl Turn {
    pub(super) fn begin() -> Self {
        Self {
            began: Instant::now(),
            cpu_before: thread_cpu(),
        }
    }

    /// A guest that keeps asking questions never meets a tick, so its turn is also timed here.
    pub(super) fn is_over(&self) -> bool {
        self.began.elapsed() > TICK
    }

    pub(super) fn cpu(&self) -> Duration {
        thread_cpu().saturating_sub(self.cpu_before)
    }
}

fn thread_cpu() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime)
        .try_into()
        .unwrap_or_default()
}
