//! Loads what the commands are given. Every error names the file.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use toolcell::{Catalog, CheckpointInfo, Convention, Policy};

use crate::terminal;

/// A UTF-8 file without its byte-order mark.
pub(crate) fn text(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path).with_context(|| cannot_read(path))?;
    Ok(without_bom(&text).to_owned())
}

/// A script, read only as far as it takes to see that it is past the policy's `code_kib`.
pub(crate) fn script(source: impl Read, policy: &Policy) -> Result<String> {
    let past_limit = policy.limits.code_kib * 1024 + "\u{feff}".len() as u64 + 1;
    let mut bytes = Vec::new();
    source.take(past_limit).read_to_end(&mut bytes)?;
    if bytes.len() as u64 == past_limit {
        // The session will refuse it unread, so a character cut in half does not matter.
        return Ok(String::from_utf8_lossy(&bytes).into_owned());
    }
    Ok(without_bom(str::from_utf8(&bytes).context("it is not UTF-8")?).to_owned())
}

pub(crate) fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

/// The tools of a `--tools` file. Its warnings go to stderr.
pub(crate) fn tools(path: &Path, policy: Option<&Policy>) -> Result<Catalog> {
    let catalog = Catalog::from_json(&text(path)?).with_context(|| path.display().to_string())?;
    // Before the warnings, which read every schema.
    if let Some(policy) = policy {
        let (count, limit) = (
            catalog.with_policy(policy).tools().len(),
            policy.limits.tools,
        );
        ensure!(
            count as u64 <= limit,
            "{}: the catalog has {count} tools, and the policy allows {limit}",
            path.display()
        );
    }
    for warning in catalog.warnings() {
        terminal::say(format_args!("warning: {}: {warning}", path.display()));
    }
    Ok(catalog)
}

/// The preset or file that `--policy` names, or the default. A warning goes to stderr.
pub(crate) fn policy(name_or_path: Option<&Path>) -> Result<Policy> {
    if let Some(warning) = name_or_path.and_then(Policy::warning_about) {
        terminal::say(format_args!("warning: {warning}"));
    }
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

pub(crate) fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}
