//! The format in which toolcell stores a session's journal. docs/checkpoints.md describes it.
//!
//! This crate is a part of `toolcell`, and only what that re-exports is a stable API.

mod blobs;
mod entry;
mod extension;
mod frame;
mod inspect;
mod packer;
mod read;
mod snapshot;
#[cfg(test)]
mod tests;

pub use entry::{CellStart, Entry, KilledCell, Ledger, Reading, ReplyKind};
pub use frame::{CheckpointError, frame, write, write_increment};
pub use inspect::{CheckpointInfo, SavedCell, hex, inspect};
pub use read::{Saved, read, read_within};

#[doc(hidden)]
pub use {
    blobs::{BlobError, BlobStore, Digest, PIECE_BYTES, Piece},
    extension::{Extension, History, Item, history, imports},
    frame::write_extended,
    packer::Packer,
    snapshot::{Node, Snapshot},
};
