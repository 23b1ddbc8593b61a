//! The `toolcell` command, as a library so that the Python package can ship it too.

mod commands {
    #[cfg(feature = "bench")]
    pub(crate) mod bench;
    pub(crate) mod doctor;
    pub(crate) mod inspect;
    #[cfg(feature = "mcp")]
    pub(crate) mod mcp;
    #[cfg(feature = "wasm")]
    pub(crate) mod pack_interpreter;
    pub(crate) mod policy;
    pub(crate) mod run;
    pub(crate) mod search;
    #[cfg(feature = "gateway")]
    pub(crate) mod serve;
    pub(crate) mod stubs;
}
mod engine;
mod input;
#[cfg_attr(not(feature = "mcp"), path = "servers/absent.rs")]
mod servers;
mod terminal;

use std::ffi::OsString;

use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;

#[doc(hidden)]
pub use engine::set_default_python;

/// The exit code for a fault of whoever ran the command, as opposed to a script's.
const OPERATOR_ERROR: u8 = 2;
/// What a shell reports for a process that SIGPIPE ended.
const OUTPUT_CLOSED: u8 = 141;

/// Run a model's Python script against tools, in sandboxed CPython.
#[derive(Parser)]
#[command(name = "toolcell", bin_name = "toolcell", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a script against tools
    Run(Box<commands::run::Args>),
    /// Print tools as Python: a .pyi file, or the prompt for a model
    Stubs(commands::stubs::Args),
    /// Find tools by words or by regular expression
    Search(commands::search::Args),
    /// Serve MCP on stdio: other MCP servers behind search_tools and run_python
    #[cfg(feature = "mcp")]
    Mcp(commands::mcp::Args),
    /// Serve the Messages API with local code execution, and a sessions API
    #[cfg(feature = "gateway")]
    Serve(Box<commands::serve::Args>),
    /// Show what a checkpoint holds, without running it
    Inspect(commands::inspect::Args),
    /// Measure what search and code save, on sample tasks or on your own tools
    #[cfg(feature = "bench")]
    Bench(commands::bench::Args),
    /// Show the limits and tool rules of a policy
    Policy(commands::policy::Args),
    /// Try the native engine's jail, and show what it consists of on this machine
    Doctor(commands::doctor::Args),
    /// Compile the interpreter for a release binary to embed
    #[cfg(feature = "wasm")]
    #[command(hide = true)]
    PackInterpreter(commands::pack_interpreter::Args),
}

impl Command {
    async fn run(self) -> anyhow::Result<u8> {
        match self {
            Self::Run(args) => commands::run::run(*args).await,
            Self::Stubs(args) => commands::stubs::run(args).await,
            Self::Search(args) => commands::search::run(args).await,
            #[cfg(feature = "mcp")]
            Self::Mcp(args) => commands::mcp::run(args).await,
            #[cfg(feature = "gateway")]
            Self::Serve(args) => commands::serve::run(*args).await,
            Self::Inspect(args) => commands::inspect::run(args).await,
            #[cfg(feature = "bench")]
            Self::Bench(args) => commands::bench::run(args).await,
            Self::Policy(args) => commands::policy::run(args).await,
            Self::Doctor(args) => commands::doctor::run(args).await,
            #[cfg(feature = "wasm")]
            Self::PackInterpreter(args) => commands::pack_interpreter::run(args),
        }
    }
}

/// Runs the command line `args`, whose first item is the program's name, and gives its exit code.
pub fn main(args: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = match Cli::try_parse_from(args) {
        Ok(cli) => cli,
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() {
                OPERATOR_ERROR
            } else {
                0
            };
        }
    };
    start_logging();
    match block_on(cli.command) {
        Ok(code) => code,
        Err(error) if error.is::<terminal::OutputClosed>() => OUTPUT_CLOSED,
        Err(error) => {
            terminal::say(format_args!("error: {error:#}"));
            OPERATOR_ERROR
        }
    }
}

fn block_on(command: Command) -> anyhow::Result<u8> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(command.run());
    // A read of stdin cannot be interrupted, and an orderly shutdown would wait for it.
    runtime.shutdown_background();
    outcome
}

fn start_logging() {
    let filter = EnvFilter::try_from_env("TOOLCELL_LOG").unwrap_or_else(|_| EnvFilter::new("warn"));
    // This fails only when the embedding process has a subscriber already, which then serves.
    let _ = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_span_events(tracing_subscriber::fmt::format::FmtSpan::CLOSE)
        .with_writer(std::io::stderr)
        // Reporting that the log cannot be written, as on a full disk, would panic.
        .log_internal_errors(false)
        .try_init();
}
