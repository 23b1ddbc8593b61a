//! JSON-lines mode: another program answers the calls, over our stdout and stdin.

use std::fmt;
use std::io::{self, IsTerminal};
use std::time::Instant;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, Stdin};
use tokio::sync::mpsc;
use toolcell::{Call, Caller, Convention, ToolResult};

use super::replies::even_null;
use crate::{input, terminal};

/// Far more replies than a script has calls in flight, yet a bound on an endless stdin.
const LINES_AHEAD: usize = 1 << 16;

pub(super) struct Lines {
    stdin: Reader,
    number: usize,
    convention: Convention,
    script_took_stdin: bool,
    explain: bool,
}

enum Reader {
    OnDemand(tokio::io::Lines<BufReader<Stdin>>),
    /// Each line comes with the time at which it was read.
    Ahead(mpsc::Receiver<(io::Result<String>, Instant)>),
}

/// A line from the other program.
pub(super) struct Message {
    pub(super) call_id: String,
    pub(super) body: Body,
    pub(super) arrived: Instant,
}

pub(super) enum Body {
    /// With who gave it, if the line says.
    Approval(bool, Option<String>),
    Result(ToolResult),
}

/// Stdin ended while calls were waiting for it.
#[derive(Debug)]
pub(super) struct Unanswered {
    script_took_stdin: bool,
}

impl fmt::Display for Unanswered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("stdin ended before every call had its tool_result line; ")?;
        f.write_str(match self.script_took_stdin {
            true => {
                r#"to send both script and results on stdin, make the first line {"code": "..."}"#
            }
            false => "answer calls there, or give --replies or --mcp",
        })
    }
}

impl std::error::Error for Unanswered {}

impl Lines {
    pub(super) fn new(convention: Convention) -> Self {
        Self {
            stdin: Reader::OnDemand(BufReader::with_capacity(1 << 16, tokio::io::stdin()).lines()),
            number: 0,
            convention,
            script_took_stdin: false,
            explain: io::stdin().is_terminal(),
        }
    }

    /// The script of `run -`: a first line `{"code": ...}`, or else all of stdin.
    pub(super) async fn script(&mut self) -> Result<String> {
        #[derive(Deserialize)]
        struct Script {
            code: String,
        }
        let Reader::OnDemand(stdin) = &mut self.stdin else {
            unreachable!("the script is read before any call is sent");
        };
        let stdin = stdin.get_mut();
        let mut text = String::new();
        stdin
            .read_line(&mut text)
            .await
            .context("cannot read stdin")?;
        self.number += 1;
        let line = input::without_bom(&text).trim_start();
        if line.starts_with('{')
            && let Ok(Script { code }) = serde_json::from_str(line)
        {
            return Ok(code);
        }
        stdin
            .read_to_string(&mut text)
            .await
            .context("cannot read stdin")?;
        self.script_took_stdin = true;
        Ok(input::without_bom(&text).to_owned())
    }

    pub(super) fn send_call(&mut self, call: &Call) -> Result<()> {
        if std::mem::take(&mut self.explain) {
            terminal::say(
                r#"answer each call with a line {"type": "tool_result", "tool_use_id": ..., "content": ...}, or give --replies or --mcp"#,
            );
        }
        self.read_ahead();
        terminal::print_json(call)
    }

    /// A program that answers each call before it reads the next would otherwise block on our
    /// full stdin while we block on our full stdout. A terminal is left for approvals to read too.
    fn read_ahead(&mut self) {
        if matches!(self.stdin, Reader::Ahead(_)) || io::stdin().is_terminal() {
            return;
        }
        let (sender, receiver) = mpsc::channel(LINES_AHEAD);
        if let Reader::OnDemand(mut stdin) =
            std::mem::replace(&mut self.stdin, Reader::Ahead(receiver))
        {
            tokio::spawn(async move {
                while let Some(line) = stdin.next_line().await.transpose() {
                    if sender.send((line, Instant::now())).await.is_err() {
                        break;
                    }
                }
            });
        }
    }

    /// Not a `tool_use` block, so that a program that knows nothing of approvals cannot run it.
    pub(super) fn send_approval_request(&mut self, call: &Call) -> Result<()> {
        #[derive(Serialize)]
        #[serde(tag = "type", rename = "approval_request")]
        struct Request<'a> {
            id: &'a str,
            name: &'a str,
            input: &'a RawValue,
            caller: &'a Caller,
        }
        self.read_ahead();
        terminal::print_json(&Request {
            id: &call.id,
            name: &call.name,
            input: &call.input,
            caller: &call.caller,
        })
    }

    /// Whether [`Self::receive`] would return without waiting.
    pub(super) fn has_line(&self) -> bool {
        matches!(&self.stdin, Reader::Ahead(lines) if !lines.is_empty())
    }

    /// The next line, or `None` for a blank one. Dropping the future loses nothing.
    pub(super) async fn receive(&mut self) -> Result<Option<Message>> {
        let (line, arrived) = match &mut self.stdin {
            Reader::OnDemand(stdin) => (stdin.next_line().await, Instant::now()),
            Reader::Ahead(lines) => match lines.recv().await {
                Some((line, arrived)) => (line.map(Some), arrived),
                None => (Ok(None), Instant::now()),
            },
        };
        self.number += 1;
        let place = || format!("line {} of stdin", self.number);
        let Some(line) = line.with_context(place)? else {
            let script_took_stdin = self.script_took_stdin;
            bail!(Unanswered { script_took_stdin });
        };
        match input::without_bom(&line).trim() {
            "" => Ok(None),
            line => parse(line, self.convention, arrived)
                .map(Some)
                .with_context(place),
        }
    }
}

#[derive(Deserialize)]
#[serde(expecting = "a tool_result block")]
struct Block {
    #[serde(default, rename = "type")]
    kind: Kind,
    tool_use_id: String,
    #[serde(default, deserialize_with = "even_null")]
    content: Option<Box<RawValue>>,
    is_error: Option<bool>,
    status: Option<Status>,
    approved: Option<bool>,
    by: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    #[default]
    ToolResult,
    ApprovalResponse,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Status {
    Completed,
    Failed,
}

fn parse(line: &str, convention: Convention, arrived: Instant) -> Result<Message> {
    let block: Block = serde_json::from_str(line).map_err(|error| {
        // Its own "line 1" would contradict the line of stdin.
        anyhow::anyhow!(
            error
                .to_string()
                .replace(" at line 1 column ", " at column ")
        )
    })?;
    let body = match block.kind {
        Kind::ApprovalResponse => Body::Approval(
            block.approved.context("missing field `approved`")?,
            block.by,
        ),
        Kind::ToolResult => Body::Result(result_of(&block, convention)),
    };
    Ok(Message {
        call_id: block.tool_use_id,
        body,
        arrived,
    })
}

/// Here any JSON is a value: also `[]`, and text that holds JSON unless the convention is `hosted`.
fn result_of(block: &Block, convention: Convention) -> ToolResult {
    let content = block.content.as_deref();
    let has_failed = block.status == Some(Status::Failed);
    let status = if has_failed { "failed" } else { "" };
    let mut result = ToolResult::read(content, block.is_error == Some(true), status);
    let is_empty_list = |json: &&RawValue| serde_json::from_str::<[(); 0]>(json.get()).is_ok();
    let parses_text = result.is_text && !result.failed && convention != Convention::Hosted;
    let parsed = || parses_text.then(|| serde_json::from_str(&result.text).ok())?;
    if let Some(json) = content.filter(is_empty_list).or_else(parsed) {
        (result.text, result.is_text) = (json.get().to_owned(), false);
    }
    result
}
