//! Policies, with limits and rules given as objects.

use napi::Result;
use napi_derive::napi;
use serde::Deserialize;
use toml::{Table, Value};

use crate::errors;

#[napi]
pub struct Policy {
    pub(crate) inner: toolcell::Policy,
}

#[derive(Deserialize)]
struct Changes {
    limits: Table,
    rules: Vec<Value>,
}

#[napi]
pub fn load_policy(name_or_path: String) -> Result<Policy> {
    let inner = toolcell::Policy::load(name_or_path).map_err(errors::policy)?;
    Ok(Policy { inner })
}

#[napi]
pub fn policy_warning(name_or_path: String) -> Option<String> {
    toolcell::Policy::warning_about(name_or_path.as_ref())
}

#[napi]
pub fn parse_policy(text: String) -> Result<Policy> {
    let inner = toolcell::Policy::from_toml(&text).map_err(errors::policy)?;
    Ok(Policy { inner })
}

#[napi]
impl Policy {
    /// Going through the file format gives limits and rules their names and checks from one place.
    #[napi]
    pub fn with_changes(&self, json: String) -> Result<Policy> {
        let Changes { limits, rules } = serde_json::from_str(&json).map_err(errors::policy)?;
        let mut table = self.table()?;
        if let Some(Value::Table(earlier)) = table.get_mut("limits") {
            earlier.extend(limits);
        }
        if let Value::Array(earlier) = table.entry("rules").or_insert(Value::Array(Vec::new())) {
            earlier.extend(rules);
        }
        match toolcell::Policy::from_toml(&table.to_string()) {
            Ok(inner) => Ok(Policy { inner }),
            // The line and column are of a text that the caller never saw.
            Err(toolcell::PolicyError::Invalid { cause, .. }) => Err(errors::policy(cause)),
            Err(error) => Err(errors::policy(error)),
        }
    }

    #[napi]
    pub fn to_toml(&self) -> String {
        self.inner.to_toml()
    }

    #[napi]
    pub fn limits(&self) -> Result<String> {
        errors::to_json(&self.table()?.get("limits"))
    }
}

impl Policy {
    fn table(&self) -> Result<Table> {
        self.inner.to_toml().parse().map_err(errors::policy)
    }
}
