//! Copies files into a store of blobs and back, one blob at a time.

use std::{collections::BTreeMap, io, os::unix::fs::FileExt};

use toolcell_checkpoint::{BlobError, BlobStore, Digest, PIECE_BYTES, Packer, Piece};

use super::Folder;

/// By blob: the path, the offset and the piece of each gap in a file.
pub(super) type Gaps<'a> = BTreeMap<String, Vec<(&'a [u8], u64, Piece)>>;

impl Folder {
    /// Gives the packer the file's pieces. Returns their digests, and corrects `size` to theirs.
    pub(super) fn pack(
        &self,
        path: &[u8],
        size: &mut u64,
        packer: &mut Packer<'_>,
    ) -> io::Result<Vec<Digest>> {
        let file = self.open_to_read(path)?;
        let recalled = self.digests.recall(path, &file, *size);
        if let Some(digests) = recalled.filter(|all| all.iter().all(|it| packer.has(it))) {
            return Ok(digests);
        }
        let most = std::mem::take(size);
        self.digests.read(path, &file, most, |digest, bytes| {
            *size += bytes.len() as u64;
            packer.add(digest, bytes).map_err(io::Error::other)
        })
    }

    /// Makes a file of this size at `path`, and notes the pieces that it lacks.
    pub(super) fn find_gaps<'a>(
        &self,
        path: &'a [u8],
        size: u64,
        pieces: Vec<Piece>,
        gaps: &mut Gaps<'a>,
    ) -> io::Result<()> {
        let (mut found, mut in_place) = (Vec::new(), None);
        if let Ok(file) = self.open_to_read(path) {
            found = match self.digests.recall(path, &file, size) {
                Some(digests) => digests,
                None => self.digests.read(path, &file, size, |_, _| Ok(()))?,
            };
            let wanted = pieces.iter().map(|piece| &piece.digest);
            if file.metadata()?.len() == size && wanted.eq(&found) {
                return Ok(());
            }
            in_place = Self::reopen_to_write(&file).ok();
        }
        if in_place.is_none() {
            found.clear();
        }
        let file = in_place.map_or_else(|| self.replace(path), Ok)?;
        file.set_len(size)?;
        for (index, piece) in pieces.into_iter().enumerate() {
            if found.get(index) != Some(&piece.digest) {
                let of_blob = gaps.entry(piece.blob.clone()).or_default();
                of_blob.push((path, (index * PIECE_BYTES) as u64, piece));
            }
        }
        Ok(())
    }

    /// Fetches each blob once, however many files have a piece in it.
    pub(super) fn fill_gaps(&self, gaps: Gaps<'_>, store: &dyn BlobStore) -> io::Result<()> {
        for (name, gaps) in gaps {
            let blob = (store.get(&name))
                .map_err(|error| cannot_restore(gaps[0].0, &error.message, error.is_temporary))?;
            for (path, offset, piece) in gaps {
                let bytes = (piece.within(&blob))
                    .ok_or_else(|| cannot_restore(path, "Its stored bytes are damaged.", false))?;
                let file = Self::reopen_to_write(&self.open_to_read(path)?)?;
                file.write_all_at(bytes, offset)?;
            }
        }
        Ok(())
    }
}

fn cannot_restore(path: &[u8], reason: &str, is_temporary: bool) -> io::Error {
    let path = format!("/{}", String::from_utf8_lossy(path));
    io::Error::other(BlobError {
        message: format!("The file {path:?} cannot be brought back. {reason}"),
        is_temporary,
    })
}
