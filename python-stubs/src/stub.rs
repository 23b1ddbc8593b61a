//! The Python functions that stand for a list of tools.

use std::{collections::HashMap, fmt, sync::OnceLock};

use serde_json::value::RawValue;
use toolcell_catalog::{Tool, ToolList};

use crate::{
    Arguments, Binding, Convention, PromptLimits, bind, names, prompt,
    render::{self, Function, Module, Style},
    shape::Shape,
};

/// A stub for each tool that can be called from code. No schema is read until it is needed.
#[derive(Debug, Default)]
pub struct Stubs {
    stubs: Vec<Stub>,
    by_python_name: HashMap<String, usize>,
    by_wire_name: HashMap<String, usize>,
}

impl Stubs {
    /// Gives each tool that can be called from code a distinct Python name.
    pub fn new(tools: &ToolList) -> Stubs {
        let callable = Vec::from_iter(
            tools
                .tools()
                .iter()
                .filter(|tool| tool.callable_from_code()),
        );
        let wire_names = Vec::from_iter(callable.iter().map(|tool| tool.name()));
        let python_names = names::assign(&wire_names, names::global);
        let stubs = callable
            .into_iter()
            .zip(&python_names)
            .map(|(tool, python_name)| Stub {
                python_name: python_name.clone(),
                tool: tool.clone(),
                shape: OnceLock::new(),
            });
        Stubs {
            stubs: stubs.collect(),
            by_python_name: python_names.into_iter().zip(0..).collect(),
            by_wire_name: wire_names.into_iter().map(str::to_owned).zip(0..).collect(),
        }
    }

    /// The Python names, in the order of the tools.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.stubs.iter().map(Stub::python_name)
    }

    /// The stub with this Python name.
    pub fn get(&self, python_name: &str) -> Option<&Stub> {
        self.by_python_name
            .get(python_name)
            .map(|&position| &self.stubs[position])
    }

    /// The stub of the tool with this name.
    pub fn for_tool(&self, wire_name: &str) -> Option<&Stub> {
        self.by_wire_name
            .get(wire_name)
            .map(|&position| &self.stubs[position])
    }

    /// A `.pyi` file for the `tools` module, with deferred tools too.
    pub fn pyi(&self, convention: Convention) -> String {
        let mut module = Module::new(Style::Pyi, self.names());
        let exception = module.word("Exception");
        for stub in &self.stubs {
            Function::new(stub, convention, &mut module).write(&mut module);
        }
        let file = format!(
            "\"\"\"The tools that a script can call.\"\"\"\n\n{}\nclass ToolError({exception}): ...\n\n{}",
            module.imports(),
            module.into_text(),
        );
        format!("{}\n", file.trim_end())
    }

    /// What a model needs in order to write a script. Deferred tools are left to search.
    pub fn prompt(&self, convention: Convention, limits: &PromptLimits) -> String {
        let mut text = prompt::sandbox(limits);
        if self.stubs.is_empty() {
            return text;
        }
        text += &prompt::calling(convention);
        let listed = Vec::from_iter(self.stubs.iter().filter(|stub| !stub.tool.defer_loading()));
        if listed.len() < self.stubs.len() && self.get("search_tools").is_none() {
            text += &prompt::searching(convention);
        }
        let mut module = Module::new(Style::Prompt, listed.iter().map(|stub| stub.python_name()));
        for stub in &listed {
            Function::new(stub, convention, &mut module).write(&mut module);
        }
        if listed.is_empty() {
            text
        } else {
            format!("{text}\n{}", module.into_text())
        }
    }
}

/// One tool as a Python function.
pub struct Stub {
    python_name: String,
    tool: Tool,
    shape: OnceLock<Shape>,
}

impl Stub {
    /// The name by which scripts call it.
    pub fn python_name(&self) -> &str {
        &self.python_name
    }

    /// The tool that it calls.
    pub fn tool(&self) -> &Tool {
        &self.tool
    }

    pub(crate) fn shape(&self) -> &Shape {
        self.shape.get_or_init(|| Shape::of(&self.tool))
    }

    /// The signature on one line, such as `async def name(a: int, b: str = ...) -> Result`.
    pub fn signature(&self, convention: Convention) -> String {
        Function::new(self, convention, &mut self.module()).signature()
    }

    /// The tool as a prompt shows it, with all the types that it uses.
    pub fn definition(&self, convention: Convention) -> String {
        let mut module = self.module();
        Function::new(self, convention, &mut module).write(&mut module);
        module.into_text()
    }

    fn module(&self) -> Module<'_> {
        Module::new(Style::Prompt, [self.python_name()].into_iter())
    }

    /// The tool's examples, as calls.
    pub fn examples(&self, convention: Convention) -> Vec<String> {
        self.tool
            .input_examples()
            .iter()
            .map(|input| render::example(self, input, convention))
            .collect()
    }

    /// Each parameter's Python name and whether it is required, in positional order.
    pub fn parameters(&self) -> impl Iterator<Item = (&str, bool)> {
        self.shape()
            .parameters
            .iter()
            .map(|parameter| (&*parameter.python_name, parameter.field.required))
    }

    /// Makes the tool's input from a call's arguments, and checks it against the schema.
    ///
    /// The error is the whole message for the script: the fault, the signature and an example.
    pub fn bind(
        &self,
        arguments: &Arguments<'_>,
        convention: Convention,
    ) -> Result<(Binding, Box<RawValue>), String> {
        bind::bind(self, arguments, convention).map_err(|fault| {
            let (name, signature) = (&self.python_name, self.signature(convention));
            let mut message = format!("{name}(): {fault}\nSignature: {signature}");
            if let Some(input) = self.tool.input_examples().first() {
                message += &format!("\nExample: {}", render::example(self, input, convention));
            }
            message
        })
    }
}

impl fmt::Debug for Stub {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_tuple("Stub")
            .field(&self.python_name)
            .finish()
    }
}
