//! A checkpoint is one or more frames, each compressed and checksummed.

use crate::{Entry, Ledger};

const MAGIC: &[u8; 8] = b"TOOLCELL";
/// Format 1 is written wherever it will do, since every release reads it.
const PLAIN: u16 = 1;
const EXTENDED: u16 = 2;

/// Why a checkpoint cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CheckpointError {
    /// It does not start as a checkpoint does.
    #[error("this is not a toolcell checkpoint")]
    NotACheckpoint,
    /// It ends early.
    #[error("the checkpoint is truncated")]
    Truncated,
    /// Its checksum or its contents are wrong.
    #[error("the checkpoint is corrupt: {0}")]
    Corrupt(&'static str),
    /// A later release wrote it.
    #[error(
        "the checkpoint has format version {0}, which is newer than this release reads ({EXTENDED}); upgrade toolcell"
    )]
    Newer(u16),
    /// It expands past this many MiB.
    #[error(
        "the checkpoint is too large: it expands past the limit of {0} MiB (the policy's journal_mib)"
    )]
    TooLarge(u64),
    /// This engine wrote it, and the runtime has the other.
    #[error("the checkpoint was made on the {0} engine, and can be restored only on that")]
    OtherEngine(&'static str),
    /// Its scripts imported these packages, which the runtime lacks.
    #[error("the checkpoint needs packages that this runtime was not given (--packages): {}", .0.join(", "))]
    MissingPackages(Vec<String>),
}

/// The oldest format that can hold these entries.
pub(crate) fn format_for(entries: &[Entry]) -> u16 {
    match entries.iter().any(|entry| entry.extension().is_some()) {
        true => EXTENDED,
        false => PLAIN,
    }
}

/// One frame, which keeps the first `base` entries of the frames before it and adds the rest.
pub fn write(image: &[u8; 32], ledger: &Ledger, entries: &[Entry], base: usize) -> Vec<u8> {
    write_increment(image, ledger, base, &entries[base..])
}

/// As [`write()`], given only the entries that are added.
#[doc(hidden)]
pub fn write_increment(image: &[u8; 32], ledger: &Ledger, base: usize, added: &[Entry]) -> Vec<u8> {
    wrap(format_for(added), image, &encode(ledger, base, added))
}

/// As [`write_increment`], in format 2 whatever is added.
pub fn write_extended(image: &[u8; 32], ledger: &Ledger, base: usize, added: &[Entry]) -> Vec<u8> {
    wrap(EXTENDED, image, &encode(ledger, base, added))
}

fn encode(ledger: &Ledger, base: usize, added: &[Entry]) -> Vec<u8> {
    let contents = postcard::to_stdvec(&(base as u64, ledger)).and_then(|head| {
        (added.iter()).try_fold(head, |contents, entry| postcard::to_extend(entry, contents))
    });
    contents.expect("the journal's types always serialise")
}

/// Wraps encoded contents. The fuzzer uses it to get past the checksum.
pub fn frame(image: &[u8; 32], contents: &[u8]) -> Vec<u8> {
    wrap(PLAIN, image, contents)
}

fn wrap(format: u16, image: &[u8; 32], contents: &[u8]) -> Vec<u8> {
    let packed = zstd::bulk::compress(contents, 3).expect("zstd fails only for want of memory");

    let mut frame = [&MAGIC[..], &format.to_le_bytes(), image].concat();
    frame.extend(
        [contents.len(), packed.len()]
            .into_iter()
            .flat_map(|size| (size as u64).to_le_bytes()),
    );
    frame.extend(packed);
    frame.extend(crc32fast::hash(&frame).to_le_bytes());
    frame
}

pub(crate) struct Frame<'a> {
    pub image: [u8; 32],
    /// Of the contents, once they are expanded.
    pub size: usize,
    pub packed: &'a [u8],
}

impl<'a> Frame<'a> {
    pub(crate) fn split_off(bytes: &mut &'a [u8]) -> Result<Self, CheckpointError> {
        let whole = *bytes;
        if whole.is_empty() || !MAGIC.starts_with(&whole[..whole.len().min(MAGIC.len())]) {
            return Err(CheckpointError::NotACheckpoint);
        }
        take::<8>(bytes)?;
        match u16::from_le_bytes(take(bytes)?) {
            PLAIN | EXTENDED => {}
            0 => return Err(CheckpointError::Corrupt("its format version is 0")),
            newer => return Err(CheckpointError::Newer(newer)),
        }
        let image = take(bytes)?;
        let size = u64::from_le_bytes(take(bytes)?) as usize;
        let packed_size = u64::from_le_bytes(take(bytes)?) as usize;
        let packed = bytes
            .split_off(..packed_size)
            .ok_or(CheckpointError::Truncated)?;
        let checked = &whole[..whole.len() - bytes.len()];
        if u32::from_le_bytes(take(bytes)?) != crc32fast::hash(checked) {
            return Err(CheckpointError::Corrupt("its checksum does not match"));
        }
        Ok(Self {
            image,
            size,
            packed,
        })
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], CheckpointError> {
    let (taken, rest) = bytes
        .split_first_chunk()
        .ok_or(CheckpointError::Truncated)?;
    *bytes = rest;
    Ok(*taken)
}
