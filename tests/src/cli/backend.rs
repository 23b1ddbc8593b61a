//! The program at the other end of a running `toolcell`'s stdin and stdout.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::support::{Finished, Folder};

pub(super) struct Backend {
    child: Child,
    stdout: Option<BufReader<ChildStdout>>,
}

impl Backend {
    pub(super) fn start(folder: &Folder, arguments: &str) -> Self {
        let mut command = folder.command(arguments);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let stdout = child.stdout.take().map(BufReader::new);
        Self { child, stdout }
    }

    pub(super) fn line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.as_mut().unwrap().read_line(&mut line).unwrap();
        line
    }

    #[track_caller]
    pub(super) fn json(&mut self) -> Value {
        let line = self.line();
        serde_json::from_str(&line).unwrap_or_else(|_| panic!("{line:?}, then {:?}", self.finish()))
    }

    pub(super) fn send(&mut self, line: impl std::fmt::Display) {
        let stdin = self.child.stdin.as_mut().unwrap();
        stdin.write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub(super) fn answer(&mut self, call: &Value, content: impl Into<Value>) {
        self.send(
            json!({"type": "tool_result", "tool_use_id": call["id"], "content": content.into()}),
        );
    }

    pub(super) fn close_stdout(&mut self) {
        self.stdout = None;
    }

    #[cfg(unix)]
    pub(super) fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        let status = std::process::Command::new("sh")
            .args(["-c", &kill])
            .status();
        assert!(status.unwrap().success());
    }

    /// Closes stdin and waits for the end. The stdout is what had not been read yet.
    pub(super) fn finish(&mut self) -> Finished {
        self.child.stdin = None;
        let (mut stdout, mut stderr) = (String::new(), String::new());
        if let Some(pipe) = &mut self.stdout {
            pipe.read_to_string(&mut stdout).unwrap();
        }
        self.child
            .stderr
            .as_mut()
            .unwrap()
            .read_to_string(&mut stderr)
            .unwrap();
        let code = self.child.wait().unwrap().code();
        Finished {
            code,
            stdout,
            stderr,
        }
    }
}

/// With SIGKILL, so this also stands for a crash.
impl Drop for Backend {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
