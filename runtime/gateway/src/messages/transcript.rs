//! The conversation in the order that the model saw it: each of its turns, then what came back.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::value::RawValue;
use toolcell_json::{Object, object};

use super::server_tools::search::{self, Search};
use super::server_tools::{self, ServerTool, editor, mcp};
use crate::ids;
use crate::wire::{Block, Call, Fields, Invalid, Kind, Message, Role, ToolResult};

/// It holds no call that a script made. Cloning it copies no block.
#[derive(Clone, Default)]
pub(super) struct Transcript {
    earlier: Vec<Arc<Exchange>>,
    current: Exchange,
    /// A cache breakpoint whose block the model does not see. The script's result takes it over.
    breakpoint: Option<Box<RawValue>>,
    /// Whether the request has web tools, with which the upstream may run code of its own.
    pub(super) has_web_tools: bool,
}

/// One turn of the model, and all that it is sent before its next.
#[derive(Clone, Default)]
pub(super) struct Exchange {
    /// Calls of our server tools are still in the client's shape.
    pub(super) model: Vec<Block>,
    pub(super) results: Vec<CallResult>,
    pub(super) user: Vec<Block>,
    pub(super) system: Vec<Message>,
    /// What the client's messages had beside `role` and `content`.
    pub(super) assistant_fields: Object,
    pub(super) user_fields: Object,
}

#[derive(Clone)]
pub(super) struct CallResult {
    /// The call's id as the client knows it.
    call_id: String,
    is_ours: bool,
    /// Always a `tool_result`.
    pub(super) block: Block,
}

impl CallResult {
    /// Whether its call came after signed thinking. The id tells for a search of ours, and
    /// `otherwise` for the client's.
    pub(super) fn follows_signed_thinking(&self, otherwise: bool) -> bool {
        match self.is_ours {
            true => self.call_id.starts_with(ids::SEARCH_AFTER_THINKING),
            false => otherwise,
        }
    }

    pub(super) fn tool_result(&self) -> Option<&ToolResult> {
        match &*self.block {
            Kind::ToolResult(result) => Some(result),
            _ => None,
        }
    }
}

impl Exchange {
    /// The calls, of our tools and the client's, that have no result.
    pub(super) fn unanswered(&self) -> impl Iterator<Item = (&Block, &Call)> {
        let answered: HashSet<_> = self.results.iter().map(|result| &result.call_id).collect();
        let is_upstreams = |block: &Block| {
            matches!(**block, Kind::ServerToolUse(_)) && ServerTool::called_by(block).is_none()
        };
        self.model
            .iter()
            .filter_map(|block| Some((block, block.as_call()?)))
            .filter(move |(block, call)| !is_upstreams(block) && !answered.contains(&call.id))
    }
}

impl Transcript {
    /// Whether this is a call or a result of a tool that the upstream ran. It may have the name of ours.
    pub(super) fn is_upstreams(&self, block: &Block) -> bool {
        let id = match &**block {
            Kind::ServerToolUse(call) if Search::named(&call.name).is_none() => &call.id,
            Kind::ServerResult { name, call_id }
                if name != mcp::RESULT && name != search::RESULT =>
            {
                call_id
            }
            _ => return false,
        };
        self.has_web_tools && !ids::is_random(id)
    }

    /// Fails for the result of a server tool that does not have that tool's shape.
    pub(super) fn add_assistant(&mut self, block: Block) -> Result<(), Invalid> {
        if self.is_upstreams(&block) {
            self.add_said(block.passed_on());
            return Ok(());
        }
        if let Some(state) = block.state().filter(|state| state.has("refused")) {
            return self.add_correction(&state);
        }
        if let Some((call_id, mut result)) = server_tools::result_for_model(&block)? {
            let moved = self.breakpoint.take();
            if let Some(breakpoint) = moved.as_deref().or(block.fields().raw("cache_control")) {
                result = result.edit(|fields| fields.with("cache_control", breakpoint));
            }
            self.add_result(call_id, true, result);
            return Ok(());
        }
        self.add_said(block);
        Ok(())
    }

    fn add_said(&mut self, block: Block) {
        let current = &self.current;
        if !(current.results.is_empty() && current.user.is_empty() && current.system.is_empty()) {
            self.begin_exchange();
        }
        self.current.model.push(block);
    }

    /// Adds what [`super::calls::correction`] wrote, in front of as many blocks as `before` says.
    fn add_correction(&mut self, state: &Object) -> Result<(), Invalid> {
        let (said, before) = (&mut self.current.model, state.get("before").unwrap_or(0));
        let later = said.split_off(said.len().saturating_sub(before));
        let mut calls: Vec<Block> = state.required("refused")?;
        calls.retain(|call| matches!(**call, Kind::ToolUse(_)));
        calls.into_iter().for_each(|call| self.add_said(call));
        let results: Vec<Block> = state.required("results")?;
        results.into_iter().for_each(|result| self.add_user(result));
        later.into_iter().for_each(|block| self.add_said(block));
        Ok(())
    }

    pub(super) fn add_user(&mut self, block: Block) {
        if let Kind::ToolResult(result) = &*block {
            return self.add_result(&result.call_id, false, block.clone());
        }
        if !self.current.system.is_empty() {
            self.begin_exchange();
        }
        self.current.user.push(block);
    }

    pub(super) fn add_system(&mut self, message: Message) {
        self.current.system.push(message);
    }

    /// Keeps the other fields of the message whose blocks were just added.
    pub(super) fn add_fields(&mut self, role: Role, fields: Object) {
        match role {
            Role::Assistant => self.current.assistant_fields.extend(fields),
            _ => self.current.user_fields.extend(fields),
        }
    }

    pub(super) fn keep_cache_breakpoint(&mut self, hidden: &Block) {
        if let Some(breakpoint) = hidden.fields().raw("cache_control") {
            self.breakpoint = Some(breakpoint.to_owned());
        }
    }

    /// The first call of a server tool that has not finished. Once the user has written again, none runs.
    pub(super) fn open_call(&self) -> Option<(ServerTool, &Block, &Call)> {
        if !self.current.user.is_empty() {
            return None;
        }
        let mut open = self.current.unanswered();
        open.find_map(|(block, call)| Some((ServerTool::called_by(block)?, block, call)))
    }

    /// The turn's unfinished calls of server tools, with their places, for [`Self::reopen`].
    pub(super) fn open_calls(&self) -> Object {
        let said = &self.current.model;
        let open: HashSet<&String> = (self.current.unanswered())
            .filter(|(block, _)| ServerTool::called_by(block).is_some())
            .map(|(_, call)| &call.id)
            .collect();
        let is_open = |block: &Block| block.as_call().is_some_and(|it| open.contains(&it.id));
        let calls = said.iter().enumerate().filter(|(_, block)| is_open(block));
        let calls: Vec<(usize, &Block)> = calls.collect();
        object! {"calls": calls, "is_whole_turn": calls.len() == said.len()}
    }

    /// Puts back the calls that a client left out. Once a script has paused twice, pydantic-ai takes
    /// its call for one that was abandoned, and drops it until the result has come.
    pub(super) fn reopen(&mut self, open_calls: &Object) {
        let stored: Vec<(usize, Block)> = open_calls.get("calls").unwrap_or_default();
        let id = |block: &Block| block.as_call().map(|call| call.id.clone());
        let ids: HashSet<String> = stored.iter().filter_map(|(_, block)| id(block)).collect();
        let is_stored = |block: &Block| block.as_call().is_some_and(|it| ids.contains(&it.id));
        if self.model_blocks().any(is_stored) {
            return;
        }
        if open_calls.flag("is_whole_turn") || !self.current.user.is_empty() {
            self.begin_exchange();
        }
        let said = &mut self.current.model;
        for (place, block) in stored {
            said.insert(place.min(said.len()), block);
        }
    }

    pub(super) fn awaits_client(&self) -> bool {
        let mut open = self.current.unanswered();
        open.any(|(block, _)| matches!(**block, Kind::ToolUse(_)))
    }

    /// Whether the model is about to read the result of one of our tools.
    pub(super) fn ends_with_server_result(&self) -> bool {
        self.current.user.is_empty() && self.current.results.iter().any(|result| result.is_ours)
    }

    /// Whether it ends with the user's words, with no results beside them.
    pub(super) fn ends_with_user(&self) -> bool {
        !self.current.user.is_empty() && self.current.results.is_empty()
    }

    /// A copy with words in place of the pictures that our tools gave. `None` if there are none.
    pub(super) fn without_pictures(&self) -> Option<Self> {
        let (mut copy, mut has_pictures) = (self.clone(), false);
        let earlier = copy.earlier.iter_mut().map(Arc::make_mut);
        let results = earlier
            .chain([&mut copy.current])
            .flat_map(|it| &mut it.results);
        for result in results.filter(|result| result.is_ours) {
            if let Some(block) = editor::without_picture(&result.block) {
                (result.block, has_pictures) = (block, true);
            }
        }
        has_pictures.then_some(copy)
    }

    pub(super) fn current(&self) -> &Exchange {
        &self.current
    }

    pub(super) fn exchanges(&self) -> impl Iterator<Item = &Exchange> {
        self.earlier.iter().map(Arc::as_ref).chain([&self.current])
    }

    pub(super) fn model_blocks(&self) -> impl Iterator<Item = &Block> {
        self.exchanges().flat_map(|exchange| &exchange.model)
    }

    /// The tools that searches found.
    pub(super) fn references(&self) -> impl Iterator<Item = &str> {
        self.exchanges()
            .flat_map(|exchange| &exchange.results)
            .filter_map(CallResult::tool_result)
            .flat_map(ToolResult::references)
    }

    fn add_result(&mut self, call_id: &str, is_ours: bool, block: Block) {
        self.current.results.push(CallResult {
            call_id: call_id.to_owned(),
            is_ours,
            block,
        });
    }

    fn begin_exchange(&mut self) {
        self.earlier
            .push(Arc::new(std::mem::take(&mut self.current)));
    }
}
