//! Compiling the image, and recognising the result when it is read back.

use std::{
    hash::{Hash, Hasher},
    io::{self, Read},
};

use wasmtime::Engine;

pub(super) fn compile(engine: &Engine) -> wasmtime::Result<Vec<u8>> {
    engine.precompile_module(&zstd::decode_all(toolcell_guest::IMAGE)?)
}

/// Differs whenever the image, wasmtime, its settings or the CPU features that it may use do.
pub(super) fn key(engine: &Engine) -> u64 {
    let mut key = std::hash::DefaultHasher::new();
    (
        toolcell_guest::IMAGE_HASH,
        engine.precompile_compatibility_hash(),
    )
        .hash(&mut key);
    key.finish()
}

pub(super) fn checksum(mut code: impl Read) -> io::Result<u32> {
    let mut hasher = crc32fast::Hasher::new();
    let mut buffer = vec![0; 1 << 17];
    loop {
        match code.read(&mut buffer)? {
            0 => return Ok(hasher.finalize()),
            length => hasher.update(&buffer[..length]),
        }
    }
}
