//! What format 2 adds to a journal.
//!
//! Programs may match on every variant of [`Entry`], so it can gain none. An extension is instead an
//! [`Entry::File`] with an empty path, which no file has.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{CellStart, Entry, Piece};

/// Postcard stores these by position, as it does entries.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Extension<'a> {
    /// The first entry of every journal of the native engine.
    Native(History),
    /// The cell read this top-level package of the wasm engine's `packages`.
    Import(&'a str),
    /// What is at this path from here on. A file keeps the blocks that are within its size.
    Item(&'a [u8], Item),
    /// Which block of the last `Item`. The block's bytes follow the extension's own.
    Block(usize),
    /// Nothing is at this path from here on.
    Removed(&'a [u8]),
    /// Of what the cell printed and of its plain variables, to tell whether a replay went alike.
    Digest(u32),
    /// As `Item`, for a file whose bytes are in blobs. It has pieces in the place of blocks.
    Stored(&'a [u8], Item),
    /// Which piece of the last `Stored`, and where it is.
    Piece(usize, Piece),
}

/// How a native journal stands to the cells before its first.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum History {
    /// There were none, or a result has said that their variables are gone.
    Whole,
    /// Their variables are gone, and the first cell says so.
    Afresh,
    /// They are missing, but the interpreter had their variables. So no cell can be replayed.
    FilesOnly,
}

/// Anything that has a name in a session's folders.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Item {
    /// A regular file.
    File {
        /// In bytes.
        size: u64,
        /// Its permission bits.
        mode: u32,
        /// Since the Unix epoch.
        modified: Duration,
    },
    /// A folder.
    Folder,
    /// A symbolic link, with its target.
    Link(Vec<u8>),
    /// A pipe or a socket, which only a replay can make again.
    Special,
}

impl Extension<'_> {
    /// As it is stored.
    pub fn entry(&self) -> Entry {
        stored(self.encode(&[]))
    }

    pub(crate) fn encode(&self, rest: &[u8]) -> Arc<[u8]> {
        let head = postcard::to_stdvec(self).expect("the journal's types always serialise");
        [&head, rest].concat().into()
    }
}

pub(crate) fn stored(contents: Arc<[u8]>) -> Entry {
    let path = String::new();
    Entry::File { path, contents }
}

impl Entry {
    #[doc(hidden)]
    pub fn extension(&self) -> Option<Extension<'_>> {
        match self {
            Self::File { path, contents } if path.is_empty() => postcard::from_bytes(contents).ok(),
            _ => None,
        }
    }
}

impl CellStart {
    /// The `globals` of a cell whose code is for bash.
    #[doc(hidden)]
    pub const COMMAND: &str = "!";

    #[doc(hidden)]
    pub fn is_command(&self) -> bool {
        self.globals == Self::COMMAND
    }
}

/// `None` unless the native engine wrote these entries.
pub fn history(entries: &[Entry]) -> Option<History> {
    match entries.first()?.extension()? {
        Extension::Native(history) => Some(history),
        _ => None,
    }
}

/// The packages that these entries imported.
pub fn imports(entries: &[Entry]) -> impl Iterator<Item = &str> {
    entries.iter().filter_map(|entry| match entry.extension()? {
        Extension::Import(name) => Some(name),
        _ => None,
    })
}
