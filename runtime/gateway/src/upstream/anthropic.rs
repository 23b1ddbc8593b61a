//! Anthropic's Messages API.

use std::sync::Arc;

use reqwest::RequestBuilder;
use toolcell_json::Object;

use super::api::{Api, Form, Reader};
use super::errors;
use super::remedy::{Remedies, Remedy};
use super::turn::TurnBuilder;
use crate::ApiError;
use crate::client::Client;
use crate::wire::{Block, Event, Invalid, Kind, Message, Prompt, content};

/// Betas for what the gateway does itself. They are not passed on. That of the Files API is, since
/// a block may name a file that the upstream has.
const OUR_BETAS: [&str; 4] = [
    "code-execution-",
    "mcp-client-",
    "message-threads-",
    "skills-",
];

pub(super) struct Messages;

impl Api for Messages {
    fn endpoint(&self, base: &str) -> String {
        let root = base.trim_end_matches("/messages").trim_end_matches("/v1");
        format!("{root}/v1/messages")
    }

    fn count_suffix(&self) -> Option<&'static str> {
        Some("/count_tokens")
    }

    fn headers(&self, post: RequestBuilder, key: Option<&str>, client: &Client) -> RequestBuilder {
        let version = client.api_version.as_deref().unwrap_or("2023-06-01");
        let post = post.headers(client.anthropic_headers.clone());
        let mut post = post.header("anthropic-version", version);
        let mut betas = client.betas.clone();
        betas.retain(|beta| !OUR_BETAS.iter().any(|ours| beta.starts_with(ours)));
        if !betas.is_empty() {
            post = post.header("anthropic-beta", betas.join(","));
        }
        let is_token = key.is_none() && client.is_bearer && client.access_token().is_some();
        match key.or(client.upstream_key.as_deref()) {
            // An access token is not valid as an API key.
            Some(token) if is_token => post.bearer_auth(token),
            // Anthropic takes either header, and compatible servers only one of the two.
            Some(key) => post.header("x-api-key", key).bearer_auth(key),
            None => post,
        }
    }

    fn request(&self, prompt: &Prompt, form: &Form) -> Result<Object, ApiError> {
        let mut prompt = prompt.clone();
        let plain = form.has(Remedy::NoToolReferences);
        if plain {
            for tool in &mut prompt.tools {
                *tool = tool.edit(|fields| fields.without(&["defer_loading"]));
            }
        }
        prompt.messages.retain_mut(|message| adapt(message, plain));
        let mut request = prompt.to_object();
        request.set_some("stream", form.stream.then_some(true));
        Ok(request)
    }

    fn remedies(&self) -> Remedies {
        &[
            (Remedy::NoToolReferences, &["defer_loading"]),
            (Remedy::NoToolReferences, &["tool_reference"]),
        ]
    }

    fn read(&self, _: Arc<Prompt>) -> Box<dyn Reader> {
        Box::new(MessageReader::default())
    }
}

/// Leaves out the state of another API's turn, which would be refused as forged thinking. With
/// `plain`, found tools are named in text. False if nothing is left.
fn adapt(message: &mut Message, plain: bool) -> bool {
    if !plain && message.content.iter().all(|block| block.state().is_none()) {
        return true;
    }
    let as_text = |block: &Block| match block.as_reference() {
        Some(name) => Block::text(&format!("Loaded: {name}")),
        None => block.clone(),
    };
    let adapted = |block: &Block| match &**block {
        Kind::ToolResult(result) if plain && result.references().next().is_some() => {
            let content: Vec<Block> = result.content.iter().map(as_text).collect();
            block.edit(|fields| fields.with("content", &content))
        }
        _ => block.clone(),
    };
    let kept = message
        .content
        .iter()
        .filter(|block| block.state().is_none());
    let content = kept.map(adapted).collect();
    *message = message.with_content(content);
    !message.content.is_empty()
}

#[derive(Default)]
struct MessageReader {
    has_begun: bool,
    has_ended: bool,
}

impl Reader for MessageReader {
    fn whole(&mut self, body: Object, turn: &mut TurnBuilder<'_>) -> Result<(), Invalid> {
        (self.has_begun, self.has_ended) = (true, true);
        read_whole(body, turn)
    }

    fn event(&mut self, event: Object, turn: &mut TurnBuilder<'_>) -> Result<bool, Invalid> {
        let event = Event::new(event)?;
        match &event {
            Event::MessageStart(_) | Event::BlockStart(_) => self.has_begun = true,
            Event::MessageDelta { fields, .. } => self.has_ended |= fields.has("stop_reason"),
            Event::MessageStop => self.has_ended = true,
            _ => {}
        }
        match event {
            Event::MessageStart(message) => start(message, turn)?,
            Event::BlockStart(block) => turn.start_block(block)?,
            Event::BlockDelta(delta) => turn.grow_block(&delta),
            Event::BlockStop => turn.stop_block()?,
            Event::MessageDelta { fields, usage } => turn.update_message(fields, usage),
            Event::MessageStop => return Ok(true),
            Event::Ping => {}
            Event::Other(event) => turn.pass_on(event),
        }
        Ok(false)
    }

    /// A proxy may close any stream with `[DONE]`, even one that broke off.
    fn finish(&mut self, _: &mut TurnBuilder<'_>) -> Result<(), Invalid> {
        if self.has_begun && self.has_ended {
            return Ok(());
        }
        Err(Invalid::new("its stream has no whole message"))
    }
}

pub(super) fn read_whole(message: Object, turn: &mut TurnBuilder<'_>) -> Result<(), Invalid> {
    if !message.has("content") {
        return Err(errors::unexpected("a message", &message));
    }
    start(message, turn)
}

fn start(message: Object, turn: &mut TurnBuilder<'_>) -> Result<(), Invalid> {
    let blocks = content(&message, "content")?.unwrap_or_default();
    turn.start_message(message.without(&["content"]))?;
    for block in blocks {
        turn.start_block(block)?;
    }
    turn.stop_block()
}
