//! What the rest of the crate needs of whatever runs Python.
//!
//! A runtime has one [`Engine`], a session one [`Workspace`], and a workspace at most one
//! [`Instance`] at a time. Nothing outside this module knows how an instance is isolated.

#[allow(dead_code, reason = "a build may lack either engine")]
mod clock;
#[cfg_attr(
    not(all(
        feature = "native",
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64")
    )),
    path = "native/unavailable.rs"
)]
pub(crate) mod native;
mod output;
#[cfg(feature = "wasm")]
pub(crate) mod wasm;

use std::{
    io::Read,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::BoxFuture;
use toolcell_checkpoint::{BlobStore, CellStart, Entry, Reading, Snapshot};
use toolcell_stubs::Platform;

pub(crate) use output::{Capture, Streamed};

use crate::{Error, Limit, Limits};

/// The longest that a guest holds one of the host's threads at a time.
pub(crate) const SLICE: Duration = Duration::from_millis(2);

pub(crate) trait Engine: Send + Sync {
    /// Identifies the interpreter in checkpoints.
    fn image_hash(&self) -> [u8; 32];

    /// What the prompt says of it.
    fn platform(&self) -> Platform {
        Platform::default()
    }

    /// Whether it has a package that a checkpoint names.
    fn has_package(&self, _name: &str) -> bool {
        false
    }

    /// If not, a replay that diverges is no error: the session loses its variables and says so.
    fn replays_exactly(&self) -> bool;

    /// Must cost nothing until it is used.
    fn workspace(&self) -> Box<dyn Workspace>;

    /// What the model is told when a limit ends its script.
    fn advice(&self, limit: Limit, limits: &Limits) -> String {
        limit.advice(limits)
    }

    fn jail(&self) -> Option<&JailInfo> {
        None
    }
}

/// The Python and the layers of a native engine. Its seccomp filter is always in force.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct JailInfo {
    /// The interpreter itself, not a wrapper that starts it.
    pub python: PathBuf,
    /// Major, minor and micro.
    pub version: [u8; 3],
    /// Whether sessions have namespaces, and so `/scratch` and a `/tmp` of their own, or why not.
    pub namespaces: Result<(), String>,
    /// The version of Landlock's rules that is in force, or why none is.
    pub landlock: Result<u8, String>,
    /// The kernel does not limit the number of root's processes.
    pub is_root: bool,
}

/// What an engine keeps for one session, from one instance to the next.
pub(crate) trait Workspace: Send {
    /// The future is dropped if the session is cancelled meanwhile.
    fn instantiate<'a>(
        &'a mut self,
        limits: &'a Limits,
    ) -> BoxFuture<'a, Result<Box<dyn Instance>, Error>>;

    /// The working folder, if it outlives instances. Otherwise a replay rebuilds it.
    fn files(&mut self) -> Option<&mut dyn Scratch>;

    /// Where the host has the session's `/skills` and `/uploads`.
    fn read_only_folders(&mut self) -> Result<[PathBuf; 2], Error> {
        Err(Error::Engine("this needs the native engine".into()))
    }

    /// The session's folders, if the journal must hold a copy of them.
    fn disk(&mut self) -> Option<&mut dyn Disk> {
        None
    }
}

/// All of a session's folders at once. Reading and writing block, so they are for workers.
pub(crate) trait Disk: Send {
    /// False until they are first used in this process.
    fn exists(&self) -> bool;

    /// Where the bytes of their files go, if not all into snapshots.
    fn blob_store(&mut self) -> &mut Option<Arc<dyn BlobStore>>;

    /// `None` if they hold more than `most` bytes. Beside a store, the snapshot takes up to `room` new ones.
    fn read(&mut self, earlier: &Snapshot, most: u64, room: u64)
    -> Result<Option<Snapshot>, Error>;

    fn write(&mut self, snapshot: &Snapshot) -> Result<(), Error>;
}

/// A running interpreter. Dropping it stops it, and must not hold up the thread for long.
///
/// Each one first replays the journal, which may be empty, and then gets [`Instance::end_replay`].
pub(crate) trait Instance: Send {
    /// Resets the output and the refusals, and gives the guest its next cell.
    fn start_cell(&mut self, start: &CellStart, limits: &CellLimits, cell: Parts);

    /// Runs the guest, or looks at what it has done. Returns within about a [`SLICE`].
    fn advance(&mut self) -> Event;

    /// After [`Event::Running`]: resolves when there is a new event, or it is time to meter again.
    fn ready(&mut self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }

    /// Called at the end of each slice, on the thread that ran it.
    fn meter(&mut self) -> Meter;

    /// False if the guest has died between cells.
    fn is_alive(&mut self) -> bool {
        true
    }

    /// Once it has died between cells: whether what it left running passed a limit.
    fn has_overrun(&mut self) -> bool {
        false
    }

    /// Answers the guest's last request.
    fn answer(&mut self, parts: Parts);

    /// How many microseconds the guest's clock is behind the real one.
    fn lag(&self) -> u64;

    /// Ends a wait or a sleep, with the guest's clock moved on by `microseconds`.
    fn wake(&mut self, microseconds: u64, replies: Parts);

    /// When the guest's monotonic clock will be past this many nanoseconds.
    fn instant_of(&self, monotonic: u64) -> Instant;

    /// The readings of the clock, and the imports, that the journal does not have yet.
    fn take_entries(&mut self) -> Vec<Entry> {
        Vec::new()
    }

    /// During a replay: the readings up to the next wake.
    fn expect_readings(&mut self, _readings: Vec<Reading>) {}

    fn end_replay(&mut self) -> Result<(), Error>;

    /// Where replays are not exact: a hash of what the cell that has just ended printed and left.
    fn digest(&mut self) -> Option<u32> {
        None
    }

    /// Whether this limit, which the engine enforces, has refused the cell anything.
    fn refused(&self, limit: Limit) -> bool;

    /// stdout and stderr.
    fn output(&mut self) -> &mut [Capture; 2];

    fn files(&mut self) -> &mut dyn Scratch;
}

/// A working folder as the host sees it. Paths are relative to it or start with `/files/`, and may
/// be hostile.
pub(crate) trait Scratch {
    /// Writes a whole file and the folders above it, or changes nothing.
    fn put(&mut self, path: &str, contents: &[u8]) -> Result<(), Error>;

    fn get(&mut self, path: &str) -> Result<Vec<u8>, Error>;

    fn list(&mut self) -> Result<Vec<FileInfo>, Error>;

    /// The first `most` files at the top of `/files/output`, by name.
    fn take_outputs(&mut self, _most: usize) -> Result<Vec<OutputFile>, Error> {
        Ok(Vec::new())
    }
}

/// A file that a cell left in `$OUTPUT_DIR`.
#[non_exhaustive]
pub struct OutputFile {
    /// One name, of the script's choosing.
    pub name: String,
    /// Reading may block.
    pub contents: Box<dyn Read + Send + Sync>,
}

/// A scratch file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileInfo {
    /// Relative to the script's working folder, with `/` between names and never a `..`.
    pub path: String,
    /// In bytes.
    pub size: u64,
}

/// What the guest is sent. It reads the parts one by one.
pub(crate) type Parts = Vec<Arc<[u8]>>;

/// The limits that the engine enforces on one cell.
pub(crate) struct CellLimits {
    pub memory_bytes: u64,
    pub scratch_bytes: u64,
    /// For each stream.
    pub output_bytes: usize,
    /// A longer request becomes [`Message::Oversized`].
    pub request_bytes: usize,
}

pub(crate) enum Event {
    /// The guest has used up its slice, and goes on at the next `advance`.
    Preempted,
    /// The guest computes elsewhere than on this thread.
    #[allow(dead_code, reason = "a build may lack the native engine")]
    Running,
    /// The guest waits for `answer` or `wake`.
    Message(Message),
    /// The guest can never run again.
    Stopped(Stop),
}

pub(crate) enum Message {
    Request(Vec<u8>),
    /// A request of this many bytes, which was not copied out of the guest.
    Oversized(usize),
    /// Until the monotonic clock reads this.
    Sleep {
        until: u64,
    },
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{self:?}")]
pub(crate) enum Stop {
    Exit(i32),
    Limit(Limit),
    Crash,
}

pub(crate) struct Meter {
    /// All the processor time that the instance has used elsewhere than on the host's threads.
    pub cpu: Duration,
    /// What counts against `runtime_memory_mib`.
    pub memory_bytes: usize,
}
