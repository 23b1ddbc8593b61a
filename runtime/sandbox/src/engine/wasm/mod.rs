//! CPython compiled to WebAssembly. This is the only module that knows wasmtime.

mod cache;
mod file_calls;
mod host;
mod instance;
mod interpreter;
mod pages;
mod pool;
mod process_calls;
mod system;
mod ticker;

use futures::future::BoxFuture;

use self::{instance::WasmInstance, interpreter::Interpreter};
use super::{Engine, Instance, Scratch, Workspace};
use crate::{Error, Limit, Limits, limit::MIB};

/// Also each session's workspace, since nothing outlives an instance here.
#[derive(Clone, Copy)]
pub(crate) struct Wasm(&'static Interpreter);

impl Wasm {
    /// The first call of a process blocks while it loads or compiles the interpreter.
    pub(crate) fn load() -> Result<Self, Error> {
        Interpreter::get().map(Self)
    }

    pub(crate) fn is_compiled() -> bool {
        Interpreter::is_compiled()
    }
}

impl Engine for Wasm {
    fn image_hash(&self) -> [u8; 32] {
        *toolcell_guest::IMAGE_HASH
    }

    fn replays_exactly(&self) -> bool {
        true
    }

    fn workspace(&self) -> Box<dyn Workspace> {
        Box::new(*self)
    }

    fn advice(&self, limit: Limit, limits: &Limits) -> String {
        match limit {
            Limit::Deadlock => limit.advice(limits) + " There are no threads.",
            Limit::Scratch => format!(
                "scratch files may hold {} MiB in 10,000 files. Delete some, or write less.",
                limits.scratch_mib
            ),
            _ => limit.advice(limits),
        }
    }
}

impl Workspace for Wasm {
    fn instantiate<'a>(
        &'a mut self,
        limits: &'a Limits,
    ) -> BoxFuture<'a, Result<Box<dyn Instance>, Error>> {
        Box::pin(async {
            let instance = WasmInstance::new(self.0, limits.scratch_mib * MIB)?;
            Ok(Box::new(instance) as Box<dyn Instance>)
        })
    }

    fn files(&mut self) -> Option<&mut dyn Scratch> {
        None
    }
}
