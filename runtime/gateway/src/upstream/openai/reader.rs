//! A chat completion as a model turn. A whole completion is read as a stream of one chunk, so
//! both give the same turn.

use std::sync::Arc;

use toolcell_json::{Object, object};

use super::chunk::{self, Choice, Part, PartialCall};
use super::text_calls::TextCalls;
use crate::ids::{self, portable_name};
use crate::upstream::api::Reader;
use crate::upstream::turn::{TurnBuilder, set_arguments};
use crate::wire::{self, Block, Delta, Fields, Invalid, Prompt};

pub(super) struct ChatReader {
    prompt: Arc<Prompt>,
    started: bool,
    has_choice: bool,
    text: TextCalls,
    calls: Vec<PartialCall>,
    finish_reason: String,
    stop_sequence: Option<String>,
    usage: Object,
}

impl Reader for ChatReader {
    fn whole(&mut self, body: Object, turn: &mut TurnBuilder<'_>) -> Result<(), Invalid> {
        let not_a_completion = || Invalid::new("it is not a chat completion");
        if !body.has("choices") {
            return Err(not_a_completion());
        }
        self.event(body, turn)?;
        self.has_choice.then_some(()).ok_or_else(not_a_completion)
    }

    fn event(&mut self, chunk: Object, turn: &mut TurnBuilder<'_>) -> Result<bool, Invalid> {
        let choices: Vec<Choice> = chunk.or_default("choices")?;
        self.start(chunk.get("model"), turn)?;
        if let Some(usage) = chunk.get("usage") {
            self.usage = usage;
        }
        let Some(choice) = choices.into_iter().next() else {
            return Ok(false);
        };
        self.has_choice = true;
        for part in choice.parts {
            match part {
                // A client that did not ask for thinking expects text first.
                Part::Reasoning(_) if !self.prompt.parameters.asks_for_thinking => {}
                Part::Reasoning(text) => add(turn, "thinking", &text?)?,
                Part::Text(text) => add(turn, "text", &self.text.push(&text))?,
                Part::Refusal(text) => add(turn, "text", &text)?,
                Part::Other(block) => turn.start_block(block)?,
            }
        }
        for fragment in choice.calls {
            self.add_fragment(fragment, choice.is_delta);
        }
        if !choice.finish_reason.is_empty() {
            (self.finish_reason, self.stop_sequence) = (choice.finish_reason, choice.stop_sequence);
        }
        // The usage comes after the finish reason.
        Ok(false)
    }

    fn has_enough(&self) -> bool {
        !self.finish_reason.is_empty()
    }

    fn finish(&mut self, turn: &mut TurnBuilder<'_>) -> Result<(), Invalid> {
        self.start(None, turn)?;
        let has_calls = !self.calls.is_empty();
        let tools = if has_calls {
            &[]
        } else {
            &self.prompt.tools[..]
        };
        let (text, written_calls) = self.text.finish(tools);
        add(turn, "text", &text)?;
        self.calls.extend(written_calls);
        let calls: Vec<Block> = self.calls.iter().map(|call| self.tool_use(call)).collect();

        let (parameters, usage) = (&self.prompt.parameters, chunk::usage(&self.usage));
        // Some servers say "stop" for output that the limit cut off.
        let cut_off = calls.last().is_some_and(|call| call.input().is_none())
            && parameters.max_tokens.is_some()
            && usage.get("output_tokens") >= parameters.max_tokens;
        let stop_sequence = self.stop_sequence.as_ref();
        let stop_sequence =
            stop_sequence.filter(|met| calls.is_empty() && parameters.stop_sequences.contains(met));
        let stop_reason = match self.finish_reason.as_str() {
            "content_filter" => "refusal",
            reason if reason == "length" || cut_off => "max_tokens",
            _ if !calls.is_empty() => "tool_use",
            _ if stop_sequence.is_some() => "stop_sequence",
            _ => "end_turn",
        };
        let ending = object! {"stop_reason": stop_reason, "stop_sequence": stop_sequence};
        turn.update_message(ending, usage);
        calls
            .into_iter()
            .try_for_each(|call| turn.start_block(call))
    }
}

impl ChatReader {
    pub(super) fn new(prompt: Arc<Prompt>) -> Self {
        let choice = prompt.tool_choice.as_ref().map(|given| &given.choice);
        let may_call = !prompt.tools.is_empty() && choice != Some(&wire::Choice::None);
        Self {
            prompt,
            started: false,
            has_choice: false,
            text: TextCalls::new(may_call),
            calls: Vec::new(),
            finish_reason: String::new(),
            stop_sequence: None,
            usage: Object::default(),
        }
    }

    fn start(&mut self, model: Option<String>, turn: &mut TurnBuilder<'_>) -> Result<(), Invalid> {
        if std::mem::replace(&mut self.started, true) {
            return Ok(());
        }
        let model = model.as_ref().filter(|model| !model.is_empty());
        turn.start_message(object! {"model": model.unwrap_or(&self.prompt.parameters.model)})
    }

    /// Servers omit `index`, reuse it, and omit or renew `id`. So ids are ignored, and a name starts
    /// a new call unless the call at its index is still being written.
    fn add_fragment(&mut self, fragment: PartialCall, is_delta: bool) {
        let PartialCall { index, name, .. } = &fragment;
        let mut calls = self.calls.iter_mut();
        let latest = calls.rfind(|call| index.is_none() || call.index == *index);
        let continued = latest.filter(|call| {
            let is_unfinished = || call.name == *name && Object::parse(&call.arguments).is_none();
            is_delta && (name.is_empty() || call.name.is_empty() || is_unfinished())
        });
        let Some(call) = continued else {
            return self.calls.push(fragment);
        };
        call.arguments.push_str(&fragment.arguments);
        if call.name.is_empty() {
            call.name = fragment.name;
        }
    }

    fn tool_use(&self, call: &PartialCall) -> Block {
        let mut names = self.prompt.tools.iter().map(|tool| &tool.name);
        let declared = names.find(|name| portable_name(name) == call.name);
        let name = declared.unwrap_or(&call.name);
        let mut block = object! {"type": "tool_use", "id": ids::random("toolu_"), "name": name};
        // Arguments are sometimes encoded twice, and empty for a tool that takes none.
        let decoded = serde_json::from_str::<String>(&call.arguments).ok();
        match decoded.as_deref().unwrap_or(&call.arguments).trim() {
            "" | "null" => set_arguments(&mut block, "{}"),
            arguments => set_arguments(&mut block, arguments),
        }
        Block::ours(block)
    }
}

/// Adds to the open `text` or `thinking` block, or starts one.
fn add(turn: &mut TurnBuilder<'_>, kind: &str, text: &str) -> Result<(), Invalid> {
    if text.is_empty() {
        return Ok(());
    }
    if !turn.is_in(kind) {
        let mut block = object! {"type": kind}.with(kind, "");
        block.set_some("signature", (kind == "thinking").then_some(""));
        turn.start_block(Block::ours(block))?;
    }
    let delta = object! {"type": format!("{kind}_delta")}.with(kind, text);
    turn.grow_block(&Delta::ours(delta));
    Ok(())
}
