//! A guest that runs in processes of its own.

use std::{
    io,
    time::{Duration, Instant},
};

use futures::future::BoxFuture;
use sha2::{Digest, Sha256};
use tokio::io::{Interest, unix::AsyncFd};
use toolcell_checkpoint::{CellStart, Entry, Reading};
use toolcell_jail::{Ending, Resource, Streams, Tree};

use super::{
    channel::{Channel, Heard},
    files::Files,
    inputs::Inputs,
    output::Pipe,
};
use crate::{
    Error, Limit,
    engine::{Capture, CellLimits, Event, Instance, Message, Meter, Parts, Scratch, Stop},
};

/// The pages that a session's two processes copy from the fork server, and the kernel's for them.
const COPIED_BYTES: usize = 6 << 20;
const METERING_PERIOD: Duration = Duration::from_millis(20);
/// A guest also waits while a busy host gets round to it.
const WAITING_SLACK: Duration = Duration::from_secs(1);

/// Makes the guest raise `DeadlockError`. `_toolcell/native/main.py` has the same number.
const DEADLOCK_SIGNAL: i32 = 63;
/// Cleaning up after one endless wait may meet another.
const MOST_DEADLOCKS: u32 = 8;
/// A guest also seems to stand still while a request or an answer is on its way.
const SHORTEST_DEADLOCK: Duration = Duration::from_millis(100);

pub(super) struct Jailed {
    /// `None` only while it is dropped.
    ends: Option<Ends>,
    files: Files,
    inputs: Inputs,
    output: [Capture; 2],
    cell: CellState,
    longest_wait: Duration,
    /// As last metered, and the part of that which was used between cells.
    cpu: Duration,
    cpu_between_cells: Duration,
}

struct Ends {
    tree: AsyncFd<Tree>,
    channel: Channel,
    pipes: [Pipe; 2],
}

#[derive(Default)]
struct CellState {
    /// The time in which no thread was computing, and the host was not the cause.
    waited: Duration,
    /// When the guest was last found running.
    last_look: Option<Instant>,
    /// Since when it has been at a standstill at every look, with no answer in between.
    still_since: Option<Instant>,
    deadlocks: u32,
}

impl Jailed {
    pub(super) fn new(
        tree: Tree,
        streams: Streams,
        files: Files,
        longest_wait: Duration,
    ) -> io::Result<Self> {
        let [stdout, stderr] = streams.output;
        // SAFETY: the tree keeps its descriptor open while it lives, and is never replaced.
        let tree = unsafe { AsyncFd::register_with_interest(tree, Interest::READABLE) }?;
        Ok(Self {
            ends: Some(Ends {
                tree,
                channel: Channel::new(streams.channel)?,
                pipes: [Pipe::new(stdout)?, Pipe::new(stderr)?],
            }),
            files,
            inputs: Inputs::default(),
            output: Default::default(),
            cell: CellState::default(),
            longest_wait: longest_wait + WAITING_SLACK,
            cpu: Duration::ZERO,
            cpu_between_cells: Duration::ZERO,
        })
    }

    fn ends(&mut self) -> &mut Ends {
        self.ends.as_mut().expect("it is taken only in `drop`")
    }

    fn tree(&mut self) -> &mut Tree {
        self.ends().tree.get_mut()
    }

    /// False if there may be more to read at once.
    fn drain_output(&mut self) -> bool {
        let pipes = self.ends.iter_mut().flat_map(|ends| &mut ends.pipes);
        let drained = pipes.zip(&mut self.output).map(|(pipe, it)| pipe.drain(it));
        drained.filter(|is_drained| !is_drained).count() == 0
    }

    fn stop_for(&mut self, ending: Ending) -> Stop {
        match ending {
            Ending::Exited(code) => Stop::Exit(code),
            Ending::Crashed => Stop::Crash,
            Ending::Exceeded(Resource::Cpu) => Stop::Limit(Limit::Cpu),
            Ending::Exceeded(Resource::Memory) => Stop::Limit(Limit::Memory),
            Ending::Exceeded(Resource::Processes) => Stop::Limit(Limit::Processes),
            Ending::Exceeded(Resource::Disk) => {
                // The next instance tries again, and reports a failure.
                let _ = self.files.folder.shrink(self.files.quota);
                Stop::Limit(Limit::Scratch)
            }
        }
    }

    /// The guest has nothing to say. Cuts short a wait that is too long, or endless.
    fn check_waiting(&mut self, last_look: Option<Instant>) -> Event {
        let now = *self.cell.last_look.insert(Instant::now());
        let still_since = self.cell.still_since.take().unwrap_or(now);
        if !self.tree().usage().is_working {
            self.cell.waited += now - last_look.unwrap_or(now);
            if self.tree().is_at_a_standstill() {
                if now - still_since < SHORTEST_DEADLOCK {
                    self.cell.still_since = Some(still_since);
                } else {
                    self.cell.deadlocks += 1;
                    self.tree().signal(DEADLOCK_SIGNAL);
                }
            }
        }
        if self.cell.waited > self.longest_wait {
            Event::Stopped(Stop::Limit(Limit::Sleep))
        } else if self.cell.deadlocks > MOST_DEADLOCKS {
            Event::Stopped(Stop::Limit(Limit::Deadlock))
        } else {
            Event::Running
        }
    }
}

impl Instance for Jailed {
    fn start_cell(&mut self, start: &CellStart, limits: &CellLimits, cell: Parts) {
        self.output = [(); 2].map(|()| Capture::new(limits.output_bytes));
        self.cell = CellState::default();
        let cpu = self.tree().renew_cpu();
        self.cpu_between_cells += cpu - std::mem::replace(&mut self.cpu, cpu);
        self.ends().channel.longest_request = limits.request_bytes;
        self.inputs.start_cell(start, cell);
    }

    fn advance(&mut self) -> Event {
        if let Some(parts) = self.inputs.take_answer() {
            self.answer(parts);
        }
        let last_look = self.cell.last_look.take();
        let heard = self.ends().channel.listen();
        let is_drained = self.drain_output();
        let is_idle = match heard {
            // A cell must not succeed for having ended between two samples.
            Heard::Message(Message::Request(request))
                if request.starts_with(b"done\n") && !self.tree().is_within_limits() =>
            {
                false
            }
            Heard::Message(Message::Request(request)) if self.inputs.adopt_report(&request) => {
                self.answer(Vec::new());
                false
            }
            Heard::Message(message) => return Event::Message(with_sleep_parsed(message)),
            Heard::Part => false,
            Heard::Nothing => is_drained,
        };
        match self.tree().ending() {
            Some(ending) => Event::Stopped(self.stop_for(ending)),
            None if is_idle => self.check_waiting(last_look),
            None => Event::Preempted,
        }
    }

    fn ready(&mut self) -> BoxFuture<'_, ()> {
        let Ends {
            tree,
            channel,
            pipes,
        } = self.ends();
        Box::pin(async move {
            tokio::select! {
                () = channel.ready() => {}
                () = pipes[0].ready() => {}
                () = pipes[1].ready() => {}
                Ok(mut ended) = tree.readable() => ended.clear_ready(),
                () = tokio::time::sleep(METERING_PERIOD) => {}
            }
        })
    }

    fn meter(&mut self) -> Meter {
        let usage = self.tree().usage();
        self.cpu = usage.cpu;
        let output: usize = self.output.iter().map(Capture::footprint).sum();
        Meter {
            cpu: usage.cpu - self.cpu_between_cells,
            memory_bytes: COPIED_BYTES + usage.memory_bytes as usize + output,
        }
    }

    fn is_alive(&mut self) -> bool {
        !self.files.folder.is_inherited() && self.tree().is_alive()
    }

    /// With no ending yet, its processes are being ended for a limit.
    fn has_overrun(&mut self) -> bool {
        !self.files.folder.is_inherited()
            && matches!(self.tree().ending(), None | Some(Ending::Exceeded(_)))
    }

    fn answer(&mut self, parts: Parts) {
        self.cell.still_since = None;
        self.ends().channel.answer(parts);
    }

    fn lag(&self) -> u64 {
        self.inputs.clock.lag()
    }

    fn wake(&mut self, microseconds: u64, replies: Parts) {
        self.inputs.wake(microseconds, replies);
    }

    fn instant_of(&self, monotonic: u64) -> Instant {
        self.inputs.clock.instant_of(monotonic)
    }

    fn take_entries(&mut self) -> Vec<Entry> {
        self.inputs.clock.take_readings().collect()
    }

    fn expect_readings(&mut self, readings: Vec<Reading>) {
        self.inputs.clock.expect_readings(readings);
    }

    fn end_replay(&mut self) -> Result<(), Error> {
        self.inputs.clock.end_replay();
        Ok(())
    }

    fn digest(&mut self) -> Option<u32> {
        let variables = self.inputs.variables?.to_le_bytes();
        let hash = Sha256::new_with_prefix(variables).chain_update(self.output()[0].text());
        Some(u32::from_le_bytes(*hash.finalize().first_chunk()?))
    }

    /// The kernel refuses these without telling the host, so the guest is believed.
    fn refused(&self, limit: Limit) -> bool {
        matches!(limit, Limit::Memory | Limit::Scratch)
    }

    fn output(&mut self) -> &mut [Capture; 2] {
        self.drain_output();
        &mut self.output
    }

    fn files(&mut self) -> &mut dyn Scratch {
        &mut self.files
    }
}

/// `time.sleep` is a request here, and a system call on wasm.
fn with_sleep_parsed(message: Message) -> Message {
    let Message::Request(request) = &message else {
        return message;
    };
    let seconds = request.strip_prefix(b"sleep\n").map(str::from_utf8);
    match seconds.and_then(|text| text.ok()?.parse::<f64>().ok()) {
        Some(seconds) => Message::Sleep {
            until: (seconds * 1e9) as u64,
        },
        None => message,
    }
}

impl Drop for Jailed {
    fn drop(&mut self) {
        // A fork shares its parent's epoll, and dropping these would take them out of it.
        if self.files.folder.is_inherited() {
            std::mem::forget(self.ends.take());
        }
    }
}
