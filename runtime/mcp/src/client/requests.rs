//! The two requests that we make of a server: to list its tools, and to call one.

use std::{collections::HashSet, time::Duration};

use indexmap::IndexSet;
use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{CallToolResponse, DEFAULT_MRTR_MAX_ROUNDS, PaginatedRequestParams},
};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::sleep;

use super::exact;

/// Ten times the default policy's catalog. A server that lists more is paging for ever.
const MAX_LISTED: usize = 100_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<'a> {
    /// Go writes an empty list as null.
    #[serde(borrow)]
    tools: Option<Vec<&'a RawValue>>,
    next_cursor: Option<String>,
}

/// The text of every definition, from all pages.
///
/// An empty cursor is a cursor, but some servers mean the end by it. Those refuse it or start again,
/// so a definition that comes twice counts once, and a cursor is followed again only while it helps.
pub(super) async fn list_tools(peer: &Peer<RoleClient>) -> Result<IndexSet<String>, ServiceError> {
    let (mut tools, mut cursors, mut bytes) = (IndexSet::new(), HashSet::new(), 0);
    let mut params = PaginatedRequestParams::default();
    while tools.len() + cursors.len() < MAX_LISTED && bytes < exact::MAX_MESSAGE_BYTES {
        let page = match peer.list_tools(Some(params.clone())).await {
            Err(ServiceError::McpError(_)) if params.cursor.as_deref() == Some("") => {
                return Ok(tools);
            }
            page => exact::unwrap(page?.meta),
        };
        bytes += page.len();
        let page: Page =
            serde_json::from_str(&page).map_err(|_| ServiceError::UnexpectedResponse)?;
        let known = tools.len();
        tools.extend(
            page.tools
                .iter()
                .flatten()
                .map(|tool| tool.get().to_owned()),
        );
        params.cursor = page
            .next_cursor
            .filter(|cursor| cursors.insert(cursor.clone()) || tools.len() > known);
        if params.cursor.is_none() {
            return Ok(tools);
        }
    }
    Err(ServiceError::ListPaginationExceeded {
        max_pages: cursors.len(),
    })
}

/// The text of the call's `result`. Dropping the future tells the server to cancel.
pub(super) async fn call_tool(
    peer: &Peer<RoleClient>,
    tool: &str,
    input: &RawValue,
) -> Result<String, ServiceError> {
    let mut params = exact::call_params(tool, input);
    for _ in 0..DEFAULT_MRTR_MAX_ROUNDS {
        match peer.call_tool_once(params.clone()).await? {
            CallToolResponse::Complete(result) => return Ok(exact::unwrap(result.meta)),
            // We declare nothing that a server could ask for, but it may ask to be called again.
            CallToolResponse::InputRequired(more)
                if more
                    .input_requests
                    .as_ref()
                    .is_none_or(|asks| asks.is_empty()) =>
            {
                params.request_state = more.request_state;
                sleep(Duration::from_millis(100)).await;
            }
            _ => return Err(ServiceError::UnexpectedResponse),
        }
    }
    Err(ServiceError::InputRequiredRoundsExceeded {
        max_rounds: DEFAULT_MRTR_MAX_ROUNDS,
    })
}
