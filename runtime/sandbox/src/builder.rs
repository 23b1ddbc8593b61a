//! Chooses what a runtime runs scripts on.

use std::{io, path::PathBuf, sync::Arc};

use serde::Deserialize;
use strum::{Display, EnumString};

use crate::{Audit, Error, Policy, Runtime, engine};

/// What runs scripts. Nothing falls back from one engine to the other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, Deserialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Engine {
    /// The CPython that is built in, on WebAssembly.
    #[default]
    Wasm,
    /// A Python of the machine's, with its packages, in a Linux jail.
    Native,
}

/// The settings of a [`Runtime`].
///
/// ```no_run
/// use toolcell::{Engine, Runtime};
///
/// let runtime = Runtime::builder()
///     .engine(Engine::Native)
///     .python(".venv/bin/python")
///     .preload(["pandas"])
///     .build()?;
/// # Ok::<(), toolcell::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
#[non_exhaustive]
pub struct RuntimeBuilder {
    policy: Policy,
    engine: Engine,
    python: Option<PathBuf>,
    preload: Vec<String>,
    packages: Vec<PathBuf>,
    audit: Audit,
}

impl Runtime {
    /// Settings that start as the default policy on the wasm engine.
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder::default()
    }
}

impl RuntimeBuilder {
    /// The policy of every session.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// The engine of every session.
    pub fn engine(self, engine: Engine) -> Self {
        Self { engine, ..self }
    }

    /// For the native engine: a Python 3.11 to 3.14, by default the `python3` in `PATH`.
    pub fn python(self, python: impl Into<PathBuf>) -> Self {
        let python = Some(python.into());
        Self { python, ..self }
    }

    /// For the native engine: more modules to import once, so that no session has to.
    pub fn preload(mut self, modules: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.preload.extend(modules.into_iter().map(Into::into));
        self
    }

    /// For the wasm engine: more folders that `pip install --target` has filled. They are read once,
    /// and scripts can import the pure-Python packages in them.
    pub fn packages(mut self, folders: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        self.packages.extend(folders.into_iter().map(Into::into));
        self
    }

    /// Gives `write` the audit trail: a line of JSON for each cell, call, approval and outcome.
    /// [`audit_file`](crate::audit_file) makes one for a file.
    ///
    /// It runs on any thread, before what it records happens, and the script waits for it. If it
    /// fails, the cell does not start or the call does not leave.
    pub fn audit(self, write: impl Fn(&str) -> io::Result<()> + Send + Sync + 'static) -> Self {
        let audit = Audit::new(Arc::new(write));
        Self { audit, ..self }
    }

    /// Blocks while the engine starts: see [`Runtime::with_policy`] for wasm. The native engine
    /// starts its Python, imports the preloads and tries the jail, and fails if that is incomplete.
    pub fn build(self) -> Result<Runtime, Error> {
        if self.engine == Engine::Native {
            if !self.packages.is_empty() {
                let reason = "`packages` is for the wasm engine: native has those of its Python";
                return Err(Error::Engine(reason.into()));
            }
            self.policy.validate()?;
            let python = self.python.unwrap_or_else(|| "python3".into());
            let native = engine::native::start(&python, &self.preload, &self.policy.limits)?;
            return Ok(Runtime::with_engine(self.policy, native).with_audit(self.audit));
        }
        if self.python.is_some() || !self.preload.is_empty() {
            let reason = "`python` and `preload` are for the native engine, and this is wasm";
            return Err(Error::Engine(reason.into()));
        }
        Ok(Runtime::on_wasm(self.policy, &self.packages)?.with_audit(self.audit))
    }
}
