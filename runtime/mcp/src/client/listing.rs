//! Turns what a server lists into tools named `server__tool`.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use serde::Deserialize;
use serde_json::{json, value::RawValue};
use toolcell::Tool;

use crate::config::ServerConfig;

/// What a server offers, under its configuration.
#[derive(Default)]
pub(super) struct Listing {
    /// By the server's own names. Sorted, so that a prompt does not depend on the server's order.
    pub(super) tools: BTreeMap<String, Tool>,
    pub(super) introduction: Introduction,
    pub(super) warnings: Vec<String>,
}

/// What a server says of itself on connecting.
#[derive(Clone, Default)]
pub(super) struct Introduction {
    /// What it is.
    pub(super) about: String,
    /// How a model should use it.
    pub(super) instructions: String,
}

/// Only these are taken, since a server has no say in callers or deferral.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Definition<'a> {
    name: String,
    title: Option<String>,
    description: Option<String>,
    #[serde(borrow)]
    input_schema: Option<&'a RawValue>,
    output_schema: Option<&'a RawValue>,
    #[serde(alias = "input_examples")]
    input_examples: Option<Vec<Box<RawValue>>>,
    annotations: Option<Hints>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Hints {
    read_only_hint: Option<bool>,
    destructive_hint: Option<bool>,
}

impl Listing {
    /// A bad definition costs only its own tool.
    pub(super) fn new(
        config: &ServerConfig,
        defer: bool,
        introduction: Introduction,
        definitions: &IndexSet<String>,
    ) -> Self {
        let mut listing = Self {
            introduction,
            ..Self::default()
        };
        let mut names = Vec::new();
        for (definition, number) in definitions.iter().zip(1..) {
            let added = serde_json::from_str(definition)
                .map_err(Into::into)
                .and_then(|definition: Definition| {
                    names.push(definition.name.clone());
                    listing.add(config, defer, definition)
                });
            if let Err(error) = added {
                listing
                    .warnings
                    .push(format!("its tool number {number} is left out: {error}"));
            }
        }
        listing.warnings.extend(config.warnings(&names));
        listing
    }

    fn add(
        &mut self,
        config: &ServerConfig,
        defer: bool,
        definition: Definition,
    ) -> Result<(), Box<dyn std::error::Error>> {
        let name = definition.name;
        if !config.is_enabled(&name) {
            return Ok(());
        }
        if self.tools.contains_key(&name) {
            return Err(format!("{name:?} is listed twice").into());
        }
        let description = definition
            .description
            .or(definition.title)
            .unwrap_or_default();
        let hints = definition.annotations.unwrap_or_default();
        let no_parameters = toolcell_json::to_raw(&json!({"type": "object", "properties": {}}));
        let mut tool = Tool::new(
            &format!("{}__{name}", config.name),
            &description,
            definition.input_schema.unwrap_or(&no_parameters),
        )?
        .with_hints(
            hints.read_only_hint.unwrap_or(false),
            hints.destructive_hint.unwrap_or(true),
        )
        .with_defer_loading(config.is_deferred(&name, defer));

        // The tool works without these two.
        let mut keep = |improved: Result<Tool, toolcell::CatalogError>, tool| {
            improved
                .inspect_err(|error| self.warnings.push(error.to_string()))
                .unwrap_or(tool)
        };
        if let Some(schema) = definition.output_schema {
            tool = keep(tool.clone().with_output_schema(schema), tool);
        }
        if let Some(examples) = config
            .examples(&name)
            .or(definition.input_examples.as_ref())
        {
            tool = keep(tool.clone().with_examples(examples), tool);
        }
        self.tools.insert(name, tool);
        Ok(())
    }
}
