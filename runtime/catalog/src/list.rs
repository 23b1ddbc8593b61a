//! A list of tools with unique names and settled callers.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use crate::{CatalogError, Tool, load};

/// Tools with unique names, in the order given. Cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct ToolList(Arc<Contents>);

#[derive(Debug, Default)]
struct Contents {
    tools: Vec<Tool>,
    positions: HashMap<String, usize>,
    warnings: OnceLock<Vec<String>>,
}

impl ToolList {
    /// Lists `tools`. If any of them names code execution as a caller, only those that do can be
    /// called from code. Otherwise all can, unless marked as direct only.
    pub fn new(tools: impl IntoIterator<Item = Tool>) -> Result<ToolList, CatalogError> {
        Self::settle(tools.into_iter().collect(), false)
    }

    /// Loads an array of tools, or `{"tools": [...]}`. The rule for callers is that of
    /// [`new`](Self::new), and a code execution entry in the list also calls for opting in.
    pub fn from_json(text: &str) -> Result<ToolList, CatalogError> {
        let loaded = load::list(text)?;
        Self::settle(loaded.tools, loaded.has_code_execution)
    }

    /// Like [`from_json`](Self::from_json), but a tool must always opt in to be called from code.
    pub fn from_json_opt_in(text: &str) -> Result<ToolList, CatalogError> {
        Self::settle(load::list(text)?.tools, true)
    }

    fn settle(tools: Vec<Tool>, opt_in: bool) -> Result<ToolList, CatalogError> {
        let opt_in = opt_in
            || tools
                .iter()
                .any(|tool| tool.states_callers() && tool.callable_from_code());
        Self::index(tools.into_iter().map(|tool| {
            if opt_in && !tool.states_callers() {
                tool.with_callers(true, false)
            } else {
                tool
            }
        }))
    }

    fn index(tools: impl Iterator<Item = Tool>) -> Result<ToolList, CatalogError> {
        let mut contents = Contents::default();
        for (position, tool) in tools.enumerate() {
            if contents
                .positions
                .insert(tool.name().to_owned(), position)
                .is_some()
            {
                return Err(CatalogError::DuplicateName(tool.name().to_owned()));
            }
            contents.tools.push(tool);
        }
        Ok(ToolList(Arc::new(contents)))
    }

    /// Every tool, whoever may call it.
    pub fn tools(&self) -> &[Tool] {
        &self.0.tools
    }

    /// The tool with this name.
    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.0
            .positions
            .get(name)
            .map(|&position| &self.0.tools[position])
    }

    /// A line for each tool whose input schema is only partly enforced.
    pub fn warnings(&self) -> &[String] {
        self.0
            .warnings
            .get_or_init(|| self.tools().iter().filter_map(Tool::warning).collect())
    }

    /// The tools that `keep` accepts, each with the callers it has here.
    pub fn filter(&self, keep: impl Fn(&Tool) -> bool) -> ToolList {
        Self::index(self.tools().iter().filter(|tool| keep(tool)).cloned())
            .expect("a subset of unique names is unique")
    }
}
