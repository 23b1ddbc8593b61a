//! A response of the Responses API as a model turn. Items are told apart by their index, since some
//! servers change an item's id from event to event.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use toolcell_json::{Object, object};

use super::stops::Stops;
use crate::upstream::api::Reader;
use crate::upstream::errors;
use crate::upstream::openai::shared;
use crate::upstream::turn::TurnBuilder;
use crate::wire::{Block, Fields, Invalid, Prompt};

/// The fields of a message or a call that alone are not worth a block of state.
const PLAIN: [&str; 5] = ["call_id", "id", "role", "status", "type"];
/// The fields of a response that are read here, or that repeat the request or the output.
const OWN_FIELDS: [&str; 30] = [
    "background",
    "completed_at",
    "conversation",
    "created_at",
    "frequency_penalty",
    "incomplete_details",
    "instructions",
    "max_output_tokens",
    "max_tool_calls",
    "metadata",
    "output_text",
    "parallel_tool_calls",
    "presence_penalty",
    "previous_response_id",
    "prompt",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "reasoning",
    "safety_identifier",
    "status",
    "store",
    "temperature",
    "text",
    "tool_choice",
    "tools",
    "top_logprobs",
    "top_p",
    "truncation",
    "user",
];

pub(super) struct ResponseReader {
    prompt: Arc<Prompt>,
    started: bool,
    /// Items as they were announced.
    added: HashMap<u64, Object>,
    /// The items some of whose text has been read.
    heard: HashSet<u64>,
    done: HashSet<u64>,
    /// State that is not yet in a block.
    kept: BTreeMap<u64, Object>,
    has_state: bool,
    /// The message whose text was passed on last.
    last_shown: Option<u64>,
    stops: Stops,
    calls: BTreeMap<u64, Block>,
    annotations: Vec<Object>,
    /// The finished response, less its output.
    ending: Option<Object>,
}

impl Reader for ResponseReader {
    fn whole(&mut self, response: Object, turn: &mut TurnBuilder<'_>) -> Result<(), Invalid> {
        if matches!(&*response.text("status"), "queued" | "in_progress") {
            return Err(Invalid::new("it is not finished"));
        }
        if self.done.is_empty() && !response.has("output") {
            return Err(errors::unexpected("a response", &response));
        }
        self.start(&response, turn)?;
        let output: Vec<Object> = response.or_default("output")?;
        for (index, item) in (0..).zip(output) {
            let read = self.item(index, item, turn);
            read.map_err(|invalid| invalid.at(index).at("output"))?;
        }
        self.ending = Some(response.without(&["output"]));
        Ok(())
    }

    fn event(&mut self, event: Object, turn: &mut TurnBuilder<'_>) -> Result<bool, Invalid> {
        let (response, kind) = (event.object("response"), event.kind());
        self.start(&response, turn)?;
        let index = event.get("output_index").unwrap_or(self.done.len() as u64);
        let delta = || event.or_default::<String>("delta");
        match kind.trim_start_matches("response.") {
            "output_item.added" => drop(self.added.insert(index, event.required("item")?)),
            "output_item.done" => self.item(index, event.required("item")?, turn)?,
            "output_text.delta" | "refusal.delta" => self.say(index, &delta()?, turn)?,
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                self.think(index, &delta()?, turn)?;
            }
            "reasoning_summary_part.added" if self.heard.contains(&index) => {
                self.think(index, "\n\n", turn)?;
            }
            "completed" | "incomplete" => return self.whole(response, turn).map(|()| true),
            _ => {}
        }
        Ok(false)
    }

    fn finish(&mut self, turn: &mut TurnBuilder<'_>) -> Result<(), Invalid> {
        let ending = self.ending.take();
        let ending = ending.ok_or_else(|| Invalid::new("it is not finished"))?;
        let stop_reason = match &*ending.object("incomplete_details").text("reason") {
            _ if self.stops.met.is_some() => "stop_sequence",
            "content_filter" => "refusal",
            _ if ending.text("status") == "incomplete" => "max_tokens",
            _ if self.calls.is_empty() => "end_turn",
            _ => "tool_use",
        };
        let usage = shared::usage(&ending.object("usage"), "input_tokens", "output_tokens");
        let mut fields = object! {"stop_reason": stop_reason, "stop_sequence": self.stops.met};
        fields.extend(shared::other_fields(ending, &OWN_FIELDS));
        if !self.annotations.is_empty() {
            fields.set("annotations", &self.annotations);
        }
        turn.update_message(fields, usage);
        let calls: Vec<Block> = std::mem::take(&mut self.calls).into_values().collect();
        let state = self
            .take_state()
            .filter(|_| self.last_shown.is_some() || !calls.is_empty());
        shared::end_turn(&self.prompt, state, calls, turn)
    }
}

impl ResponseReader {
    pub(super) fn new(prompt: Arc<Prompt>) -> Self {
        Self {
            prompt,
            started: false,
            added: HashMap::new(),
            heard: HashSet::new(),
            done: HashSet::new(),
            kept: BTreeMap::new(),
            has_state: false,
            last_shown: None,
            stops: Stops::default(),
            calls: BTreeMap::new(),
            annotations: Vec::new(),
            ending: None,
        }
    }

    fn start(&mut self, response: &Object, turn: &mut TurnBuilder<'_>) -> Result<(), Invalid> {
        if std::mem::replace(&mut self.started, true) {
            return Ok(());
        }
        let model: Option<String> = response.get("model");
        let model = model.as_ref().unwrap_or(&self.prompt.parameters.model);
        turn.start_message(object! {"model": model})
    }

    /// Takes a finished item, and passes on its text unless deltas have.
    fn item(
        &mut self,
        index: u64,
        item: Object,
        turn: &mut TurnBuilder<'_>,
    ) -> Result<(), Invalid> {
        if !self.done.insert(index) || self.stops.met.is_some() {
            return Ok(());
        }
        let is_new = !self.heard.contains(&index);
        let texts = |key: &str| {
            let parts: Vec<Object> = item.or_default(key)?;
            let text = |part: &Object| {
                part.or_default::<String>(if part.has("refusal") {
                    "refusal"
                } else {
                    "text"
                })
            };
            parts.iter().map(text).collect::<Result<Vec<_>, Invalid>>()
        };
        match item.required::<String>("type")?.as_str() {
            "message" => {
                for part in item.get::<Vec<Object>>("content").unwrap_or_default() {
                    let annotations: Vec<Object> = part.get("annotations").unwrap_or_default();
                    self.annotations.extend(annotations);
                }
                if is_new {
                    let text = texts("content")?.concat();
                    self.added.insert(index, item);
                    self.say(index, &text, turn)?;
                } else if self.kept.contains_key(&index) {
                    self.keep(index, item, &["content"]);
                }
                let rest = self.stops.flush();
                self.show(index, &rest, turn)?;
            }
            "function_call" if item.text("status") == "incomplete" => {}
            "function_call" => {
                let name: String = item.required("name")?;
                let arguments: String = item.or_default("arguments")?;
                let call = shared::tool_use(&self.prompt, &name, &arguments);
                self.calls.insert(index, call);
                self.keep(index, item, &["name", "arguments"]);
            }
            "reasoning" => {
                let content = texts("content")?;
                // With neither it only names a stored item, which the API would refuse.
                let stands_alone = item.has("encrypted_content") || !content.is_empty();
                if is_new {
                    let text = [texts("summary")?, content].concat().join("\n\n");
                    self.think(index, &text, turn)?;
                }
                if stands_alone {
                    self.keep(index, item, &[]);
                }
            }
            _ => self.keep(index, item, &[]),
        }
        Ok(())
    }

    fn say(&mut self, index: u64, text: &str, turn: &mut TurnBuilder<'_>) -> Result<(), Invalid> {
        self.heard.extend((!text.is_empty()).then_some(index));
        let text = self
            .stops
            .push(text, &self.prompt.parameters.stop_sequences);
        self.show(index, &text, turn)
    }

    /// Each message is a text block of its own.
    fn show(&mut self, index: u64, text: &str, turn: &mut TurnBuilder<'_>) -> Result<(), Invalid> {
        if !text.is_empty() && self.last_shown.replace(index) != Some(index) {
            let item = self.added.remove(&index).unwrap_or_default();
            let item = item.with("type", "message").with("role", "assistant");
            self.keep(index, item, &["content"]);
            turn.stop_block()?;
            if shared::state_leads(&self.prompt)
                && let Some(state) = self.take_state()
            {
                turn.start_block(state)?;
            }
        }
        turn.add_text(text)
    }

    fn think(&mut self, index: u64, text: &str, turn: &mut TurnBuilder<'_>) -> Result<(), Invalid> {
        if text.is_empty() || !self.prompt.parameters.asks_for_thinking || self.stops.met.is_some()
        {
            return Ok(());
        }
        if self.heard.insert(index) {
            turn.stop_block()?;
        }
        turn.add_thinking(text, &object! {})
    }

    fn keep(&mut self, index: u64, item: Object, in_blocks: &[&str]) {
        let item = item.without(in_blocks).normalized();
        self.has_state |= item.entries().any(|(key, _)| !PLAIN.contains(&key));
        self.kept.insert(index, item);
    }

    fn take_state(&mut self) -> Option<Block> {
        if !self.has_state || self.kept.is_empty() || !shared::takes_state(&self.prompt) {
            return None;
        }
        let items: Vec<Object> = std::mem::take(&mut self.kept).into_values().collect();
        Some(Block::carrying(&object! {"items": items}))
    }
}
