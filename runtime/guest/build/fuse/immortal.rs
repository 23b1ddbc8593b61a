//! Makes the image's modules, classes, functions and constants immortal, which Python code cannot do.
//!
//! CPython does not count the references to such an object, so using it leaves its page shared.

use anyhow::{Context, Result};

/// `_toolcell/wasm/heap.py` puts the address of a tuple of the objects after this.
const MARK: &[u8] = b"Lasting objects at ";
const IMMORTAL_COUNT: u32 = 5 << 28;

pub(super) fn mark(memory: &mut [u8], tuple_type: i32) -> Result<()> {
    let word = |memory: &[u8], at: usize| {
        let bytes = memory.get(at..)?.first_chunk()?;
        Some(u32::from_le_bytes(*bytes) as usize)
    };
    let is_tuple = |object: &usize| word(memory, object + 4) == Some(tuple_type as usize);
    // Freed memory may hold the mark too, with no tuple's address after it.
    let tuple = (0..memory.len())
        .rev()
        .filter(|at| memory[*at] == MARK[0] && memory[*at..].starts_with(MARK))
        .find_map(|at| word(memory, at + MARK.len()).filter(is_tuple))
        .context("the bake listed no objects")?;
    for index in 0..word(memory, tuple + 8).unwrap_or(0) {
        let object = word(memory, tuple + 16 + 4 * index).context("the list is cut short")?;
        // Those that are immortal already have a higher count, which tells that they are static.
        let count = word(memory, object).context("an object is outside memory")?;
        let count = IMMORTAL_COUNT.max(count as u32);
        memory[object..object + 4].copy_from_slice(&count.to_le_bytes());
    }
    Ok(())
}
