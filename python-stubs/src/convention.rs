//! How a script calls its tools.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// How a script calls tools, and what it gets back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Convention {
    /// `await tool(...)` gives Python values.
    #[default]
    Values,
    /// `await tool({...})` gives the result's text, as on Anthropic's service.
    Hosted,
    /// `tool(...)` gives values whose objects also allow `order.amount`.
    Blocking,
}

impl fmt::Display for Convention {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Values => "values",
            Self::Hosted => "hosted",
            Self::Blocking => "blocking",
        })
    }
}

impl FromStr for Convention {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        [Self::Values, Self::Hosted, Self::Blocking]
            .into_iter()
            .find(|convention| convention.to_string() == name)
            .ok_or_else(|| {
                format!("unknown convention {name:?}: expected values, hosted or blocking")
            })
    }
}
