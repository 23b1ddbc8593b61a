//! Makes the toolset of a conversation whose tools have changed.

use std::collections::HashMap;

use toolcell::Catalog;
use toolcell_json::object;

use super::{Settings, Toolset};
use crate::messages::server_tools::code;
use crate::messages::tool_changes::{Change, Changes, Edit, Entries};
use crate::wire::{Block, Invalid, Tool};

/// Follows what the model has been offered, from one change to the next.
struct Offer {
    /// The request's own toolset. Its `names`, `shown` and `deferred` follow the changes.
    tools: Toolset,
    changes: Changes,
    /// By tool, the Python name of each that scripts can call.
    functions: HashMap<String, String>,
    /// Whether the model has been told how scripts call tools.
    knows_convention: bool,
}

impl Toolset {
    /// `self` was made of `entries`.
    pub(super) fn after(
        self,
        mut entries: Vec<Tool>,
        blocks: &[Block],
        settings: &Settings<'_>,
    ) -> Result<Self, Invalid> {
        let limit = settings.runtime.policy().limits.tools;
        if blocks.len() as u64 > limit {
            let reason = format!("at most {limit} changes of tools are allowed");
            return Err(Invalid::new(reason).at("messages"));
        }
        // Where `allowed_callers` implied code execution, it stays when those tools go.
        if let Some(version) = self.caller_version
            && entries.iter().all(|entry| entry.name != code::NAME)
        {
            entries.push(Tool::ours(object! {"type": version, "name": code::NAME}));
        }
        let (mut entries, mut offer) = (Entries::new(entries), Offer::new(self));
        for (index, block) in blocks.iter().enumerate() {
            let edit = entries.apply(block, &offer.tools.mcp);
            let change = edit.and_then(|edit| offer.apply(edit, settings));
            let change = change.map_err(|invalid| {
                let place = format!("`{}`, change {} of the tools", block.name(), index + 1);
                Invalid::new(format!("{place}: {invalid}")).at("messages")
            })?;
            offer.changes.list.push(change);
        }
        offer.finish(entries.on_offer(), settings)
    }
}

impl Offer {
    fn new(tools: Toolset) -> Self {
        let functions: HashMap<_, _> = functions(&tools.catalog).collect();
        Self {
            changes: Changes {
                ever_shown: tools.shown.clone(),
                ..Changes::default()
            },
            knows_convention: !functions.is_empty(),
            functions,
            tools,
        }
    }

    fn apply(&mut self, edit: Edit, settings: &Settings<'_>) -> Result<Change, Invalid> {
        match edit {
            Edit::Define(entry) => self.add(vec![entry], false, settings),
            Edit::Load(entries) => self.add(entries, true, settings),
            Edit::Remove(names) => {
                self.changes.removed.extend(names.iter().cloned());
                Ok(self.withdraw(&names, &Toolset::default()))
            }
            Edit::Unknown => Ok(Change {
                is_unknown: true,
                ..Change::default()
            }),
        }
    }

    fn add(
        &mut self,
        entries: Vec<Tool>,
        is_by_reference: bool,
        settings: &Settings<'_>,
    ) -> Result<Change, Invalid> {
        let names: Vec<String> = entries.iter().map(|entry| entry.name.clone()).collect();
        // Made of these entries alone, so that no later change alters what is said of them.
        let new = Toolset::new(&entries, settings, HashMap::new())?;
        let mut change = self.withdraw(&names, &new);
        for name in names {
            self.changes.removed.remove(&name);
            let first = self.changes.first_defined.entry(name);
            first.or_insert_with(|| new.catalog.clone());
        }
        change.is_by_reference = is_by_reference;
        for tool in &new.declared {
            let first = self.tools.declared.iter().find(|it| it.name == tool.name);
            if !new.server_tools.contains_key(&tool.name) {
                change.added.push(tool.clone());
            } else if !self.tools.shown.contains(&tool.name) {
                change.added.push(first.unwrap_or(tool).clone());
            }
        }
        if let Some(functions) = self.describe(&new.catalog) {
            change.note = Some(format!("Added in {}:\n{functions}", code::NAME));
        }
        self.functions.extend(functions(&new.catalog));
        self.changes.ever_shown.extend(new.shown.iter().cloned());
        self.tools.shown.extend(new.shown);
        self.tools.names.extend(new.names);
        self.tools.deferred.extend(new.deferred);
        Ok(change)
    }

    /// Takes away each way of calling these tools that `new` does not have.
    fn withdraw(&mut self, names: &[String], new: &Toolset) -> Change {
        let (mut change, mut gone) = (Change::default(), Vec::new());
        for name in names {
            if self.tools.catalog.get(name).is_some() {
                let first = self.changes.first_defined.entry(name.clone());
                first.or_insert_with(|| self.tools.catalog.clone());
            }
            if !new.shown.contains(name) && self.tools.shown.remove(name) {
                change.removed.push(name.clone());
            }
            if new.catalog.python_name(name).is_none() {
                gone.extend(self.functions.remove(name));
            }
        }
        if !gone.is_empty() {
            change.note = Some(format!("Removed from {}: {}", code::NAME, gone.join(", ")));
        }
        change
    }

    /// The new functions, unless a new code execution tool describes them.
    fn describe(&mut self, new: &Catalog) -> Option<String> {
        let listed = new.tools().iter().filter(|tool| !tool.defer_loading());
        let definitions: Vec<String> = listed.filter_map(|it| new.definition(it.name())).collect();
        if definitions.is_empty() {
            return None;
        }
        let knew_convention = std::mem::replace(&mut self.knows_convention, true);
        if !self.changes.ever_shown.contains(code::NAME) {
            return None;
        }
        if knew_convention {
            return Some(definitions.join("\n"));
        }
        let (whole, sandbox) = (new.prompt(), new.filter(|_| false).prompt());
        Some(whole.strip_prefix(&sandbox).unwrap_or(&whole).to_owned())
    }

    fn finish(self, entries: Vec<Tool>, settings: &Settings<'_>) -> Result<Toolset, Invalid> {
        let (first, changes) = (self.tools, self.changes);
        let now = Toolset::new(&entries, settings, first.mcp)?;
        // Tools whose names are alike in Python are told apart only when they are declared together.
        for (tool, function) in functions(&now.catalog) {
            if self.functions.get(&tool) != Some(&function) {
                return Err(Invalid::new(format!(
                    "messages: after the changes of tools, scripts would call `{tool}` by another name than the model was told. Give the tools names that differ in Python"
                )));
            }
        }
        Ok(Toolset {
            names: first.names,
            declared: first.declared,
            explains_folders: first.explains_folders,
            deferred: first.deferred,
            changes,
            ..now
        })
    }
}

fn functions(catalog: &Catalog) -> impl Iterator<Item = (String, String)> {
    catalog.tools().iter().filter_map(move |tool| {
        let function = catalog.python_name(tool.name())?;
        Some((tool.name().to_owned(), function.to_owned()))
    })
}
