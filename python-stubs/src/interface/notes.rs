//! What a schema says that a Python type cannot.

use indexmap::IndexSet;
use toolcell_json::Tree;

use crate::source;

const BOUNDS: [(&str, &str); 11] = [
    ("minimum", ">="),
    ("exclusiveMinimum", ">"),
    ("maximum", "<="),
    ("exclusiveMaximum", "<"),
    ("multipleOf", "multiple of "),
    ("minLength", "len>="),
    ("maxLength", "len<="),
    ("minItems", "items>="),
    ("maxItems", "items<="),
    ("minProperties", "keys>="),
    ("maxProperties", "keys<="),
];

/// The text for one field, gathered from every subschema that has no line of its own.
#[derive(Default)]
pub(super) struct Notes {
    descriptions: IndexSet<String>,
    constraints: IndexSet<String>,
}

impl Notes {
    pub(super) fn describe(&mut self, schema: &Tree<'_>) {
        let description = schema
            .text("description")
            .map(str::trim)
            .filter(|text| !text.is_empty());
        self.descriptions.extend(description.map(str::to_owned));
    }

    /// Stands in for a missing description, unless the title only repeats the key.
    pub(super) fn title(&mut self, schema: &Tree<'_>, key: &str) {
        let letters = |text: &str| {
            text.to_lowercase()
                .replace(|c: char| !c.is_alphanumeric(), "")
        };
        let title = schema
            .text("title")
            .filter(|title| letters(title) != letters(key));
        if self.descriptions.is_empty() {
            self.descriptions.extend(title.map(str::to_owned));
        }
    }

    pub(super) fn add(&mut self, constraint: String) {
        self.constraints.insert(constraint);
    }

    pub(super) fn constrain(&mut self, schema: &Tree<'_>) {
        for (keyword, relation) in BOUNDS {
            if let Some(Tree::Number(bound)) = schema.get(keyword) {
                self.add(format!("{relation}{bound}"));
            }
        }
        self.constraints
            .extend(schema.text("format").map(str::to_owned));
        self.constraints.extend(
            schema
                .text("pattern")
                .map(|pattern| format!("regex {pattern}")),
        );
        if schema.flag("uniqueItems") {
            self.add("unique".to_owned());
        }
        if schema.flag("deprecated") {
            self.add("deprecated".to_owned());
        }
        for example in schema.list("examples").iter().chain(schema.get("example")) {
            self.add(format!("e.g. {}", source::literal(example)));
        }
    }

    /// Adds the descriptions of `other`, as being about `subject`.
    pub(super) fn add_descriptions(&mut self, subject: &str, other: Notes) {
        self.descriptions.extend(
            other
                .descriptions
                .iter()
                .map(|text| format!("{subject}: {text}")),
        );
    }

    pub(super) fn text(self) -> String {
        let descriptions = source::join(self.descriptions, "; ");
        match source::join(self.constraints, ", ") {
            constraints if constraints.is_empty() => descriptions,
            constraints if descriptions.is_empty() => constraints,
            constraints => format!("{descriptions} ({constraints})"),
        }
    }
}
