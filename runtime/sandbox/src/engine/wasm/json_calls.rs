//! Two descriptors through which the guest has the host do the work of `json.loads` and `json.dumps`.
//!
//! A write gives the size of the answer, or 0 if the guest must do the work itself, and a read takes
//! the answer. That depends only on the guest's memory and its limit, so nothing is journalled. The work is done
//! in the guest's slices, and so counts as its time.

use std::{mem, task::Poll, time::Instant};

use wasmtime::Caller;

use super::{
    dumps::{Dumper, REQUEST_WORDS},
    host::{GuestMemory, Host, suspend, system_call},
    system::{CHANNEL, Errno},
};
use crate::{lock, marshal::Rewriter};

/// Takes JSON, and answers in `marshal` format.
pub(super) const LOADS: i32 = CHANNEL + 1;
/// Takes a value's address and the options, and answers with JSON.
pub(super) const DUMPS: i32 = CHANNEL + 2;

enum Job {
    Loads(Rewriter),
    Dumps(Dumper),
}

pub(super) async fn write(
    caller: &mut Caller<'_, Host>,
    descriptor: i32,
    buffer: u32,
    length: u32,
) -> i32 {
    let mut job = None;
    loop {
        let size = system_call(caller, Some(0), |memory, system| {
            system.json_answer = Vec::new();
            // The guest needs room for the answer and for what it makes of it.
            let most_bytes = system.memory.limit / 4;
            let job = match &mut job {
                Some(job) => job,
                None if descriptor == LOADS => {
                    job.insert(Job::Loads(Rewriter::new(length as usize, most_bytes)))
                }
                None => job.insert(Job::Dumps(Dumper::new(words(memory, buffer)?, most_bytes))),
            };
            let (progress, bytes) = match job {
                Job::Loads(it) => (it.advance(memory.slice(buffer, length)?), &mut it.bytes),
                Job::Dumps(it) => (it.advance(memory.all()), &mut it.bytes),
            };
            system.json_draft_bytes = if progress.is_ready() { 0 } else { bytes.len() };
            if progress == Poll::Ready(true) {
                system.json_answer = mem::take(bytes);
            }
            Ok(progress
                .is_ready()
                .then_some(system.json_answer.len() as i32))
        });
        if let Some(size) = size {
            return size;
        }
        let is_due = lock(&caller.data().system).slice_ends <= Instant::now();
        if is_due {
            suspend().await;
        }
    }
}

fn words(memory: &GuestMemory<'_>, address: u32) -> Result<[u32; REQUEST_WORDS], Errno> {
    let bytes: [u8; 4 * REQUEST_WORDS] = memory.load(address)?;
    let words = bytes.as_chunks().0;
    Ok(std::array::from_fn(|index| {
        u32::from_le_bytes(words[index])
    }))
}
