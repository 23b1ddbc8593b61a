//! The flags that choose an engine, for every command that runs scripts.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use toolcell::{Engine, Policy, Runtime, RuntimeBuilder};

use crate::terminal;

static DEFAULT_PYTHON: OnceLock<PathBuf> = OnceLock::new();

/// For the Python package: makes its own interpreter the default of `--python`.
#[doc(hidden)]
pub fn set_default_python(python: PathBuf) {
    DEFAULT_PYTHON.get_or_init(|| python);
}

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Engine")]
pub(crate) struct EngineArgs {
    /// The built-in Python on WebAssembly, or one of this machine's in a Linux jail [default: wasm]
    #[arg(long, value_parser = engine())]
    pub engine: Option<Engine>,
    /// For native: a Python 3.11 to 3.14, whose packages scripts can import [default: the one that
    /// this command is installed in, or python3]
    #[arg(long, value_name = "PATH")]
    pub python: Option<PathBuf>,
    /// For native: import this once, so that no session has to; may be repeated
    #[arg(long, value_name = "MODULE")]
    pub preload: Vec<String>,
    /// For wasm: pure-Python packages, in a folder that `pip install --target` filled; may be repeated
    #[arg(long, value_name = "DIR")]
    pub packages: Vec<PathBuf>,
}

fn engine() -> impl TypedValueParser<Value = Engine> {
    PossibleValuesParser::new(["wasm", "native"]).try_map(|name| name.parse::<Engine>())
}

impl EngineArgs {
    pub(crate) fn native(python: Option<PathBuf>) -> Self {
        Self {
            engine: Some(Engine::Native),
            python,
            ..Self::default()
        }
    }

    /// Whether these ask for the wasm engine with no packages, which a prompt describes by default.
    pub(crate) fn is_plain(&self) -> bool {
        let has_settings = self.python.is_some() || self.preload.len() + self.packages.len() > 0;
        self.engine != Some(Engine::Native) && !has_settings
    }

    pub(crate) async fn runtime(&self, policy: Policy, audit: Option<&Path>) -> Result<Runtime> {
        let builder = self.builder(audit)?.policy(policy);
        Ok(tokio::task::spawn_blocking(|| builder.build()).await??)
    }

    /// Opens `audit`, the file that `--audit` names. Gives a word of warning if building will
    /// take a while.
    pub(crate) fn builder(&self, audit: Option<&Path>) -> Result<RuntimeBuilder> {
        let engine = self.engine.unwrap_or_default();
        let mut builder = Runtime::builder().engine(engine);
        if let Some(path) = audit {
            let cannot_open = || format!("cannot write the audit trail {}", path.display());
            builder = builder.audit(toolcell::audit_file(path).with_context(cannot_open)?);
        }
        if engine == Engine::Native {
            ensure!(
                self.packages.is_empty(),
                "--packages is for --engine wasm: the native engine has the packages of its Python"
            );
            if let Some(python) = self.python.as_ref().or(DEFAULT_PYTHON.get()) {
                builder = builder.python(python);
            }
        } else {
            ensure!(
                self.python.is_none() && self.preload.is_empty(),
                "--python and --preload need --engine native"
            );
            if !Runtime::is_compiled() {
                terminal::say(
                    "compiling the Python interpreter for this machine; this takes some seconds, once",
                );
            }
        }
        Ok(builder.preload(&self.preload).packages(&self.packages))
    }
}
