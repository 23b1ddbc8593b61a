//! Reads the operator's skills from disk.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::archive::{SkillFile, Tally};
use super::bundle::{Bundle, MANIFEST};

/// In the order of their names. Each path is a skill's folder, or holds such folders.
pub(super) fn load(paths: &[PathBuf]) -> Result<Vec<Bundle>, String> {
    let mut bundles = BTreeMap::new();
    for path in paths {
        for folder in skill_folders(path).map_err(|reason| at(path, reason))? {
            let bundle = read(&folder).map_err(|reason| at(&folder, reason))?;
            if let Some(twin) = bundles.insert(bundle.about.name.clone(), bundle) {
                let reason = format!("another skill is also named `{}`", twin.about.name);
                return Err(at(&folder, reason));
            }
        }
    }
    Ok(bundles.into_values().collect())
}

fn skill_folders(path: &Path) -> Result<Vec<PathBuf>, String> {
    if path.join(MANIFEST).exists() {
        return Ok(vec![path.to_owned()]);
    }
    let mut folders = Vec::new();
    for entry in fs::read_dir(path).map_err(text)? {
        let entry = entry.map_err(text)?;
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        if !is_hidden && entry.path().join(MANIFEST).exists() {
            folders.push(entry.path());
        }
    }
    if folders.is_empty() {
        return Err(format!("neither it nor a folder in it has a {MANIFEST}"));
    }
    folders.sort();
    Ok(folders)
}

/// Every client can read a skill, so a link is followed only if it stays in the folder.
fn read(folder: &Path) -> Result<Bundle, String> {
    let root = folder.canonicalize().map_err(text)?;
    let name = Path::new(root.file_name().unwrap_or_default());
    let (mut files, mut tally) = (Vec::new(), Tally::default());
    let entries = WalkDir::new(&root).min_depth(1).follow_links(true);
    for entry in entries.into_iter().filter_entry(is_content) {
        let entry = entry.map_err(text)?;
        let inner = entry.path().strip_prefix(&root).map_err(text)?;
        if !entry
            .path()
            .canonicalize()
            .map_err(text)?
            .starts_with(&root)
        {
            return Err(at(inner, "this link leads out of the skill's folder"));
        }
        if entry.file_type().is_file() {
            tally.add(entry.metadata().map_err(text)?.len())?;
            let path = name.join(inner).into_os_string().into_string();
            files.push(SkillFile {
                path: path.map_err(|_| at(inner, "this name is not UTF-8"))?,
                contents: fs::read(entry.path()).map_err(|error| at(inner, error))?,
            });
        }
    }
    Bundle::of(files)
}

/// Leaves out Git's folder, and those in which Kubernetes keeps the versions of a mounted volume.
fn is_content(entry: &DirEntry) -> bool {
    let name = entry.file_name().as_encoded_bytes();
    name != b".git" && !name.starts_with(b"..")
}

fn at(path: &Path, reason: impl std::fmt::Display) -> String {
    format!("{}: {reason}", path.display())
}

fn text(error: impl ToString) -> String {
    error.to_string()
}
