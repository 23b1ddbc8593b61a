//! The conversation as the model lived it: its turns, each followed by what came back.

use std::collections::HashSet;

use serde_json::value::RawValue;

use crate::json::Object;

/// A tool that the gateway runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ServerTool {
    Code,
    Bm25,
    Regex,
    Mcp,
}

impl ServerTool {
    pub(super) fn named(name: &str) -> Option<Self> {
        match name {
            "code_execution" => Some(Self::Code),
            "tool_search_tool_bm25" => Some(Self::Bm25),
            "tool_search_tool_regex" => Some(Self::Regex),
            _ => None,
        }
    }

    /// The tool that this block calls, if it is one of ours.
    pub(super) fn of(block: &Object) -> Option<Self> {
        match &*block.kind() {
            "server_tool_use" => Self::named(&block.text("name")),
            "mcp_tool_use" => Some(Self::Mcp),
            _ => None,
        }
    }
}

/// Blocks are still in the client's shape, and hold no call made by a script.
#[derive(Clone, Default)]
pub(super) struct Transcript {
    pub(super) earlier: Vec<Exchange>,
    pub(super) current: Exchange,
    /// A cache breakpoint whose block the model does not see. The script's result takes it over.
    breakpoint: Option<Box<RawValue>>,
}

#[derive(Clone, Default)]
pub(super) struct Exchange {
    pub(super) model: Vec<Object>,
    /// Results of its calls, from the client and from us.
    pub(super) results: Vec<Object>,
    pub(super) user: Vec<Object>,
    /// Whole system messages.
    pub(super) system: Vec<Object>,
}

impl Exchange {
    /// The calls, ours and the client's, that have no result.
    pub(super) fn unanswered(&self) -> impl Iterator<Item = &Object> {
        let is_call =
            |block: &&Object| block.kind() == "tool_use" || ServerTool::of(block).is_some();
        let answered: HashSet<_> = self
            .results
            .iter()
            .map(|result| result.text("tool_use_id"))
            .collect();
        self.model
            .iter()
            .filter(is_call)
            .filter(move |call| !answered.contains(&call.text("id")))
    }
}

impl Transcript {
    pub(super) fn add_assistant(&mut self, mut block: Object) {
        if matches!(
            &*block.kind(),
            "code_execution_tool_result" | "tool_search_tool_result" | "mcp_tool_result"
        ) {
            block.set_some("cache_control", self.breakpoint.take());
            self.current.results.push(block);
            return;
        }
        let current = &self.current;
        if !(current.results.is_empty() && current.user.is_empty() && current.system.is_empty()) {
            self.begin_exchange();
        }
        self.current.model.push(block);
    }

    pub(super) fn add_user(&mut self, block: Object) {
        if block.kind() == "tool_result" {
            self.current.results.push(block);
            return;
        }
        if !self.current.system.is_empty() {
            self.begin_exchange();
        }
        self.current.user.push(block);
    }

    pub(super) fn add_system(&mut self, message: Object) {
        self.current.system.push(message);
    }

    pub(super) fn keep_cache_breakpoint(&mut self, hidden: &Object) {
        if let Some(breakpoint) = hidden.raw("cache_control") {
            self.breakpoint = Some(breakpoint.to_owned());
        }
    }

    /// The first of our calls that is yet to finish. One that the user has spoken past never runs.
    pub(super) fn open_call(&self) -> Option<(ServerTool, &Object)> {
        let mut open = self
            .current
            .user
            .is_empty()
            .then(|| self.current.unanswered())?;
        open.find_map(|call| Some((ServerTool::of(call)?, call)))
    }

    pub(super) fn awaits_client(&self) -> bool {
        self.current
            .unanswered()
            .any(|call| call.kind() == "tool_use")
    }

    /// Whether the model is about to read the result of one of our tools.
    pub(super) fn ends_with_server_result(&self) -> bool {
        self.current.user.is_empty()
            && self
                .current
                .results
                .iter()
                .any(|result| result.kind() != "tool_result")
    }

    /// Whether the user has just spoken, with no results beside the words.
    pub(super) fn ends_with_user(&self) -> bool {
        !self.current.user.is_empty() && self.current.results.is_empty()
    }

    pub(super) fn exchanges(&self) -> impl Iterator<Item = &Exchange> {
        self.earlier.iter().chain([&self.current])
    }

    fn begin_exchange(&mut self) {
        self.earlier.push(std::mem::take(&mut self.current));
    }
}
