//! Loads what the commands are given. Every error names the file.

use std::path::Path;

use anyhow::Context;
use toolcell_policies::Policy;

/// A UTF-8 file without its byte-order mark.
pub(crate) fn text(path: &Path) -> anyhow::Result<String> {
    let text =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(without_bom(&text).to_owned())
}

pub(crate) fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

/// The preset or file that `--policy` names, or the default.
pub(crate) fn policy(name_or_path: Option<&Path>) -> anyhow::Result<Policy> {
    Ok(name_or_path.map_or_else(|| Ok(Policy::default()), Policy::load)?)
}
