//! End-to-end tests, in one binary because each would link the whole engine.
//!
//! `cargo test --release` at the workspace's root builds the `toolcell` binary that they run.
//! With `-p toolcell-tests`, also give `-p toolcell-cli`, or they run whichever was built last.

mod cli;
mod engine;
mod first_try;
mod gateway;
mod library;
#[cfg(target_os = "linux")]
mod native;
mod outcomes;
mod support;
mod tokens;
