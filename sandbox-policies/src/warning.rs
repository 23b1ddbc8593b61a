//! What is allowed in a policy file but probably not meant.

use std::path::Path;

use toml::de::DeTable;

use crate::Policy;

impl Policy {
    /// A warning if [`Policy::load`] would read a file that sets nothing, as a failed save leaves one.
    #[doc(hidden)]
    pub fn warning_about(name_or_path: &Path) -> Option<String> {
        // A pipe can be read only once.
        let is_file =
            Policy::preset(&name_or_path.to_string_lossy()).is_err() && name_or_path.is_file();
        let text = is_file
            .then(|| std::fs::read_to_string(name_or_path))?
            .ok()?;
        let top = DeTable::parse(text.trim_start_matches('\u{feff}')).ok()?;
        top.get_ref().is_empty().then(|| {
            let path = name_or_path.display();
            format!("{path} sets nothing, so every tool is allowed; write `extends = \"default\"` in it if that is meant")
        })
    }
}
