//! Where a host may keep the bytes of a session's files, so that the journal only refers to them.

use serde::{Deserialize, Serialize};
use sha2::Sha256;

/// The size of every piece but a file's last. It is part of the format.
pub const PIECE_BYTES: usize = 1 << 20;

/// A SHA-256.
pub type Digest = [u8; 32];

/// The blobs of one session. Both methods block, and neither is called on a thread of the host's.
pub trait BlobStore: Send + Sync {
    /// Returns the new blob's name.
    fn put(&self, bytes: Vec<u8>) -> Result<String, BlobError>;

    /// The whole blob.
    fn get(&self, name: &str) -> Result<Vec<u8>, BlobError>;
}

/// Why files could not be stored or brought back.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct BlobError {
    /// In whole sentences.
    pub message: String,
    /// Whether another try may succeed.
    pub is_temporary: bool,
}

/// Where one piece of a file is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    /// The blob's name.
    pub blob: String,
    pub(crate) blob_bytes: u32,
    pub(crate) offset: u32,
    pub(crate) length: u32,
    /// Of the piece's bytes.
    pub digest: Digest,
}

impl Piece {
    /// What tells these bytes from any others.
    pub fn digest_of(bytes: &[u8]) -> Digest {
        <Sha256 as sha2::Digest>::digest(bytes).into()
    }

    /// Its bytes, unless the blob is damaged.
    pub fn within<'a>(&self, blob: &'a [u8]) -> Option<&'a [u8]> {
        let bytes = blob.get(self.offset as usize..)?;
        let bytes = bytes.get(..self.length as usize)?;
        (Self::digest_of(bytes) == self.digest).then_some(bytes)
    }
}
