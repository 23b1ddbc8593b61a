use std::io::ErrorKind;
use std::path::Path;

use crate::error::advice;
use crate::limits::FIELDS;
use crate::rules::{self, Rule};
use crate::{Access, Limits, PolicyError, parse};

const PRESETS: [(&str, &str); 3] = [
    ("default", include_str!("../presets/default.toml")),
    ("strict", include_str!("../presets/strict.toml")),
    ("hosted", include_str!("../presets/hosted.toml")),
];

/// What scripts may use and which tools they may call. The default is the `default` preset.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Policy {
    /// How much a script may use.
    pub limits: Limits,
    pub(crate) rules: Vec<Rule>,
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
        parse::policy(text, None, unset)
    }

    /// Reads the text of a policy file. Without an `extends` key it extends `default`.
    pub fn from_toml(text: &str) -> Result<Policy, PolicyError> {
        parse::policy(text, None, Policy::default)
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
            Ok(text) => parse::policy(&text, Some(path), Policy::default),
            Err(cause) if cause.kind() == ErrorKind::NotFound && is_bare_word => Err(no_preset),
            Err(cause) => Err(PolicyError::Read {
                path: path.to_owned(),
                cause,
            }),
        }
    }

    /// A file that gives this policy, with every limit and rule written out.
    pub fn to_toml(&self) -> String {
        // `default` has no rules, so extending it repeats none of those below.
        let mut text = String::from("extends = \"default\"\n\n[limits]\n");
        for field in FIELDS {
            text += &format!("{} = {}\n", field.name, (field.get)(&self.limits));
        }
        for rule in &self.rules {
            text += &format!("\n{rule}");
        }
        text
    }

    /// Checks the range of each limit. Only limits that were set in code can fail.
    pub fn validate(&self) -> Result<(), PolicyError> {
        for field in FIELDS {
            let value = (field.get)(&self.limits);
            if !field.accepts(value) {
                return Err(PolicyError::OutOfRange {
                    limit: field.name,
                    range: field.range(),
                    value,
                });
            }
        }
        Ok(())
    }

    /// False when every tool is allowed, uncapped and needs no approval for want of any rule.
    pub fn has_tool_rules(&self) -> bool {
        !self.rules.is_empty()
    }

    /// What scripts may do with the tool that has this wire name and these MCP hints.
    ///
    /// Each setting comes from the last rule that selects the tool and states that setting.
    /// A file's rules come after its preset's.
    pub fn access(&self, tool: &str, read_only: bool, destructive: bool) -> Access {
        rules::access(&self.rules, tool, read_only, destructive)
    }
}
