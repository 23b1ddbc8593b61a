//! The jail's folder, and the process that removes it if the host is killed: `python/keeper.py`.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, PipeWriter, Read},
    os::unix::{fs::MetadataExt, fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use serde::Deserialize;

use crate::{Error, directory, error::last_words};

const PREFIX: &str = "toolcell-jail-";
const VERSIONS: std::ops::RangeInclusive<[u8; 2]> = [3, 11]..=[3, 14];
/// A folder is locked soon after it is made.
const YOUNGEST_ABANDONED: Duration = Duration::from_secs(60);

/// What an interpreter says of itself.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Python {
    /// Major, minor and micro.
    pub version: [u8; 3],
    /// The program itself, not a wrapper that starts it.
    pub executable: PathBuf,
    /// The files and folders that it consists of.
    pub(crate) paths: Vec<PathBuf>,
    /// The variables that it needs to find them.
    pub(crate) environment: Vec<(String, String)>,
}

impl Python {
    /// Whether it has a package of this name where scripts can import it.
    pub fn has_package(&self, name: &str) -> bool {
        let has = |folder: &PathBuf| folder.join(name).join("__init__.py").is_file();
        self.paths.iter().any(has)
    }
}

pub(crate) struct Keeper {
    pub folder: PathBuf,
    pub python: Python,
    /// The keeper waits until every copy of this is closed. Servers and supervisors hold one each.
    pub lifeline: PipeWriter,
    process: Child,
    host: u32,
    /// Tells other hosts, and cleaners such as systemd's, that the folder is in use.
    _locked: File,
}

impl Keeper {
    pub(crate) fn start(python: &Path) -> Result<Self, Error> {
        let temporary = std::env::temp_dir().canonicalize()?;
        remove_abandoned(&temporary);
        let folder = tempfile::Builder::new()
            .prefix(PREFIX)
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in(temporary)?;
        let locked = File::open(&folder)?;
        locked.lock()?;

        let (log, shown) = (folder.path().join("keeper.log"), python.display());
        let (waited_on, lifeline) = io::pipe()?;
        let process = Command::new(python)
            .args(["-E", "-c", include_str!("../python/keeper.py")])
            .arg(folder.path())
            .stdin(waited_on)
            .stdout(Stdio::piped())
            .stderr(File::create(&log)?)
            // Out of reach of what is sent to the host's whole group, such as Ctrl-C.
            .process_group(0)
            .spawn()
            .map_err(|error| Error::Python(format!("cannot run the Python {shown}: {error}")))?;
        let mut keeper = Self {
            folder: folder.keep(),
            python: Python::default(),
            lifeline,
            process,
            host: std::process::id(),
            _locked: locked,
        };

        keeper.python = keeper.read_description().ok_or_else(|| {
            let reason = last_words(&log);
            Error::Python(format!(
                "{shown} is not a working Python 3.11 to 3.14{reason}"
            ))
        })?;
        let [major, minor, micro] = keeper.python.version;
        if !VERSIONS.contains(&[major, minor]) {
            return Err(Error::Python(format!(
                "{shown} is Python {major}.{minor}.{micro}, and the native engine needs 3.11 to 3.14"
            )));
        }
        Ok(keeper)
    }

    /// Start-up files may print lines of their own first.
    fn read_description(&mut self) -> Option<Python> {
        let output = BufReader::new(self.process.stdout.take()?.take(1 << 20));
        let mut lines = output.split(b'\n').map_while(Result::ok);
        lines.find_map(|line| serde_json::from_slice(&line).ok())
    }

    /// Whether this process is a fork of the host, and so must leave the host's things alone.
    pub(crate) fn is_inherited(&self) -> bool {
        self.host != std::process::id()
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        if !self.is_inherited() {
            let _ = directory::remove_all(&self.folder);
            let _ = self.process.kill();
            let _ = self.process.wait();
        }
    }
}

/// Removes the folders of this user's hosts that were killed together with their keepers.
fn remove_abandoned(temporary: &Path) {
    let is_abandoned = |entry: &fs::DirEntry| -> Option<bool> {
        entry.file_name().to_str()?.strip_prefix(PREFIX)?;
        let status = entry.metadata().ok()?;
        Some(
            status.is_dir()
                && status.uid() == rustix::process::geteuid().as_raw()
                && status.modified().ok()?.elapsed().ok()? > YOUNGEST_ABANDONED
                && File::open(entry.path()).ok()?.try_lock().is_ok(),
        )
    };
    for entry in fs::read_dir(temporary).into_iter().flatten().flatten() {
        if is_abandoned(&entry) == Some(true) {
            let _ = directory::remove_all(&entry.path());
        }
    }
}
