//! `toolcell mcp`

use std::path::PathBuf;

use toolcell_mcp::McpConfig;

use crate::input;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The servers to put behind search_tools and run_python: {"mcpServers": {...}}
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Limits and tool rules: a preset or a policy file
    #[arg(long, value_name = "NAME|FILE")]
    policy: Option<PathBuf>,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<u8> {
    let config = McpConfig::load(&args.config)?;
    let policy = input::policy(args.policy.as_deref())?;
    toolcell_mcp::serve(&config, policy, tokio::io::stdin(), tokio::io::stdout()).await?;
    Ok(0)
}
