//! The working folder, as the host's file operations see it.

use std::{io, sync::Arc};

use toolcell_jail::Folder;

use crate::{
    Error,
    engine::{FileInfo, OutputFile, Scratch},
};

pub(super) struct Files {
    pub folder: Arc<Folder>,
    pub quota: u64,
}

impl Scratch for Files {
    fn put(&mut self, path: &str, contents: &[u8]) -> Result<(), Error> {
        names_in(path)
            .and_then(|names| self.folder.write(&names, contents, self.quota))
            .map_err(|error| file_error(path, &error))
    }

    fn get(&mut self, path: &str) -> Result<Vec<u8>, Error> {
        names_in(path)
            .and_then(|names| self.folder.read(&names, self.quota))
            .map_err(|error| file_error(path, &error))
    }

    fn list(&mut self) -> Result<Vec<FileInfo>, Error> {
        let files = self.folder.list().map_err(|it| file_error(".", &it))?;
        let described = files
            .into_iter()
            .map(|(path, size)| FileInfo { path, size });
        Ok(described.collect())
    }

    fn take_outputs(&mut self, most: usize) -> Result<Vec<OutputFile>, Error> {
        let taken = self.folder.take_outputs(most);
        let taken = taken.map_err(|error| Error::Engine(error.to_string()))?;
        let files = taken.into_iter();
        Ok(Vec::from_iter(files.map(|(name, file)| OutputFile {
            name,
            contents: Box::new(file),
        })))
    }
}

/// The names that lead from the root to a file in `/files`, or in the working folder, `/scratch`.
fn names_in(path: &str) -> io::Result<Vec<&str>> {
    let mut names = Vec::from_iter((!path.starts_with('/')).then_some("scratch"));
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => _ = names.pop(),
            _ => names.push(name),
        }
    }
    let top = match path.starts_with("/files/") {
        true => "files",
        false => "scratch",
    };
    if names.len() < 2 || names[0] != top || path.contains('\0') {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    Ok(names)
}

/// In the same words as the wasm engine's.
fn file_error(path: &str, error: &io::Error) -> Error {
    let reason = match error.kind() {
        io::ErrorKind::InvalidInput => "the path must lead to a file inside the working folder",
        io::ErrorKind::InvalidFilename => "the name is too long",
        io::ErrorKind::IsADirectory => "it is a folder",
        io::ErrorKind::NotADirectory => "part of the path is not a folder",
        io::ErrorKind::NotFound => "there is no such file",
        io::ErrorKind::QuotaExceeded => "the scratch space is full (the policy's scratch_mib)",
        _ => &error.to_string(),
    };
    Error::File {
        path: path.to_owned(),
        reason: reason.to_owned(),
    }
}
