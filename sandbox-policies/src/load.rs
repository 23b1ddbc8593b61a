//! Where a policy comes from: a preset, a text or a file.

use std::io::ErrorKind;
use std::path::Path;

use crate::error::advice;
use crate::{Limits, Policy, PolicyError, parse};

const PRESETS: [(&str, &str); 3] = [
    ("default", include_str!("../presets/default.toml")),
    ("strict", include_str!("../presets/strict.toml")),
    ("hosted", include_str!("../presets/hosted.toml")),
];

impl Default for Limits {
    fn default() -> Self {
        Policy::default().limits
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self::preset("default").expect("the default preset is built in")
    }
}

impl Policy {
    /// The built-in policy `default`, `strict` or `hosted`.
    pub fn preset(name: &str) -> Result<Policy, PolicyError> {
        let Some((_, text)) = PRESETS.iter().find(|(preset, _)| *preset == name) else {
            return Err(PolicyError::UnknownPreset {
                name: name.to_owned(),
                advice: advice(name, &PRESETS.map(|(preset, _)| preset)),
            });
        };
        let unset = || Policy {
            limits: Limits::UNSET,
            rules: Vec::new(),
        };
        parse::policy(text, None, unset, Self::preset)
    }

    /// Reads the text of a policy file. Without an `extends` key it extends `default`.
    pub fn from_toml(text: &str) -> Result<Policy, PolicyError> {
        parse::policy(text, None, Policy::default, Self::preset)
    }

    /// The preset of this name, or else the file at this path.
    ///
    /// A preset's name never reads a file: write `./strict` for a file called `strict`.
    pub fn load(name_or_path: impl AsRef<Path>) -> Result<Policy, PolicyError> {
        let path = name_or_path.as_ref();
        let name = path.to_string_lossy();
        let no_preset = match Self::preset(&name) {
            Ok(policy) => return Ok(policy),
            Err(error) => error,
        };
        let is_bare_word = !name.contains(|c| c == '.' || std::path::is_separator(c));
        match std::fs::read_to_string(path) {
            Ok(text) => parse::policy(&text, Some(path), Policy::default, Self::preset),
            Err(cause) if cause.kind() == ErrorKind::NotFound && is_bare_word => Err(no_preset),
            Err(cause) => Err(PolicyError::Read {
                path: path.to_owned(),
                cause,
            }),
        }
    }
}
