//! What the kernel says of a process. Any process may end while it is read.

use std::{
    fs::{self, File},
    io::Read,
    os::unix::fs::MetadataExt,
    time::Duration,
};

use crate::Error;

const FORKED_WITHOUT_EXEC: u64 = 0x40;

pub(crate) struct Process {
    pub pid: u32,
    pub threads: Vec<u32>,
    pub children: Vec<u32>,
    pub own_cpu: Duration,
    /// Of the children that it has waited for.
    pub children_cpu: Duration,
    /// Whether a thread is computing or waiting for the disk.
    pub is_working: bool,
    pub has_executed: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Memory {
    /// Without files that are mapped, and with all that it shares with its parent.
    pub used_bytes: u64,
    /// What counts against `RLIMIT_DATA`.
    pub reserved_bytes: u64,
}

impl Process {
    pub(crate) fn check_support() -> Result<(), Error> {
        let host = std::process::id();
        match read(host, host, "children") {
            Some(_) => Ok(()),
            None => Err(Error::Kernel(
                "the jail needs /proc/PID/task/TID/children to count a session's processes \
                 (CONFIG_PROC_CHILDREN)"
                    .into(),
            )),
        }
    }

    pub(crate) fn read(pid: u32) -> Option<Self> {
        let names = fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
        let threads = names.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let mut process = Self {
            pid,
            threads: threads.collect(),
            children: Vec::new(),
            own_cpu: cpu_of(pid)?,
            children_cpu: Duration::ZERO,
            is_working: false,
            has_executed: false,
        };
        for &thread in &process.threads {
            let Some(status) = read(pid, thread, "stat") else {
                continue;
            };
            // The name, which may hold anything, ends at the last bracket. See proc_pid_stat(5).
            let fields: Vec<&str> = status.rsplit(')').next()?.split_whitespace().collect();
            let number = |place: usize| fields.get(place - 3)?.parse::<u64>().ok();
            process.is_working |= matches!(fields.first(), Some(&("R" | "D")));
            if thread == pid {
                let ticks = (number(16)? + number(17)?) as f64;
                let per_second = rustix::param::clock_ticks_per_second() as f64;
                process.children_cpu = Duration::from_secs_f64(ticks / per_second);
                process.has_executed = number(9)? & FORKED_WITHOUT_EXEC == 0;
            }
            let children = read(pid, thread, "children").unwrap_or_default();
            let children = children.split_whitespace().flat_map(str::parse::<u32>);
            process.children.extend(children);
        }
        Some(process)
    }

    pub(crate) fn memory_of(pid: u32) -> Option<Memory> {
        memory(pid, pid)
    }

    /// The first thread may have ended while others go on, and then shows no memory.
    pub(crate) fn used_bytes(&self) -> u64 {
        let found = self.threads.iter().find_map(|it| memory(self.pid, *it));
        found.unwrap_or_default().used_bytes
    }

    /// As `used_bytes`, with each shared page divided among those who share it. Slow to find.
    pub(crate) fn proportional_bytes(&self) -> Option<u64> {
        self.threads.iter().find_map(|thread| {
            let text = read(self.pid, *thread, "smaps_rollup")?;
            let tables = size_in(&read(self.pid, *thread, "status")?, "VmPTE:")?;
            let rest = ["Pss_Shmem:", "SwapPss:"].map(|name| size_in(&text, name).unwrap_or(0));
            Some(size_in(&text, "Pss_Anon:")? + tables + rest.iter().sum::<u64>())
        })
    }

    /// The inode and size of each deleted file that it keeps open.
    pub(crate) fn deleted_files(&self) -> impl Iterator<Item = (u64, u64)> {
        self.descriptors()
            .filter_map(|entry| fs::metadata(entry.path()).ok())
            .filter(|file| file.is_file() && file.nlink() == 0)
            .map(|file| (file.ino(), file.len()))
    }

    fn descriptors(&self) -> impl Iterator<Item = fs::DirEntry> {
        let thread = self.threads.last().unwrap_or(&self.pid);
        let folder = format!("/proc/{}/task/{thread}/fd", self.pid);
        fs::read_dir(folder).into_iter().flatten().flatten()
    }

    /// Whether only another thread or process can wake any of its threads.
    pub(crate) fn waits_without_end(&self) -> bool {
        let status = read(self.pid, self.pid, "status").unwrap_or_default();
        if field(&status, "State:").is_some_and(|it| it == "Z") && self.threads.len() == 1 {
            return true;
        }
        let handled = field(&status, "SigCgt:").and_then(|it| u64::from_str_radix(it, 16).ok());
        let is_timer = |entry: fs::DirEntry| {
            fs::read_link(entry.path()).is_ok_and(|it| it.ends_with("anon_inode:[timerfd]"))
        };
        let is_untimed = |thread: &u32| {
            let call = read(self.pid, *thread, "syscall");
            call.is_some_and(|call| is_untimed_wait(&call) == Some(true))
        };
        handled.is_some_and(|signals| signals & (1 << (libc::SIGALRM - 1)) == 0)
            && self.threads.iter().all(is_untimed)
            && !self.descriptors().any(is_timer)
    }
}

/// `call` is a system call's number, then its arguments in hexadecimal.
fn is_untimed_wait(call: &str) -> Option<bool> {
    let words: Vec<&str> = call.split_whitespace().collect();
    let argument = |index: usize| u64::from_str_radix(words.get(index + 1)?.get(2..)?, 16).ok();
    let is_negative = |index| Some((argument(index)? as i32) < 0);
    Some(match words.first()?.parse().ok()? {
        libc::SYS_read | libc::SYS_recvfrom | libc::SYS_wait4 | libc::SYS_waitid => true,
        libc::SYS_futex => argument(3)? == 0,
        libc::SYS_ppoll => argument(2)? == 0,
        libc::SYS_pselect6 => argument(4)? == 0,
        libc::SYS_epoll_pwait => is_negative(3)?,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait => is_negative(3)?,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_poll => is_negative(2)?,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_select => argument(4)? == 0,
        #[cfg(target_arch = "x86_64")]
        libc::SYS_pause => true,
        _ => false,
    })
}

/// The CPU time of all its threads, for the price of one system call.
pub(crate) fn cpu_of(pid: u32) -> Option<Duration> {
    // The clock's number as `clock_getcpuclockid` makes it.
    let clock = (!(pid as i32) << 3) | 2;
    let mut time = libc::timespec::default();
    // SAFETY: the pointer is to a local variable of the type that the call fills.
    let failed = unsafe { libc::clock_gettime(clock, &mut time) } != 0;
    (!failed).then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

fn memory(pid: u32, thread: u32) -> Option<Memory> {
    let status = read(pid, thread, "status")?;
    let size = |name| size_in(&status, name).unwrap_or(0);
    let resident = size_in(&status, "VmRSS:")?.saturating_sub(size("RssFile:"));
    Some(Memory {
        used_bytes: resident + size("VmSwap:") + size("VmPTE:"),
        reserved_bytes: size("VmData:"),
    })
}

fn read(pid: u32, thread: u32, name: &str) -> Option<String> {
    let mut file = File::open(format!("/proc/{pid}/task/{thread}/{name}")).ok()?;
    let mut bytes = Vec::with_capacity(4096);
    file.read_to_end(&mut bytes).ok()?;
    // A process can give itself a name that is not UTF-8.
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let line = text.lines().find_map(|line| line.strip_prefix(name))?;
    line.split_whitespace().next()
}

fn size_in(text: &str, name: &str) -> Option<u64> {
    Some(field(text, name)?.parse::<u64>().ok()? << 10)
}
