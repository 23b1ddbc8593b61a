//! Reads a client's messages, and separates a script's calls and their results from what the
//! model may see.

use std::collections::HashSet;

use indexmap::IndexSet;
use serde_json::value::RawValue;

use super::server_tools::ServerTool;
use super::server_tools::code::{self, Answers};
use super::tool_changes::is_change;
use super::transcript::Transcript;
use crate::ids;
use crate::wire::{Block, Call, Fields, Invalid, Kind, Message, Read, Role};

const MAX_MESSAGES: usize = 100_000;
const MAX_OPEN_CALLS: usize = 256;
const MAX_UPLOADS: usize = 500;
/// What a client brings back when it puts a whole response in its history. A request has no place for them.
const RESPONSE_FIELDS: [&str; 12] = [
    "container",
    "context_management",
    "diagnostics",
    "id",
    "incomplete_content",
    "input_transformations",
    "model",
    "stop_details",
    "stop_reason",
    "stop_sequence",
    "type",
    "usage",
];

#[derive(Default)]
pub(super) struct History {
    pub(super) transcript: Transcript,
    /// The results for a paused script that the history ends with.
    pub(super) answers: Answers,
    /// The ids of the calls that ran in the container since the user's last words.
    cells: Vec<String>,
    /// The tools that searches found, ours or the client's.
    pub(super) references: IndexSet<String>,
    /// The blocks by which system messages add and remove tools.
    pub(super) tool_changes: Vec<Block>,
    /// The files that `container_upload` blocks name.
    pub(super) uploads: IndexSet<String>,
    /// How many of those the model has had a turn since.
    pub(super) earlier_uploads: usize,
}

#[derive(Default)]
struct Reader {
    history: History,
    server_calls: HashSet<String>,
    script_calls: HashSet<String>,
    /// The client's calls in the latest assistant message, less those that are answered.
    unanswered: IndexSet<String>,
    /// Whether the user message being read follows client calls.
    answering: bool,
    last_assistant: usize,
}

impl History {
    /// The cells that may lead to the container. The latest may not have started, so all are tried.
    pub(super) fn recent_cells(&self) -> &[String] {
        &self.cells[self.cells.len().saturating_sub(MAX_OPEN_CALLS + 1)..]
    }

    /// `tools` is the text of the request's list, which is not read yet.
    pub(super) fn new(json: &RawValue, tools: &str) -> Result<Self, Invalid> {
        let messages: Vec<&RawValue> = serde_json::from_str(json.get())?;
        if messages.is_empty() || messages.len() > MAX_MESSAGES {
            return Err(Invalid::new(format!(
                "between 1 and {MAX_MESSAGES} messages are required"
            )));
        }
        let mut reader = Reader::default();
        reader.history.transcript.has_web_tools =
            tools.contains("\"web_search_20") || tools.contains("\"web_fetch_20");
        for (index, message) in messages.into_iter().enumerate() {
            let message = Message::read(message).map_err(|invalid| invalid.at(index))?;
            reader.read(index, message)?;
        }
        reader.require_results()?;
        let mut history = reader.history;
        if history.transcript.current().unanswered().count() > MAX_OPEN_CALLS {
            return Err(Invalid::new(format!(
                "more than {MAX_OPEN_CALLS} server tool calls are waiting"
            )));
        }
        history.references = history.transcript.references().map(Into::into).collect();
        Ok(history)
    }
}

impl Reader {
    fn read(&mut self, index: usize, message: Message) -> Result<(), Invalid> {
        match message.role {
            Role::System => {
                let changes = message.content.iter().filter(|block| is_change(block));
                self.history.tool_changes.extend(changes.cloned());
                self.history.transcript.add_system(message);
                return Ok(());
            }
            Role::Assistant => {
                if std::mem::take(&mut self.answering) {
                    self.require_results()?;
                }
                self.history.answers.clear();
                self.last_assistant = index;
                self.history.earlier_uploads = self.history.uploads.len();
            }
            Role::User => self.answering |= !self.unanswered.is_empty(),
        }
        for (position, block) in message.content.iter().enumerate() {
            let transcript = &mut self.history.transcript;
            let read = match block.name() {
                _ if message.role == Role::Assistant && transcript.is_upstreams(block) => {
                    self.server_calls
                        .extend(block.as_call().map(|call| call.id.clone()));
                    transcript.add_assistant(block.clone())
                }
                "container_upload" => self.read_upload(message.role, block),
                _ if message.role == Role::User => self.read_user_block(block),
                _ => self.read_assistant_block(block),
            };
            read.map_err(|invalid| invalid.at(position).at("content").at(index))?;
        }
        let others = message.other_fields(&RESPONSE_FIELDS);
        self.history.transcript.add_fields(message.role, others);
        Ok(())
    }

    fn read_upload(&mut self, role: Role, block: &Block) -> Result<(), Invalid> {
        let id: String = block.fields().required("file_id")?;
        if !id.starts_with("file_") {
            let reason = "a `container_upload` takes the id of a file, which starts with `file_`";
            return Err(Invalid::new(reason).at("file_id"));
        }
        let history = &mut self.history;
        history.uploads.insert(id);
        if history.uploads.len() > MAX_UPLOADS {
            return Err(Invalid::new(format!(
                "at most {MAX_UPLOADS} files may be uploaded"
            )));
        }
        if role == Role::User {
            return self.read_user_block(block);
        }
        history.earlier_uploads = history.uploads.len();
        self.read_assistant_block(block)
    }

    fn read_assistant_block(&mut self, block: &Block) -> Result<(), Invalid> {
        let is_hidden = match (&**block, block.as_call()) {
            (_, Some(call)) => self.read_call(block, call)?,
            (Kind::ServerResult { call_id, .. }, _) => self.script_calls.contains(call_id),
            (Kind::ToolResult(_), _) => {
                return Err(Invalid::new("`tool_result` blocks belong in user messages"));
            }
            _ => false,
        };
        if is_hidden {
            return Ok(());
        }
        self.history.transcript.add_assistant(block.clone())
    }

    /// Returns whether a script made the call.
    fn read_call(&mut self, block: &Block, call: &Call) -> Result<bool, Invalid> {
        let Call { id, script, .. } = call;
        if let Some(script) = script
            .as_ref()
            .filter(|id| !self.server_calls.contains(*id))
        {
            return Err(Invalid::new(format!(
                "source tool `{script}` not found for tool use block `{id}`"
            )));
        }
        match **block {
            Kind::ToolUse(_) if !self.unanswered.insert(id.clone()) => {
                return Err(Invalid::new("`tool_use` ids must be unique"));
            }
            Kind::ServerToolUse(_) => drop(self.server_calls.insert(id.clone())),
            _ => {}
        }
        let from_script = script.is_some() || id.starts_with(ids::PROGRAMMATIC);
        if from_script {
            self.script_calls.insert(id.clone());
        } else if ServerTool::called_by(block).is_some_and(ServerTool::runs_in_container) {
            self.history.cells.push(id.clone());
        }
        Ok(from_script)
    }

    fn read_user_block(&mut self, block: &Block) -> Result<(), Invalid> {
        let transcript = &mut self.history.transcript;
        let Kind::ToolResult(result) = &**block else {
            if self.answering && transcript.open_call().is_some() {
                return Err(Invalid::new(
                    "while code execution or another server tool is waiting, the user message may hold only `tool_result` blocks",
                ));
            }
            self.history.cells.clear();
            transcript.add_user(block.clone());
            return Ok(());
        };
        let id = &result.call_id;
        if id.starts_with("srvtoolu_") {
            return Err(Invalid::new(format!(
                "`{id}` is a server tool call, which takes no `tool_result`"
            )));
        }
        if !self.unanswered.swap_remove(id) {
            return Err(Invalid::new(format!(
                "unexpected `tool_use_id` found in `tool_result` blocks: {id}. Each `tool_use` block of the previous message takes a single result."
            )));
        }
        if result.status.is_some() && result.is_error.is_some() {
            return Err(Invalid::new(
                "`status` and `is_error` cannot be used together",
            ));
        }
        if self.script_calls.contains(id) {
            let answer = code::read_answer(block, result)?;
            self.history.answers.insert(id.clone(), answer);
            transcript.keep_cache_breakpoint(block);
        } else {
            transcript.add_user(block.clone());
        }
        Ok(())
    }

    fn require_results(&self) -> Result<(), Invalid> {
        if self.unanswered.is_empty() {
            return Ok(());
        }
        let ids: Vec<&str> = self.unanswered.iter().map(String::as_str).collect();
        let invalid = Invalid::new(format!(
            "`tool_use` ids were found without `tool_result` blocks immediately after: {}. Answer every call in the next message.",
            ids.join(", ")
        ));
        Err(invalid.at(self.last_assistant))
    }
}
