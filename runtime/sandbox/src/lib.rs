//! Runs a model's Python script against tools, in sandboxed CPython.
//!
//! The script pauses at each tool call, and only what it prints or ends on comes back.
//!
//! ```
//! use serde_json::{Value, json};
//! use toolcell::{Runtime, Tool, Toolbox};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let schema = json!({"type": "object", "properties": {"sku": {"type": "string"}}});
//! let tools = Toolbox::new().tool(Tool::new("stock", "Units on hand.", &schema)?, |input: Value| async move {
//!     Ok::<_, String>(if input["sku"] == "A1" { 7 } else { 0 })
//! })?;
//!
//! let result = Runtime::new()?.run("print(sum(await asyncio.gather(stock('A1'), stock('B2'))))", &tools).await?;
//! assert_eq!(result.stdout, "7\n");
//! # Ok(())
//! # }
//! ```
//!
//! [`Runtime::run`] calls the tools for you. To answer calls yourself, keep state between cells or
//! save a paused script, use a [`Session`]. Its futures work on any executor. Scripts run on the
//! library's own threads, but a runtime's only cell runs up to 2 ms of each step on the caller's.

// Without an engine, nothing uses most of what serves one.
#![cfg_attr(not(feature = "wasm"), allow(dead_code, unused_imports))]

mod audit;
mod budget;
mod builder;
mod call;
mod catalog;
mod driver;
mod engine;
mod error;
mod journal;
mod limit;
mod machine;
mod marshal;
mod resources;
mod rules;
mod run;
mod runtime;
mod search;
mod session;
mod shapes;
mod spans;
mod step;
mod sync;
mod text;
mod tool_result;
mod toolbox;
mod workers;
mod writes;

pub use futures::future::BoxFuture;
pub use toolcell_catalog::{
    CatalogError, Fused, InputError, Query, Ranker, RankerError, SearchError, Tool,
};
pub use toolcell_checkpoint::{CheckpointError, CheckpointInfo, SavedCell};
pub use toolcell_policies::{Limits, Policy, PolicyError};
pub use toolcell_stubs::Convention;

pub use audit::audit_file;
pub use budget::RuntimeStats;
pub use builder::{Engine, RuntimeBuilder};
pub use call::{Call, Caller, Outcome, Reply};
pub use catalog::Catalog;
pub use engine::FileInfo;
pub use error::Error;
pub use limit::Limit;
pub use runtime::{Runtime, inspect};
pub use search::Hit;
pub use session::Session;
pub use step::{CellResult, Step, Stream, Usage};
#[doc(hidden)]
pub use sync::lock;
pub use toolbox::{Toolbox, Tools, current_call};

// For this project's own front ends.
#[cfg(feature = "wasm")]
#[doc(hidden)]
pub use engine::wasm::precompiled;
#[doc(hidden)]
pub use {
    audit::Audit,
    budget::Reclaim,
    call::UNANSWERED,
    driver::{Action, Driver, Stage},
    engine::{JailInfo, OutputFile},
    machine::{Increment, add_note},
    rules::{Refusal, authorise, check_result, expiry},
    runtime::Reservation,
    spans::{SpanEnd, SpanFormat, SpanStart},
    text::{NO_OUTPUT, output_text},
    tool_result::ToolResult,
    toolcell_checkpoint::{BlobError, BlobStore},
};
