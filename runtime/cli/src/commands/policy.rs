//! `toolcell policy`

use std::path::PathBuf;

use crate::{input, terminal};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Check a policy and print it with every limit and rule written out
    Show {
        /// A preset (default, strict, hosted) or a policy file
        #[arg(value_name = "NAME|FILE", default_value = "default")]
        policy: PathBuf,
    },
}

pub(crate) async fn run(args: Args) -> anyhow::Result<u8> {
    let Action::Show { policy } = args.action;
    terminal::print(&input::policy(Some(&policy))?.to_toml())?;
    Ok(0)
}
