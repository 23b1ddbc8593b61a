//! The JSON of the Messages API as types.
//!
//! Each value is read once into what the gateway acts on, and keeps the object that it was read
//! from. Writing it gives that object again, so unknown fields, unknown types and key order survive.

mod block;
mod event;
mod prompt;
mod read;
mod state;
#[cfg(test)]
mod tests;
mod tool;
mod typed;

pub(crate) use block::{Block, Call, Kind, ToolResult, content, inner_content};
pub(crate) use event::{Change, Delta, Event, Summary};
pub(crate) use prompt::{Message, Parameters, Prompt, Role};
pub(crate) use read::{Fields, Invalid, Read};
pub(crate) use state::encode_state;
pub(crate) use tool::{Choice, Tool, ToolChoice};
