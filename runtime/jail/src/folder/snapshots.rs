//! Copies a session's folders into a snapshot, and back. Its processes may be running meanwhile.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::{CString, OsStr},
    fs::{File, Permissions},
    io::{self, Read},
    ops::ControlFlow,
    os::{
        fd::AsRawFd,
        unix::ffi::OsStrExt,
        unix::fs::{FileExt, MetadataExt, PermissionsExt},
    },
    path::Path,
    time::{Duration, UNIX_EPOCH},
};

use rustix::fs::{FileType, Stat};
use toolcell_checkpoint::{
    BlobError, BlobStore, Digest, Item, Node, PIECE_BYTES, Packer, Snapshot,
};

use super::{DEEPEST, Folder, MOST_ENTRIES, WRITABLE, pieces::Gaps, size};
use crate::directory::{Directory, kind};

const PERMISSIONS: u32 = 0o777;

enum Copied {
    Whole(Node),
    /// A file whose pieces have a place only once the packer has finished.
    Packed(Item, Vec<Digest>),
}

impl Folder {
    /// `None` if the files hold more than `most` bytes.
    ///
    /// With a `store`, the snapshot itself takes only changes to small files, up to `room` bytes.
    /// Times alone do not tell what has changed, since a write through a memory map need not move them.
    pub fn snapshot(
        &self,
        earlier: &Snapshot,
        most: u64,
        store: Option<&dyn BlobStore>,
        mut room: u64,
    ) -> io::Result<Option<Snapshot>> {
        let found = self.statuses()?;
        if found.values().map(size).fold(0, u64::saturating_add) > most {
            return Ok(None);
        }
        self.digests.retain(|path| found.contains_key(path));
        let snapshot = self.copy(&found, earlier, store, &mut room)?;
        // A second copy moves their pieces out of those blobs.
        Ok(Some(match snapshot.has_sparse_blobs() {
            true => self.copy(&found, &snapshot, store, &mut room)?,
            false => snapshot,
        }))
    }

    fn copy(
        &self,
        found: &BTreeMap<Vec<u8>, Stat>,
        earlier: &Snapshot,
        store: Option<&dyn BlobStore>,
        room: &mut u64,
    ) -> io::Result<Snapshot> {
        let mut packer = store.map(|store| Packer::new(store, earlier));
        let (mut snapshot, mut packed) = (Snapshot::default(), Vec::new());
        for (path, status) in found {
            match self.copy_item(path, status, earlier.0.get(path), packer.as_mut(), room) {
                Ok(Copied::Whole(node)) => drop(snapshot.0.insert(path.clone(), node)),
                Ok(Copied::Packed(item, digests)) => packed.push((path, item, digests)),
                Err(error) if is_hosts_fault(&error) => return Err(error),
                // A script has moved the item.
                Err(_) => {}
            }
        }
        if let Some(packer) = packer {
            let pieces = packer.finish().map_err(io::Error::other)?;
            for (path, item, digests) in packed {
                let of_file = digests.iter().map(|digest| pieces[digest].clone());
                snapshot.0.insert(path.clone(), Node::stored(item, of_file));
            }
        }
        Ok(snapshot)
    }

    fn copy_item(
        &self,
        path: &[u8],
        status: &Stat,
        earlier: Option<&Node>,
        packer: Option<&mut Packer<'_>>,
        room: &mut u64,
    ) -> io::Result<Copied> {
        let item = self.load_item(path, status)?;
        let (
            &Item::File {
                mut size,
                mode,
                modified,
            },
            Some(packer),
        ) = (&item, packer)
        else {
            return self.load(path, item, earlier).map(Copied::Whole);
        };
        if size <= PIECE_BYTES as u64 && earlier.is_none_or(|it| !it.is_stored) {
            let node = self.load(path, item, earlier)?;
            if let Some(left) = room.checked_sub(node.bytes_beyond(earlier)) {
                *room = left;
                return Ok(Copied::Whole(node));
            }
        }
        let digests = self.pack(path, &mut size, packer)?;
        Ok(Copied::Packed(
            Item::File {
                size,
                mode,
                modified,
            },
            digests,
        ))
    }

    /// Changes only what differs, and files in place, so that those which are open stay so.
    pub fn restore(&self, snapshot: &Snapshot, store: Option<&dyn BlobStore>) -> io::Result<()> {
        let mut unchanged = BTreeSet::new();
        for (path, status) in self.statuses()?.into_iter().rev() {
            let wanted = snapshot.0.get(&path);
            let is_file = |node: &Node| matches!(node.item, Item::File { .. });
            if kind(&status) == FileType::RegularFile && wanted.is_some_and(is_file) {
                continue;
            }
            match wanted {
                Some(node) if self.load_item(&path, &status)? == node.item => {
                    unchanged.insert(path);
                }
                _ => {
                    let (folder, name) = self.parent(&path, true)?;
                    folder.remove(&CString::new(name)?)?;
                }
            }
        }
        let (mut gaps, mut files) = (Gaps::new(), Vec::new());
        for (path, node) in &snapshot.0 {
            if unchanged.contains(path) || self.is_mounted(path) {
                continue;
            }
            if let Item::File {
                size,
                mode,
                modified,
            } = node.item
            {
                match node.is_stored {
                    true if store.is_none() => {
                        return Err(io::Error::other(
                            "only a gateway has this checkpoint's files",
                        ));
                    }
                    true => self.find_gaps(path, size, node.pieces().collect(), &mut gaps)?,
                    false => self.fill(path, &node.contents())?,
                }
                files.push((path, mode & PERMISSIONS, modified));
                continue;
            }
            let (folder, name) = self.parent(path, true)?;
            match &node.item {
                Item::Folder => drop(folder.make_folder(name)?),
                Item::Link(target) => folder.make_link(name, target)?,
                Item::File { .. } | Item::Special => {}
            }
        }
        store.map_or(Ok(()), |store| self.fill_gaps(gaps, store))?;
        for (path, mode, modified) in files {
            let file = self.open_to_read(path)?;
            let modified = UNIX_EPOCH.checked_add(modified).unwrap_or(UNIX_EPOCH);
            // Setting them again would make the file look changed.
            let status = file.metadata()?;
            if (status.mode() & 0o7777, status.modified()?) != (mode, modified) {
                file.set_permissions(Permissions::from_mode(mode))?;
                file.set_modified(modified)?;
            }
        }
        Ok(())
    }

    fn statuses(&self) -> io::Result<BTreeMap<Vec<u8>, Stat>> {
        let mut found = BTreeMap::<Vec<u8>, Stat>::new();
        self.walk(&WRITABLE, |names, status| {
            let names = Vec::from_iter(names.iter().map(|name| name.as_bytes()));
            found.insert(names.join(&b'/'), *status);
            // Past the limit, the session's processes are about to be ended.
            match found.len() > 2 * MOST_ENTRIES {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        })?;
        found.retain(|path, _| !self.is_mounted(path));
        Ok(found)
    }

    fn is_mounted(&self, path: &[u8]) -> bool {
        let path = Path::new(OsStr::from_bytes(path));
        self.mount_points.iter().any(|it| path.starts_with(it))
    }

    fn load_item(&self, path: &[u8], status: &Stat) -> io::Result<Item> {
        let seconds = Duration::from_secs(status.st_mtime.max(0) as u64);
        Ok(match kind(status) {
            FileType::RegularFile => Item::File {
                size: size(status),
                mode: status.st_mode & PERMISSIONS,
                modified: seconds + Duration::from_nanos(status.st_mtime_nsec as _),
            },
            FileType::Directory => Item::Folder,
            FileType::Symlink => {
                let (folder, name) = self.parent(path, false)?;
                Item::Link(folder.link_target(name)?)
            }
            _ => Item::Special,
        })
    }

    fn load(&self, path: &[u8], mut item: Item, earlier: Option<&Node>) -> io::Result<Node> {
        let mut contents = Vec::new();
        if let Item::File { size, .. } = &mut item {
            contents.reserve_exact(*size as usize);
            *size = self
                .open_to_read(path)?
                .take(*size)
                .read_to_end(&mut contents)? as u64;
        }
        Ok(Node::new(item, &contents, earlier))
    }

    /// Gives the file at `path` these contents.
    fn fill(&self, path: &[u8], contents: &[u8]) -> io::Result<()> {
        let mut in_place = None;
        if let Ok(file) = self.open_to_read(path) {
            let mut found = Vec::new();
            ((&file).take(contents.len() as u64 + 1)).read_to_end(&mut found)?;
            if found == contents {
                return Ok(());
            }
            in_place = Self::reopen_to_write(&file).ok();
        }
        let file = in_place.map_or_else(|| self.replace(path), Ok)?;
        file.write_all_at(contents, 0)?;
        file.set_len(contents.len() as u64)
    }

    pub(super) fn open_to_read(&self, path: &[u8]) -> io::Result<File> {
        let (folder, name) = self.parent(path, false)?;
        folder.file(name)
    }

    pub(super) fn reopen_to_write(file: &File) -> io::Result<File> {
        if file.metadata()?.nlink() != 1 {
            return Err(io::Error::other(
                "another name of the file may need other contents",
            ));
        }
        let same_file = format!("/proc/self/fd/{}", file.as_raw_fd());
        File::options().write(true).open(same_file)
    }

    /// A new, empty file at `path`.
    pub(super) fn replace(&self, path: &[u8]) -> io::Result<File> {
        let (folder, name) = self.parent(path, true)?;
        folder.replace_file(name)
    }

    /// The folder that holds `path`, and the name in it. A stored path may be hostile.
    fn parent<'a>(&self, path: &'a [u8], to_write: bool) -> io::Result<(Directory, &'a [u8])> {
        let names = Vec::from_iter(path.split(|byte| *byte == b'/'));
        let is_plain = |name: &&[u8]| !matches!(*name, b"" | b"." | b"..");
        let is_inside = (2..=DEEPEST + 2).contains(&names.len())
            && WRITABLE.iter().any(|top| top.as_bytes() == names[0])
            && names.iter().all(is_plain);
        let Some((name, parents)) = names.split_last().filter(|_| is_inside) else {
            return Err(io::Error::other(
                "a path leads out of the session's folders",
            ));
        };
        let mut folder = Directory::open(&self.path)?;
        for parent in parents {
            folder = match to_write {
                true => folder.writable_folder(*parent)?,
                false => folder.folder(*parent)?,
            };
        }
        Ok((folder, *name))
    }
}

/// Whether the host is short of something, or its store has failed.
fn is_hosts_fault(error: &io::Error) -> bool {
    use libc::{EIO, EMFILE, ENFILE, ENOMEM};
    matches!(error.raw_os_error(), Some(EIO | EMFILE | ENFILE | ENOMEM))
        || error.get_ref().is_some_and(|it| it.is::<BlobError>())
}
