//! A chat completion as a model turn. A whole completion is read as a stream of one chunk, so
//! both give the same turn.

use std::sync::Arc;

use toolcell_json::{Object, object, to_text};

use super::chunk::{Choice, Part, PartialCall};
use super::shared;
use super::state::{self, Extras};
use super::text_calls::TextCalls;
use crate::upstream::api::Reader;
use crate::upstream::errors;
use crate::upstream::turn::TurnBuilder;
use crate::wire::{self, Block, Fields, Invalid, Prompt};

/// The fields of a chunk that are read here, or that tell a client nothing.
const OWN_FIELDS: [&str; 3] = ["choices", "created", "obfuscation"];
/// Reasoning that no server asks to have back from a turn without calls. DeepSeek does ask for
/// `reasoning_content`, and of an unknown field nobody can tell.
const SPENT_FIELDS: [&str; 2] = ["content", "reasoning"];

pub(super) struct ChatReader {
    prompt: Arc<Prompt>,
    started: bool,
    has_choice: bool,
    has_content: bool,
    text: TextCalls,
    /// The message's state that is not yet in a block.
    extras: Extras,
    /// The JSON of the state that is.
    carried: String,
    calls: Vec<PartialCall>,
    finish_reason: String,
    stop_sequence: Option<String>,
    usage: Object,
    other_fields: Object,
    annotations: Vec<Object>,
}

impl Reader for ChatReader {
    fn whole(&mut self, body: Object, turn: &mut TurnBuilder<'_>) -> Result<(), Invalid> {
        if body.or_default::<Vec<Object>>("choices")?.is_empty() {
            return Err(errors::unexpected("a chat completion", &body));
        }
        self.event(body, turn).map(drop)
    }

    fn event(&mut self, chunk: Object, turn: &mut TurnBuilder<'_>) -> Result<bool, Invalid> {
        let choices: Vec<Choice> = chunk.or_default("choices")?;
        self.start(chunk.get("model"), turn)?;
        if let Some(usage) = chunk.get("usage") {
            self.usage = usage;
        }
        self.other_fields
            .extend(shared::other_fields(chunk, &OWN_FIELDS));
        let Some(choice) = choices.into_iter().next() else {
            return Ok(false);
        };
        self.has_choice = true;
        self.annotations.extend(choice.annotations);
        state::join(&mut self.extras, choice.extras);
        for part in choice.parts {
            match part {
                Part::Reasoning(field, text) if self.prompt.parameters.asks_for_thinking => {
                    turn.add_thinking(&text, &object! {"field": field})?;
                }
                Part::Reasoning(field, text) => {
                    state::join(&mut self.extras, state::one(field, text))
                }
                Part::Text(text) => {
                    let prose = self.text.push(&text);
                    self.say(&prose, turn)?;
                }
                Part::Refusal(text) => self.say(&text, turn)?,
                Part::Other(block) => {
                    self.has_content = true;
                    turn.start_block(block)?;
                }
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
        if !self.has_choice {
            return Err(Invalid::new("its stream has no chat completion"));
        }
        let has_calls = !self.calls.is_empty();
        let tools = if has_calls {
            &[]
        } else {
            &self.prompt.tools[..]
        };
        let (text, written_calls) = self.text.finish(tools);
        self.say(&text, turn)?;
        self.calls.extend(written_calls);
        let made = std::mem::take(&mut self.calls);
        // A block after a plain answer would break a client that takes every block for text.
        let is_spent = |key: &String| SPENT_FIELDS.contains(&key.as_str());
        if made.is_empty() && !shared::state_leads(&self.prompt) && self.extras.keys().all(is_spent)
        {
            self.extras.clear();
        }
        let state = self.take_state(&made);
        let state = state.filter(|_| self.has_content || !made.is_empty());
        let tool_use =
            |call: &PartialCall| shared::tool_use(&self.prompt, &call.name, &call.arguments);
        let calls: Vec<Block> = made.iter().map(tool_use).collect();

        let parameters = &self.prompt.parameters;
        let usage = shared::usage(&self.usage, "prompt_tokens", "completion_tokens");
        // Some servers say "stop" for output that the limit cut off.
        let cut_off = calls.last().is_some_and(|call| call.input().is_none())
            && parameters.max_tokens.is_some()
            && usage.get("output_tokens") >= parameters.max_tokens;
        let stop_sequence = self.stop_sequence.as_ref();
        let stop_sequence =
            stop_sequence.filter(|met| calls.is_empty() && parameters.stop_sequences.contains(met));
        let stop_reason = match self.finish_reason.as_str() {
            "content_filter" => "refusal",
            reason if reason.ends_with("length") || cut_off => "max_tokens",
            _ if !calls.is_empty() => "tool_use",
            _ if stop_sequence.is_some() => "stop_sequence",
            _ => "end_turn",
        };
        let mut ending = object! {"stop_reason": stop_reason, "stop_sequence": stop_sequence};
        ending.extend(std::mem::take(&mut self.other_fields));
        if !self.annotations.is_empty() {
            ending.set("annotations", &self.annotations);
        }
        turn.update_message(ending, usage);
        shared::end_turn(&self.prompt, state, calls, turn)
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
            has_content: false,
            text: TextCalls::new(may_call),
            extras: Extras::new(),
            carried: String::new(),
            calls: Vec::new(),
            finish_reason: String::new(),
            stop_sequence: None,
            usage: Object::default(),
            other_fields: Object::default(),
            annotations: Vec::new(),
        }
    }

    fn start(&mut self, model: Option<String>, turn: &mut TurnBuilder<'_>) -> Result<(), Invalid> {
        if std::mem::replace(&mut self.started, true) {
            return Ok(());
        }
        let model = model.as_ref().filter(|model| !model.is_empty());
        turn.start_message(object! {"model": model.unwrap_or(&self.prompt.parameters.model)})
    }

    /// Servers omit `index`, reuse it, and omit or renew `id`. So ids tell nothing, and a name starts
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
        state::join(&mut call.extras, fragment.extras);
        if call.name.is_empty() {
            call.name = fragment.name;
        }
        if call.id.is_empty() {
            call.id = fragment.id;
        }
    }

    fn say(&mut self, text: &str, turn: &mut TurnBuilder<'_>) -> Result<(), Invalid> {
        let is_first = !text.is_empty() && !std::mem::replace(&mut self.has_content, true);
        if is_first
            && shared::state_leads(&self.prompt)
            && let Some(state) = self.take_state(&[])
        {
            turn.start_block(state)?;
        }
        turn.add_text(text)
    }

    /// The state that has come since the last block of it, if there is any.
    fn take_state(&mut self, calls: &[PartialCall]) -> Option<Block> {
        let message = std::mem::take(&mut self.extras);
        self.carried += &to_text(&message);
        let of_call = |call: &PartialCall| {
            let mut extras = call.extras.clone();
            // An id that the state refers to must go back with it.
            if !call.id.is_empty() && self.carried.contains(&to_text(&call.id)) {
                extras.insert("id".into(), call.id.as_str().into());
            }
            extras
        };
        let calls: Vec<Extras> = calls.iter().map(of_call).collect();
        let is_empty = message.is_empty() && calls.iter().all(Extras::is_empty);
        (!is_empty && shared::takes_state(&self.prompt))
            .then(|| Block::carrying(&object! {"message": message, "calls": calls}))
    }
}
