//! Checks a skill's files, and packs them in the one form in which skills are kept.

use std::collections::HashSet;

use axum::body::Bytes;

use super::archive::{self, SkillFile, Tally};
use super::front_matter::FrontMatter;

pub(super) const MANIFEST: &str = "SKILL.md";
/// What macOS and Windows add to a folder or a zip.
const LITTER: [&str; 3] = ["__MACOSX", ".DS_Store", "Thumbs.db"];
const MAX_NAME_BYTES: usize = 255;
const MAX_PATH_BYTES: usize = 1024;

/// One version of a skill, checked.
pub(crate) struct Bundle {
    pub(super) about: FrontMatter,
    /// Plain files with safe paths, in a top folder that has the skill's name.
    pub(super) zip: Bytes,
}

impl Bundle {
    /// From the parts of an upload: files named by their paths, or one zip.
    pub(crate) fn uploaded(parts: Vec<SkillFile>) -> Result<Self, String> {
        let files = match &parts[..] {
            [only] if only.contents.starts_with(b"PK") => archive::read(&only.contents)?,
            _ => parts,
        };
        let bundle = Self::of(files)?;
        bundle.about.check_as_upload().map_err(in_manifest)?;
        Ok(bundle)
    }

    pub(super) fn of(given: Vec<SkillFile>) -> Result<Self, String> {
        let (mut files, mut tally) = (Vec::new(), Tally::default());
        for SkillFile { path, contents } in given {
            tally.add(contents.len() as u64)?;
            let path = safe_path(&path)?;
            if !path.split('/').any(|name| LITTER.contains(&name)) {
                files.push(SkillFile { path, contents });
            }
        }
        files.sort_by(|one, other| one.path.cmp(&other.path));
        check_distinct(&files)?;
        let folder = remove_top_folder(&mut files);
        let manifest = files.iter().find(|file| file.path == MANIFEST).ok_or(
            "SKILL.md must be at the top of the upload, or in the one folder that holds all its files",
        )?;
        let about =
            FrontMatter::read(&manifest.contents, folder.as_deref()).map_err(in_manifest)?;
        let zip = archive::write(&about.name, &files).map_err(|error| error.to_string())?;
        Ok(Self {
            about,
            zip: zip.into(),
        })
    }
}

/// The files of a bundle's zip, by their paths within the skill's folder.
pub(super) fn files_of(zip: &[u8]) -> Result<Vec<SkillFile>, String> {
    let mut files = archive::read(zip)?;
    remove_top_folder(&mut files);
    // They are about to be written to disk, and others may be able to write to a bucket.
    for file in &mut files {
        file.path = safe_path(&file.path)?;
    }
    Ok(files)
}

/// A relative path with `/` between its names, which cannot lead out of a folder.
fn safe_path(path: &str) -> Result<String, String> {
    const SEPARATORS: [char; 2] = ['/', '\\'];
    let mut names: Vec<&str> = path.split(SEPARATORS).collect();
    names.retain(|name| !matches!(*name, "" | "."));
    if path.len() > MAX_PATH_BYTES || names.iter().any(|name| name.len() > MAX_NAME_BYTES) {
        return Err(format!(
            "a path may have {MAX_PATH_BYTES} bytes at most, and each name in it {MAX_NAME_BYTES}"
        ));
    }
    let has_drive = matches!(path.as_bytes(), [_, b':', b'/' | b'\\', ..]);
    if path.starts_with(SEPARATORS) || has_drive || names.contains(&"..") {
        return Err(format!(
            "{path:?} must be a relative path inside the skill's folder"
        ));
    }
    if names.is_empty() || path.contains(char::is_control) {
        return Err(format!("{path:?} cannot be the path of a file"));
    }
    Ok(names.join("/"))
}

fn check_distinct(files: &[SkillFile]) -> Result<(), String> {
    let mut paths = HashSet::new();
    // In sorted order, a file comes before those that take it for a folder.
    for SkillFile { path, .. } in files {
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        if let Some(folder) = folders.find(|folder| paths.contains(folder)) {
            return Err(format!("{folder:?} is both a file and a folder"));
        }
        if !paths.insert(path.as_str()) {
            return Err(format!("{path:?} is given twice"));
        }
    }
    Ok(())
}

/// If one folder holds all the files, takes it off their paths and returns its name.
fn remove_top_folder(files: &mut [SkillFile]) -> Option<String> {
    let folder = files.first()?.path.split_once('/')?.0.to_owned();
    let prefix = format!("{folder}/");
    if !files.iter().all(|file| file.path.starts_with(&prefix)) {
        return None;
    }
    for file in files {
        file.path.replace_range(..prefix.len(), "");
    }
    Some(folder)
}

fn in_manifest(reason: String) -> String {
    format!("{MANIFEST}: {reason}")
}
