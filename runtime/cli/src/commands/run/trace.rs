//! `--trace`: sizes and times, never contents, so that a trace can be shared.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Serialize;
use toolcell::{Call, CellResult, Reply};

use crate::terminal;

pub(super) struct Trace {
    file: Option<(PathBuf, File)>,
    start: Instant,
}

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
enum Event<'a> {
    Call {
        id: &'a str,
        name: &'a str,
        input_bytes: usize,
        needs_approval: bool,
    },
    Reply {
        id: &'a str,
        name: &'a str,
        result_bytes: usize,
        is_error: bool,
        wait_ms: f64,
    },
    Cancel {
        id: &'a str,
        name: &'a str,
    },
    Cell {
        code_bytes: Option<usize>,
        calls: usize,
        input_bytes: u64,
        result_bytes: u64,
        stdout_bytes: usize,
        stderr_bytes: usize,
        return_code: i32,
        limit: Option<&'a str>,
        cpu_ms: f64,
    },
}

impl Trace {
    pub(super) fn create(path: Option<&Path>) -> Result<Self> {
        let create = |path: &Path| {
            let file = File::create(path).with_context(|| cannot_write(path))?;
            anyhow::Ok((path.to_owned(), file))
        };
        Ok(Self {
            file: path.map(create).transpose()?,
            start: Instant::now(),
        })
    }

    /// Times count from here.
    pub(super) fn begin(&mut self) {
        self.start = Instant::now();
    }

    pub(super) fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    pub(super) fn call(&mut self, call: &Call) -> Result<()> {
        self.write(Event::Call {
            id: &call.id,
            name: &call.name,
            input_bytes: call.input.get().len(),
            needs_approval: call.needs_approval,
        })
    }

    pub(super) fn reply(&mut self, call: &Call, reply: &Reply, wait: Duration) -> Result<()> {
        self.write(Event::Reply {
            id: &call.id,
            name: &call.name,
            result_bytes: reply.text().len(),
            is_error: reply.is_error(),
            wait_ms: milliseconds(wait),
        })
    }

    pub(super) fn cancel(&mut self, call: &Call) -> Result<()> {
        self.write(Event::Cancel {
            id: &call.id,
            name: &call.name,
        })
    }

    pub(super) fn cell(&mut self, code: Option<&str>, result: &CellResult) -> Result<()> {
        self.write(Event::Cell {
            code_bytes: code.map(str::len),
            calls: result.calls.len(),
            input_bytes: result.usage.input_bytes,
            result_bytes: result.usage.result_bytes,
            stdout_bytes: result.stdout.len(),
            stderr_bytes: result.stderr.len(),
            return_code: result.return_code,
            limit: result.limit.as_ref().map(|limit| limit.name()),
            cpu_ms: milliseconds(result.usage.cpu),
        })
    }

    fn write(&mut self, event: Event<'_>) -> Result<()> {
        #[derive(Serialize)]
        struct Line<'a> {
            #[serde(flatten)]
            event: Event<'a>,
            at_ms: f64,
        }
        let Some((path, file)) = &mut self.file else {
            return Ok(());
        };
        let at_ms = milliseconds(self.start.elapsed());
        let line = terminal::json_line(&Line { event, at_ms })?;
        file.write_all(line.as_bytes())
            .with_context(|| cannot_write(path))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write the trace {}", path.display())
}

fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}
