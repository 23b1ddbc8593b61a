//! CPython compiled to WebAssembly. This is the only module that knows wasmtime.

mod baseline;
mod cache;
mod dumps;
mod file_calls;
mod host;
mod instance;
mod interpreter;
mod json_calls;
mod machine_code;
mod pages;
mod pool;
pub mod precompiled;
mod process_calls;
mod settings;
mod system;

use std::{path::PathBuf, sync::Arc};

use futures::future::BoxFuture;
use toolcell_stubs::Platform;

use self::{
    instance::WasmInstance,
    interpreter::Interpreter,
    system::{Packages, System},
};
use super::{Engine, Instance, Scratch, Workspace};
use crate::{Error, Limit, Limits, limit::MIB};

/// Also each session's workspace, since nothing outlives an instance here.
#[derive(Clone)]
pub(crate) struct Wasm {
    interpreter: &'static Interpreter,
    packages: Option<Arc<Packages>>,
}

impl Wasm {
    /// The first call of a process blocks while it loads or compiles the interpreter.
    pub(crate) fn load(packages: &[PathBuf]) -> Result<Self, Error> {
        let packages = (!packages.is_empty()).then(|| Packages::load(packages));
        Ok(Self {
            packages: packages.transpose()?.map(Arc::new),
            interpreter: Interpreter::get()?,
        })
    }

    pub(crate) fn is_compiled() -> bool {
        Interpreter::is_compiled()
    }
}

impl Engine for Wasm {
    fn image_hash(&self) -> [u8; 32] {
        *toolcell_guest::IMAGE_HASH
    }

    fn platform(&self) -> Platform {
        Platform::wasm(
            &self
                .packages
                .as_ref()
                .map_or_else(Vec::new, |it| it.usable()),
        )
    }

    fn has_package(&self, name: &str) -> bool {
        self.packages.as_ref().is_some_and(|it| it.has(name))
    }

    fn replays_exactly(&self) -> bool {
        true
    }

    fn workspace(&self) -> Box<dyn Workspace> {
        Box::new(self.clone())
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
            let system = System::new(limits.scratch_mib * MIB, self.packages.clone());
            let instance = WasmInstance::new(self.interpreter, system)?;
            Ok(Box::new(instance) as Box<dyn Instance>)
        })
    }

    fn files(&mut self) -> Option<&mut dyn Scratch> {
        None
    }
}
