//! Times one stretch of running on a thread, host work on the guest's behalf included.
//!
//! Reading the thread's processor time is a system call, and two would be a twentieth of a tool
//! call. So a short slice is charged its real time, and a reading is reused while it is recent.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use rustix::time::{ClockId, clock_gettime};

use crate::engine::SLICE;

const SHORT: Duration = Duration::from_micros(100);
/// The most that a slice is charged too much, if its thread is descheduled meanwhile.
const RECENT: Duration = Duration::from_micros(500);

thread_local! {
    static LAST_READING: Cell<Option<(Instant, Duration)>> = const { Cell::new(None) };
}

pub(super) struct Slice {
    began: Instant,
    /// The thread's processor time then, or a little earlier.
    cpu_before: Duration,
}

impl Slice {
    pub(super) fn begin() -> Self {
        let began = Instant::now();
        let recent = LAST_READING.get().filter(|(at, _)| began - *at < RECENT);
        let cpu_before = recent.map_or_else(|| thread_cpu(began), |(_, cpu)| cpu);
        Self { began, cpu_before }
    }

    /// The engine does not see the host's own work, so the slice is also timed here.
    pub(super) fn is_over(&self) -> bool {
        self.began.elapsed() > SLICE
    }

    /// Never less than it used.
    pub(super) fn cpu(&self) -> Duration {
        let now = Instant::now();
        match now - self.began {
            real if real < SHORT => real,
            real => real.min(thread_cpu(now).saturating_sub(self.cpu_before)),
        }
    }
}

fn thread_cpu(now: Instant) -> Duration {
    let cpu = clock_gettime(ClockId::ThreadCPUTime);
    let cpu = cpu.try_into().unwrap_or_default();
    LAST_READING.set(Some((now, cpu)));
    cpu
}
