//! `toolcell pack-interpreter`, a step in building the release binary.

use std::path::PathBuf;

use anyhow::{Context, Result};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The file to write, which TOOLCELL_EMBED_INTERPRETER then names to a second build
    file: PathBuf,
}

pub(crate) fn run(Args { file }: Args) -> Result<u8> {
    std::fs::write(&file, toolcell::precompiled::pack()?)
        .with_context(|| format!("cannot write {}", file.display()))?;
    Ok(0)
}
