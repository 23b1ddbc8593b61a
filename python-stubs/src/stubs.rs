//! The Python functions that stand for a list of tools.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use toolcell_catalog::ToolList;

use crate::{
    Convention, PromptLimits, Stub, names, prompt,
    render::{Function, Module, Style},
};

/// A stub for each tool that can be called from code. No schema is read until it is needed.
#[derive(Debug, Default)]
pub struct Stubs {
    stubs: Vec<Stub>,
    by_python_name: HashMap<String, usize>,
    by_wire_name: HashMap<String, usize>,
    memory_bytes: Arc<AtomicUsize>,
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
        let name_bytes = wire_names.iter().map(|name| 3 * name.len() + 220).sum();
        let memory_bytes = Arc::new(AtomicUsize::new(name_bytes));
        let stubs = callable
            .into_iter()
            .zip(&python_names)
            .map(|(tool, python_name)| Stub::new(python_name.clone(), tool.clone(), &memory_bytes));
        Stubs {
            stubs: stubs.collect(),
            by_python_name: python_names.into_iter().zip(0..).collect(),
            by_wire_name: wire_names.into_iter().map(str::to_owned).zip(0..).collect(),
            memory_bytes,
        }
    }

    /// Roughly the memory that the stubs take, with the types and validators built so far.
    #[doc(hidden)]
    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes.load(Relaxed)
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

    /// The tools that a script may have meant by a name that it does not have: those of the server
    /// so named, those so named on a server, or else the one whose name is a near miss.
    #[doc(hidden)]
    pub fn meant_by(&self, typed: &str) -> Vec<&str> {
        let is_qualified = |name: &&str| {
            (name.split_once("__")).is_some_and(|(server, tool)| server == typed || tool == typed)
        };
        let qualified = Vec::from_iter(self.names().filter(is_qualified).take(20));
        if !qualified.is_empty() {
            return qualified;
        }
        // A long name of a server would make all of its tools look alike.
        let is_close_in_both_parts = |name: &&str| {
            (typed.split_once("__").zip(name.split_once("__"))).is_none_or(|(typed, name)| {
                names::near_miss(typed.0, [name.0]).is_some()
                    && names::near_miss(typed.1, [name.1]).is_some()
            })
        };
        let candidates = self.names().filter(is_close_in_both_parts);
        Vec::from_iter(names::near_miss(typed, candidates))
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
        let exception = module.builtin("Exception");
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
        self.prompt_on(&prompt::Platform::default(), convention, limits)
    }

    #[doc(hidden)]
    pub fn prompt_on(
        &self,
        platform: &prompt::Platform,
        convention: Convention,
        limits: &PromptLimits,
    ) -> String {
        let mut text = prompt::sandbox(platform, limits);
        if self.stubs.is_empty() {
            return text;
        }
        text += &prompt::calling(convention);
        let listed = Vec::from_iter(
            self.stubs
                .iter()
                .filter(|stub| !stub.tool().defer_loading()),
        );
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
