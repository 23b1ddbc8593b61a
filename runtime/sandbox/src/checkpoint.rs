//! A journal as bytes. docs/checkpoints.md describes the format.

use serde::Serialize;

use crate::{
    Error,
    journal::{Entry, Ledger},
    limit::MIB,
};

const MAGIC: &[u8; 8] = b"TOOLCELL";
const FORMAT: u16 = 1;

/// Room for the ledger, which the journal's budget does not count.
const LEDGER_BYTES: usize = 4 << 20;

/// `inspect` has no policy to take a budget from.
const INSPECT_BYTES: usize = 1 << 30;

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
        "the checkpoint has format version {0}, which is newer than this release reads ({FORMAT}); upgrade toolcell"
    )]
    Newer(u16),
    /// It expands past this many MiB.
    #[error(
        "the checkpoint is too large: it expands past the limit of {0} MiB (the policy's journal_mib)"
    )]
    TooLarge(u64),
}

/// What a checkpoint holds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CheckpointInfo {
    /// The version of the format.
    pub format: u16,
    /// The hash of the guest image that wrote it, in hexadecimal.
    pub image: String,
    /// How its scripts call tools.
    pub convention: String,
    /// The cells that a restore replays.
    pub cells: Vec<SavedCell>,
    /// The scratch files that the host wrote.
    pub files: Vec<String>,
}

/// One cell of a checkpoint.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SavedCell {
    /// Its calls' `caller.tool_id`.
    pub id: String,
    /// Its source.
    pub code: String,
    /// The tool of each call that it made, in order.
    pub calls: Vec<String>,
    /// How many of them were answered.
    pub replies: usize,
    /// The size of the answers.
    pub result_bytes: usize,
    /// `None` while it is paused.
    pub return_code: Option<i32>,
}

pub(crate) struct Saved {
    pub image: [u8; 32],
    pub ledger: Ledger,
    pub entries: Vec<Entry>,
}

/// Describes a checkpoint without running anything in it.
pub fn inspect(checkpoint: &[u8]) -> Result<CheckpointInfo, Error> {
    let Saved {
        image,
        ledger,
        entries,
    } = read(checkpoint, INSPECT_BYTES)?;
    let (mut cells, mut files) = (Vec::<SavedCell>::new(), Vec::new());
    for entry in entries {
        match (entry, cells.last_mut()) {
            (Entry::File { path, .. }, _) => files.push(path),
            (Entry::Start(start), _) => {
                let (id, code) = (start.id, start.code.to_string());
                cells.push(SavedCell {
                    id,
                    code,
                    calls: Vec::new(),
                    replies: 0,
                    result_bytes: 0,
                    return_code: None,
                });
            }
            (Entry::Call { tool, .. }, Some(cell)) => cell.calls.push(tool),
            (Entry::Reply { text, .. }, Some(cell)) => {
                cell.replies += 1;
                cell.result_bytes += text.len();
            }
            (Entry::End { return_code, .. }, Some(cell)) => cell.return_code = Some(return_code),
            _ => {}
        }
    }
    Ok(CheckpointInfo {
        format: FORMAT,
        image: hex(&image),
        convention: ledger.convention,
        cells,
        files,
    })
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    bytes
        .iter()
        .flat_map(|byte| [digit(byte >> 4), digit(byte & 15)])
        .collect()
}

/// One frame, which keeps the first `base` entries of the frames before it and adds the rest.
pub(crate) fn write(ledger: &Ledger, entries: &[Entry], base: usize) -> Vec<u8> {
    let contents = postcard::to_stdvec(&(base as u64, ledger)).and_then(|head| {
        entries[base..]
            .iter()
            .try_fold(head, |contents, entry| postcard::to_extend(entry, contents))
    });
    let contents = contents.expect("the journal's types always serialise");
    let packed = zstd::bulk::compress(&contents, 3).expect("zstd fails only for want of memory");

    let mut frame = [
        &MAGIC[..],
        &FORMAT.to_le_bytes(),
        toolcell_guest::IMAGE_HASH,
    ]
    .concat();
    frame.extend(
        [contents.len(), packed.len()]
            .into_iter()
            .flat_map(|size| (size as u64).to_le_bytes()),
    );
    frame.extend(packed);
    frame.extend(crc32fast::hash(&frame).to_le_bytes());
    frame
}

/// `budget` bounds the memory of the entries.
pub(crate) fn read(mut bytes: &[u8], budget: usize) -> Result<Saved, CheckpointError> {
    let too_large = CheckpointError::TooLarge(budget as u64 / MIB);
    let malformed = |_| CheckpointError::Corrupt("its contents are malformed");
    let (mut entries, mut weight) = (Vec::<Entry>::new(), 0);
    // Rolled-back cells stay in stored increments, so all frames together may hold more than the budget.
    let mut allowance = budget.saturating_mul(4).saturating_add(LEDGER_BYTES);

    loop {
        let frame = Frame::split_off(&mut bytes)?;
        if frame.size > allowance.min(budget + LEDGER_BYTES) {
            return Err(too_large);
        }
        allowance -= frame.size;
        let contents = zstd::bulk::decompress(frame.packed, frame.size)
            .ok()
            .filter(|it| it.len() == frame.size);
        let contents = contents.ok_or(CheckpointError::Corrupt(
            "it does not expand to its stated size",
        ))?;

        let head = &contents[..contents.len().min(LEDGER_BYTES)];
        let ((base, ledger), after): ((u64, Ledger), _) =
            postcard::take_from_bytes(head).map_err(malformed)?;
        if base > entries.len() as u64 {
            return Err(CheckpointError::Corrupt("an earlier increment is missing"));
        }
        weight -= entries
            .drain(base as usize..)
            .map(|entry| entry.weight())
            .sum::<usize>();

        let mut rest = &contents[head.len() - after.len()..];
        while !rest.is_empty() {
            let entry: Entry;
            (entry, rest) = postcard::take_from_bytes(rest).map_err(malformed)?;
            weight += entry.weight();
            if weight > budget {
                return Err(too_large);
            }
            entries.push(entry);
        }
        if bytes.is_empty() {
            return Ok(Saved {
                image: frame.image,
                ledger,
                entries,
            });
        }
    }
}

struct Frame<'a> {
    image: [u8; 32],
    size: usize,
    packed: &'a [u8],
}

impl<'a> Frame<'a> {
    fn split_off(bytes: &mut &'a [u8]) -> Result<Self, CheckpointError> {
        let whole = *bytes;
        if whole.is_empty() || !MAGIC.starts_with(&whole[..whole.len().min(MAGIC.len())]) {
            return Err(CheckpointError::NotACheckpoint);
        }
        take::<8>(bytes)?;
        match u16::from_le_bytes(take(bytes)?) {
            FORMAT => {}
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
