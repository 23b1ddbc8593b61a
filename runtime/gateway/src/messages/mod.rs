//! The Messages API: server tools for the client, ordinary tools for the model.
//!
//! What the model is sent is a function of the request's tools and history alone. That keeps the
//! prompt's prefix stable from turn to turn, and lets any replica serve any request.

mod attempts;
mod cell;
mod history;
mod mcp;
mod output;
mod prompt;
mod request;
mod search;
mod tool_rules;
mod toolset;
mod transcript;
mod turn;

pub(crate) use attempts::Attempts;
pub(crate) use output::Listener;
pub(crate) use request::Request;
pub(crate) use search::keyword_search_tool;
pub(crate) use toolset::ToolsetCache;

use crate::ApiError;
use crate::client::Client;
use crate::gateway::Gateway;
use crate::json::Object;
use crate::upstream::Upstream;
use turn::Turn;

/// How often a request is read afresh after another process beat it to a container.
const ATTEMPTS: u32 = 4;

pub(crate) async fn create(
    gateway: &Gateway,
    client: &Client,
    request: Request,
    listener: &Listener,
) -> Result<Object, ApiError> {
    let upstream = upstream(gateway)?;
    request.require_max_tokens()?;
    request.check_sampling(client.api_version.as_deref())?;
    let tools = gateway.toolsets.get(gateway, &request).await?;
    let mut attempt = 1;
    loop {
        let mut turn = Turn::new(gateway, upstream, client, &request, &tools, listener);
        match turn.run().await {
            Err(error) if error.lost_race && attempt < ATTEMPTS && !turn.has_streamed() => {
                attempt += 1
            }
            outcome => return outcome,
        }
    }
}

/// The count for what the model would be sent, and whether it is an estimate.
pub(crate) async fn count_tokens(
    gateway: &Gateway,
    client: &Client,
    request: Request,
) -> Result<(Object, bool), ApiError> {
    let upstream = upstream(gateway)?;
    let tools = gateway.toolsets.get(gateway, &request).await?;
    let prompt = prompt::build(
        &gateway.config,
        &request,
        &tools,
        &request.history.transcript,
    );
    upstream.count_tokens(prompt, client).await
}

fn upstream(gateway: &Gateway) -> Result<&Upstream, ApiError> {
    let message = "This gateway has no model. Start it with --upstream, or use the sessions API under /v1/sessions.";
    gateway
        .upstream
        .as_ref()
        .ok_or_else(|| ApiError::new(404, message))
}
