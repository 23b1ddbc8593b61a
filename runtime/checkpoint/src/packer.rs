//! Puts the pieces of files together in blobs.

use std::{
    collections::{HashMap, HashSet},
    mem,
};

use crate::{BlobError, BlobStore, Digest, Piece, Snapshot};

/// Pieces are put together in blobs of up to this size, so that many small files take few requests.
const BLOB_BYTES: usize = 4 << 20;

/// Storing pieces again is not worth it to free less than this.
const LEAST_WASTE: u64 = 64 << 10;

/// Stores the pieces that a session's files did not have before.
pub struct Packer<'a> {
    store: &'a dyn BlobStore,
    pieces: HashMap<Digest, Piece>,
    /// The next blob, and the pieces in it.
    blob: Vec<u8>,
    unstored: Vec<Digest>,
}

impl<'a> Packer<'a> {
    /// A blob of which `earlier` uses under a quarter is not used again, so that it can be freed.
    pub fn new(store: &'a dyn BlobStore, earlier: &Snapshot) -> Self {
        let mut pieces = earlier.distinct_pieces();
        let sparse = sparse_blobs(&pieces);
        pieces.retain(|_, piece| !sparse.contains(&piece.blob));
        Self {
            store,
            pieces,
            blob: Vec::new(),
            unstored: Vec::new(),
        }
    }

    /// Whether this piece need not be added.
    pub fn has(&self, digest: &Digest) -> bool {
        self.pieces.contains_key(digest)
    }

    /// `bytes` are one piece.
    pub fn add(&mut self, digest: Digest, bytes: &[u8]) -> Result<(), BlobError> {
        if self.has(&digest) {
            return Ok(());
        }
        if self.blob.len() + bytes.len() > BLOB_BYTES {
            self.flush()?;
        }
        let piece = Piece {
            offset: self.blob.len() as u32,
            length: bytes.len() as u32,
            digest,
            ..Piece::default()
        };
        self.pieces.insert(digest, piece);
        self.unstored.push(digest);
        self.blob.reserve_exact(BLOB_BYTES - self.blob.len());
        self.blob.extend_from_slice(bytes);
        Ok(())
    }

    fn flush(&mut self) -> Result<(), BlobError> {
        if self.unstored.is_empty() {
            return Ok(());
        }
        let size = self.blob.len() as u32;
        let name = self.store.put(mem::take(&mut self.blob))?;
        for digest in self.unstored.drain(..) {
            (self.pieces.entry(digest))
                .and_modify(|piece| (piece.blob, piece.blob_bytes) = (name.clone(), size));
        }
        Ok(())
    }

    /// Stores the rest, and tells where each piece is.
    pub fn finish(mut self) -> Result<HashMap<Digest, Piece>, BlobError> {
        self.flush()?;
        Ok(self.pieces)
    }
}

impl Snapshot {
    /// Whether a [`Packer`] would store some of its pieces again.
    pub fn has_sparse_blobs(&self) -> bool {
        !sparse_blobs(&self.distinct_pieces()).is_empty()
    }

    fn distinct_pieces(&self) -> HashMap<Digest, Piece> {
        self.pieces().map(|piece| (piece.digest, piece)).collect()
    }
}

fn sparse_blobs(pieces: &HashMap<Digest, Piece>) -> HashSet<String> {
    let mut used = HashMap::<(&str, u32), u64>::new();
    for piece in pieces.values() {
        *used.entry((&piece.blob, piece.blob_bytes)).or_default() += u64::from(piece.length);
    }
    used.retain(|(_, size), used| u64::from(*size) >= 4 * *used + LEAST_WASTE);
    used.into_keys().map(|(name, _)| name.to_owned()).collect()
}
