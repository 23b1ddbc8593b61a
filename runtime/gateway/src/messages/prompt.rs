//! Writes what the model is sent.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use toolcell_json::object;

use super::request::Request;
use super::server_tools::{self, code, search::NO_MATCH};
use super::tool_changes::{Change, is_change};
use super::toolset::Toolset;
use super::transcript::{CallResult, Exchange, Transcript};
use crate::catalogs::Cached;
use crate::wire::{Block, Choice, Kind, Message, Parameters, Prompt, Role, Tool, ToolChoice};
use crate::{ApiError, Config, UpstreamApi, blocking, ids};

/// What all the prompts of one request share.
#[derive(Clone)]
pub(super) struct Prompts {
    parameters: Parameters,
    tool_choice: Option<ToolChoice>,
    tools: Arc<Cached<Toolset>>,
    upstream_model: Option<String>,
    upstream_defers_tools: bool,
    upstream_is_anthropic: bool,
}

impl Prompts {
    pub(super) fn new(config: &Config, request: &Request, tools: &Arc<Cached<Toolset>>) -> Self {
        Self {
            parameters: request.parameters.clone(),
            tool_choice: request.tool_choice.clone(),
            tools: tools.clone(),
            upstream_model: config.upstream_model.clone(),
            upstream_defers_tools: config.upstream_defers_tools,
            upstream_is_anthropic: config.upstream_api == UpstreamApi::Anthropic,
        }
    }

    pub(super) async fn build(self, transcript: Transcript) -> Result<Prompt, ApiError> {
        blocking::run(move || self.write(&transcript)).await
    }

    fn write(&self, transcript: &Transcript) -> Prompt {
        let mut writer = Writer {
            tools: &self.tools,
            upstream_defers_tools: self.upstream_defers_tools,
            upstream_is_anthropic: self.upstream_is_anthropic,
            has_thought: self.parameters.asks_for_thinking,
            found: IndexSet::new(),
            referred: IndexSet::new(),
            notes: Vec::new(),
            changes: self.tools.changes.list.iter(),
            changed: IndexMap::new(),
        };
        let exchanges = transcript.exchanges();
        let messages = exchanges.flat_map(|exchange| writer.messages(exchange));
        let messages = messages.collect();
        let tool_choice = self.tool_choice.as_ref().map(|given| match given.choice {
            // A forced call has been made. Forcing it again would never let the model answer.
            Choice::Any | Choice::Tool(_) if transcript.ends_with_server_result() => {
                given.edit(|fields| fields.without(&["name"]).with("type", "auto"))
            }
            _ => given.clone(),
        });
        let parameters = match &self.upstream_model {
            Some(model) => self.parameters.edit(|fields| fields.with("model", model)),
            None => self.parameters.clone(),
        };
        let mut tools = self.tools(writer.found, &writer.referred);
        // Only Anthropic's API has `tool_addition`, so for the others the list itself changes.
        if !self.upstream_is_anthropic {
            tools.retain(|tool| !writer.changed.contains_key(&tool.name));
            tools.extend(writer.changed.into_values().flatten());
        }
        Prompt {
            parameters,
            tools,
            continues_response: transcript.ends_with_server_result(),
            tool_choice,
            messages,
        }
    }

    fn tools(&self, mut found: IndexSet<String>, referred: &IndexSet<String>) -> Vec<Tool> {
        let forced = match self.tool_choice.as_ref().map(|given| &given.choice) {
            Some(Choice::Tool(name)) => Some(name),
            _ => None,
        };
        let (mut tools, deferred) = (self.tools.declared.clone(), &self.tools.deferred);
        let defer = |name: &String, tool: &Tool| {
            tool.edit(|fields| fields.with("defer_loading", &(Some(name) != forced)))
        };
        if self.upstream_defers_tools {
            tools.extend(deferred.iter().map(|(name, tool)| defer(name, tool)));
        } else {
            // In order of discovery, so that each list starts with the one before it.
            found.extend(forced.cloned());
            tools.extend(found.iter().filter_map(|name| match deferred.get(name)? {
                tool if referred.contains(name) => Some(defer(name, tool)),
                tool => Some(tool.clone()),
            }));
        }
        // The upstream's sandbox would come as a second tool with the name of ours.
        if self.tools.is_shown(code::NAME) {
            for tool in tools.iter_mut().filter(|tool| tool.brings_a_sandbox()) {
                *tool = tool.edit(|fields| fields.with("allowed_callers", &["direct"]));
            }
        }
        tools
    }
}

struct Writer<'a> {
    tools: &'a Toolset,
    upstream_defers_tools: bool,
    upstream_is_anthropic: bool,
    /// Whether thinking is asked for, or the exchanges so far hold some that is signed.
    has_thought: bool,
    found: IndexSet<String>,
    /// Those of `found` that were first found by reference.
    referred: IndexSet<String>,
    /// Text that could not share a result with references, and follows the results instead.
    notes: Vec<Block>,
    /// The changes of tools that are still to be written.
    changes: std::slice::Iter<'a, Change>,
    /// The direct tools that were added or removed, as they now are.
    changed: IndexMap<String, Option<Tool>>,
}

impl Writer<'_> {
    fn messages(&mut self, exchange: &Exchange) -> Vec<Message> {
        self.has_thought |= exchange.model.iter().any(Block::is_signed);
        // A model may write an empty text block, but the API refuses to be sent one.
        let said = exchange.model.iter();
        let said = said.filter(|block| block.as_text() != Some(""));
        let said: Vec<Block> = said.map(model_block).collect();

        let results = exchange.results.iter();
        let mut input: Vec<Block> = results.map(|result| self.result(result)).collect();
        input.extend(exchange.unanswered().map(|(_, call)| {
            Block::tool_result(
                ids::for_model(&call.id),
                "The call was not completed.",
                true,
            )
        }));
        input.append(&mut self.notes);
        input.extend(exchange.user.iter().map(|block| block.normalized(&[])));

        let messages = [
            (Role::Assistant, said, &exchange.assistant_fields),
            (Role::User, input, &exchange.user_fields),
        ];
        messages
            .into_iter()
            .filter(|(_, blocks, _)| !blocks.is_empty())
            .map(|(role, blocks, fields)| Message::of(role, blocks, fields.clone()))
            .chain(exchange.system.iter().filter_map(|it| self.system(it)))
            .collect()
    }

    /// `None` if the message has nothing to tell the model.
    fn system(&mut self, message: &Message) -> Option<Message> {
        if !message.content.iter().any(is_change) {
            return Some(message.clone());
        }
        let mut content = Vec::new();
        for block in &message.content {
            match is_change(block).then(|| self.changes.next()).flatten() {
                Some(change) if !change.is_unknown => content.extend(self.change(change)),
                Some(_) if !self.upstream_is_anthropic && block.name() == "tool_removal" => {}
                _ => content.push(block.clone()),
            }
            let breakpoint = block.fields().raw("cache_control");
            if let Some((last, breakpoint)) = content.last_mut().zip(breakpoint) {
                *last = last.edit(|fields| fields.with("cache_control", breakpoint));
            }
        }
        (!content.is_empty()).then(|| message.with_content(content))
    }

    fn change(&mut self, change: &Change) -> Vec<Block> {
        let (mut blocks, tools) = (Vec::new(), self.tools);
        let reference = |name: &str| object! {"type": "tool_reference", "name": name};
        for name in &change.removed {
            let is_known = self
                .changed
                .insert(name.clone(), None)
                .is_some_and(|it| it.is_some())
                || !tools.deferred.contains_key(name)
                || self.found.contains(name)
                || self.upstream_defers_tools;
            blocks.extend(is_known.then(|| match self.upstream_is_anthropic {
                true => Block::ours(object! {"type": "tool_removal", "tool": reference(name)}),
                false => Block::text(&format!("Removed: {name}")),
            }));
        }
        for tool in &change.added {
            let name = &tool.name;
            self.changed.insert(name.clone(), Some(tool.clone()));
            if !self.upstream_is_anthropic {
                blocks.push(Block::text(&format!("Loaded: {name}")));
                continue;
            }
            let mut added = object! {"type": "tool_definition", "definition": tool};
            if change.is_by_reference {
                added = reference(name);
                // It joins `tools` as deferred, which leaves signed thinking valid.
                if tools.deferred.contains_key(name) && self.found.insert(name.clone()) {
                    self.referred.insert(name.clone());
                }
            }
            blocks.push(Block::ours(
                object! {"type": "tool_addition", "tool": added},
            ));
        }
        blocks.extend(change.note.as_deref().map(Block::text));
        blocks
    }

    fn result(&mut self, result: &CallResult) -> Block {
        let search = result.tool_result();
        let block = match search.filter(|search| search.references().next().is_some()) {
            Some(search) => {
                // A tool that joins `tools` voids the signed thinking before it. A deferred one does not.
                let is_bound =
                    self.upstream_is_anthropic && result.follows_signed_thinking(self.has_thought);
                let by_reference = self.upstream_defers_tools || is_bound;
                self.with_found(&result.block, &search.content, by_reference)
            }
            None => result.block.clone(),
        };
        block.normalized(&[])
    }

    /// A search's result. Direct tools join the prompt's tools; those for scripts are defined here, once.
    /// With `by_reference`, the upstream loads a direct tool itself, from its `tool_reference`.
    fn with_found(&mut self, result: &Block, content: &[Block], by_reference: bool) -> Block {
        let (mut direct, mut lines, mut others) = (Vec::new(), Vec::new(), Vec::new());
        let (tools, changes) = (self.tools, &self.tools.changes);
        for block in content {
            let Some(name) = block.as_reference() else {
                others.push(block.clone());
                continue;
            };
            // As it was before any change, so that this result reads the same in every prompt.
            let catalog = changes.first_defined.get(name).unwrap_or(&tools.catalog);
            let tool = catalog.get(name);
            let is_first = self.found.insert(name.to_owned());
            if is_first && by_reference {
                self.referred.insert(name.to_owned());
            }
            let is_new = is_first && tool.is_some_and(|tool| tool.defer_loading());
            match catalog.python_name(name) {
                Some(_) if is_new => lines.extend(catalog.definition(name)),
                Some(function) => lines.push(format!("# {function} is defined above")),
                None => {}
            }
            let is_shown = tools.is_shown(name) || changes.ever_shown.contains(name);
            if tool.is_none_or(|tool| tool.callable_directly()) && is_shown {
                direct.push(name);
            }
        }
        if !lines.is_empty() {
            lines.insert(0, "In code_execution:".into());
        }
        if by_reference && !direct.is_empty() {
            self.notes.append(&mut others);
            let definitions = (!lines.is_empty()).then(|| Block::text(&lines.join("\n")));
            self.notes.extend(definitions);
            let references: Vec<_> = direct.into_iter().map(Block::tool_reference).collect();
            return result.edit(|fields| fields.with("content", &references));
        }
        if !direct.is_empty() {
            lines.insert(0, format!("Loaded: {}", direct.join(", ")));
        } else if lines.is_empty() {
            lines.push(NO_MATCH.into());
        }
        if others.is_empty() {
            return result.edit(|fields| fields.with("content", &lines.join("\n")));
        }
        others.push(Block::text(&lines.join("\n")));
        result.edit(|fields| fields.with("content", &others))
    }
}

fn model_block(block: &Block) -> Block {
    match server_tools::call_for_model(block) {
        Some(call) => call.normalized(&["caller"]),
        None if matches!(**block, Kind::Other(_)) => block.normalized(&[]),
        None => block.normalized(&["caller", "needs_approval", "parsed_output"]),
    }
}
