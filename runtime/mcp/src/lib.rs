//! The Model Context Protocol for toolcell, in both directions.
//!
//! [`McpServers`] turns the servers of an `mcpServers` file into tools for scripts. [`serve`] puts
//! them behind two tools, `search_tools` and `run_python`, for any MCP client.

mod bounded;
mod client;
mod config;
mod oauth;
mod server;

pub use client::McpServers;
pub use config::{ConfigError, McpConfig};
#[doc(hidden)]
pub use oauth::{Login, LoginError, LoginTarget};
pub use server::{ServeError, serve, serve_on};

fn implementation() -> rmcp::model::Implementation {
    rmcp::model::Implementation::new("toolcell", env!("CARGO_PKG_VERSION"))
}
