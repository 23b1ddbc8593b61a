//! The per-user cache of the compiled image. Whatever is wrong with it costs only a compilation.
//!
//! An entry is machine code, so it is loaded only from a file that the user owns and nobody else can
//! write, and only if it matches the checksum in its name.

use std::{
    env,
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::PathBuf,
    time::Duration,
};

use super::machine_code::checksum;

/// Entries of other releases are deleted when they are this old.
const STALE_AFTER: Duration = Duration::from_secs(30 * 24 * 3600);

pub(super) struct Cache {
    folder: Option<PathBuf>,
    prefix: String,
}

impl Cache {
    pub(super) fn new(key: u64) -> Self {
        let chosen = env::var_os("TOOLCELL_CACHE_DIR")
            .filter(|folder| !folder.is_empty())
            .map(PathBuf::from);
        let folder = chosen.or_else(|| Some(dirs::cache_dir()?.join("toolcell")));
        Self {
            folder,
            prefix: format!("{key:016x}-"),
        }
    }

    pub(super) fn has_entry(&self) -> bool {
        self.entries()
            .any(|(name, _)| name.starts_with(&self.prefix))
    }

    pub(super) fn open(&self) -> Option<File> {
        self.entries().find_map(|(name, path)| {
            let expected = u32::from_str_radix(name.strip_prefix(&self.prefix)?, 16).ok()?;
            let file = File::open(path).ok()?;
            let metadata = file.metadata().ok()?;
            let is_private = metadata.uid() == rustix::process::geteuid().as_raw()
                && metadata.mode() & 0o022 == 0;
            (is_private && checksum(&file).ok()? == expected).then_some(file)
        })
    }

    /// Held until the result is dropped.
    pub(super) fn lock(&self) -> io::Result<File> {
        let file = File::create(self.created_folder()?.join("lock"))?;
        file.lock()?;
        Ok(file)
    }

    pub(super) fn store(&self, code: &[u8]) -> io::Result<File> {
        let folder = self.created_folder()?;
        for (name, path) in self.entries() {
            let age = path
                .metadata()
                .and_then(|metadata| metadata.modified())
                .ok()
                .and_then(|at| at.elapsed().ok());
            if name.starts_with(&self.prefix) || age.is_some_and(|age| age > STALE_AFTER) {
                let _ = fs::remove_file(path);
            }
        }
        let path = folder.join(format!(
            "{}{:08x}.cwasm",
            self.prefix,
            crc32fast::hash(code)
        ));
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(code)?;
        draft.persist(&path)?;
        File::open(path)
    }

    fn created_folder(&self) -> io::Result<&PathBuf> {
        let folder = self
            .folder
            .as_ref()
            .ok_or_else(|| io::Error::other("the user has no cache folder"))?;
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)?;
        Ok(folder)
    }

    /// Each entry's name without its extension, and its path.
    fn entries(&self) -> impl Iterator<Item = (String, PathBuf)> {
        let listing = self
            .folder
            .as_ref()
            .and_then(|folder| fs::read_dir(folder).ok());
        listing.into_iter().flatten().flatten().filter_map(|entry| {
            let name = entry
                .file_name()
                .to_str()?
                .strip_suffix(".cwasm")?
                .to_owned();
            let is_ours = name.len() == 25
                && name
                    .bytes()
                    .all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
            is_ours.then(|| (name, entry.path()))
        })
    }
}
