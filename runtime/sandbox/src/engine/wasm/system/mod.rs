//! The operating system that a guest sees. It touches nothing of the host's, and is a pure function
//! of what the journal feeds it.

mod channel;
mod descriptors;
mod errno;
mod packages;
mod tree;

use std::{collections::BTreeSet, sync::Arc, time::Instant};

use rand_chacha::{
    ChaCha12Rng,
    rand_core::{Rng, SeedableRng},
};
use sha2::{Digest, Sha256};
use toolcell_checkpoint::{Entry, Extension};

pub(crate) use channel::{CHANNEL, Channel};
pub(crate) use descriptors::{CURRENT_FOLDER, Files, OpenOptions, Whence};
pub(crate) use errno::Errno;
pub(crate) use packages::Packages;
use tree::Tree;
pub(crate) use tree::{Kind, Status};

use crate::engine::{Capture, clock::Clock};

pub(crate) struct System {
    pub clock: Clock,
    pub files: Files,
    pub channel: Channel,
    pub memory: MemoryAccount,
    /// stdout and stderr.
    pub output: [Capture; 2],
    /// Of a variable in the first system call, and so near the top of the stack.
    pub stack_address: usize,
    /// When the guest must next give up its thread. It cannot tell that it did.
    pub slice_ends: Instant,
    /// What `json_calls` has for the guest, and how much it has written of the next answer.
    pub json_answer: Vec<u8>,
    pub json_draft_bytes: usize,
    /// Of packages, for the journal.
    pub new_imports: Vec<Entry>,
    imported: BTreeSet<String>,
    packages: Option<Arc<Packages>>,
    random: ChaCha12Rng,
}

impl System {
    pub(crate) fn new(scratch_bytes: u64, packages: Option<Arc<Packages>>) -> Self {
        let mut files = Files::new(scratch_bytes);
        if let Some(packages) = &packages {
            files.tree.mount(packages.tree.clone());
        }
        Self {
            clock: Clock::default(),
            files,
            channel: Channel::default(),
            memory: MemoryAccount::default(),
            output: Default::default(),
            stack_address: 0,
            slice_ends: Instant::now(),
            json_answer: Vec::new(),
            json_draft_bytes: 0,
            new_imports: Vec::new(),
            imported: BTreeSet::new(),
            packages,
            random: ChaCha12Rng::from_seed([0; 32]),
        }
    }

    pub(crate) fn seed(&mut self, seed: &[u8]) {
        self.random = ChaCha12Rng::from_seed(Sha256::digest(seed).into());
    }

    pub(crate) fn fill_random(&mut self, buffer: &mut [u8]) {
        self.random.fill_bytes(buffer);
    }

    /// A checkpoint names each package that a script has opened a file of.
    pub(crate) fn note_import(&mut self, path: &str) {
        if let Some(name) = self.packages.as_ref().and_then(|it| it.owner(path))
            && self.imported.insert(name.to_owned())
        {
            self.new_imports.push(Extension::Import(name).entry());
        }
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

    /// All of it, or nothing if it does not fit.
    pub(crate) fn take_json_answer(&mut self, buffer: &mut [u8]) -> usize {
        let answer = std::mem::take(&mut self.json_answer);
        let room = buffer.get_mut(..answer.len());
        room.map_or(0, |room| {
            room.copy_from_slice(&answer);
            answer.len()
        })
    }

    /// The guest's memory beyond the image, its files, and what the host holds for it.
    pub(crate) fn footprint(&self) -> usize {
        let json = self.json_answer.len() + self.json_draft_bytes;
        self.memory.grown + self.files.tree.footprint() + json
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
