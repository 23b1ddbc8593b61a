//! `toolcell mcp`

mod login;

use std::path::PathBuf;

use anyhow::Context;
use toolcell_mcp::McpConfig;

use crate::{engine::EngineArgs, input};

#[derive(clap::Args)]
#[command(subcommand_negates_reqs = true)]
pub(crate) struct Args {
    /// The servers to put behind search_tools and run_python: {"mcpServers": {...}}
    #[arg(long, value_name = "FILE", required = true)]
    config: Option<PathBuf>,
    /// Limits and tool rules: a preset or a policy file
    #[arg(long, value_name = "NAME|FILE")]
    policy: Option<PathBuf>,
    /// Append a JSON line for each script, call, approval and outcome to this private file
    #[arg(long, value_name = "FILE")]
    audit: Option<PathBuf>,
    #[command(flatten)]
    engine: EngineArgs,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Log in to a hosted server with OAuth
    Login {
        #[command(flatten)]
        server: login::Server,
        /// Only print the address of the login page
        #[arg(long)]
        no_browser: bool,
    },
    /// Remove the saved login to a hosted server
    Logout(login::Server),
}

pub(crate) async fn run(args: Args) -> anyhow::Result<u8> {
    match args.command {
        Some(Command::Login { server, no_browser }) => {
            login::log_in(server.find(args.config)?, !no_browser).await?
        }
        Some(Command::Logout(server)) => login::log_out(server.find(args.config)?).await?,
        None => {
            let config = McpConfig::load(args.config.context("--config is missing")?)?;
            let policy = input::policy(args.policy.as_deref())?;
            let (input, output) = (tokio::io::stdin(), tokio::io::stdout());
            if args.engine.is_plain() && args.audit.is_none() {
                toolcell_mcp::serve(&config, policy, input, output).await?;
            } else {
                let engine = args.engine.builder(args.audit.as_deref())?;
                toolcell_mcp::serve_on(&config, policy, engine, input, output).await?;
            }
        }
    }
    Ok(0)
}
