//! What runs a guest.

mod output;
mod wasm;

pub(crate) use output::{Capture, Streamed};
pub(crate) use wasm::{
    Event, Instance, Interpreter, Stop, TICK, Ticker,
    system::{Message, System, Tree},
};
