//! An application's side of one conversation with the gateway: it asks, and runs the tools.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use toolcell_gateway::ApiError;
use toolcell_gateway::embedded::Conversations;
use toolcell_json::to_text;

use super::referee::Referee;
use super::scripted::search_missed;
use crate::Error;

#[derive(Serialize)]
pub(super) struct Request<'a> {
    model: &'a str,
    max_tokens: u64,
    tools: Vec<Box<RawValue>>,
    messages: Vec<Message>,
    #[serde(skip_serializing_if = "Option::is_none")]
    container: Option<String>,
}

#[derive(Serialize)]
struct Message {
    role: &'static str,
    content: Box<RawValue>,
}

#[derive(Deserialize)]
struct Response {
    content: Box<RawValue>,
    stop_reason: String,
    container: Option<Container>,
}

#[derive(Deserialize)]
struct Container {
    id: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    #[serde(rename = "type")]
    kind: String,
    id: String,
    name: String,
    text: String,
    input: Box<RawValue>,
    content: Value,
}

#[derive(Default)]
pub(super) struct Outcome {
    pub(super) tool_calls: usize,
    pub(super) tool_rounds: usize,
    pub(super) result_bytes: usize,
    pub(super) failure: Option<String>,
}

impl<'a> Request<'a> {
    pub(super) fn new(
        model: &'a str,
        max_tokens: u64,
        tools: Vec<Box<RawValue>>,
        prompt: &str,
    ) -> Self {
        Self {
            model,
            max_tokens,
            tools,
            messages: vec![from_user(&prompt)],
            container: None,
        }
    }
}

/// With `must_find`, calling a tool that no search has found is a failure. A script could reach it,
/// but a model that had not been shown it could not have written that script.
pub(super) async fn converse(
    gateway: &Conversations,
    mut request: Request<'_>,
    referee: &mut Referee<'_>,
    must_find: bool,
) -> Result<Outcome, Error> {
    let (mut outcome, mut found) = (Outcome::default(), HashSet::new());
    outcome.failure = loop {
        let (response, blocks) = match send(gateway, &request).await {
            Ok(response) => response,
            Err(failure) => break Some(failure),
        };
        request.messages.push(Message {
            role: "assistant",
            content: response.content,
        });
        request.container = response
            .container
            .map(|container| container.id)
            .or(request.container);
        let references = blocks
            .iter()
            .filter_map(|block| block.content["tool_references"].as_array())
            .flatten();
        found.extend(
            references.filter_map(|reference| reference["tool_name"].as_str().map(str::to_owned)),
        );
        match &*response.stop_reason {
            "pause_turn" => continue,
            "tool_use" => {}
            "end_turn" => break referee.judge(&closing_text(&blocks)).await?,
            reason => break Some(format!("the model stopped with {reason}")),
        }
        let uses: Vec<&Block> = blocks
            .iter()
            .filter(|block| block.kind == "tool_use")
            .collect();
        if let Some(unseen) = uses
            .iter()
            .find(|call| must_find && !found.contains(&call.name))
        {
            break Some(search_missed(&unseen.name));
        }
        let results = referee
            .call(
                &uses
                    .iter()
                    .map(|call| (&*call.name, &*call.input))
                    .collect::<Vec<_>>(),
            )
            .await?;
        outcome.tool_calls += uses.len();
        outcome.tool_rounds += 1;
        outcome.result_bytes += results
            .iter()
            .map(|result| result.text.len())
            .sum::<usize>();
        let results = uses.iter().zip(results).map(|(call, result)| {
            json!({"type": "tool_result", "tool_use_id": call.id, "content": result.text, "is_error": result.failed})
        });
        request
            .messages
            .push(from_user(&results.collect::<Vec<_>>()));
    };
    Ok(outcome)
}

async fn send(
    gateway: &Conversations,
    request: &Request<'_>,
) -> Result<(Response, Vec<Block>), String> {
    let response = gateway
        .create_message(&to_text(request))
        .await
        .map_err(|error| reason(&error))?;
    let response: Response = serde_json::from_str(&response).map_err(|error| error.to_string())?;
    let blocks = serde_json::from_str(response.content.get()).map_err(|error| error.to_string())?;
    Ok((response, blocks))
}

/// Without the status, which means nothing where no HTTP is spoken.
fn reason(error: &ApiError) -> String {
    let status = format!("{}: ", error.status());
    error.to_string().trim_start_matches(&status).into()
}

/// The text after the last call or result. A block of the upstream's state may follow it.
fn closing_text(blocks: &[Block]) -> String {
    let closing = blocks
        .rsplit(|block| !matches!(&*block.kind, "text" | "redacted_thinking"))
        .next()
        .unwrap_or_default();
    closing.iter().map(|block| &*block.text).collect()
}

fn from_user(content: &impl Serialize) -> Message {
    Message {
        role: "user",
        content: to_raw_value(content).expect("content is JSON"),
    }
}
