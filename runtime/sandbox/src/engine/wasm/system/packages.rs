//! The host's pure-Python packages, which every session sees read-only under `/packages`.
//!
//! They are read into memory once, so no script reaches the host's files and no replay sees a change.

use std::{
    collections::BTreeSet,
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::tree::{Kind, PACKAGES, Tree, join};
use crate::{Error, limit::MIB};

const MOST_BYTES: u64 = 512 * MIB;
const MOST_ITEMS: usize = 100_000;

/// These have a compiled part, and work without it.
const OPTIONALLY_COMPILED: &str =
    "charset_normalizer markupsafe msgpack simplejson sqlalchemy tomli wrapt yaml";

pub(crate) struct Packages {
    pub(super) tree: Arc<Tree>,
    /// The top-level modules and packages, and those of them that have compiled parts.
    names: BTreeSet<String>,
    compiled: BTreeSet<String>,
    bytes: u64,
    items: usize,
}

impl Packages {
    /// Where two folders have the same package, the first one's is used.
    pub(crate) fn load(folders: &[PathBuf]) -> Result<Self, Error> {
        let mut packages = Self {
            tree: Arc::new(Tree::for_packages()),
            names: BTreeSet::new(),
            compiled: BTreeSet::new(),
            bytes: 0,
            items: 0,
        };
        for folder in folders {
            let added =
                (folder.canonicalize()).and_then(|root| packages.add(&root, &root, PACKAGES));
            added.map_err(|error| {
                Error::Engine(format!(
                    "cannot read the packages in {}: {error}",
                    folder.display()
                ))
            })?;
        }
        Ok(packages)
    }

    fn add(&mut self, root: &Path, folder: &Path, seen_at: &str) -> io::Result<()> {
        let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            let name = entry.file_name().into_string().ok();
            let path = name.and_then(|name| join(seen_at, &name).ok());
            // A link that leads out of the folder, or back up, is left out.
            let is_inside = |real: &PathBuf| real.starts_with(root) && !folder.starts_with(real);
            let real = entry.path().canonicalize().ok().filter(is_inside);
            if let (Some(path), Some(real)) = (path, real) {
                self.add_item(root, &real, &path)?;
            }
        }
        Ok(())
    }

    fn add_item(&mut self, root: &Path, real: &Path, path: &str) -> io::Result<()> {
        let status = real.metadata()?;
        let ends_in = |endings: &[&str]| endings.iter().any(|ending| path.ends_with(ending));
        let is_foreign = path.contains("/__pycache__/") && !ends_in(&[".cpython-314.pyc"]);
        // Only its name is kept, for the message that a script gets.
        let is_compiled = ends_in(&[".so", ".pyd"]);
        let is_read = status.is_file() && !is_compiled && !is_foreign && !path.contains(".so.");
        self.items += 1;
        self.bytes += if is_read { status.len() } else { 0 };
        if self.bytes > MOST_BYTES || self.items > MOST_ITEMS {
            let reason = "they exceed 512 MiB or 100,000 files: install only what scripts need";
            return Err(io::Error::other(reason));
        }

        let taken = self.tree.status_at(path).ok().map(|it| it.kind);
        if status.is_dir() {
            // The parts of a namespace package add up.
            let is_package = self.tree.status_at(&format!("{path}/__init__.py")).is_ok();
            if taken.is_none() {
                self.unshared().add(path, None, 0);
            } else if taken == Some(Kind::File) || is_package {
                return Ok(());
            }
            return self.add(root, real, path);
        }
        if taken.is_none() && (is_read || is_compiled) {
            let contents = if is_read { fs::read(real)? } else { Vec::new() };
            // Python uses a cached compilation only if it has its source's time.
            let modified = (status.mtime() as u64).saturating_mul(1_000_000_000);
            self.unshared().add(path, Some(contents), modified);
            let name = top_level(path).map(str::to_owned);
            if is_compiled {
                self.compiled.extend(name);
            } else if ends_in(&[".py"]) {
                self.names.extend(name);
            }
        }
        Ok(())
    }

    fn unshared(&mut self) -> &mut Tree {
        Arc::get_mut(&mut self.tree).expect("no session has the tree while it is filled")
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// Those that a model can be told to import.
    pub(crate) fn usable(&self) -> Vec<&str> {
        let is_usable = |name: &&str| {
            let has_fallback = OPTIONALLY_COMPILED.split(' ').any(|known| known == *name);
            !name.starts_with('_')
                && *name != "bin"
                && (has_fallback || !self.compiled.contains(*name))
        };
        self.names
            .iter()
            .map(String::as_str)
            .filter(is_usable)
            .collect()
    }

    /// The package that a script uses by opening this path.
    pub(super) fn owner(&self, path: &str) -> Option<&str> {
        let path = path.replacen("/packages/__pycache__/", "/packages/", 1);
        self.names.get(top_level(&path)?).map(String::as_str)
    }
}

fn top_level(path: &str) -> Option<&str> {
    let name = path.strip_prefix(PACKAGES)?.split(['/', '.']).nth(1)?;
    (!name.is_empty() && name.chars().all(unicode_ident::is_xid_continue)).then_some(name)
}
