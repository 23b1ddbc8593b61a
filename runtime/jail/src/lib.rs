//! Runs Python in a Linux jail, forked from a server that has already imported what it needs.
//!
//! This crate is a part of `toolcell`, and has no stable interface. It is empty on other systems.
//!
//! | Process | Started by | Job |
//! |---|---|---|
//! | Keeper | The host | Describes the Python, and removes the files if the host is killed |
//! | Fork server | The host | Imports the guest and the preloads, and forks supervisors |
//! | Supervisor | The fork server | Makes a session's namespaces, and ends all its processes |
//! | Worker | A supervisor | Gives up its rights, then runs the guest |
//!
//! One supervisor and worker are started ahead of the session that will have them: see `spare.rs`.
//!
//! The rules are made here, as lists of system calls. The Python in `python/` only carries them out.

#![cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
#![doc(hidden)]

mod directory;
mod error;
mod folder;
mod jail;
mod keeper;
mod layers;
mod limits;
mod namespaces;
mod procfs;
mod ruleset;
mod sampler;
mod seccomp;
mod server;
mod spare;
mod step;
mod tree;
mod unused_worker;
mod view;
mod watcher;

pub use error::Error;
pub use folder::Folder;
pub use jail::{Jail, Setup};
pub use keeper::Python;
pub use layers::Layers;
pub use limits::{Limits, Resource};
pub use sampler::Usage;
pub use tree::{Ending, Streams, Tree};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Our mutexes hold data that is valid at every step, so a panic elsewhere need not spread.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
