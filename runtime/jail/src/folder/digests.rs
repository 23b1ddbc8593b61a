//! Reads files piece by piece, and remembers the digests of the large ones until they change.

use std::{
    collections::HashMap,
    fs::{File, Metadata},
    io::{self, Read},
    os::unix::fs::MetadataExt,
    sync::Mutex,
    time::{Duration, UNIX_EPOCH},
};

use toolcell_checkpoint::{Digest, PIECE_BYTES, Piece};

use crate::lock;

/// Longer than a tick of a file system's clock, within which a second change would not show.
const SETTLING: Duration = Duration::from_secs(2);

/// A file's inode, size and time of last change, which no script can set.
type Stamp = (u64, u64, i64, i64);

type ByPath = HashMap<Vec<u8>, (Stamp, Vec<Digest>)>;

#[derive(Default)]
pub(super) struct Digests(Mutex<ByPath>);

impl Digests {
    /// The digests of the file at `path`, if it is `size` bytes long and as it was when last read.
    pub(super) fn recall(&self, path: &[u8], file: &File, size: u64) -> Option<Vec<Digest>> {
        let status = file.metadata().ok().filter(|it| it.len() == size)?;
        let known = lock(&self.0);
        let (then, digests) = known.get(path)?;
        (*then == stamp(&status)).then(|| digests.clone())
    }

    /// Gives `each` the pieces of the first `most` bytes of a file that has just been opened.
    pub(super) fn read(
        &self,
        path: &[u8],
        file: &File,
        most: u64,
        mut each: impl FnMut(Digest, &[u8]) -> io::Result<()>,
    ) -> io::Result<Vec<Digest>> {
        let status = file.metadata()?;
        let may_remember =
            status.len() == most && most >= PIECE_BYTES as u64 && will_show_changes(file, &status);
        let mut piece = Vec::with_capacity(most.min(PIECE_BYTES as u64) as usize);
        let (mut rest, mut digests) = (file.take(most), Vec::new());
        loop {
            piece.clear();
            let length = (rest.by_ref().take(PIECE_BYTES as u64)).read_to_end(&mut piece)?;
            if length > 0 {
                let digest = Piece::digest_of(&piece);
                each(digest, &piece)?;
                digests.push(digest);
            }
            if length < PIECE_BYTES {
                break;
            }
        }
        if may_remember {
            lock(&self.0).insert(path.to_vec(), (stamp(&status), digests.clone()));
        }
        Ok(digests)
    }

    pub(super) fn retain(&self, exists: impl Fn(&[u8]) -> bool) {
        lock(&self.0).retain(|path, _| exists(path));
    }
}

fn stamp(status: &Metadata) -> Stamp {
    (
        status.ino(),
        status.len(),
        status.ctime(),
        status.ctime_nsec(),
    )
}

/// Whether any write from now on will change the file's stamp.
///
/// One through a memory map does so only if it is the first since its page went to disk, and only
/// on some file systems: not on tmpfs, which may also lie under an overlay.
fn will_show_changes(file: &File, status: &Metadata) -> bool {
    const EXT4_XFS_BTRFS: [u32; 3] = [0xef53, 0x5846_5342, 0x9123_683e];
    let changed = Duration::new(status.ctime().max(0) as u64, status.ctime_nsec() as u32);
    ((UNIX_EPOCH + changed).elapsed()).is_ok_and(|age| age > SETTLING)
        && rustix::fs::fstatfs(file).is_ok_and(|it| EXT4_XFS_BTRFS.contains(&(it.f_type as u32)))
        && file.sync_data().is_ok()
}
