//! What the tests of every topic share.

pub(crate) mod cases;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

/// The `toolcell` binary of this build.
pub(crate) fn binary() -> PathBuf {
    // This program is PROFILE/deps/e2e-HASH, and the binary PROFILE/toolcell.
    let tests = std::env::current_exe().unwrap();
    let name = format!("toolcell{}", std::env::consts::EXE_SUFFIX);
    let binary = tests.ancestors().nth(2).unwrap().join(name);
    assert!(
        binary.exists(),
        "run `cargo test` from the workspace's root, which builds {binary:?}"
    );
    binary
}

/// A command that runs the `toolcell` binary, with an empty stdin unless the test sets one.
pub(crate) fn toolcell() -> Command {
    let mut command = Command::new(binary());
    command.stdin(Stdio::null()).env_remove("TOOLCELL_LOG");
    command
}

/// The Python for the native engine.
pub(crate) fn test_python() -> String {
    std::env::var("TOOLCELL_TEST_PYTHON").unwrap_or_else(|_| "python3".into())
}

/// A path given from the workspace's root.
pub(crate) fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// A temporary folder to put files in and run `toolcell` from.
pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
        self
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// `toolcell` with these space-separated arguments, to run in this folder.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = toolcell();
        command
            .current_dir(&self.0)
            .args(arguments.split_whitespace());
        command
    }

    pub(crate) fn run(&self, arguments: &str) -> Finished {
        Finished::of(&mut self.command(arguments))
    }
}

/// What a process left behind.
#[derive(Debug, PartialEq)]
pub(crate) struct Finished {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Finished {
    pub(crate) fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    /// The stdout of a run that succeeded.
    #[track_caller]
    pub(crate) fn success(&self) -> &str {
        assert_eq!(self.code, Some(0), "{self:?}");
        &self.stdout
    }

    /// The last line of a successful run's stdout, parsed.
    #[track_caller]
    pub(crate) fn json(&self) -> serde_json::Value {
        serde_json::from_str(self.success().lines().last().unwrap()).unwrap()
    }

    /// Asserts an operator's error: exit code 2 and a last line of stderr with each of `parts`.
    #[track_caller]
    pub(crate) fn assert_refused(&self, parts: &[&str]) {
        assert_eq!(self.code, Some(2), "{self:?}");
        let message = self.stderr.lines().last().unwrap();
        for part in ["toolcell: error: "].iter().chain(parts) {
            assert!(message.contains(part), "no {part:?} in {:?}", self.stderr);
        }
    }
}

impl From<std::process::Output> for Finished {
    fn from(output: std::process::Output) -> Self {
        Self {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}
