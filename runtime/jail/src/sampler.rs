//! Measures a session's processes and files against its limits.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    Folder, Limits, Resource,
    procfs::{Process, cpu_of},
};

/// Between `vfork` and `exec` a child shows all of its parent's memory as its own. It is left out
/// while it is this young and has computed this little.
const NEWBORN_AGE: Duration = Duration::from_millis(250);
const NEWBORN_CPU: Duration = Duration::from_millis(5);

/// Counting many files is slow, so it waits this many times as long as it last took.
const REST_PER_COUNT: u32 = 5;
/// How long no process must have run before a wait is taken to be endless.
const SHORTEST_STANDSTILL: Duration = Duration::from_millis(50);

/// What a session used when it was last sampled.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// Of all its processes, since it started.
    pub cpu: Duration,
    /// Beyond what it shares with the fork server.
    pub memory_bytes: u64,
    /// Whether any thread was computing or waiting for the disk.
    pub is_working: bool,
}

pub(crate) struct Sampler {
    pub usage: Usage,
    folder: Arc<Folder>,
    supervisor: u32,
    limits: Limits,
    /// The fork server's memory, which the worker starts with.
    inherited_bytes: u64,
    /// The supervisor, then the others, parents before their children.
    processes: Vec<Process>,
    first_seen: HashMap<u32, Instant>,
    /// The sum of what each process was seen to use. The kernel forgets the time of a child that
    /// nobody waits for.
    seen_cpu: Duration,
    cpu_at_renewal: Duration,
    last_change: Instant,
    next_count: Instant,
    /// Whether the last sample left out a newborn process or the files.
    is_incomplete: bool,
}

impl Sampler {
    pub(crate) fn new(
        supervisor: u32,
        folder: Arc<Folder>,
        limits: Limits,
        inherited_bytes: u64,
    ) -> Self {
        Self {
            usage: Usage::default(),
            folder,
            supervisor,
            limits,
            inherited_bytes,
            processes: Vec::new(),
            first_seen: HashMap::new(),
            seen_cpu: Duration::ZERO,
            cpu_at_renewal: Duration::ZERO,
            last_change: Instant::now(),
            next_count: Instant::now(),
            is_incomplete: true,
        }
    }

    pub(crate) fn renew_cpu(&mut self) {
        self.cpu_at_renewal = self.usage.cpu;
    }

    /// Nothing can have changed unless a known process has run, and that is cheap to ask.
    pub(crate) fn is_outdated(&self) -> bool {
        self.is_incomplete || self.usage.is_working || self.has_run()
    }

    fn has_run(&self) -> bool {
        let mut processes = self.processes.iter();
        processes.any(|process| cpu_of(process.pid) != Some(process.own_cpu))
    }

    /// Fails with the first limit that is exceeded. `thoroughly` counts the files whatever it costs.
    pub(crate) fn sample(&mut self, thoroughly: bool) -> Result<(), Resource> {
        let now = Instant::now();
        let before = std::mem::take(&mut self.processes);
        let first_seen = std::mem::take(&mut self.first_seen);
        (self.last_change, self.is_incomplete) = (now, false);
        self.find_processes(|pid| first_seen.get(&pid).copied().unwrap_or(now))?;
        self.usage.is_working = self.processes.iter().any(|it| it.is_working);

        self.measure_cpu(&before);
        if self.usage.cpu.saturating_sub(self.cpu_at_renewal) > self.limits.cpu {
            return Err(Resource::Cpu);
        }
        self.measure_memory(now);
        if self.usage.memory_bytes > self.limits.memory_bytes {
            return Err(Resource::Memory);
        }
        if !thoroughly && now < self.next_count {
            self.is_incomplete = true;
            return Ok(());
        }
        self.count_files()
    }

    fn find_processes(&mut self, first_seen: impl Fn(u32) -> Instant) -> Result<(), Resource> {
        let mut left = vec![self.supervisor];
        let mut count = 0;
        while let Some(pid) = left.pop() {
            // A child shows twice if its parent ends meanwhile.
            if self.first_seen.insert(pid, first_seen(pid)).is_some() {
                continue;
            }
            let Some(process) = Process::read(pid) else {
                continue;
            };
            count += process.threads.len();
            left.extend(&process.children);
            self.processes.push(process);
            // The supervisor is not the script's.
            if (count + left.len()) as u64 > self.limits.processes + 1 {
                return Err(Resource::Processes);
            }
        }
        Ok(())
    }

    /// Both sums can only fall short of the truth, so the larger is the better.
    fn measure_cpu(&mut self, before: &[Process]) {
        let before: HashMap<_, _> = before.iter().map(|it| (it.pid, it.own_cpu)).collect();
        let mut recorded = Duration::ZERO;
        for process in &self.processes {
            recorded += process.own_cpu + process.children_cpu;
            let earlier = before.get(&process.pid).copied().unwrap_or_default();
            self.seen_cpu += process.own_cpu.saturating_sub(earlier);
        }
        self.usage.cpu = self.usage.cpu.max(recorded).max(self.seen_cpu);
    }

    fn measure_memory(&mut self, now: Instant) {
        let is_newborn = |process: &&Process| {
            !process.has_executed
                && process.own_cpu < NEWBORN_CPU
                && now - self.first_seen[&process.pid] < NEWBORN_AGE
        };
        let (newborn, counted): (Vec<_>, Vec<_>) = self.jailed().iter().partition(is_newborn);
        let used: u64 = counted.iter().map(|it| it.used_bytes()).sum();
        let mut bytes = used.saturating_sub(self.inherited_bytes);
        // Forks share most of their pages, and the sum above counts those once for each.
        if bytes > self.limits.memory_bytes && counted.len() > 1 {
            let share = |it: &&Process| it.proportional_bytes().unwrap_or_else(|| it.used_bytes());
            bytes = bytes.min(counted.iter().map(share).sum());
        }
        self.is_incomplete |= !newborn.is_empty();
        self.usage.memory_bytes = bytes;
    }

    fn count_files(&mut self) -> Result<(), Resource> {
        let began = Instant::now();
        let deleted = self.jailed().iter().flat_map(Process::deleted_files);
        let hidden: u64 = deleted.collect::<HashMap<_, _>>().values().sum();
        let room = self.limits.disk_bytes.checked_sub(hidden);
        let fits = room.is_some_and(|room| self.folder.fits(room));
        self.next_count = Instant::now() + began.elapsed() * REST_PER_COUNT;
        if fits { Ok(()) } else { Err(Resource::Disk) }
    }

    fn jailed(&self) -> &[Process] {
        self.processes.get(1..).unwrap_or_default()
    }

    /// Whether every thread waits for another, or for the host.
    pub(crate) fn is_at_a_standstill(&self) -> bool {
        self.last_change.elapsed() > SHORTEST_STANDSTILL
            && !self.jailed().is_empty()
            && self.processes.iter().all(Process::waits_without_end)
            && !self.has_run()
    }
}
