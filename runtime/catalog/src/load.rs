//! Reads tools in Anthropic's, OpenAI's and MCP's formats.

use std::fmt::Display;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    error::CatalogError,
    message::{shorten, shorten_to},
    tool::Tool,
};

/// The fields of all the formats, under Anthropic's names.
#[derive(Deserialize)]
struct Entry<'a> {
    #[serde(rename = "type")]
    kind: Option<String>,
    name: Option<String>,
    description: Option<String>,
    #[serde(borrow, alias = "inputSchema")]
    input_schema: Option<&'a RawValue>,
    /// OpenAI's input schema, kept apart because its server tools have one too.
    parameters: Option<&'a RawValue>,
    #[serde(alias = "outputSchema")]
    output_schema: Option<&'a RawValue>,
    #[serde(alias = "tool_use_examples")]
    input_examples: Option<Vec<&'a RawValue>>,
    defer_loading: Option<bool>,
    allowed_callers: Option<Vec<String>>,
    annotations: Option<Hints>,
    /// OpenAI's chat format wraps the definition in this.
    function: Option<&'a RawValue>,
    /// The members of an OpenAI namespace.
    tools: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct Hints {
    read_only_hint: Option<bool>,
    destructive_hint: Option<bool>,
}

#[derive(Deserialize)]
struct Wrapper<'a> {
    #[serde(borrow)]
    tools: Option<&'a RawValue>,
}

#[derive(Default)]
pub(crate) struct Loaded {
    pub(crate) tools: Vec<Tool>,
    pub(crate) has_code_execution: bool,
}

pub(crate) fn list(text: &str) -> Result<Loaded, CatalogError> {
    // Valid JSON, which a request always is, is not scanned twice.
    let json;
    let root = match Place::root(text, "tools") {
        Ok(root) => root,
        Err(_) => {
            json = toolcell_json::from_jsonc(text);
            Place::root(&json, "tools")?
        }
    };
    let array = match root.is_object() {
        true => root.read::<Wrapper>()?.tools,
        false => Some(root.value),
    };
    let Some(array) = array.filter(|array| array.get().starts_with('[')) else {
        return Err(root.malformed(r#"expected an array of tools, or {"tools": [...]}"#));
    };
    let mut loaded = Loaded::default();
    for place in root.child("", array).items()? {
        let entry = place.entry()?;
        if let (Some("namespace"), Some(members)) = (entry.kind.as_deref(), entry.tools) {
            for member in place.child(".tools", members).items()? {
                loaded.add(&member, member.entry()?)?;
            }
        } else {
            loaded.add(&place, entry)?;
        }
    }
    Ok(loaded)
}

impl Tool {
    /// Loads one tool in Anthropic's, OpenAI's or MCP's format.
    pub fn from_json(text: &str) -> Result<Tool, CatalogError> {
        let root = Place::root(text, "tool")?;
        let entry = root.entry()?;
        match entry.server_tool() {
            Some(kind) => {
                Err(root.malformed(format!("{kind:?} is a server tool, with no input schema")))
            }
            None => entry.into_tool(&root),
        }
    }
}

impl Loaded {
    fn add<'a>(&mut self, place: &Place<'a>, entry: Entry<'a>) -> Result<(), CatalogError> {
        match entry.server_tool() {
            Some(kind) => self.has_code_execution |= is_code_execution(kind),
            None => self.tools.push(entry.into_tool(place)?),
        }
        Ok(())
    }
}

/// Whether an entry's type or a caller is Anthropic's code execution, in any version, or OpenAI's.
fn is_code_execution(name: &str) -> bool {
    name.starts_with("code_execution")
        || matches!(name, "programmatic" | "programmatic_tool_calling")
}

impl<'a> Entry<'a> {
    /// The type of an entry that the model's provider runs or defines.
    fn server_tool(&self) -> Option<&str> {
        let is_defined_here = self.input_schema.is_some()
            || self.function.is_some()
            || (self.name.is_some() && self.parameters.is_some());
        self.kind
            .as_deref()
            .filter(|kind| *kind != "function" && !is_defined_here)
    }

    fn into_tool(self, place: &Place<'a>) -> Result<Tool, CatalogError> {
        let Some(function) = self.function else {
            return self.build(place);
        };
        let place = place.child(".function", function);
        let inner = place.entry()?;
        // The chat format has no place for these fields, so people put them on either level.
        let merged = Entry {
            kind: Some("function".to_owned()),
            output_schema: inner.output_schema.or(self.output_schema),
            input_examples: inner.input_examples.or(self.input_examples),
            defer_loading: inner.defer_loading.or(self.defer_loading),
            allowed_callers: inner.allowed_callers.or(self.allowed_callers),
            annotations: inner.annotations.or(self.annotations),
            ..inner
        };
        merged.build(&place)
    }

    fn build(self, place: &Place<'a>) -> Result<Tool, CatalogError> {
        let name = self
            .name
            .ok_or_else(|| place.malformed(r#"the tool has no "name""#))?;
        let description = self.description.unwrap_or_default();
        let tool = match self.input_schema.or(self.parameters) {
            Some(schema) => Tool::new(&name, &description, schema),
            // Only OpenAI lets a tool leave its schema out.
            None if self.kind.as_deref() == Some("function") => Tool::new(
                &name,
                &description,
                &serde_json::json!({"type": "object", "properties": {}}),
            ),
            None => {
                let keys = r#""input_schema", "inputSchema" or "parameters""#;
                return Err(place.malformed(format!("tool {name:?} has no {keys}")));
            }
        };
        let mut tool = tool.map_err(|error| place.malformed(error))?;
        if let Some(schema) = self.output_schema {
            tool = tool
                .with_output_schema(schema)
                .map_err(|error| place.malformed(error))?;
        }
        if let Some(callers) = self.allowed_callers {
            if let Some(unknown) = callers
                .iter()
                .find(|c| *c != "direct" && !is_code_execution(c))
            {
                return Err(place.malformed(format!(
                    "tool {name:?} has {unknown:?} in allowed_callers; \
                     expected \"direct\" or \"code_execution_20260120\""
                )));
            }
            let direct = callers.iter().any(|caller| caller == "direct");
            tool = tool.with_callers(
                direct,
                callers.iter().any(|caller| is_code_execution(caller)),
            );
        }
        let hints = self.annotations.unwrap_or_default();
        tool.with_hints(
            hints.read_only_hint.unwrap_or(false),
            hints.destructive_hint.unwrap_or(true),
        )
        .with_defer_loading(self.defer_loading.unwrap_or(false))
        .with_examples(self.input_examples.unwrap_or_default())
    }
}

/// A value in the document, which can say where it stands.
struct Place<'a> {
    document: &'a str,
    path: String,
    value: &'a RawValue,
}

impl<'a> Place<'a> {
    fn root(text: &'a str, path: &str) -> Result<Self, CatalogError> {
        let document = text.trim_start_matches('\u{feff}');
        let value = serde_json::from_str(document)
            .map_err(|error| CatalogError::Syntax(error.to_string()))?;
        Ok(Place {
            document,
            path: path.to_owned(),
            value,
        })
    }

    fn child(&self, step: impl Display, value: &'a RawValue) -> Self {
        Place {
            document: self.document,
            path: format!("{}{step}", self.path),
            value,
        }
    }

    fn is_object(&self) -> bool {
        self.value.get().starts_with('{')
    }

    fn items(&self) -> Result<impl Iterator<Item = Self>, CatalogError> {
        let items = self.read::<Vec<&RawValue>>()?.into_iter().enumerate();
        Ok(items.map(|(index, item)| self.child(format_args!("[{index}]"), item)))
    }

    fn entry(&self) -> Result<Entry<'a>, CatalogError> {
        if self.is_object() {
            return self.read();
        }
        Err(self.malformed(format!(
            "a tool must be an object, not {}",
            shorten(self.value)
        )))
    }

    fn read<T: Deserialize<'a>>(&self) -> Result<T, CatalogError> {
        let mut reader = serde_json::Deserializer::from_str(self.value.get());
        serde_path_to_error::deserialize(&mut reader).map_err(|error| {
            let (path, error) = (error.path(), error.inner());
            let step = path
                .iter()
                .next()
                .map(|_| format!(".{path}"))
                .unwrap_or_default();
            // serde_json counts from the start of this value, not of the document.
            let message = error.to_string();
            let cause = message
                .rsplit_once(" at line ")
                .map_or(&*message, |(cause, _)| cause);
            let lines = self
                .value
                .get()
                .split_inclusive('\n')
                .take(error.line().saturating_sub(1));
            let offset = lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
            self.child(step, self.value).malformed_at(offset, cause)
        })
    }

    fn malformed(&self, cause: impl Display) -> CatalogError {
        self.malformed_at(0, cause)
    }

    fn malformed_at(&self, offset: usize, cause: impl Display) -> CatalogError {
        let start = self.value.get().as_ptr().addr() - self.document.as_ptr().addr();
        let before = &self.document[..self.document.floor_char_boundary(start + offset)];
        let line = before.matches('\n').count() + 1;
        let column = before
            .chars()
            .rev()
            .take_while(|&character| character != '\n')
            .count()
            + 1;
        let place = format!("{} (line {line}, column {column})", self.path);
        CatalogError::Malformed {
            place,
            cause: shorten_to(cause, 400),
        }
    }
}
