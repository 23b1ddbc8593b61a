//! The searchable text of a tool.

use toolcell_json::Tree;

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
#[derive(Default)]
pub(super) struct Fields {
    /// All the pieces, one after another.
    text: String,
    /// The field and length of each piece.
    pieces: Vec<(Field, usize)>,
}

impl Fields {
    pub(super) fn of(tool: &Tool) -> Self {
        let mut fields = Self::default();
        fields.add(Field::Name, tool.name());
        fields.add(Field::Description, tool.description());
        fields.add_schema(&tool.input_tree());
        fields.text.shrink_to_fit();
        fields.pieces.shrink_to_fit();
        fields
    }

    pub(super) fn name(&self) -> &str {
        &self.text[..self.pieces[0].1]
    }

    pub(super) fn pieces(&self) -> impl Iterator<Item = (Field, &str)> {
        self.pieces.iter().scan(0, |end, &(field, length)| {
            *end += length;
            Some((field, &self.text[*end - length..*end]))
        })
    }

    pub(super) fn memory_bytes(&self) -> usize {
        size_of::<Self>() + self.text.len() + size_of_val(&*self.pieces)
    }

    fn add(&mut self, field: Field, text: &str) {
        self.text += text;
        self.pieces.push((field, text.len()));
    }

    /// Definitions are read where they stand and `$ref` is not followed, so cycles need no care.
    fn add_schema(&mut self, schema: &Tree<'_>) {
        for item in schema.as_array().unwrap_or_default() {
            self.add_schema(item);
        }
        for (keyword, value) in schema.sorted_members() {
            match (keyword, value) {
                ("description", Tree::String(text)) => self.add(Field::ParameterDescription, text),
                ("const", Tree::String(choice)) => self.add(Field::Choice, choice),
                ("enum", Tree::Array(choices)) => {
                    for choice in choices.iter().filter_map(Tree::as_str) {
                        self.add(Field::Choice, choice);
                    }
                }
                ("properties", _) => {
                    for (name, schema) in value.sorted_members() {
                        self.add(Field::ParameterName, name);
                        self.add_schema(schema);
                    }
                }
                (
                    "$defs" | "definitions" | "patternProperties" | "dependentSchemas",
                    Tree::Object(_),
                ) => {
                    value.children().for_each(|schema| self.add_schema(schema));
                }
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
                    _,
                ) => self.add_schema(value),
                _ => {}
            }
        }
    }
}
