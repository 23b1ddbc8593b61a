//! The native module of the toolcell npm package.
//!
//! It only translates, and `lib/native.d.ts` declares it. Tools are called from JavaScript, so that
//! they run on the caller's event loop. Data crosses as JSON text, which is faster than building
//! objects through Node-API.

// `#[napi]` takes only public items, and JavaScript is what reaches them.
#![allow(unreachable_pub)]

mod bytes;
mod call;
mod catalog;
mod driver;
mod errors;
mod event_loop;
mod operation;
mod policy;
mod precompiled;
mod runtime;
mod session;
mod step;
