//! The offline model. It knows a task's script and search queries, and nothing of its data.
//!
//! With code, it sends the script. Without, it plays the script in a sandbox of its own: each batch
//! of calls becomes one turn of parallel `tool_use` blocks, and resumes only on the results in the
//! next request. So the baseline makes the same calls, as parallel, and works from what it is sent.

use std::collections::VecDeque;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::Mutex;
use toolcell::{Call, Session, Step};
use toolcell_gateway::ApiError;
use toolcell_gateway::embedded::Model;
use toolcell_json::to_text;

use crate::Mode;
use crate::mode::{CODE_TOOL, SEARCH_TOOL};
use crate::task::{Cell, Role};

pub(super) struct Scripted(Mutex<Player>);

struct Player {
    mode: Mode,
    searches: Vec<String>,
    cells: VecDeque<Cell>,
    mind: Session,
    awaited: Awaited,
    /// What the latest cell printed. After the last cell, that is the answer.
    output: String,
    calls_made: usize,
}

#[derive(Default)]
enum Awaited {
    #[default]
    Nothing,
    Script(Role),
    /// The mind's calls, each with the id of its `tool_use` block.
    Calls(Vec<(String, Call)>),
}

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(default)]
    tools: Vec<Named>,
    #[serde(borrow)]
    messages: Vec<Message<'a>>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    content: &'a RawValue,
}

#[derive(Deserialize)]
struct ResultBlock {
    tool_use_id: String,
    #[serde(default)]
    content: String,
    #[serde(default)]
    is_error: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block {
    Text {
        text: String,
    },
    ToolUse {
        id: String,
        name: String,
        input: Box<RawValue>,
    },
}

#[derive(Serialize)]
struct Response {
    content: Vec<Block>,
    stop_reason: &'static str,
}

impl Scripted {
    pub(super) fn new(mode: Mode, searches: &[String], cells: Vec<Cell>, mind: Session) -> Self {
        let searches = if mode.searches() {
            searches.to_vec()
        } else {
            Vec::new()
        };
        let (cells, output) = (cells.into(), String::new());
        Self(Mutex::new(Player {
            mode,
            searches,
            cells,
            mind,
            awaited: Awaited::Nothing,
            output,
            calls_made: 0,
        }))
    }
}

impl Model for Scripted {
    fn complete<'a>(&'a self, request: &'a str) -> BoxFuture<'a, Result<String, ApiError>> {
        Box::pin(async move {
            let content = self
                .0
                .lock()
                .await
                .turn(request)
                .await
                .map_err(|failure| ApiError::new(422, failure))?;
            let stop_reason = if matches!(content[..], [Block::Text { .. }]) {
                "end_turn"
            } else {
                "tool_use"
            };
            Ok(to_text(&Response {
                content,
                stop_reason,
            }))
        })
    }
}

impl Player {
    async fn turn(&mut self, request: &str) -> Result<Vec<Block>, String> {
        let request: Request<'_> = serde_json::from_str(request).map_err(text)?;
        if !self.searches.is_empty() {
            let queries = std::mem::take(&mut self.searches).into_iter();
            return Ok(queries
                .map(|query| self.tool_use(SEARCH_TOOL, &json!({"query": query})).1)
                .collect());
        }
        let mut step = self.take_results(&request).await?;
        loop {
            match step {
                Some(Step {
                    result: None,
                    pending,
                    ..
                }) => return self.call_directly(pending, &request),
                Some(Step {
                    result: Some(result),
                    ..
                }) if result.return_code != 0 => return Err(script_failed(&result.stderr)),
                Some(Step {
                    result: Some(result),
                    ..
                }) => self.output = result.stdout,
                None => {}
            }
            let code = match self.cells.pop_front() {
                None => {
                    return Ok(vec![Block::Text {
                        text: self.output.trim().into(),
                    }]);
                }
                // A JSON string is also a Python one.
                Some(cell) if cell.role == Role::Reading => {
                    format!("output = {}\n{}", to_text(&self.output), cell.code)
                }
                Some(cell) if self.mode.runs_code() => {
                    self.awaited = Awaited::Script(cell.role);
                    return Ok(vec![
                        self.tool_use(CODE_TOOL, &json!({"code": cell.code})).1,
                    ]);
                }
                Some(cell) => cell.code,
            };
            step = Some(self.mind.start(&code).await.map_err(text)?);
        }
    }

    /// Reads what the last turn asked for. Gives the mind's next step if it was waiting.
    async fn take_results(&mut self, request: &Request<'_>) -> Result<Option<Step>, String> {
        let last = request
            .messages
            .last()
            .map_or("[]", |message| message.content.get());
        let results = || serde_json::from_str::<Vec<ResultBlock>>(last).map_err(text);
        match std::mem::take(&mut self.awaited) {
            Awaited::Nothing => Ok(None),
            Awaited::Script(role) => {
                let result = results()?.pop().ok_or("the script's result was not sent")?;
                match (role == Role::WrongGuess, result.is_error) {
                    (false, true) => return Err(script_failed(&result.content)),
                    (true, false) => return Err("the wrong guess did not fail".into()),
                    _ => self.output = result.content,
                }
                Ok(None)
            }
            Awaited::Calls(calls) => {
                let results = results()?;
                let reply = |(id, call): &(String, Call)| match results
                    .iter()
                    .find(|it| it.tool_use_id == *id)
                {
                    Some(result) if result.is_error => Ok(call.fail(&result.content)),
                    Some(result) => Ok(call.reply_text(&result.content)),
                    None => Err(format!("the result of {} was not sent", call.name)),
                };
                let replies: Vec<_> = calls.iter().map(reply).collect::<Result<_, _>>()?;
                self.mind.resume(replies).await.map(Some).map_err(text)
            }
        }
    }

    fn call_directly(
        &mut self,
        calls: Vec<Call>,
        request: &Request<'_>,
    ) -> Result<Vec<Block>, String> {
        if let Some(call) = calls
            .iter()
            .find(|call| request.tools.iter().all(|tool| tool.name != call.name))
        {
            return Err(search_missed(&call.name));
        }
        let (ids, blocks): (Vec<_>, _) = calls
            .iter()
            .map(|call| self.tool_use(&call.name, &*call.input))
            .unzip();
        self.awaited = Awaited::Calls(ids.into_iter().zip(calls).collect());
        Ok(blocks)
    }

    fn tool_use(&mut self, name: &str, input: &(impl Serialize + ?Sized)) -> (String, Block) {
        self.calls_made += 1;
        let (id, input) = (
            format!("toolu_{}", self.calls_made),
            to_raw_value(input).expect("an input is JSON"),
        );
        (
            id.clone(),
            Block::ToolUse {
                id,
                name: name.into(),
                input,
            },
        )
    }
}

pub(super) fn search_missed(tool: &str) -> String {
    format!("the search missed {tool}")
}

/// Names the exception, which follows the traceback's indented lines. Shapes and writes come after it.
fn script_failed(output: &str) -> String {
    let is_reason = |line: &&str| {
        let is_heading = line.ends_with("):") || line.starts_with("[exit code");
        !line.is_empty() && !line.starts_with(' ') && !is_heading
    };
    let reason = match output.rsplit_once("Traceback (most recent call last):") {
        Some((_, traceback)) => traceback.lines().find(is_reason),
        None => output.lines().rfind(is_reason),
    };
    let reason = reason.unwrap_or("it printed no reason");
    format!("the script failed: {reason}")
}

fn text(error: impl ToString) -> String {
    error.to_string()
}
