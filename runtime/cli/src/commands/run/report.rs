//! Shows a cell's output and result.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::mpsc;
use toolcell::{CellResult, Session, Stream};

use crate::terminal;

pub(super) enum Report {
    /// One object at the end.
    Json,
    /// The streams at the end.
    Whole,
    /// The streams as they are printed. The channel carries a failure to write them.
    Streamed(mpsc::Receiver<anyhow::Error>),
}

impl Report {
    pub(super) fn streamed(session: &Session) -> Self {
        let (failures, receiver) = mpsc::channel(1);
        session.on_output(move |stream, text| {
            if stream == Stream::Stderr {
                terminal::print_error(text);
            } else if let Err(error) = terminal::print(text) {
                let _ = failures.try_send(error);
            }
        });
        Self::Streamed(receiver)
    }

    /// The outcome of `work`, unless streaming fails first.
    pub(super) async fn guard<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let Self::Streamed(failures) = self else {
            return work.await;
        };
        tokio::select! {
            Some(error) = failures.recv() => Err(error),
            outcome = work => outcome,
        }
    }

    /// Prints what is still to print, and gives the exit code.
    pub(super) fn finish(self, result: &CellResult, elapsed: Duration) -> Result<u8> {
        let mut exit_code = u8::try_from(result.return_code).unwrap_or(1);
        let (_, stderr_and_notes) = result.model_streams();
        match self {
            Self::Json => {
                terminal::print_json(result)?;
                exit_code = 0;
            }
            Self::Whole => {
                terminal::print(&result.stdout)?;
                terminal::print_error(&stderr_and_notes);
            }
            Self::Streamed(mut failures) => {
                failures.try_recv().map_or(Ok(()), Err)?;
                terminal::print_error(&stderr_and_notes[result.stderr.len()..]);
            }
        }
        if std::io::stderr().is_terminal() {
            terminal::say(summary(result, elapsed));
        }
        Ok(exit_code)
    }
}

fn summary(result: &CellResult, elapsed: Duration) -> String {
    let printed = size((result.stdout.len() + result.stderr.len()) as u64);
    let kept = size(result.usage.input_bytes + result.usage.result_bytes);
    let traffic = match result.calls.len() {
        0 => format!("no tool calls; {printed} came out"),
        1 => format!("1 tool call and {kept} stayed in the sandbox; {printed} came out"),
        calls => format!("{calls} tool calls and {kept} stayed in the sandbox; {printed} came out"),
    };
    match elapsed.as_millis() {
        milliseconds @ ..1000 => format!("{traffic} ({milliseconds} ms)"),
        _ => format!("{traffic} ({elapsed:.1?})"),
    }
}

fn size(bytes: u64) -> String {
    match bytes {
        1 => "1 byte".to_owned(),
        _ if bytes < 1000 => format!("{bytes} bytes"),
        1000..999_950 => format!("{:.1} KB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}
