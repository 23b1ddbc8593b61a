use crate::limits::FIELDS;
use crate::rules::{self, Rule};
use crate::{Access, Limits, PolicyError};

/// What scripts may use and which tools they may call. The default is the `default` preset.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Policy {
    /// How much a script may use.
    pub limits: Limits,
    pub(crate) rules: Vec<Rule>,
}

impl Policy {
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

    /// Whether any rule asks for approval.
    #[doc(hidden)]
    pub fn asks_for_approval(&self) -> bool {
        (self.rules.iter()).any(|rule| rule.needs_approval == Some(true))
    }

    /// What scripts may do with the tool that has this wire name and these MCP hints.
    ///
    /// Each setting comes from the last rule that selects the tool and states that setting.
    /// A file's rules come after its preset's.
    pub fn access(&self, tool: &str, read_only: bool, destructive: bool) -> Access {
        rules::access(&self.rules, tool, read_only, destructive)
    }
}
