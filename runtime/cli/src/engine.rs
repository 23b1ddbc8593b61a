//! The flags that choose an engine, for every command that runs scripts.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use toolcell::{Engine, Policy, Runtime};

use crate::input;

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Engine")]
pub(crate) struct EngineArgs {
    /// The built-in Python on WebAssembly, or one of this machine's in a Linux jail
    #[arg(long, value_parser = engine(), default_value_t)]
    engine: Engine,
    /// For native: a Python 3.11 to 3.14, whose packages scripts can import [default: python3]
    #[arg(long, value_name = "PATH")]
    python: Option<PathBuf>,
    /// For native: import this once, so that no session has to; may be repeated
    #[arg(long, value_name = "MODULE")]
    preload: Vec<String>,
}

fn engine() -> impl TypedValueParser<Value = Engine> {
    PossibleValuesParser::new(["wasm", "native"]).try_map(|name| name.parse::<Engine>())
}

impl EngineArgs {
    pub(crate) fn native(python: Option<PathBuf>) -> Self {
        Self {
            engine: Engine::Native,
            python,
            ..Self::default()
        }
    }

    pub(crate) async fn runtime(&self, policy: Policy) -> Result<Runtime> {
        if self.engine == Engine::Wasm {
            ensure!(
                self.python.is_none() && self.preload.is_empty(),
                "--python and --preload need --engine native"
            );
            return input::runtime(policy).await;
        }
        let mut builder = Runtime::builder().policy(policy).engine(self.engine);
        if let Some(python) = &self.python {
            builder = builder.python(python);
        }
        let builder = builder.preload(&self.preload);
        Ok(tokio::task::spawn_blocking(|| builder.build()).await??)
    }
}
