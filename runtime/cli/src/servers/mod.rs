//! The MCP client, for `toolcell run --mcp`. Without the feature `mcp`, `absent.rs` takes its place.

pub(crate) use toolcell_mcp::{McpConfig, McpServers};
