//! Makes checkpoints and increments of a session.

use std::ops::DerefMut;

use super::Machine;
use crate::{
    Error,
    workers::{LARGE_BYTES, Workers},
};

/// A series may outgrow twice its journal by this much before it is worth replacing.
const SLACK_BYTES: usize = 64 << 10;

/// The next part of a session's stored series.
#[derive(Debug)]
#[non_exhaustive]
pub struct Increment {
    /// Empty if nothing has changed.
    pub bytes: Vec<u8>,
    /// Whether this is a whole checkpoint, so that the earlier increments can be deleted.
    pub replaces_earlier: bool,
}

/// The increments that a session has handed out.
#[derive(Default)]
pub(crate) struct Series {
    /// Their size since the last whole checkpoint.
    pub bytes: usize,
    /// How many entries they have right, if the journal has changed since. It is cleared only when
    /// an increment is returned, so a future that is dropped loses nothing.
    unchanged: Option<usize>,
}

impl Series {
    /// With `may_replace`, a series that holds much that was rolled back or repeated starts anew,
    /// and no change gives no bytes.
    pub(crate) async fn next(
        &mut self,
        mut machine: impl DerefMut<Target = Machine> + Send + 'static,
        may_replace: bool,
    ) -> Result<Increment, Error> {
        self.unchanged = (self.unchanged.into_iter())
            .chain(machine.journal.take_changes())
            .min();
        let length = machine.journal.entries().ok_or(Error::JournalFull)?.len();
        let kept = match self.unchanged {
            None if may_replace => {
                return Ok(Increment {
                    bytes: Vec::new(),
                    replaces_earlier: false,
                });
            }
            _ if may_replace && self.bytes > 2 * machine.weight() + SLACK_BYTES => 0,
            unchanged => unchanged.unwrap_or(length),
        };
        let bytes = Machine::frame(machine, kept).await?;
        let replaces_earlier = kept == 0;
        self.bytes = bytes.len() + if replaces_earlier { 0 } else { self.bytes };
        self.unchanged = None;
        Ok(Increment {
            bytes,
            replaces_earlier,
        })
    }
}

impl Machine {
    pub(crate) fn can_be_saved(&self) -> bool {
        self.journal.entries().is_some()
    }

    fn weight(&self) -> usize {
        self.journal.weight() + self.ledger_weight()
    }

    fn ledger_weight(&self) -> usize {
        let killed = self.ledger.killed.as_ref();
        killed.map_or(0, |killed| killed.stdout.len() + killed.stderr.len())
            + self
                .ledger
                .calls_by_tool
                .keys()
                .map(String::len)
                .sum::<usize>()
    }

    /// A frame of all but the first `kept` entries. The machine is released before the frame is
    /// compressed, so that a large one holds up no step and no cancel.
    pub(crate) async fn frame(
        mut machine: impl DerefMut<Target = Machine> + Send + 'static,
        kept: usize,
    ) -> Result<Vec<u8>, Error> {
        let cell = machine.cell.as_ref();
        let (cpu, slept) = cell.map(|it| (it.usage.cpu, it.slept)).unwrap_or_default();
        machine.ledger.cpu_microseconds = cpu.as_micros() as u64;
        machine.ledger.slept_microseconds = slept.as_micros() as u64;

        let mut weight = machine.ledger_weight();
        let entries = machine.journal.entries().ok_or(Error::JournalFull)?;
        let is_large = weight > LARGE_BYTES
            || entries[kept..].iter().any(|entry| {
                weight += entry.weight();
                weight > LARGE_BYTES
            });
        let write = move || {
            let entries = machine.journal.entries().unwrap_or_default()[kept..].to_vec();
            let (image, ledger) = (machine.runtime.engine.image_hash(), machine.ledger.clone());
            let write_frame = match machine.has_disk() {
                true => toolcell_checkpoint::write_extended,
                false => toolcell_checkpoint::write_increment,
            };
            drop(machine);
            write_frame(&image, &ledger, kept, &entries)
        };
        if is_large {
            Workers::run_blocking(write).await
        } else {
            Ok(write())
        }
    }
}
