//! The Python that runs inside toolcell's sandboxes: as an image for wasm, and as source for native.
//!
//! The image is one core WebAssembly module in which Python has already started. It imports the C
//! library's system calls from the module `system`, and exports `memory`, the function `run`, the
//! `countdown` to its next call of `next_countdown`, and the addresses `errno` and `dirent` (room for
//! the entry that `readdir` returns).

/// The module, compressed with zstd.
#[cfg(feature = "image")]
pub static IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/image.wasm.zst"));

/// The SHA-256 of [`IMAGE`].
#[cfg(feature = "image")]
pub static IMAGE_HASH: &[u8; 32] = include_bytes!(concat!(env!("OUT_DIR"), "/image.sha256"));

/// The files of the guest package that the native engine runs, by relative path.
#[doc(hidden)]
pub static SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sources.rs"));
