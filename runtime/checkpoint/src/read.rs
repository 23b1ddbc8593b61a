//! Reads a series of frames into the journal that they add up to.
//!
//! A series also holds every cell that was rolled back, which can be far more than the journal's
//! budget. So only the entries that no later frame drops are expanded.

use std::{collections::BTreeMap, io::Read};

use serde::de::DeserializeOwned;

use crate::{CheckpointError, Entry, Ledger, frame::Frame};

/// Room for the ledger, which the journal's budget does not count.
const LEDGER_BYTES: usize = 4 << 20;

const WRONG_SIZE: CheckpointError =
    CheckpointError::Corrupt("it does not expand to its stated size");

/// A checkpoint, with its increments applied.
pub struct Saved {
    /// The hash of the guest image that wrote the last frame.
    pub image: [u8; 32],
    /// As of the last frame.
    pub ledger: Ledger,
    /// The journal.
    pub entries: Vec<Entry>,
}

/// `budget` bounds the memory of the entries.
pub fn read(bytes: &[u8], budget: usize) -> Result<Saved, CheckpointError> {
    read_within(bytes, budget, 0)
}

/// As [`read`], with room for a killed cell that kept `output_bytes` of each stream.
#[doc(hidden)]
pub fn read_within(
    mut bytes: &[u8],
    budget: usize,
    output_bytes: usize,
) -> Result<Saved, CheckpointError> {
    let too_large = CheckpointError::TooLarge(budget as u64 >> 20);
    // A byte that is not UTF-8 is stored as the three of U+FFFD.
    let killed_bytes =
        (budget.saturating_add(LEDGER_BYTES)).saturating_add(output_bytes.saturating_mul(6));

    // Each frame that matters, with the number of earlier entries that it keeps.
    let mut frames: Vec<(u64, Frame<'_>)> = Vec::new();
    while frames.is_empty() || !bytes.is_empty() {
        let frame = Frame::split_off(&mut bytes)?;
        let base = Contents::new(&frame, &too_large)?.next(LEDGER_BYTES)?;
        while frames.pop_if(|(earlier, _)| *earlier >= base).is_some() {}
        frames.push((base, frame));
    }

    let (mut entries, mut weight) = (Vec::<Entry>::new(), 0);
    let (mut image, mut ledger) = <_>::default();
    for (index, (base, frame)) in frames.iter().enumerate() {
        if *base > entries.len() as u64 {
            return Err(CheckpointError::Corrupt("an earlier increment is missing"));
        }
        let mut contents = Contents::new(frame, &too_large)?;
        (image, ledger) = (frame.image, contents.ledger(killed_bytes)?);
        let kept = frames.get(index + 1).map_or(u64::MAX, |(base, _)| *base);
        while (entries.len() as u64) < kept && !contents.is_at_end()? {
            let entry: Entry = contents.next(budget)?;
            weight += entry.weight();
            if weight > budget {
                return Err(too_large);
            }
            entries.push(entry);
        }
    }
    Ok(Saved {
        image,
        ledger,
        entries,
    })
}

/// A frame's contents, expanded only as far as they are read.
struct Contents<'a> {
    decoder: zstd::Decoder<'static, &'a [u8]>,
    buffer: Vec<u8>,
    position: usize,
    /// By the frame's header.
    unexpanded: usize,
    too_large: &'a CheckpointError,
}

impl<'a> Contents<'a> {
    fn new(frame: &Frame<'a>, too_large: &'a CheckpointError) -> Result<Self, CheckpointError> {
        Ok(Self {
            decoder: zstd::Decoder::with_buffer(frame.packed).map_err(|_| WRONG_SIZE)?,
            buffer: Vec::new(),
            position: 0,
            unexpanded: frame.size,
            too_large,
        })
    }

    /// Read in two parts, since a map takes many times its stored size and a killed cell's text does not.
    fn ledger(&mut self, killed_bytes: usize) -> Result<Ledger, CheckpointError> {
        type Counts = (u64, String, [u8; 16], u64, BTreeMap<String, u64>, u64, u64);
        let (
            _base,
            convention,
            salt,
            next_call,
            calls_by_tool,
            cpu_microseconds,
            slept_microseconds,
        ): Counts = self.next(LEDGER_BYTES)?;
        Ok(Ledger {
            convention,
            salt,
            next_call,
            calls_by_tool,
            cpu_microseconds,
            slept_microseconds,
            killed: self.next(killed_bytes)?,
        })
    }

    /// The next value, which may take up to `limit` bytes.
    fn next<T: DeserializeOwned>(&mut self, limit: usize) -> Result<T, CheckpointError> {
        loop {
            let unread = &self.buffer[self.position..];
            let unread = &unread[..unread.len().min(limit)];
            match postcard::take_from_bytes(unread) {
                Ok((value, rest)) => {
                    self.position += unread.len() - rest.len();
                    return Ok(value);
                }
                Err(postcard::Error::DeserializeUnexpectedEnd) if unread.len() == limit => {
                    return Err(self.too_large.clone());
                }
                Err(postcard::Error::DeserializeUnexpectedEnd) if self.unexpanded > 0 => {
                    self.expand(unread.len().max(4096).min(limit - unread.len()))?
                }
                Err(_) => return Err(CheckpointError::Corrupt("its contents are malformed")),
            }
        }
    }

    fn expand(&mut self, wanted: usize) -> Result<(), CheckpointError> {
        let wanted = wanted.min(self.unexpanded);
        self.buffer.drain(..std::mem::take(&mut self.position));
        self.buffer.reserve_exact(wanted);
        self.unexpanded -= wanted;
        match (self.decoder.by_ref().take(wanted as u64)).read_to_end(&mut self.buffer) {
            Ok(length) if length == wanted => Ok(()),
            _ => Err(WRONG_SIZE),
        }
    }

    fn is_at_end(&mut self) -> Result<bool, CheckpointError> {
        if self.position < self.buffer.len() || self.unexpanded > 0 {
            return Ok(false);
        }
        match self.decoder.read(&mut [0]) {
            Ok(0) => Ok(true),
            _ => Err(WRONG_SIZE),
        }
    }
}
