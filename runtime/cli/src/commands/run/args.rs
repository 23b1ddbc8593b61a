//! The flags of `toolcell run`.

use std::path::PathBuf;

use toolcell::Convention;

use super::approval::Approver;
use crate::{engine::EngineArgs, input};

#[derive(clap::Args)]
#[command(after_help = "\
With --tools but neither --replies nor --mcp, calls go to stdout as JSON lines of tool_use blocks, \
and tool_result lines are read from stdin. That implies --json.")]
pub(crate) struct Args {
    /// A Python file, or - for stdin
    #[arg(required_unless_present = "restore")]
    pub(super) script: Option<PathBuf>,
    /// Tool definitions, in Anthropic's, OpenAI's or MCP's format
    #[arg(long, value_name = "FILE")]
    pub(super) tools: Option<PathBuf>,
    /// Answer calls from this list of {"tool", "input"?, "result" | "error"}
    #[arg(long, value_name = "FILE")]
    pub(super) replies: Option<PathBuf>,
    /// Use the tools of these MCP servers: {"mcpServers": {...}}
    #[arg(long, value_name = "FILE")]
    pub(super) mcp: Option<PathBuf>,
    /// A preset (default, strict, hosted) or a policy file
    #[arg(long, value_name = "NAME|FILE")]
    pub(super) policy: Option<PathBuf>,
    /// How the script calls tools and what they return [default: values]
    #[arg(long, value_parser = input::convention())]
    pub(super) convention: Option<Convention>,
    /// Who decides on the calls that the policy holds for approval
    #[arg(long, value_enum, default_value_t)]
    pub(super) approver: Approver,
    /// Put a file in the script's working folder; may be repeated
    #[arg(long, value_name = "[NAME=]PATH")]
    pub(super) file: Vec<PathBuf>,
    /// Copy the files that the script wrote into this folder
    #[arg(long, value_name = "DIR")]
    pub(super) out_dir: Option<PathBuf>,
    /// Save the session here at every pause and at the end
    #[arg(long, value_name = "FILE")]
    pub(super) checkpoint: Option<PathBuf>,
    /// Go on with a saved script, or run SCRIPT as the saved session's next cell
    #[arg(long, value_name = "FILE")]
    pub(super) restore: Option<PathBuf>,
    /// Write a JSON line for each call, reply and cell, with sizes and times
    #[arg(long, value_name = "FILE")]
    pub(super) trace: Option<PathBuf>,
    /// Append a JSON line for each script, call, approval and outcome to this private file
    #[arg(long, value_name = "FILE")]
    pub(super) audit: Option<PathBuf>,
    /// Print the result as one JSON object and exit 0
    #[arg(long)]
    pub(super) json: bool,
    #[command(flatten)]
    pub(super) engine: EngineArgs,
}
