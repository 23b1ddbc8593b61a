//! What the processes of one session may use together.

use std::time::Duration;

use crate::step::{Step, call};

const OPEN_FILES: u64 = 1024;
/// Address space that a thread reserves and mostly leaves unused.
const THREAD_STACK_BYTES: u64 = 8 << 20;

/// The limits of a process tree.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// CPU time since [`Tree::renew_cpu`](crate::Tree::renew_cpu).
    pub cpu: Duration,
    /// Memory beyond what is shared with the fork server.
    pub memory_bytes: u64,
    /// The sizes of the session's files.
    pub disk_bytes: u64,
    /// Processes and threads.
    pub processes: u64,
}

/// One of the [`Limits`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Resource {
    Cpu,
    Memory,
    Disk,
    Processes,
}

impl Limits {
    /// The kernel's limits bind single processes, so they only bound what happens between samples.
    pub(crate) fn steps(&self, inherited_bytes: u64, has_namespaces: bool) -> Vec<Step> {
        let reserved = inherited_bytes + self.processes * THREAD_STACK_BYTES;
        let mut limits = vec![
            (libc::RLIMIT_CORE, 0),
            (libc::RLIMIT_NOFILE, OPEN_FILES),
            (libc::RLIMIT_FSIZE, self.disk_bytes),
            (libc::RLIMIT_DATA, self.memory_bytes + reserved),
            (libc::RLIMIT_RTPRIO, 0),
            (libc::RLIMIT_NICE, 0),
        ];
        // Without a user namespace this would count all of the user's processes.
        if has_namespaces {
            limits.push((libc::RLIMIT_NPROC, 2 * self.processes + 1));
        }
        // Setting one fails only if the host's own limit is lower.
        let steps = limits.into_iter().map(|(resource, most)| {
            let both = [most.to_ne_bytes(); 2].concat();
            call!("set a limit", SYS_prlimit64, 0, resource, both, 0).optional()
        });
        steps.collect()
    }
}
