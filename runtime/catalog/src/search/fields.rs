//! The searchable text of a tool.

use serde_json::Value;

use crate::Tool;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Field {
    Name,
    Description,
    ParameterName,
    ParameterDescription,
    /// A string that a parameter's `enum` or `const` allows.
    Choice,
}

impl Field {
    pub(super) const COUNT: usize = 5;
}

/// Pieces stay apart so that a pattern's `^` and `$` hold for each. The name is the first.
pub(super) struct Fields(pub(super) Vec<(Field, String)>);

impl Fields {
    pub(super) fn of(tool: &Tool) -> Self {
        let mut fields = Self(vec![
            (Field::Name, tool.name().to_owned()),
            (Field::Description, tool.description().to_owned()),
        ]);
        // A schema too deep for serde_json leaves the tool with its name and description.
        fields.add_schema(serde_json::from_str(tool.input_schema().get()).unwrap_or_default());
        fields
    }

    pub(super) fn name(&self) -> &str {
        &self.0[0].1
    }

    /// Definitions are read where they stand and `$ref` is not followed, so cycles need no care.
    fn add_schema(&mut self, schema: Value) {
        let keywords = match schema {
            Value::Object(keywords) => keywords,
            Value::Array(schemas) => return schemas.into_iter().for_each(|s| self.add_schema(s)),
            _ => return,
        };
        for (keyword, value) in keywords {
            match (keyword.as_str(), value) {
                ("description", Value::String(text)) => {
                    self.0.push((Field::ParameterDescription, text));
                }
                ("const", Value::String(choice)) => self.0.push((Field::Choice, choice)),
                ("enum", Value::Array(choices)) => {
                    for choice in choices {
                        if let Value::String(choice) = choice {
                            self.0.push((Field::Choice, choice));
                        }
                    }
                }
                ("properties", Value::Object(properties)) => {
                    for (name, schema) in properties {
                        self.0.push((Field::ParameterName, name));
                        self.add_schema(schema);
                    }
                }
                (
                    "$defs" | "definitions" | "patternProperties" | "dependentSchemas",
                    Value::Object(schemas),
                ) => schemas.into_values().for_each(|s| self.add_schema(s)),
                (
                    "items"
                    | "prefixItems"
                    | "contains"
                    | "additionalProperties"
                    | "anyOf"
                    | "oneOf"
                    | "allOf"
                    | "then"
                    | "else",
                    schema,
                ) => self.add_schema(schema),
                _ => {}
            }
        }
    }
}
