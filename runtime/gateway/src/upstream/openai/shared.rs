//! What chat completions and the Responses API translate alike.

use std::collections::HashMap;

use serde_json::value::RawValue;
use toolcell_json::{Object, compact, object};

use crate::ids::{self, digest, portable_name};
use crate::upstream::turn::{TurnBuilder, set_arguments};
use crate::wire::{Block, Choice, Fields, Invalid, Prompt, Tool};

/// Parameters that are translated or have no counterpart. All others pass through.
const ANTHROPIC_PARAMETERS: [&str; 19] = [
    "billing_policy",
    "cache_control",
    "compaction",
    "context_management",
    "diagnostics",
    "fallback_credit_token",
    "fallbacks",
    "inference_geo",
    "metadata",
    "output_config",
    "output_format",
    "resumption",
    "safeguards",
    "server_timeout_minutes",
    "service_tier",
    "speed",
    "stop_sequences",
    "system",
    "thinking",
];
/// Fields of a response that are read, or that have another meaning in the Messages API.
const RESERVED_FIELDS: [&str; 14] = [
    "container",
    "content",
    "context_management",
    "diagnostics",
    "error",
    "id",
    "model",
    "object",
    "role",
    "stop_details",
    "stop_reason",
    "stop_sequence",
    "type",
    "usage",
];
const MAX_USER_BYTES: usize = 64;

pub(super) fn other_parameters(prompt: &Prompt) -> Object {
    let parameters = prompt.parameters.fields().clone();
    parameters.without(&ANTHROPIC_PARAMETERS)
}

pub(super) fn user(prompt: &Prompt) -> Result<Option<String>, Invalid> {
    let parameters = prompt.parameters.fields();
    let id: Option<String> = parameters.within("metadata", |given| given.optional("user_id"))?;
    Ok(id.map(|id| match id.len() {
        ..=MAX_USER_BYTES => id,
        _ => digest([id.as_str()]),
    }))
}

pub(super) fn effort(prompt: &Prompt) -> Result<Option<Box<RawValue>>, Invalid> {
    let parameters = prompt.parameters.fields();
    parameters.within("output_config", |output| output.optional("effort"))
}

/// The name and the schema of a structured output.
pub(super) fn output_schema(prompt: &Prompt) -> Result<Option<Object>, Invalid> {
    let parameters = prompt.parameters.fields();
    let format = parameters.within("output_config", |output| output.optional("format"))?;
    let format = format.or(parameters.optional::<Object>("output_format")?);
    Ok(format.map(|format| object! {"name": "output", "schema": format.raw("schema")}))
}

/// Sets `tools` and how to choose among them. `wrap` gives a function the shape that the API has for it.
pub(super) fn set_tools(
    request: &mut Object,
    prompt: &Prompt,
    strict: Option<bool>,
    wrap: fn(Object) -> Object,
) -> Result<(), Invalid> {
    if prompt.tools.is_empty() {
        return Ok(());
    }
    let tools = prompt.tools.iter();
    let tools: Result<Vec<_>, _> = tools.map(|tool| function(tool, strict).map(wrap)).collect();
    request.set("tools", &tools?);
    let Some(given) = &prompt.tool_choice else {
        return Ok(());
    };
    match &given.choice {
        Choice::Auto => request.set("tool_choice", "auto"),
        Choice::None => request.set("tool_choice", "none"),
        Choice::Any => request.set("tool_choice", "required"),
        Choice::Tool(name) => {
            request.set("tool_choice", &wrap(object! {"name": portable_name(name)}));
        }
        Choice::Other => {}
    }
    if given.disable_parallel_tool_use {
        request.set("parallel_tool_calls", &false);
    }
    Ok(())
}

fn function(tool: &Tool, strict: Option<bool>) -> Result<Object, Invalid> {
    let fields = tool.fields();
    // On these first words Claude Code tries again without the tool.
    let schema = fields.raw("input_schema").ok_or_else(|| {
        Invalid::new(format!(
            "Input tag '{}' is a type of tool that is not available with an OpenAI-compatible upstream.",
            tool.kind
        ))
        .at("tools")
    })?;
    let mut description = tool.description.clone();
    for example in fields.or_default::<Vec<Box<RawValue>>>("input_examples")? {
        description += &format!("\nExample input: {}", compact(example.get()));
    }
    let name = portable_name(&tool.name);
    let mut function =
        object! {"name": name, "description": description.trim_start(), "parameters": schema};
    function.set_some("strict", fields.get::<bool>("strict").or(strict));
    Ok(function)
}

/// The name and the arguments of a `tool_use` block.
pub(super) fn function_call(name: &str, block: &Block) -> Object {
    let arguments = compact(block.fields().raw("input").map_or("{}", RawValue::get));
    object! {"name": portable_name(name), "arguments": arguments}
}

/// The ids that the upstream gave to calls, where its state keeps them.
#[derive(Default)]
pub(super) struct CallIds(HashMap<String, String>);

impl CallIds {
    pub(super) fn keep(&mut self, id: &str, upstreams: Option<String>) {
        self.0.extend(upstreams.map(|kept| (id.to_owned(), kept)));
    }

    /// Mistral's chat templates demand exactly nine letters and digits, and no server minds them.
    pub(super) fn get(&self, id: &str) -> String {
        let kept = self.0.get(id).cloned();
        kept.unwrap_or_else(|| digest([id])[..9].to_owned())
    }
}

/// A call that the model made, under the name that the prompt has for its tool.
pub(super) fn tool_use(prompt: &Prompt, name: &str, arguments: &str) -> Block {
    let mut names = prompt.tools.iter().map(|tool| tool.name.as_str());
    let declared = names.find(|declared| portable_name(declared) == name);
    let name = declared.unwrap_or(name);
    let mut block = object! {"type": "tool_use", "id": ids::random("toolu_"), "name": name};
    // Arguments are sometimes encoded twice, and empty for a tool that takes none.
    let decoded = serde_json::from_str::<String>(arguments).ok();
    match decoded.as_deref().unwrap_or(arguments).trim() {
        "" | "null" => set_arguments(&mut block, "{}"),
        arguments => set_arguments(&mut block, arguments),
    }
    Block::ours(block)
}

/// Usage in the terms of the Messages API, whose input count leaves the cache's tokens out.
/// `input` and `output` are the upstream's names for the counts.
pub(super) fn usage(given: &Object, input: &str, output: &str) -> Object {
    let count = |key| given.get::<u64>(key).unwrap_or(0);
    let details = given.object(&format!("{input}_details"));
    let [read, written] =
        ["cached_tokens", "cache_write_tokens"].map(|key| details.get::<u64>(key));
    let cached = read.unwrap_or(0).saturating_add(written.unwrap_or(0));
    let uncached = count(input).saturating_sub(cached);
    let mut usage = object! {"input_tokens": uncached, "output_tokens": count(output)};
    usage.set_some("cache_read_input_tokens", read);
    usage.set_some("cache_creation_input_tokens", written);
    usage
}

/// The fields of a response that go to the client as they came. Those in `own` do not.
pub(super) fn other_fields(response: Object, own: &[&str]) -> Object {
    let mut others = response.without(own).without(&RESERVED_FIELDS);
    others.drop_nulls();
    others
}

/// Whether the client is given blocks of state. One with neither tools nor thinking expects text alone.
pub(super) fn takes_state(prompt: &Prompt) -> bool {
    prompt.parameters.asks_for_thinking || !prompt.tools.is_empty()
}

/// Whether state goes before the turn's text. A client that did not ask for thinking reads the
/// first block of a plain answer, and the last block of a response in which server tools ran.
pub(super) fn state_leads(prompt: &Prompt) -> bool {
    prompt.parameters.asks_for_thinking || prompt.continues_response
}

/// Adds a turn's calls, and the last of its state. A client that forced a call reads the first block.
pub(super) fn end_turn(
    prompt: &Prompt,
    state: Option<Block>,
    mut blocks: Vec<Block>,
    turn: &mut TurnBuilder<'_>,
) -> Result<(), Invalid> {
    let choice = prompt.tool_choice.as_ref().map(|given| &given.choice);
    match (state, choice) {
        (Some(state), Some(Choice::Any | Choice::Tool(_))) => blocks.push(state),
        (Some(state), _) => blocks.insert(0, state),
        (None, _) => {}
    }
    blocks
        .into_iter()
        .try_for_each(|block| turn.start_block(block))
}
