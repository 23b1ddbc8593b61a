//! One tool's definition.

use std::sync::Arc;

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::value::{RawValue, to_raw_value};
use toolcell_json::{Tree, strip_whitespace};

use crate::{
    error::{CatalogError, InputError},
    message::shorten,
    schema::{STEPS_PER_CALL, Schema},
};

const MAX_NAME_BYTES: usize = 1024;

/// A tool: its name, its schemas, and who may call it. Cheap to clone.
///
/// It serializes in Anthropic's format, which [`Tool::from_json`] loads again without loss.
#[derive(Clone, Debug)]
pub struct Tool(Arc<Definition>);

#[derive(Clone, Debug)]
struct Definition {
    name: String,
    description: String,
    input: Arc<Schema>,
    output: Option<Arc<Schema>>,
    examples: Vec<Box<RawValue>>,
    defer_loading: bool,
    read_only: bool,
    destructive: bool,
    /// `None` until the tool or its list restricts them.
    callers: Option<Callers>,
}

#[derive(Clone, Copy, Debug)]
struct Callers {
    direct: bool,
    code: bool,
}

impl Tool {
    /// Defines a tool. Pass the schema as a `RawValue` to keep the order of its properties, which
    /// is the order of positional arguments.
    pub fn new(
        name: &str,
        description: &str,
        input_schema: &(impl Serialize + ?Sized),
    ) -> Result<Tool, CatalogError> {
        Ok(Tool(Arc::new(Definition {
            name: checked_name(name)?,
            description: description.to_owned(),
            input: checked_schema(name, "input", input_schema)?,
            output: None,
            examples: Vec::new(),
            defer_loading: false,
            read_only: false,
            destructive: true,
            callers: None,
        })))
    }

    /// The name that calls carry.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// What the tool does; may be empty.
    pub fn description(&self) -> &str {
        &self.0.description
    }

    /// The JSON Schema of the input, as given but for whitespace.
    pub fn input_schema(&self) -> &RawValue {
        self.0.input.text()
    }

    /// The JSON Schema of the result. It types the stub; results are not checked against it.
    pub fn output_schema(&self) -> Option<&RawValue> {
        self.0.output.as_deref().map(Schema::text)
    }

    /// Sample inputs, each of which fits the schema.
    pub fn input_examples(&self) -> &[Box<RawValue>] {
        &self.0.examples
    }

    /// Whether the tool stays out of the prompt, to be found by search.
    pub fn defer_loading(&self) -> bool {
        self.0.defer_loading
    }

    /// MCP's read-only hint; false unless given.
    pub fn read_only(&self) -> bool {
        self.0.read_only
    }

    /// MCP's destructive hint; true unless denied or the tool is read-only.
    pub fn destructive(&self) -> bool {
        self.0.destructive && !self.0.read_only
    }

    /// Whether a script may call the tool.
    pub fn callable_from_code(&self) -> bool {
        self.0.callers.is_none_or(|callers| callers.code)
    }

    /// Whether a model may call the tool itself.
    pub fn callable_directly(&self) -> bool {
        self.0.callers.is_none_or(|callers| callers.direct)
    }

    pub(crate) fn states_callers(&self) -> bool {
        self.0.callers.is_some()
    }

    /// The same tool under another name.
    pub fn with_name(self, name: &str) -> Result<Tool, CatalogError> {
        let name = checked_name(name)?;
        Ok(self.edit(|tool| tool.name = name))
    }

    /// Sets [`defer_loading`](Self::defer_loading).
    pub fn with_defer_loading(self, defer_loading: bool) -> Tool {
        self.edit(|tool| tool.defer_loading = defer_loading)
    }

    /// Replaces the examples, each of which must fit the input schema.
    pub fn with_examples(
        self,
        examples: impl IntoIterator<Item = impl Serialize>,
    ) -> Result<Tool, CatalogError> {
        let (mut checked, mut check) = (Vec::new(), self.0.input.example_checker());
        for (index, example) in examples.into_iter().enumerate() {
            let unfit = |cause| CatalogError::Example {
                tool: self.name().to_owned(),
                index,
                cause,
            };
            let example = to_raw_value(&example)
                .map_err(|error| unfit(InputError::whole(format!("is not JSON: {error}"))))?;
            check(&example).map_err(unfit)?;
            checked.push(strip_whitespace(&example));
        }
        drop(check);
        Ok(self.edit(|tool| tool.examples = checked))
    }

    /// Sets the [`output_schema`](Self::output_schema).
    pub fn with_output_schema(
        self,
        schema: &(impl Serialize + ?Sized),
    ) -> Result<Tool, CatalogError> {
        let schema = checked_schema(self.name(), "output", schema)?;
        Ok(self.edit(|tool| tool.output = Some(schema)))
    }

    /// States who may call the tool, as `allowed_callers` does.
    pub fn with_callers(self, direct: bool, code: bool) -> Tool {
        self.edit(|tool| tool.callers = Some(Callers { direct, code }))
    }

    /// Sets MCP's hints, by which a policy can select tools.
    pub fn with_hints(self, read_only: bool, destructive: bool) -> Tool {
        self.edit(|tool| (tool.read_only, tool.destructive) = (read_only, destructive))
    }

    fn edit(mut self, change: impl FnOnce(&mut Definition)) -> Tool {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Checks that `input` is an object that fits the schema, has no duplicate key and is not
    /// nested too deeply. The input may be hostile: a check that would take work out of proportion
    /// to the sizes of the schema and the input ends with an error.
    pub fn validate(&self, input: &RawValue) -> Result<(), InputError> {
        self.0.input.validate(input, &mut { STEPS_PER_CALL })
    }

    /// The changes that lose nothing and give values of `input` the types that the schema names.
    #[doc(hidden)]
    pub fn conversions(&self, input: &RawValue) -> crate::Conversions {
        self.0.input.conversions(input)
    }

    /// Whether validation holds an input to all of the schema.
    #[doc(hidden)]
    pub fn is_fully_enforced(&self) -> bool {
        self.0.input.warning().is_none()
    }

    /// Whether the input schema refers back to itself, so that inputs can nest without end.
    pub fn is_recursive(&self) -> bool {
        self.0.input.is_recursive()
    }

    /// The input schema, parsed.
    #[doc(hidden)]
    pub fn input_tree(&self) -> Tree<'_> {
        self.0.input.tree()
    }

    /// The output schema, parsed.
    #[doc(hidden)]
    pub fn output_tree(&self) -> Option<Tree<'_>> {
        self.0.output.as_deref().map(Schema::tree)
    }

    /// Roughly the memory that the validator takes. The first call builds it.
    #[doc(hidden)]
    pub fn validator_bytes(&self) -> usize {
        self.0.input.validator_bytes()
    }

    /// Roughly the memory that the definition takes.
    pub(crate) fn memory_bytes(&self) -> usize {
        let examples = self.input_examples().iter().map(|example| &**example);
        let texts = examples
            .chain([self.input_schema()])
            .chain(self.output_schema());
        let text_bytes: usize = texts.map(|text| 80 + text.get().len()).sum();
        size_of::<Definition>() + 64 + self.name().len() + self.description().len() + text_bytes
    }

    /// One line on the parts of the input schema that are not enforced, if there are any.
    pub(crate) fn warning(&self) -> Option<String> {
        let (name, fault) = (self.name(), self.0.input.warning()?);
        Some(format!(
            "tool {name:?}: part of its input schema is not enforced: {fault}"
        ))
    }
}

fn checked_name(name: &str) -> Result<String, CatalogError> {
    if (1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Ok(name.to_owned());
    }
    let cause = format!("a name must be 1 to {MAX_NAME_BYTES} bytes long");
    Err(CatalogError::Tool {
        tool: shorten(name),
        cause,
    })
}

fn checked_schema(
    tool: &str,
    role: &str,
    schema: &(impl Serialize + ?Sized),
) -> Result<Arc<Schema>, CatalogError> {
    to_raw_value(schema)
        .map_err(|error| format!("is not JSON: {error}"))
        .and_then(|text| Schema::new(&text))
        .map(Arc::new)
        .map_err(|problem| CatalogError::Tool {
            tool: tool.to_owned(),
            cause: format!("its {role} schema {problem}"),
        })
}

impl Serialize for Tool {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let tool = &*self.0;
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("name", &tool.name)?;
        map.serialize_entry("description", &tool.description)?;
        map.serialize_entry("input_schema", self.input_schema())?;
        if let Some(schema) = self.output_schema() {
            map.serialize_entry("output_schema", schema)?;
        }
        if !tool.examples.is_empty() {
            map.serialize_entry("input_examples", &tool.examples)?;
        }
        if tool.defer_loading {
            map.serialize_entry("defer_loading", &true)?;
        }
        if let Some(Callers { direct, code }) = tool.callers {
            let callers = [
                direct.then_some("direct"),
                code.then_some("code_execution_20260120"),
            ];
            map.serialize_entry("allowed_callers", &Vec::from_iter(callers.iter().flatten()))?;
        }
        if !self.destructive() {
            let hints =
                serde_json::json!({"readOnlyHint": tool.read_only, "destructiveHint": false});
            map.serialize_entry("annotations", &hints)?;
        }
        map.end()
    }
}
