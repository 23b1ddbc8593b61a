//! Everything that the command prints goes through here, so that text from a script, a tool or
//! a file can neither control a terminal nor imitate a line of ours.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Context;
use serde::Serialize;
use toolcell_json::{escape_if, escape_unsafe, is_unsafe_char};

/// Whether a message of ours would land in the middle of a script's line.
static MID_LINE: AtomicBool = AtomicBool::new(false);

/// Whoever read our stdout has gone, as `head` does. The command ends without a message.
#[derive(Debug)]
pub(crate) struct OutputClosed;

impl Display for OutputClosed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("stdout was closed")
    }
}

impl std::error::Error for OutputClosed {}

/// Writes `text` to stdout: exactly to a pipe or file, with control characters escaped to a terminal.
pub(crate) fn print(text: &str) -> anyhow::Result<()> {
    if io::stdout().is_terminal() {
        note_line_end(text);
    }
    match write(io::stdout().lock(), text) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(OutputClosed.into()),
        written => written.context("cannot write to stdout"),
    }
}

/// Writes `value` to stdout as one line of JSON.
pub(crate) fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    print(&json_line(value)?)
}

/// Like [`print`], to stderr. There is nowhere to report a failure of that.
pub(crate) fn print_error(text: &str) {
    note_line_end(text);
    let _ = write(io::stderr().lock(), text);
}

/// Writes a message of our own to stderr, as exactly one line.
pub(crate) fn say(message: impl Display) {
    write_message(&message.to_string(), '\n');
}

/// Like [`say`], leaving the cursor on the line for the answer.
pub(crate) fn ask(question: &str) {
    write_message(question, ' ');
}

fn write_message(message: &str, end: char) {
    let mut stderr = io::stderr().lock();
    let start = if MID_LINE.swap(false, Relaxed) {
        "\n"
    } else {
        ""
    };
    // No script can print in bold, so on a terminal none can imitate this.
    let name = if stderr.is_terminal() {
        "\x1b[1mtoolcell:\x1b[0m"
    } else {
        "toolcell:"
    };
    let _ = stderr.write_all(format!("{start}{name} {}{end}", one_line(message)).as_bytes());
}

fn note_line_end(text: &str) {
    if !text.is_empty() {
        MID_LINE.store(!text.ends_with('\n'), Relaxed);
    }
}

/// `text` with line breaks and other control characters escaped, to quote within a line.
pub(crate) fn one_line(text: &str) -> Cow<'_, str> {
    escape_unsafe(text)
}

/// `value` as JSON with a final newline, and nothing else that any reader takes for a line's end.
pub(crate) fn json_line(value: &impl Serialize) -> serde_json::Result<String> {
    // Raw values keep their whitespace, which is the only place where JSON allows these three.
    // Any other control character is inside a string, where its escape means the same.
    let json = serde_json::to_string(value)?.replace(['\n', '\r', '\t'], " ");
    Ok(one_line(&json).into_owned() + "\n")
}

fn write(mut stream: impl Write + IsTerminal, text: &str) -> io::Result<()> {
    if stream.is_terminal() {
        // The csv module ends its lines with CRLF; a lone CR could overwrite what is on screen.
        let text = text.replace("\r\n", "\n");
        let text = escape_if(&text, |c| is_unsafe_char(c) && c != '\n' && c != '\t');
        stream.write_all(text.as_bytes())?;
    } else {
        stream.write_all(text.as_bytes())?;
    }
    stream.flush()
}
