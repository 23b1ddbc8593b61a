//! Turns what a server lists into tools named `server__tool`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use toolcell::Tool;

use crate::config::ServerConfig;

/// What a server offers, under its configuration.
#[derive(Default)]
pub(super) struct Listing {
    /// By the server's own names. Sorted, so that a prompt does not depend on the server's order.
    pub(super) tools: BTreeMap<String, Tool>,
    /// What the server says that it is.
    pub(super) about: String,
    pub(super) warnings: Vec<String>,
}

/// Only these are taken, since a server has no say in callers or deferral.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Definition<'a> {
    name: String,
    title: Option<String>,
    description: Option<String>,
    #[serde(borrow)]
    input_schema: &'a RawValue,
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
        about: String,
        definitions: &[Box<RawValue>],
    ) -> Self {
        let mut listing = Self {
            about,
            ..Self::default()
        };
        let mut unknown: Vec<_> = config.configured_tools().collect();
        for (definition, number) in definitions.iter().zip(1..) {
            let added = serde_json::from_str(definition.get())
                .map_err(Into::into)
                .and_then(|definition: Definition| {
                    unknown.retain(|name| **name != definition.name);
                    listing.add(config, defer, definition)
                });
            if let Err(error) = added {
                listing
                    .warnings
                    .push(format!("its tool number {number} is left out: {error}"));
            }
        }
        let unknown = unknown
            .iter()
            .map(|name| format!("it has no tool {name:?}, which \"configs\" names"));
        listing.warnings.extend(unknown);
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
        let mut tool = Tool::new(
            &format!("{}__{name}", config.name),
            &description,
            definition.input_schema,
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
