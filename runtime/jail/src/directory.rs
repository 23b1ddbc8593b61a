//! Folders whose contents a script controls, even while they are read. No link is ever followed.

use std::{
    ffi::{CStr, CString},
    fs::File,
    io,
    os::fd::{AsRawFd, OwnedFd},
    path::Path,
};

use rustix::{
    fs::{self, AtFlags, CWD, Dir, FileType, Mode, OFlags, Stat},
    io::Errno,
    path::Arg,
};

const SAFELY: OFlags = OFlags::NOFOLLOW
    .union(OFlags::CLOEXEC)
    .union(OFlags::NONBLOCK);

pub(crate) struct Directory(OwnedFd);

pub(crate) fn kind(status: &Stat) -> FileType {
    FileType::from_raw_mode(status.st_mode)
}

impl Directory {
    /// `path` must be the host's own choice.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let flags = SAFELY | OFlags::DIRECTORY;
        Ok(Self(fs::openat(CWD, path, flags, Mode::empty())?))
    }

    pub(crate) fn folder(&self, name: impl Arg + Copy) -> io::Result<Self> {
        let needed = Mode::RUSR | Mode::XUSR;
        self.open_entry(name, FileType::Directory, needed).map(Self)
    }

    /// The folder, made if it is absent, and writable.
    pub(crate) fn make_folder(&self, name: impl Arg + Copy) -> io::Result<Self> {
        match fs::mkdirat(&self.0, name, Mode::from_raw_mode(0o755)) {
            Ok(()) | Err(Errno::EXIST) => self.writable_folder(name),
            Err(errno) => Err(errno.into()),
        }
    }

    pub(crate) fn writable_folder(&self, name: impl Arg + Copy) -> io::Result<Self> {
        self.open_entry(name, FileType::Directory, Mode::RWXU)
            .map(Self)
    }

    pub(crate) fn file(&self, name: impl Arg + Copy) -> io::Result<File> {
        self.open_entry(name, FileType::RegularFile, Mode::RUSR)
            .map(File::from)
    }

    pub(crate) fn link_target(&self, name: &[u8]) -> io::Result<Vec<u8>> {
        Ok(fs::readlinkat(&self.0, name, Vec::new())?.into_bytes())
    }

    pub(crate) fn make_link(&self, name: &[u8], target: &[u8]) -> io::Result<()> {
        Ok(fs::symlinkat(target, &self.0, name)?)
    }

    /// Takes the place of whatever has the name, and never writes through it.
    pub(crate) fn replace_file(&self, name: impl Arg + Copy) -> io::Result<File> {
        match fs::unlinkat(&self.0, name, AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT) => {}
            Err(errno) => return Err(errno.into()),
        }
        let flags = SAFELY | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        Ok(fs::openat(&self.0, name, flags, Mode::from_raw_mode(0o644))?.into())
    }

    /// Looks at the entry before opening it, and gives the owner back the rights that are
    /// `needed`: a script must not hide files by taking them away.
    fn open_entry(
        &self,
        name: impl Arg + Copy,
        wanted: FileType,
        needed: Mode,
    ) -> io::Result<OwnedFd> {
        let entry = fs::openat(&self.0, name, SAFELY | OFlags::PATH, Mode::empty())?;
        let status = fs::fstat(&entry)?;
        match (wanted, kind(&status)) {
            (wanted, found) if wanted == found => {}
            (FileType::Directory, _) => return Err(io::ErrorKind::NotADirectory.into()),
            (_, FileType::Directory) => return Err(io::ErrorKind::IsADirectory.into()),
            _ => return Err(io::Error::other("it is not a regular file")),
        }
        let same_entry = format!("/proc/self/fd/{}", entry.as_raw_fd());
        let mode = Mode::from_raw_mode(status.st_mode);
        if !mode.contains(needed) {
            fs::chmod(&same_entry, mode | needed)?;
        }
        Ok(fs::open(same_entry, OFlags::CLOEXEC, Mode::empty())?)
    }

    /// An entry that goes away meanwhile is left out.
    pub(crate) fn entries(&self) -> io::Result<impl Iterator<Item = (CString, Stat)>> {
        let names = Dir::read_from(&self.0)?.map_while(Result::ok);
        let names = names.map(|entry| entry.file_name().to_owned());
        Ok(names
            .filter(|name| ![c".", c".."].contains(&name.as_c_str()))
            .filter_map(|name| {
                let status = fs::statat(&self.0, &name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
                Some((name, status))
            }))
    }

    /// Removes a file, or a folder with all that it holds, at any depth.
    pub(crate) fn remove(&self, name: &CStr) -> io::Result<()> {
        let Ok(top) = self.writable_folder(name) else {
            return Ok(fs::unlinkat(&self.0, name, AtFlags::empty())?);
        };
        // What lies deeper is moved up to the top, which needs neither a stack nor many descriptors.
        let mut left: Vec<CString> = top.entries()?.map(|(name, _)| name).collect();
        while let Some(name) = left.pop() {
            let Ok(folder) = top.writable_folder(&name) else {
                fs::unlinkat(&top.0, &name, AtFlags::empty())?;
                continue;
            };
            for (inner, status) in folder.entries()? {
                if kind(&status) != FileType::Directory {
                    fs::unlinkat(&folder.0, &inner, AtFlags::empty())?;
                    continue;
                }
                folder.writable_folder(&inner)?;
                let mut lifted = status.st_ino.to_string();
                while fs::statat(&top.0, &lifted, AtFlags::SYMLINK_NOFOLLOW).is_ok() {
                    lifted.push('_');
                }
                fs::renameat(&folder.0, &inner, &top.0, &lifted)?;
                left.push(CString::new(lifted)?);
            }
            fs::unlinkat(&top.0, &name, AtFlags::REMOVEDIR)?;
        }
        Ok(fs::unlinkat(&self.0, name, AtFlags::REMOVEDIR)?)
    }
}

/// Removes one of the host's own folders, with whatever scripts left in it.
pub(crate) fn remove_all(path: &Path) -> io::Result<()> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let flags = SAFELY | OFlags::DIRECTORY | OFlags::PATH;
    Directory(fs::open(parent, flags, Mode::empty())?).remove(&name.as_cow_c_str()?)
}
