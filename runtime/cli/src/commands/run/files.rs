//! `--file` and `--out-dir`: files into and out of the script's working folder.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cap_std::fs::{Dir, OpenOptions};
use toolcell::Session;

use crate::terminal;

/// The contents of each `--file`, by its name in the working folder.
pub(super) struct InputFiles(BTreeMap<String, Vec<u8>>);

impl InputFiles {
    pub(super) fn read(arguments: &[PathBuf], scratch_mib: u64) -> Result<Self> {
        let mut files = BTreeMap::new();
        let mut room = scratch_mib << 20;
        for argument in arguments {
            let (name, path) = name_and_path(argument)?;
            let mut contents = Vec::new();
            File::open(path)
                .and_then(|file| file.take(room + 1).read_to_end(&mut contents))
                .with_context(|| format!("cannot read {}", path.display()))?;
            room = room.checked_sub(contents.len() as u64).with_context(|| {
                format!(
                    "{} does not fit in the policy's scratch_mib = {scratch_mib}",
                    path.display()
                )
            })?;
            ensure!(
                files.insert(name.to_owned(), contents).is_none(),
                "two files would be called {name:?}; rename one with --file NAME=PATH"
            );
        }
        Ok(Self(files))
    }

    pub(super) async fn put_into(&self, session: &Session) -> Result<()> {
        for (name, contents) in &self.0 {
            session.write_file(name, contents).await.context("--file")?;
        }
        Ok(())
    }
}

fn name_and_path(argument: &Path) -> Result<(&str, &Path)> {
    // Paths such as data/year=2026/a.csv are common.
    if let Some((name, path)) = argument.to_str().and_then(|text| text.split_once('='))
        && !argument.exists()
    {
        return Ok((name, Path::new(path)));
    }
    match argument.file_name().and_then(|name| name.to_str()) {
        Some(name) => Ok((name, argument)),
        None => bail!("--file {} has no UTF-8 file name", argument.display()),
    }
}

pub(super) struct OutDir(PathBuf);

impl OutDir {
    pub(super) fn create(path: &Path) -> Result<Self> {
        fs::create_dir_all(path)
            .with_context(|| format!("cannot create the folder {}", path.display()))?;
        Ok(Self(path.to_owned()))
    }

    /// Copies out the session's files, except inputs that are unchanged. One failure stops no other.
    pub(super) async fn fill(&self, session: &Session, inputs: &InputFiles) -> Result<()> {
        let mut failures = 0;
        for file in session.list_files().await? {
            let contents = session.read_file(&file.path).await?;
            if inputs.0.get(&file.path) != Some(&contents)
                && let Err(error) = self.write(&file.path, &contents)
            {
                terminal::say(format_args!("cannot write {:?}: {error}", file.path));
                failures += 1;
            }
        }
        ensure!(
            failures == 0,
            "{failures} of the script's files could not be written to {}",
            self.0.display()
        );
        Ok(())
    }

    /// The script chose `name`. A `Dir` keeps it inside the folder, even if that changes meanwhile.
    fn write(&self, name: &str, contents: &[u8]) -> Result<()> {
        fs::create_dir_all(&self.0)?;
        let folder = Dir::open_ambient_dir(&self.0, cap_std::ambient_authority())?;
        let path = Path::new(name);
        // A `Dir` would follow a link that stays inside it.
        let is_link = |part: &&Path| {
            folder
                .symlink_metadata(part)
                .is_ok_and(|it| it.is_symlink())
        };
        if let Some(link) = path.ancestors().find(is_link) {
            bail!("{} is a symbolic link", self.0.join(link).display());
        }
        if let Some(parent) = path.parent() {
            folder.create_dir_all(parent)?;
        }
        // Writing in place would also change a file that is hard-linked from elsewhere.
        if folder.is_file(path) {
            folder.remove_file(path)?;
        }
        let mut file = folder.open_with(path, OpenOptions::new().write(true).create_new(true))?;
        Ok(file.write_all(contents)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The library gives no such names; this is the second line of defence.
    #[test]
    fn names_that_climb_out_are_refused() {
        let root = tempfile::tempdir().unwrap();
        let out = OutDir::create(&root.path().join("out")).unwrap();
        let absolute = root.path().join("escaped");
        for name in ["../escaped", "a/../../escaped", absolute.to_str().unwrap()] {
            assert!(out.write(name, b"x").is_err(), "{name}");
        }
        assert!(!absolute.exists());
    }

    #[cfg(unix)]
    #[test]
    fn a_link_that_stays_inside_the_folder_is_not_followed_either() {
        let root = tempfile::tempdir().unwrap();
        let out = OutDir::create(root.path()).unwrap();
        out.write("real/kept", b"mine").unwrap();
        std::os::unix::fs::symlink("real", root.path().join("link")).unwrap();
        assert!(out.write("link/kept", b"x").is_err());
        assert_eq!(fs::read(root.path().join("real/kept")).unwrap(), b"mine");
    }
}
