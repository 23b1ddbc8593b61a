//! A session's files. They outlive its processes, and go when the [`Folder`] is dropped.

mod digests;
mod outputs;
mod pieces;
mod snapshots;

use std::{
    cmp::Reverse,
    ffi::CString,
    fs,
    io::{self, Read, Write},
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::Arc,
};

use rustix::fs::{FileType, Stat};

use crate::{
    directory::{self, Directory, kind},
    keeper::Keeper,
};

pub(crate) const WORKING: &str = "scratch";
pub(crate) const TEMPORARY: &str = "tmp";
pub(crate) const SHARED_MEMORY: &str = "shm";
/// It holds `$INPUT_DIR` and `$OUTPUT_DIR`.
pub(crate) const TRANSFERRED: &str = "files";
pub(crate) const WRITABLE: [&str; 4] = [WORKING, TEMPORARY, SHARED_MEMORY, TRANSFERRED];

const MOST_ENTRIES: usize = 10_000;
const DEEPEST: usize = 64;

/// The folders of one session.
pub struct Folder {
    path: PathBuf,
    keeper: Arc<Keeper>,
    /// The places in it where the jail shows its Python. Removing one would undo the mount.
    pub(crate) mount_points: Vec<PathBuf>,
    digests: digests::Digests,
}

impl Folder {
    pub(crate) fn new(keeper: &Arc<Keeper>, read_only_folders: &[String]) -> io::Result<Self> {
        // Without namespaces a script can ask whether a path exists, so this one cannot be guessed.
        let made = tempfile::Builder::new()
            .prefix("")
            .rand_bytes(20)
            .tempdir_in(&keeper.folder)?;
        for name in top_names(read_only_folders) {
            fs::create_dir(made.path().join(name))?;
        }
        Ok(Self {
            path: made.keep(),
            keeper: keeper.clone(),
            mount_points: Vec::new(),
            digests: <_>::default(),
        })
    }

    /// Whether all that `new` made is still there.
    pub(crate) fn is_whole(&self, read_only_folders: &[String]) -> bool {
        top_names(read_only_folders).all(|name| self.path.join(name).is_dir())
    }

    /// Where the session's folders are in the host. Only the read-only ones are safe to use by path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether this process is a fork of the one that the folder belongs to.
    pub fn is_inherited(&self) -> bool {
        self.keeper.is_inherited()
    }

    /// Puts a file at `names`, which start with one of the session's folders, if all files then fit in `quota`.
    pub fn write(&self, names: &[&str], contents: &[u8], quota: u64) -> io::Result<()> {
        let (name, parents) = names.split_last().ok_or(io::ErrorKind::IsADirectory)?;
        let replaced = self.open(names).and_then(|file| file.metadata());
        let freed = replaced.map_or(0, |it| it.len());
        let room = (quota + freed).checked_sub(contents.len() as u64);
        let spare_entries = if freed > 0 { 0 } else { parents.len() };
        if parents.len() > DEEPEST
            || !room.is_some_and(|room| self.fits_beside(room, spare_entries))
        {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        let mut folder = Directory::open(&self.path)?;
        for parent in parents {
            folder = folder.make_folder(*parent)?;
        }
        folder.replace_file(*name)?.write_all(contents)
    }

    /// Reads the regular file at `names`, up to `most` bytes.
    pub fn read(&self, names: &[&str], most: u64) -> io::Result<Vec<u8>> {
        let mut contents = Vec::new();
        self.open(names)?.take(most).read_to_end(&mut contents)?;
        Ok(contents)
    }

    fn open(&self, names: &[&str]) -> io::Result<fs::File> {
        let (name, parents) = names.split_last().ok_or(io::ErrorKind::IsADirectory)?;
        let mut folder = Directory::open(&self.path)?;
        for parent in parents {
            folder = folder.folder(*parent)?;
        }
        folder.file(*name)
    }

    /// The paths and sizes of the working folder's regular files, if their names are UTF-8.
    pub fn list(&self) -> io::Result<Vec<(String, u64)>> {
        let mut files = Vec::new();
        self.walk(&[WORKING], |names, status| {
            let names: Result<Vec<_>, _> = names[1..].iter().map(|it| it.to_str()).collect();
            if let (Ok(names), FileType::RegularFile) = (names, kind(status)) {
                files.push((names.join("/"), status.st_size as u64));
            }
            ControlFlow::Continue(())
        })?;
        files.sort();
        Ok(files)
    }

    /// Whether the files are within `quota` bytes and the fixed limits on their number and depth.
    pub(crate) fn fits(&self, quota: u64) -> bool {
        self.fits_beside(quota, 0)
    }

    fn fits_beside(&self, quota: u64, other_entries: usize) -> bool {
        let (mut bytes, mut entries, mut fits) = (0, other_entries, true);
        // A folder that cannot be read now is counted at the next sample.
        let _ = self.walk(&WRITABLE, |names, status| {
            bytes = size(status).saturating_add(bytes);
            entries += 1;
            fits = bytes <= quota && entries <= MOST_ENTRIES && names.len() <= DEEPEST + 1;
            match fits {
                true => ControlFlow::Continue(()),
                false => ControlFlow::Break(()),
            }
        });
        fits
    }

    /// Removes the newest files until the rest fit. No process of the session may be running.
    pub fn shrink(&self, quota: u64) -> io::Result<()> {
        let mut found = Vec::new();
        self.walk(&WRITABLE, |names, status| {
            found.push((names.to_vec(), *status));
            ControlFlow::Continue(())
        })?;
        // What is too deep goes first, then files, then folders from the inside out.
        found.sort_by_key(|(names, status)| {
            let is_folder = kind(status) == FileType::Directory;
            let depth = if is_folder { names.len() } else { 0 };
            let age = Reverse((status.st_ctime, status.st_ctime_nsec));
            (names.len() <= DEEPEST + 1, is_folder, Reverse(depth), age)
        });

        let mut bytes: u128 = found.iter().map(|(_, it)| u128::from(size(it))).sum();
        let mut entries = found.len();
        for (names, status) in &found {
            let is_in_the_way = entries > MOST_ENTRIES
                || names.len() > DEEPEST + 1
                || (bytes > quota.into() && size(status) > 0);
            if let (true, Some((name, parents))) = (is_in_the_way, names.split_last()) {
                let mut folder = Directory::open(&self.path)?;
                for parent in parents {
                    folder = folder.writable_folder(parent)?;
                }
                folder.remove(name)?;
                bytes -= u128::from(size(status));
                entries -= 1;
            }
        }
        Ok(())
    }

    /// Visits what is in the folders `tops`, down to one level past the deepest that is allowed.
    fn walk(
        &self,
        tops: &[&str],
        mut visit: impl FnMut(&[CString], &Stat) -> ControlFlow<()>,
    ) -> io::Result<()> {
        fn descend(
            parent: &Directory,
            names: &mut Vec<CString>,
            visit: &mut impl FnMut(&[CString], &Stat) -> ControlFlow<()>,
        ) -> ControlFlow<()> {
            let folder = names.last().and_then(|name| parent.folder(name).ok());
            let Some(folder) = folder.filter(|_| names.len() <= DEEPEST + 1) else {
                return ControlFlow::Continue(());
            };
            for (name, status) in folder.entries().into_iter().flatten() {
                names.push(name);
                visit(names, &status)?;
                if kind(&status) == FileType::Directory {
                    descend(&folder, names, visit)?;
                }
                names.pop();
            }
            ControlFlow::Continue(())
        }

        let session = Directory::open(&self.path)?;
        for top in tops {
            if descend(&session, &mut vec![CString::new(*top)?], &mut visit).is_break() {
                break;
            }
        }
        Ok(())
    }
}

fn top_names(read_only_folders: &[String]) -> impl Iterator<Item = &str> {
    read_only_folders.iter().map(String::as_str).chain(WRITABLE)
}

/// A file with holes counts in full, because the host may read it.
fn size(status: &Stat) -> u64 {
    match kind(status) {
        FileType::Directory => 0,
        _ => status.st_size as u64,
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if !self.is_inherited() {
            // What is left goes with the keeper's folder.
            let _ = directory::remove_all(&self.path);
        }
    }
}
