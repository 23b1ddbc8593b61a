//! Any bytes give a checkpoint or an error, and what was read is written back the same.

#![no_main]

use toolcell_checkpoint::{frame, read, write};

const BUDGET: usize = 1 << 20;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Mutations rarely keep a checksum right, so the bytes are also tried as the contents of frames.
    let framed = frame(&[0; 32], bytes);
    for checkpoint in [bytes, &framed, &framed.repeat(2)] {
        if let Ok(saved) = read(checkpoint, BUDGET) {
            let rewritten = write(&saved.image, &saved.ledger, &saved.entries, 0);
            let again = read(&rewritten, BUDGET).expect("what was written can be read");
            assert_eq!((again.ledger, again.entries), (saved.ledger, saved.entries));
        }
    }
});
