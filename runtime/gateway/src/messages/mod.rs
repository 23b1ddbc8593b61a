//! The Messages API: server tools for the client, ordinary tools for the model.
//!
//! What the model is sent is a function of the request and of the files and skills that it names.
//! That keeps the prompt's prefix stable from turn to turn, and lets any replica serve any request.

mod attachments;
mod attempts;
mod calls;
mod code_tools;
mod history;
mod output;
mod prompt;
mod request;
mod responder;
mod retries;
mod server_tools;
mod supplies;
mod tool_changes;
mod tool_rules;
mod toolset;
mod transcript;

use std::sync::Arc;

use toolcell_json::Object;

pub(crate) use attempts::Attempts;
pub(crate) use code_tools::CodeTools;
pub(crate) use output::Recipient;
pub(crate) use request::Request;
pub(crate) use server_tools::search::Search;

use crate::catalogs::Cached;
use crate::client::Client;
use crate::gateway::Gateway;
use crate::wire::Invalid;
use crate::{ApiError, blocking};
use prompt::Prompts;
use responder::Responder;
use supplies::Supplies;
use toolset::Toolset;

/// How often a request is tried in all, if other processes keep changing its container first.
const TRIES: u32 = 4;

pub(crate) async fn create(
    gateway: &Gateway,
    client: &Client,
    request: Request,
    recipient: &Recipient,
) -> Result<Object, ApiError> {
    let upstream = gateway.upstream()?;
    let max_tokens = request.parameters.max_tokens;
    max_tokens.ok_or_else(|| Invalid::missing("max_tokens"))?;
    request.check_sampling(client.api_version.as_deref())?;
    let tools = checked_tools(gateway, &request).await?;
    let mut tries = 1;
    let outcome = loop {
        let mut responder = Responder::new(gateway, upstream, client, &request, &tools, recipient);
        match responder.run().await {
            Err(error) if error.lost_race && tries < TRIES && !responder.has_streamed() => {
                tries += 1
            }
            outcome => break outcome,
        }
    };
    blocking::discard(request);
    outcome
}

/// The count for what the model would be sent, and whether it is an estimate.
pub(crate) async fn count_tokens(
    gateway: &Gateway,
    client: &Client,
    request: Request,
) -> Result<(Object, bool), ApiError> {
    let upstream = gateway.upstream()?;
    let tools = checked_tools(gateway, &request).await?;
    let supplies = Supplies::resolve(gateway, client, &request, &tools, None).await?;
    let prompts = Prompts::new(&gateway.config, &request, &tools);
    let prompt = supplies.describe(prompts.build(request.history.transcript).await?, &tools);
    let prompt = attachments::inline(gateway, &client.owner, prompt).await?;
    upstream.count_tokens(prompt, client).await
}

/// The request's tools, checked against the rest of it.
async fn checked_tools(
    gateway: &Gateway,
    request: &Request,
) -> Result<Arc<Cached<Toolset>>, ApiError> {
    let history = &request.history;
    let tools = Toolset::load(gateway, &request.tools, &history.tool_changes).await?;
    if let Some(choice) = &request.tool_choice {
        let checked = tools.check_choice(choice);
        checked.map_err(|invalid| invalid.at("tool_choice"))?;
    }
    if let Some(name) = history.references.iter().find(|name| !tools.has(name)) {
        return Err(ApiError::invalid(format!(
            "Tool reference '{name}' not found in available tools"
        )));
    }
    Ok(tools)
}
