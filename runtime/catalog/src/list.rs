//! A list of tools with unique names, and the rule for who may call each.

use std::{
    collections::{HashMap, HashSet},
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
    memory_bytes: usize,
}

impl ToolList {
    /// Lists `tools`. If any of them names code execution as a caller, only those that do can be
    /// called from code. Otherwise all can, unless marked as direct only.
    pub fn new(tools: impl IntoIterator<Item = Tool>) -> Result<ToolList, CatalogError> {
        Self::with_callers(tools.into_iter().collect(), false)
    }

    /// Loads an array of tools, or `{"tools": [...]}`. The rule for callers is that of
    /// [`new`](Self::new), and a code execution entry in the list also calls for opting in.
    pub fn from_json(text: &str) -> Result<ToolList, CatalogError> {
        let loaded = load::list(text)?;
        Self::with_callers(loaded.tools, loaded.has_code_execution)
    }

    /// Like [`from_json`](Self::from_json), but a tool must always opt in to be called from code.
    pub fn from_json_opt_in(text: &str) -> Result<ToolList, CatalogError> {
        Self::with_callers(load::list(text)?.tools, true)
    }

    fn with_callers(tools: Vec<Tool>, opt_in: bool) -> Result<ToolList, CatalogError> {
        let opt_in = opt_in || tools.iter().any(opts_in);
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
            contents.memory_bytes += tool.memory_bytes() + tool.name().len() + 80;
            contents.tools.push(tool);
        }
        Ok(ToolList(Arc::new(contents)))
    }

    /// Joins lists, in which each tool keeps its callers. A tool whose name is taken is left out,
    /// and is returned with the position of its list.
    #[doc(hidden)]
    pub fn merge(
        parts: impl IntoIterator<Item = impl IntoIterator<Item = Tool>>,
    ) -> (ToolList, Vec<(usize, Tool)>) {
        let (mut names, mut tools, mut left_out) = (HashSet::new(), Vec::new(), Vec::new());
        for (position, part) in parts.into_iter().enumerate() {
            for tool in part {
                match names.insert(tool.name().to_owned()) {
                    true => tools.push(tool),
                    false => left_out.push((position, tool)),
                }
            }
        }
        // Once one tool opts in, the others must too, or the list would load differently from JSON.
        let must_state = tools.iter().any(opts_in);
        let tools = tools
            .into_iter()
            .map(|tool| match must_state && !tool.states_callers() {
                true => tool.with_callers(true, true),
                false => tool,
            });
        (Self::index(tools).expect("the names are unique"), left_out)
    }

    /// Roughly the memory that the definitions take.
    #[doc(hidden)]
    pub fn memory_bytes(&self) -> usize {
        self.0.memory_bytes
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

fn opts_in(tool: &Tool) -> bool {
    tool.states_callers() && tool.callable_from_code()
}
