//! Loads what the commands are given. Every error names the file.

use std::path::Path;

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use toolcell::{Catalog, CheckpointInfo, Convention, Policy, Runtime};

use crate::terminal;

/// A UTF-8 file without its byte-order mark.
pub(crate) fn text(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path).with_context(|| cannot_read(path))?;
    Ok(without_bom(&text).to_owned())
}

pub(crate) fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

/// The tools of a `--tools` file. Its warnings go to stderr.
pub(crate) fn tools(path: &Path) -> Result<Catalog> {
    let catalog = Catalog::from_json(&text(path)?).with_context(|| path.display().to_string())?;
    for warning in catalog.warnings() {
        terminal::say(format_args!("warning: {}: {warning}", path.display()));
    }
    Ok(catalog)
}

/// The preset or file that `--policy` names, or the default.
pub(crate) fn policy(name_or_path: Option<&Path>) -> Result<Policy> {
    Ok(name_or_path.map_or_else(|| Ok(Policy::default()), Policy::load)?)
}

/// The parser of `--convention`.
pub(crate) fn convention() -> impl TypedValueParser<Value = Convention> {
    PossibleValuesParser::new(["values", "hosted", "blocking"])
        .try_map(|name| name.parse::<Convention>())
}

/// A checkpoint's bytes and what they hold.
pub(crate) fn checkpoint(path: &Path) -> Result<(Vec<u8>, CheckpointInfo)> {
    let bytes = std::fs::read(path).with_context(|| cannot_read(path))?;
    let info = toolcell::inspect(&bytes).with_context(|| path.display().to_string())?;
    Ok((bytes, info))
}

/// A runtime, with a word of warning when making it will take a while.
pub(crate) async fn runtime(policy: Policy) -> Result<Runtime> {
    if !Runtime::is_compiled() {
        terminal::say(
            "compiling the Python interpreter for this machine; this takes some seconds, once",
        );
    }
    Ok(tokio::task::spawn_blocking(|| Runtime::with_policy(policy)).await??)
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}
