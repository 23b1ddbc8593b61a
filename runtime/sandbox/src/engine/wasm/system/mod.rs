//! The operating system that a guest sees. It touches nothing of the host's, and is a pure function
//! of what the journal feeds it.

mod clock;
mod descriptors;
mod door;
mod tree;

use rand_chacha::{
    ChaCha12Rng,
    rand_core::{Rng, SeedableRng},
};
use sha2::{Digest, Sha256};

pub(crate) use clock::Clock;
pub(crate) use descriptors::{CURRENT_FOLDER, Files, OpenOptions, Whence};
pub(crate) use door::{DOOR, Door, Message};
pub(crate) use tree::{Kind, Status, Tree};

use crate::engine::Capture;

/// WASI's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Errno {
    #[error("bad descriptor")]
    BadDescriptor = 8,
    #[error("it already exists")]
    Exists = 20,
    #[error("bad address")]
    Fault = 21,
    #[error("the name is not UTF-8")]
    IllegalBytes = 25,
    #[error("the path must lead to a file inside the working folder")]
    Invalid = 28,
    #[error("it is a folder")]
    IsFolder = 31,
    #[error("too many open files")]
    TooManyOpen = 33,
    #[error("the name is too long")]
    NameTooLong = 37,
    #[error("there is no such file")]
    NotFound = 44,
    #[error("the scratch space is full (the policy's scratch_mib)")]
    NoSpace = 51,
    #[error("part of the path is not a folder")]
    NotFolder = 54,
    #[error("the folder is not empty")]
    NotEmpty = 55,
    #[error("not supported")]
    Unsupported = 58,
    #[error("not a terminal")]
    NotATerminal = 59,
    #[error("the buffer is too small")]
    Range = 68,
    #[error("not seekable")]
    NotSeekable = 70,
}

impl Errno {
    pub(crate) fn for_file(self, path: &str) -> crate::Error {
        crate::Error::File {
            path: path.to_owned(),
            reason: self.to_string(),
        }
    }
}

pub(crate) struct System {
    pub clock: Clock,
    pub files: Files,
    pub door: Door,
    pub memory: MemoryAccount,
    /// stdout and stderr.
    pub output: [Capture; 2],
    random: ChaCha12Rng,
}

impl System {
    pub(crate) fn new(scratch_bytes: u64) -> Self {
        Self {
            clock: Clock::default(),
            files: Files::new(scratch_bytes),
            door: Door::default(),
            memory: MemoryAccount::default(),
            output: Default::default(),
            random: ChaCha12Rng::from_seed([0; 32]),
        }
    }

    pub(crate) fn seed(&mut self, seed: &[u8]) {
        self.random = ChaCha12Rng::from_seed(Sha256::digest(seed).into());
    }

    pub(crate) fn fill_random(&mut self, buffer: &mut [u8]) {
        self.random.fill_bytes(buffer);
    }

    /// The files, ready for a change that is stamped with the present time.
    pub(crate) fn tree(&mut self) -> &mut Tree {
        self.files.tree.set_time(self.clock.latest());
        &mut self.files.tree
    }

    pub(crate) fn write(
        &mut self,
        descriptor: i32,
        offset: Option<u64>,
        bytes: &[u8],
    ) -> Result<(), Errno> {
        match descriptor {
            1 | 2 => self.output[descriptor as usize - 1].write(bytes),
            _ => {
                self.tree();
                self.files.write(descriptor, offset, bytes)?;
            }
        }
        Ok(())
    }

    /// The host memory that the guest has caused to be allocated.
    pub(crate) fn footprint(&self) -> usize {
        self.memory.grown
            + self.files.tree.footprint()
            + self.output.iter().map(Capture::footprint).sum::<usize>()
    }
}

#[derive(Default)]
pub(crate) struct MemoryAccount {
    pub limit: usize,
    /// Bytes beyond the image.
    pub grown: usize,
    /// Whether the limit has refused anything in this cell.
    pub refused: bool,
}

impl MemoryAccount {
    pub(crate) fn request(&mut self, current: usize, desired: usize) -> bool {
        // The first request is for the image itself.
        if current > 0 {
            if desired > self.limit {
                self.refused = true;
                return false;
            }
            self.grown += desired - current;
        }
        true
    }
}
