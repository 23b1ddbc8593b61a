//! A Messages API gateway that runs code execution in toolcell.
//!
//! Clients see Anthropic's programmatic tool calling and tool search; the upstream model sees
//! ordinary tools. Results of calls made by a script go to that script and never to the model.

mod accounts;
mod approvals;
mod blocking;
mod catalogs;
mod client;
mod config;
mod containers;
mod database;
#[doc(hidden)]
pub mod embedded;
mod error;
mod gateway;
mod http;
mod ids;
mod messages;
mod metrics;
mod storage;
mod telemetry;
mod upstream;
mod wire;

pub use config::{Config, UpstreamApi};
#[doc(hidden)]
pub use error::ApiError;
pub use error::Error;
pub use http::Server;
