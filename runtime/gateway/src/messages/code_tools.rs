//! `code_tools`: lets scripts call the tools of a client that cannot set `allowed_callers`.

use toolcell_policies::Globs;

use super::server_tools::code;
use crate::wire::Tool;
use crate::{Config, Error};

/// The operator's patterns for tool names.
#[derive(Clone)]
pub(crate) struct CodeTools(Globs);

impl CodeTools {
    pub(crate) fn new(config: &Config) -> Result<Self, Error> {
        // No name holds a comma or a space, so such a pattern is a list that would match nothing.
        let is_list =
            |glob: &&String| glob.contains(' ') || (glob.contains(',') && !glob.contains('{'));
        if let Some(glob) = config.code_tools.iter().find(is_list) {
            return Err(Error::Config(format!(
                "code_tools: `{glob}` can match no tool. Give each pattern by itself, or write {{a,b}}"
            )));
        }
        let globs = Globs::new(config.code_tools.clone());
        let globs = globs.map_err(|error| Error::Config(format!("code_tools: {error}")))?;
        Ok(Self(globs))
    }

    /// The entry with scripts among its callers, if it matches and names no callers itself.
    pub(super) fn open(&self, entry: &Tool) -> Option<Tool> {
        let is_opened =
            entry.is_custom() && entry.allowed_callers.is_empty() && self.0.is_match(&entry.name);
        let callers = ["direct", code::CALLER_2026];
        is_opened.then(|| entry.edit(|fields| fields.with("allowed_callers", &callers)))
    }
}
