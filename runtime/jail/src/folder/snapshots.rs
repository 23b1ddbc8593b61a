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
use toolcell_checkpoint::{Item, Node, Snapshot};

use super::{DEEPEST, Folder, MOST_ENTRIES, WRITABLE, size};
use crate::directory::{Directory, kind};

const PERMISSIONS: u32 = 0o777;

impl Folder {
    /// `None` if the files hold more than `most` bytes.
    ///
    /// Every file is read, because a write through a memory map need not change a file's times.
    pub fn snapshot(&self, earlier: &Snapshot, most: u64) -> io::Result<Option<Snapshot>> {
        let found = self.statuses()?;
        if found.values().map(size).fold(0, u64::saturating_add) > most {
            return Ok(None);
        }
        let mut snapshot = Snapshot::default();
        for (path, status) in found {
            match self.load(&path, &status) {
                Ok((item, contents)) => {
                    let node = Node::new(item, &contents, earlier.0.get(&path));
                    snapshot.0.insert(path, node);
                }
                // The host is short of something. Any other error means that a script moved the item.
                Err(error) if is_shortage(&error) => return Err(error),
                Err(_) => {}
            }
        }
        Ok(Some(snapshot))
    }

    /// Changes only what differs, and files in place, so that those which are open stay so.
    pub fn restore(&self, snapshot: &Snapshot) -> io::Result<()> {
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
        for (path, node) in &snapshot.0 {
            if unchanged.contains(path) || self.is_mounted(path) {
                continue;
            }
            if let Item::File { mode, modified, .. } = node.item {
                let file = self.fill(path, &node.contents())?;
                file.set_permissions(Permissions::from_mode(mode & PERMISSIONS))?;
                file.set_modified(UNIX_EPOCH.checked_add(modified).unwrap_or(UNIX_EPOCH))?;
                continue;
            }
            let (folder, name) = self.parent(path, true)?;
            match &node.item {
                Item::Folder => drop(folder.make_folder(name)?),
                Item::Link(target) => folder.make_link(name, target)?,
                Item::File { .. } | Item::Special => {}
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

    fn load(&self, path: &[u8], status: &Stat) -> io::Result<(Item, Vec<u8>)> {
        let (mut item, mut contents) = (self.load_item(path, status)?, Vec::new());
        if let Item::File { size, .. } = &mut item {
            let (folder, name) = self.parent(path, false)?;
            contents.reserve_exact(*size as usize);
            *size = folder.file(name)?.take(*size).read_to_end(&mut contents)? as u64;
        }
        Ok((item, contents))
    }

    /// The file at `path`, with these contents.
    fn fill(&self, path: &[u8], contents: &[u8]) -> io::Result<File> {
        let (folder, name) = self.parent(path, false)?;
        let mut in_place = None;
        if let Ok(file) = folder.file(name) {
            let mut found = Vec::new();
            ((&file).take(contents.len() as u64 + 1)).read_to_end(&mut found)?;
            if found == contents {
                return Ok(file);
            }
            // Another name of the same file may need other contents.
            if file.metadata()?.nlink() == 1 {
                let same_file = format!("/proc/self/fd/{}", file.as_raw_fd());
                in_place = File::options().write(true).open(same_file).ok();
            }
        }
        let file = match in_place {
            Some(file) => file,
            None => self.parent(path, true)?.0.replace_file(name)?,
        };
        file.write_all_at(contents, 0)?;
        file.set_len(contents.len() as u64)?;
        Ok(file)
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

fn is_shortage(error: &io::Error) -> bool {
    use libc::{EIO, EMFILE, ENFILE, ENOMEM};
    matches!(error.raw_os_error(), Some(EIO | EMFILE | ENFILE | ENOMEM))
}
