//! A skill's files as a zip.

use std::io::{Cursor, Read, Write};

use zip::result::ZipResult;
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

pub(crate) const MAX_SKILL_BYTES: u64 = 30_000_000;
const MAX_ENTRIES: usize = 10_000;

pub(crate) struct SkillFile {
    pub(crate) path: String,
    pub(crate) contents: Vec<u8>,
}

/// Counts a skill's files against its limits.
#[derive(Default)]
pub(super) struct Tally {
    entries: usize,
    bytes: u64,
}

impl Tally {
    pub(super) fn add(&mut self, bytes: u64) -> Result<(), String> {
        self.entries += 1;
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > MAX_SKILL_BYTES {
            let megabytes = MAX_SKILL_BYTES / 1_000_000;
            return Err(format!("a skill may be {megabytes} MB at most, unpacked"));
        }
        if self.entries > MAX_ENTRIES {
            return Err(format!("a skill may have {MAX_ENTRIES} files at most"));
        }
        Ok(())
    }
}

/// The plain files of a zip, in memory. Their paths have not been checked.
pub(super) fn read(zip: &[u8]) -> Result<Vec<SkillFile>, String> {
    let mut archive = ZipArchive::new(Cursor::new(zip)).map_err(unreadable)?;
    if archive.has_duplicate_names() {
        return Err("the zip has two entries with one name".into());
    }
    let mut tally = Tally::default();
    for index in 0..archive.len() {
        tally.add(archive.by_index_raw(index).map_err(unreadable)?.size())?;
    }
    let mut files = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(unreadable)?;
        let (path, size) = (entry.name().map_err(unreadable)?.into_owned(), entry.size());
        if entry.is_symlink() {
            return Err(format!(
                "{path:?} is a link, and a skill holds only plain files"
            ));
        } else if entry.is_dir() {
            continue;
        }
        // The size that was counted is only the zip's claim.
        let mut contents = Vec::new();
        entry
            .take(size + 1)
            .read_to_end(&mut contents)
            .map_err(unreadable)?;
        if contents.len() as u64 != size {
            return Err(unreadable(format!(
                "{path:?} is not of the size that it states"
            )));
        }
        files.push(SkillFile { path, contents });
    }
    Ok(files)
}

/// A zip with the files in one top folder. The same files give the same bytes.
pub(super) fn write(folder: &str, files: &[SkillFile]) -> ZipResult<Vec<u8>> {
    let options = SimpleFileOptions::default()
        .compression_level(Some(1))
        .last_modified_time(zip::DateTime::default());
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for file in files {
        zip.start_file(format!("{folder}/{}", file.path), options)?;
        zip.write_all(&file.contents)?;
    }
    Ok(zip.finish()?.into_inner())
}

fn unreadable(reason: impl std::fmt::Display) -> String {
    format!("the zip cannot be read: {reason}")
}
