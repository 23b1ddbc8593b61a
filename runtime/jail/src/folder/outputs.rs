//! Takes the files that a script has left in `$OUTPUT_DIR`.

use std::{
    fs::File,
    io::{self, Read, Take},
};

use rustix::fs::FileType;

use super::{Folder, TRANSFERRED, size};
use crate::directory::{Directory, kind};

impl Folder {
    /// Opens the first `most` regular files at the top of `/files/output`, by name, and removes
    /// them, so that they are in no snapshot. A process that still writes to one cannot lengthen it.
    pub fn take_outputs(&self, most: usize) -> io::Result<Vec<(String, Take<File>)>> {
        let top = Directory::open(&self.path)?.folder(TRANSFERRED)?;
        let folder = match top.writable_folder("output") {
            Err(error) if is_scripts_doing(&error) => return Ok(Vec::new()),
            opened => opened?,
        };
        let is_file = |(_, status): &(_, _)| kind(status) == FileType::RegularFile;
        let mut found: Vec<_> = folder.entries()?.filter(is_file).collect();
        found.sort_by(|(one, _), (other, _)| one.cmp(other));
        let mut taken = Vec::new();
        for (name, status) in found.into_iter().take(most) {
            let file = match folder.file(name.as_c_str()) {
                Err(error) if is_scripts_doing(&error) => continue,
                opened => opened?,
            };
            // One that stays is removed when the next cell starts.
            let _ = folder.remove(&name);
            let name = name.to_string_lossy().into_owned();
            taken.push((name, file.take(size(&status))));
        }
        Ok(taken)
    }
}

/// Whether the entry is gone or has become something else.
fn is_scripts_doing(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound || error.raw_os_error().is_none()
}
