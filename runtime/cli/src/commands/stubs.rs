//! `toolcell stubs`

use std::path::PathBuf;

use toolcell::Convention;

use crate::{engine::EngineArgs, input, terminal};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Tool definitions, in Anthropic's, OpenAI's or MCP's format
    #[arg(long, value_name = "FILE")]
    tools: PathBuf,
    /// What to print
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// How scripts call tools and what they return
    #[arg(long, value_parser = input::convention(), default_value_t)]
    convention: Convention,
    /// Leave out the tools that this preset or policy file denies, and state its limits
    #[arg(long, value_name = "NAME|FILE")]
    policy: Option<PathBuf>,
    #[command(flatten)]
    engine: EngineArgs,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// A stub file for type checkers and editors
    #[default]
    Pyi,
    /// What a model needs to write scripts
    Prompt,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<u8> {
    let policy = input::policy(args.policy.as_deref())?;
    let mut catalog = input::tools(&args.tools, Some(&policy))?
        .with_policy(&policy)
        .with_convention(args.convention);
    if !args.engine.is_plain() {
        catalog = args.engine.runtime(policy, None).await?.catalog(&catalog);
    }
    let text = match args.format {
        Format::Pyi => catalog.pyi(),
        Format::Prompt => catalog.prompt(),
    };
    terminal::print(&format!("{}\n", text.trim_end()))?;
    Ok(0)
}
