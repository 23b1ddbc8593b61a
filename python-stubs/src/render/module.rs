//! A Python module under construction: its names, its imports and its type definitions.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::Style;
use crate::{
    names::{self, Scope},
    source::{self, join},
    types::{Body, Definition, Field, Type},
};

const TYPING: [&str; 6] = [
    "Any",
    "Literal",
    "NotRequired",
    "Required",
    "TypeAlias",
    "TypedDict",
];
/// Definitions written one inside another, which bounds the stack.
const MAX_DEPTH: usize = 100;

pub(crate) struct Module<'a> {
    pub(super) style: Style,
    pub(super) text: String,
    functions: HashSet<&'a str>,
    scope: Scope,
    /// The local name of each builtin or `typing` name in use.
    builtins: BTreeMap<&'static str, String>,
    /// The name of each definition written, by its text, so that tools share equal types.
    written: HashMap<String, String>,
    /// The definitions of the tool being written, and their names: `None` while being written.
    definitions: &'a [Definition],
    names: HashMap<usize, Option<String>>,
    depth: usize,
}

impl<'a> Module<'a> {
    /// `functions` are the names that its stubs will take.
    pub(crate) fn new(style: Style, functions: impl Iterator<Item = &'a str>) -> Self {
        let functions: HashSet<_> = functions.collect();
        Module {
            style,
            text: String::new(),
            scope: Scope::new(
                functions
                    .iter()
                    .copied()
                    .chain(TYPING)
                    .chain(["Exception", "ToolError"]),
            ),
            functions,
            builtins: BTreeMap::new(),
            written: HashMap::new(),
            definitions: &[],
            names: HashMap::new(),
            depth: 0,
        }
    }

    pub(crate) fn into_text(self) -> String {
        self.text
    }

    pub(crate) fn imports(&self) -> String {
        let line = |module: &str| {
            let words = self
                .builtins
                .iter()
                .filter(|(word, _)| TYPING.contains(word) == (module == "typing"));
            let imported = words.filter_map(|(word, local)| match word == local {
                true => (module == "typing").then(|| local.clone()),
                false => Some(format!("{word} as {local}")),
            });
            let imported = join(imported, ", ");
            if imported.is_empty() {
                imported
            } else {
                format!("from {module} import {imported}\n")
            }
        };
        line("builtins") + &line("typing")
    }

    /// How to write a builtin or a `typing` name, which a tool called `list` would hide.
    pub(crate) fn builtin(&mut self, word: &'static str) -> String {
        let is_hidden = self.style == Style::Pyi && self.functions.contains(word);
        let local = || {
            if is_hidden {
                self.scope.fresh(&format!("_{word}"), "")
            } else {
                word.to_owned()
            }
        };
        self.builtins.entry(word).or_insert_with(local).clone()
    }

    pub(super) fn begin_tool(&mut self, definitions: &'a [Definition]) {
        self.definitions = definitions;
        self.names.clear();
    }

    /// The source of a type. Definitions that it needs are written first.
    pub(super) fn annotation(&mut self, annotation: &Type) -> String {
        self.depth += 1;
        let source = match annotation {
            _ if self.depth > MAX_DEPTH => self.builtin("Any"),
            Type::Any => self.builtin("Any"),
            Type::None => "None".to_owned(),
            Type::Scalar(name) => self.builtin(name),
            Type::Literal(_) => self.union(std::slice::from_ref(annotation)),
            Type::Union(alternatives) => self.union(alternatives),
            Type::List(item) if self.is_implied(item) => self.builtin("list"),
            Type::List(item) => format!("{}[{}]", self.builtin("list"), self.annotation(item)),
            Type::Dict(value) if self.is_implied(value) => self.builtin("dict"),
            Type::Dict(value) => format!(
                "{}[{}, {}]",
                self.builtin("dict"),
                self.builtin("str"),
                self.annotation(value)
            ),
            Type::Tuple(items) => {
                let items = join(items.iter().map(|item| self.annotation(item)), ", ");
                format!("{}[{items}]", self.builtin("tuple"))
            }
            Type::Named(id) => self.named(*id),
        };
        self.depth -= 1;
        source
    }

    fn is_implied(&self, parameter: &Type) -> bool {
        self.style == Style::Prompt && *parameter == Type::Any
    }

    fn union(&mut self, alternatives: &[Type]) -> String {
        let (mut literals, mut parts) = (Vec::new(), Vec::new());
        for alternative in alternatives {
            match alternative {
                Type::Literal(value) => literals.push(value.as_str()),
                other => parts.push(self.annotation(other)),
            }
        }
        if !literals.is_empty() {
            let separator = if self.style == Style::Pyi { ", " } else { "," };
            parts.insert(
                0,
                format!("{}[{}]", self.builtin("Literal"), literals.join(separator)),
            );
        }
        parts.join(" | ")
    }

    fn named(&mut self, id: usize) -> String {
        let definition = &self.definitions[id];
        if let Some(name) = self.names.get_mut(&id) {
            // A type that refers to itself needs its name before its text is known.
            return name
                .get_or_insert_with(|| self.scope.fresh(&definition.name, ""))
                .clone();
        }
        self.names.insert(id, None);
        let template = match &definition.body {
            Body::Record(fields) => self.record(&Vec::from_iter(fields), &definition.doc),
            Body::Alias(target) => self.alias(target, &definition.doc),
        };
        let reserved = self.names.remove(&id).flatten();
        let name = self.define(&definition.name, reserved, template);
        self.names.insert(id, Some(name.clone()));
        name
    }

    /// Writes a definition unless an equal one exists, and gives its name. In `template`, NUL
    /// stands for the name; any other NUL has been escaped.
    pub(super) fn define(
        &mut self,
        wanted: &str,
        reserved: Option<String>,
        template: String,
    ) -> String {
        let key = format!("{wanted} {template}");
        let name = match (reserved, self.written.get(&key)) {
            (Some(reserved), _) => reserved,
            (None, Some(existing)) => return existing.clone(),
            (None, None) => self.scope.fresh(wanted, ""),
        };
        self.text += &(template.replace('\0', &name) + self.style.spacing());
        self.written.insert(key, name.clone());
        name
    }

    fn alias(&mut self, target: &Type, doc: &str) -> String {
        let target = self.annotation(target);
        match self.style {
            Style::Pyi => format!(
                "{}\0: {} = {target}\n",
                comment_line(doc),
                self.builtin("TypeAlias")
            ),
            Style::Prompt => format!("{}\0 = {target}\n", comment_line(doc)),
        }
    }

    pub(super) fn record(&mut self, fields: &[&Field], doc: &str) -> String {
        let (style, base) = (self.style, self.builtin("TypedDict"));
        // Mark whichever kind of key is rarer.
        let total = 2 * fields.iter().filter(|field| field.required).count() >= fields.len();
        let option = if total { "" } else { ", total=False" };
        let annotations =
            Vec::from_iter(fields.iter().map(|field| self.key_annotation(field, total)));
        // A class would mangle `__key`, and a key such as `list` would hide that type below it.
        let hides = |key: &str| {
            style == Style::Pyi
                && (self.builtins.contains_key(key)
                    || self.scope.is_taken(key) && !self.functions.contains(key))
        };
        let fits_class = fields.iter().all(|Field { key, .. }| {
            names::identifier(key) == *key && !key.starts_with("__") && !hides(key)
        });
        let lines = fields
            .iter()
            .zip(annotations)
            .map(|(field, annotation)| match fits_class {
                true => style.line(
                    &format!("{}: {annotation}", field.key),
                    &field.doc_with_default(),
                ),
                false => style.line(
                    &format!("{}: {annotation},", source::string(&field.key)),
                    &field.doc_with_default(),
                ),
            });
        let lines: String = lines.collect();
        if fits_class && !fields.is_empty() {
            let docstring = if doc.is_empty() {
                String::new()
            } else {
                style.docstring(doc)
            };
            format!("class \0({base}{option}):\n{docstring}{lines}")
        } else {
            format!(
                "{}\0 = {base}(\"\0\", {{\n{lines}}}{option})\n",
                comment_line(doc)
            )
        }
    }

    /// The type of a key, in a dict whose keys are required by default if `total`.
    pub(super) fn key_annotation(&mut self, field: &Field, total: bool) -> String {
        let annotation = self.annotation(&field.annotation);
        match (field.required, total) {
            (true, false) => format!("{}[{annotation}]", self.builtin("Required")),
            (false, true) => format!("{}[{annotation}]", self.builtin("NotRequired")),
            _ => annotation,
        }
    }
}

fn comment_line(doc: &str) -> String {
    if doc.is_empty() {
        String::new()
    } else {
        source::comment(doc) + "\n"
    }
}
