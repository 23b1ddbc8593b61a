//! A chat completion as a model turn. A whole completion is read as a stream of one chunk, so
//! both give the same turn.

use serde_json::value::RawValue;

use super::text_calls::TextCalls;
use crate::ids::{self, portable_name};
use crate::json::{Object, object};
use crate::upstream::turn::set_arguments;
use crate::upstream::{ModelTurn, TurnBuilder};

pub(in crate::upstream) struct Reader<'a, 'p> {
    request: &'a Object,
    tools: Vec<Object>,
    turn: TurnBuilder<'p>,
    started: bool,
    text: TextCalls,
    calls: Vec<PartialCall>,
    last_choice: Object,
    usage: Object,
}

#[derive(Default)]
pub(super) struct PartialCall {
    pub(super) index: Option<u64>,
    pub(super) name: String,
    pub(super) arguments: String,
}

impl<'a, 'p> Reader<'a, 'p> {
    pub(in crate::upstream) fn new(request: &'a Object, turn: TurnBuilder<'p>) -> Self {
        let tools: Vec<Object> = request.get("tools").unwrap_or_default();
        let may_call = !tools.is_empty() && request.object("tool_choice").kind() != "none";
        Self {
            request,
            tools,
            turn,
            started: false,
            text: TextCalls::new(may_call),
            calls: Vec::new(),
            last_choice: Object::default(),
            usage: Object::default(),
        }
    }

    pub(in crate::upstream) fn has_finish_reason(&self) -> bool {
        self.last_choice.has("finish_reason")
    }

    pub(in crate::upstream) fn read(&mut self, chunk: &Object) {
        if !std::mem::replace(&mut self.started, true) {
            let model = chunk
                .get::<String>("model")
                .filter(|model| !model.is_empty());
            self.turn.start_message(
                object! {"model": model.unwrap_or_else(|| self.request.text("model").into())},
            );
        }
        if let Some(usage) = chunk.get("usage") {
            self.usage = usage;
        }
        let Some(choice) = chunk
            .get::<Vec<Object>>("choices")
            .and_then(|choices| choices.into_iter().next())
        else {
            return;
        };
        let delta = choice
            .get::<Object>("delta")
            .or_else(|| choice.get("message"))
            .unwrap_or_default();
        // A client that did not ask for thinking expects text first.
        if !matches!(&*self.request.object("thinking").kind(), "" | "disabled") {
            let field = if delta.has("reasoning_content") {
                "reasoning_content"
            } else {
                "reasoning"
            };
            self.add("thinking", &delta.text(field));
        }
        for part in delta.blocks("content").unwrap_or_default() {
            let text = self.text.push(&part.text("text"));
            self.add("text", &text);
        }
        self.add("text", &delta.text("refusal"));
        for fragment in delta.get::<Vec<Object>>("tool_calls").unwrap_or_default() {
            self.add_fragment(&fragment, choice.has("delta"));
        }
        if !choice.text("finish_reason").is_empty() {
            self.last_choice = choice;
        }
    }

    fn add(&mut self, kind: &str, text: &str) {
        if text.is_empty() {
            return;
        }
        if !self.turn.is_in(kind) {
            let mut block = object! {"type": kind}.with(kind, "");
            block.set_some("signature", (kind == "thinking").then_some(""));
            self.turn.start_block(block);
        }
        self.turn
            .grow_block(&object! {"type": format!("{kind}_delta")}.with(kind, text));
    }

    /// Servers omit `index`, reuse it, and omit or renew `id`. So ids are ignored, and a name starts
    /// a new call unless the call at its index is still being written.
    fn add_fragment(&mut self, fragment: &Object, streamed: bool) {
        let (index, function) = (fragment.get::<u64>("index"), fragment.object("function"));
        let name = function.text("name");
        let arguments = function.get::<String>("arguments");
        let arguments = arguments
            .as_deref()
            .or(function.raw("arguments").map(RawValue::get))
            .unwrap_or_default();
        let latest = self
            .calls
            .iter()
            .rposition(|call| index.is_none() || call.index == index);
        let continued = latest.filter(|&at| {
            let call = &self.calls[at];
            let is_unfinished = || call.name == name && Object::parse(&call.arguments).is_none();
            streamed && (name.is_empty() || call.name.is_empty() || is_unfinished())
        });
        let at = continued.unwrap_or_else(|| {
            self.calls.push(PartialCall {
                index,
                ..PartialCall::default()
            });
            self.calls.len() - 1
        });
        let call = &mut self.calls[at];
        call.arguments.push_str(arguments);
        if call.name.is_empty() {
            call.name = name.into_owned();
        }
    }

    pub(in crate::upstream) fn finish(mut self) -> ModelTurn {
        if !self.started {
            self.read(&Object::default());
        }
        let (text, written_calls) = self.text.finish(if self.calls.is_empty() {
            &self.tools
        } else {
            &[]
        });
        self.add("text", &text);
        self.calls.extend(written_calls);
        let calls: Vec<Object> = self.calls.iter().map(|call| self.tool_use(call)).collect();
        let output_tokens: u64 = self.usage.get("completion_tokens").unwrap_or(0);
        // Some servers say "stop" for output that the limit cut off.
        let cut_off = calls
            .last()
            .is_some_and(|call| call.get::<Object>("input").is_none())
            && self
                .request
                .get("max_tokens")
                .is_some_and(|limit: u64| output_tokens >= limit);
        // vLLM names the stop sequence that it met.
        let stop_sequence = self.last_choice.get::<String>("stop_reason").filter(|met| {
            calls.is_empty()
                && self
                    .request
                    .get::<Vec<String>>("stop_sequences")
                    .is_some_and(|all| all.contains(met))
        });
        let stop_reason = match &*self.last_choice.text("finish_reason") {
            "content_filter" => "refusal",
            reason if reason == "length" || cut_off => "max_tokens",
            _ if !calls.is_empty() => "tool_use",
            _ if stop_sequence.is_some() => "stop_sequence",
            _ => "end_turn",
        };
        let cached: Option<u64> = self
            .usage
            .object("prompt_tokens_details")
            .get("cached_tokens");
        let input_tokens = self
            .usage
            .get::<u64>("prompt_tokens")
            .unwrap_or(0)
            .saturating_sub(cached.unwrap_or(0));
        let mut usage = object! {"input_tokens": input_tokens, "output_tokens": output_tokens};
        usage.set_some("cache_read_input_tokens", cached);
        self.turn.message().extend(
            object! {"stop_reason": stop_reason, "stop_sequence": stop_sequence, "usage": usage},
        );
        for call in calls {
            self.turn.start_block(call);
        }
        self.turn.finish()
    }

    fn tool_use(&self, call: &PartialCall) -> Object {
        let declared = self
            .tools
            .iter()
            .map(|tool| tool.text("name"))
            .find(|name| portable_name(name) == call.name);
        let name = declared.as_deref().unwrap_or(&call.name);
        let mut block = object! {"type": "tool_use", "id": ids::random("toolu_"), "name": name};
        // Arguments are sometimes encoded twice, and empty for a tool that takes none.
        let decoded = serde_json::from_str::<String>(&call.arguments).ok();
        let arguments = decoded.as_deref().unwrap_or(&call.arguments).trim();
        set_arguments(
            &mut block,
            if matches!(arguments, "" | "null") {
                "{}"
            } else {
                arguments
            },
        );
        block
    }
}
