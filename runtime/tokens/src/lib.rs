//! The harness behind `toolcell bench tokens`. Not a stable API.
//!
//! A [`Bench`] plays [`Task`]s through the gateway's loop in each [`Mode`] and counts what the model
//! is sent. [`Definitions`] and [`Transcripts`] analyse a user's own tools and conversations.
//! A [`Report`] presents any of them.

mod cost;
mod error;
mod messages;
mod mode;
mod report;
mod run;
mod task;
mod tokens;
mod workload {
    pub(crate) mod definitions;
    pub(crate) mod transcripts;
}

pub use cost::Assumptions;
pub use error::Error;
pub use mode::Mode;
pub use report::Report;
pub use run::{Bench, BreakEven, Live, TaskResult};
pub use task::Task;
pub use workload::definitions::{Definitions, qualify_by_server};
pub use workload::transcripts::Transcripts;
