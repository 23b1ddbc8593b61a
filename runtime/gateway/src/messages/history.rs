//! Reads a client's messages and parts them: a script's calls and their results on one side,
//! what the model may see on the other.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};

use super::request::required;
use super::transcript::{ServerTool, Transcript};
use crate::error::parse;
use crate::json::Object;
use crate::{ApiError, ids};

const MAX_MESSAGES: usize = 100_000;
const MAX_OPEN_CALLS: usize = 256;
const NOT_OFFERED: [&str; 3] = [
    "container_upload",
    "bash_code_execution_tool_result",
    "text_editor_code_execution_tool_result",
];

#[derive(Default)]
pub(super) struct History {
    pub(super) transcript: Transcript,
    /// The results for a paused script that the history ends with, by `tool_use` id.
    pub(super) answers: IndexMap<String, Answer>,
    /// The cells since the user last spoke.
    cells: Vec<String>,
    /// Whether a system message adds or removes tools.
    pub(super) changes_tools: bool,
}

pub(super) struct Answer {
    pub(super) text: String,
    pub(super) failed: bool,
}

#[derive(Default)]
struct Reader {
    history: History,
    server_calls: HashSet<String>,
    programmatic: HashSet<String>,
    /// The client's calls in the latest assistant message, less those that are answered.
    unanswered: IndexSet<String>,
    /// Whether the user message being read follows client calls.
    answering: bool,
    last_assistant: usize,
}

impl History {
    /// The cells that may lead to the container. Those still waiting their turn do not.
    pub(super) fn recent_cells(&self) -> &[String] {
        &self.cells[self.cells.len().saturating_sub(MAX_OPEN_CALLS + 1)..]
    }

    pub(super) fn read(json: &str) -> Result<Self, ApiError> {
        let messages: Vec<Object> = parse(json, "messages")?;
        if messages.is_empty() || messages.len() > MAX_MESSAGES {
            return Err(ApiError::invalid(format!(
                "messages: between 1 and {MAX_MESSAGES} messages are required"
            )));
        }
        let mut reader = Reader::default();
        for (index, message) in messages.into_iter().enumerate() {
            reader.read(index, message)?;
        }
        reader.require_results()?;
        if reader.history.transcript.current.unanswered().count() > MAX_OPEN_CALLS {
            return Err(ApiError::invalid(format!(
                "messages: more than {MAX_OPEN_CALLS} server tool calls are waiting"
            )));
        }
        Ok(reader.history)
    }
}

impl Reader {
    fn read(&mut self, index: usize, message: Object) -> Result<(), ApiError> {
        let blocks = message.blocks("content").ok_or_else(|| {
            ApiError::invalid(format!(
                "messages.{index}.content: a string or a list of content blocks is required"
            ))
        })?;
        let from_user = match &*message.text("role") {
            "user" => true,
            "assistant" => false,
            "system" => {
                let changes_tools =
                    |block: &Object| matches!(&*block.kind(), "tool_addition" | "tool_removal");
                self.history.changes_tools |= blocks.iter().any(changes_tools);
                self.history.transcript.add_system(message);
                return Ok(());
            }
            _ => {
                return Err(ApiError::invalid(format!(
                    "messages.{index}.role: expected user, assistant or system"
                )));
            }
        };
        if !from_user {
            if std::mem::take(&mut self.answering) {
                self.require_results()?;
            }
            self.history.answers.clear();
            self.last_assistant = index;
        }
        self.answering |= from_user && !self.unanswered.is_empty();
        for (position, block) in blocks.into_iter().enumerate() {
            let path = || format!("messages.{index}.content.{position}");
            let read = match block.kind().into_owned().as_str() {
                "" => return Err(required(&format!("{}.type", path()))),
                kind if NOT_OFFERED.contains(&kind) => {
                    Err(format!("this gateway does not offer `{kind}`"))
                }
                _ if from_user => self.read_user_block(block),
                _ => self.read_assistant_block(block),
            };
            read.map_err(|message| ApiError::invalid(format!("{}: {message}", path())))?;
        }
        Ok(())
    }

    fn read_assistant_block(&mut self, block: Object) -> Result<(), String> {
        let id = block.text("id").into_owned();
        let caller = block.object("caller");
        let from_code = caller.kind().starts_with("code_execution");
        if from_code && !self.server_calls.contains(&*caller.text("tool_id")) {
            return Err(format!(
                "source tool `{}` not found for tool use block `{id}`",
                caller.text("tool_id")
            ));
        }
        match &*block.kind() {
            "tool_use" if !self.unanswered.insert(id.clone()) => {
                return Err("`tool_use` ids must be unique".into());
            }
            "server_tool_use" => drop(self.server_calls.insert(id.clone())),
            "tool_result" => return Err("`tool_result` blocks belong in user messages".into()),
            _ => {}
        }
        if from_code || id.starts_with(ids::PROGRAMMATIC) {
            self.programmatic.insert(id);
        } else if !self.programmatic.contains(&*block.text("tool_use_id")) {
            if ServerTool::of(&block) == Some(ServerTool::Code) {
                self.history.cells.push(id);
            }
            self.history.transcript.add_assistant(block);
        }
        Ok(())
    }

    fn read_user_block(&mut self, block: Object) -> Result<(), String> {
        if block.kind() != "tool_result" {
            if self.answering && self.history.transcript.open_call().is_some() {
                return Err("while code execution or another server tool is waiting, the user message may hold only `tool_result` blocks".into());
            }
            self.history.cells.clear();
            self.history.transcript.add_user(block);
            return Ok(());
        }
        let id = block.text("tool_use_id").into_owned();
        if id.starts_with("srvtoolu_") {
            return Err(format!(
                "`{id}` is a server tool call, which takes no `tool_result`"
            ));
        }
        if !self.unanswered.swap_remove(&id) {
            return Err(format!(
                "unexpected `tool_use_id` found in `tool_result` blocks: {id}. Each `tool_use` block of the previous message takes a single result."
            ));
        }
        if block.has("status") && block.has("is_error") {
            return Err("`status` and `is_error` cannot be used together".into());
        }
        if self.programmatic.contains(&id) {
            self.history.answers.insert(id, Answer::read(&block)?);
            self.history.transcript.keep_cache_breakpoint(&block);
        } else {
            self.history.transcript.add_user(block);
        }
        Ok(())
    }

    fn require_results(&self) -> Result<(), ApiError> {
        if self.unanswered.is_empty() {
            return Ok(());
        }
        let ids: Vec<&str> = self.unanswered.iter().map(String::as_str).collect();
        Err(ApiError::invalid(format!(
            "messages.{}: `tool_use` ids were found without `tool_result` blocks immediately after: {}. Answer every call in the next message.",
            self.last_assistant,
            ids.join(", ")
        )))
    }
}

impl Answer {
    fn read(result: &Object) -> Result<Self, String> {
        if result.text("status") == "running" {
            return Err("a call made by code execution cannot have the status `running`".into());
        }
        let blocks = if result.has("content") {
            result.blocks("content")
        } else {
            Some(Vec::new())
        };
        let text_of = |block: &Object| {
            block
                .get::<String>("text")
                .filter(|_| block.kind() == "text")
        };
        let texts: Option<Vec<String>> =
            blocks.and_then(|blocks| blocks.iter().map(text_of).collect());
        let texts = texts.ok_or("the result of a call made by code execution must be a string or `text` blocks of valid Unicode")?;
        Ok(Self {
            text: texts.join("\n"),
            failed: result.flag("is_error") || result.text("status") == "failed",
        })
    }
}
