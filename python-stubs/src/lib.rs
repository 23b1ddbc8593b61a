//! Presents tools as Python functions: their names, their typed signatures, the prompt that
//! describes them to a model, and how a call's arguments become a tool's input.

mod arguments;
mod bind;
mod convention;
mod interface;
mod misfit;
mod names;
mod prompt;
mod render;
mod source;
mod stub;
mod stubs;
#[cfg(test)]
mod tests;
mod types;
mod written;

pub use arguments::{Arguments, Binding};
pub use convention::Convention;
#[doc(hidden)]
pub use prompt::Platform;
pub use prompt::PromptLimits;
pub use stub::Stub;
pub use stubs::Stubs;
