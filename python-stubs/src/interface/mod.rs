//! Reads a tool's schemas into parameters and types.

mod convert;
mod notes;
mod object;

use std::collections::HashMap;

use toolcell_catalog::{References, Tool};

use crate::{
    names,
    types::{Body, Definition, Field, Type, may_be},
};
use convert::Converter;
use notes::Notes;
use object::Object;

/// What a tool takes and gives, in Python's terms.
pub(crate) struct Interface {
    /// Required ones first, otherwise in the schema's order.
    pub(crate) parameters: Vec<Parameter>,
    /// Positions in `parameters`, by Python name and by wire name.
    positions: HashMap<String, usize>,
    /// The type of further arguments, if the schema says that it takes them.
    pub(crate) extra: Option<Type>,
    /// Whether a keyword that names no parameter is passed on.
    pub(crate) is_open: bool,
    /// What the schema says of the input as a whole.
    pub(crate) input_doc: String,
    pub(crate) result: Option<Type>,
    pub(crate) result_doc: String,
    pub(crate) definitions: Vec<Definition>,
}

pub(crate) struct Parameter {
    pub(crate) python_name: String,
    pub(crate) field: Field,
    /// Whether `None` means that the argument is left out.
    pub(crate) drops_none: bool,
    /// Whether its type names objects, which `Any` does not.
    pub(crate) takes_objects: bool,
}

impl Interface {
    pub(crate) fn of(tool: &Tool) -> Interface {
        let input = tool.input_tree();
        let references = References::new(&input);
        let mut converter = Converter::new(
            &input,
            &references,
            format!("{} input", tool.name()),
            Vec::new(),
        );
        let mut object = Object::gather(&input, &references);
        object.members.sort_by_key(|_, member| !member.required);
        let mut input_notes = Notes::default();
        input_notes.describe(&input);
        let fields = converter.fields(&object, &mut input_notes);
        let extra = converter.extra(&object, "extra", &mut input_notes);
        let mut definitions = converter.definitions;

        let (mut result, mut result_notes) = (None, Notes::default());
        if let Some(output) = tool.output_tree() {
            let references = References::new(&output);
            let name = format!("{} result", tool.name());
            let mut converter = Converter::new(&output, &references, name.clone(), definitions);
            result = Some(converter.convert(&output, &name, &mut result_notes));
            definitions = converter.definitions;
        }

        let python_names = names::assign(
            &Vec::from_iter(object.members.keys().copied()),
            names::identifier,
        );
        let takes_none = may_be(&definitions, |one| matches!(one, Type::Any | Type::None));
        let takes_objects = may_be(&definitions, |one| match one {
            Type::Named(id) => matches!(definitions[*id].body, Body::Record(_)),
            _ => matches!(one, Type::Dict(_)),
        });
        let parameters = Vec::from_iter(python_names.into_iter().zip(fields).map(
            move |(python_name, field)| Parameter {
                python_name,
                drops_none: !field.required && !takes_none(&field.annotation),
                takes_objects: takes_objects(&field.annotation),
                field,
            },
        ));
        let positions = parameters
            .iter()
            .enumerate()
            .flat_map(|(position, parameter)| {
                [
                    (parameter.python_name.clone(), position),
                    (parameter.field.key.clone(), position),
                ]
            });
        Interface {
            positions: positions.collect(),
            parameters,
            is_open: extra.is_some() || !object.declares_properties(),
            extra,
            input_doc: input_notes.text(),
            result: result.filter(|result| *result != Type::Any),
            result_doc: result_notes.text(),
            definitions,
        }
    }

    pub(crate) fn memory_bytes(&self) -> usize {
        let parameter =
            |one: &Parameter| 130 + 2 * one.python_name.len() + one.field.memory_bytes();
        let types = self
            .extra
            .iter()
            .chain(&self.result)
            .map(Type::memory_bytes);
        let parts = types
            .chain(self.parameters.iter().map(parameter))
            .chain(self.definitions.iter().map(Definition::memory_bytes));
        size_of::<Self>() + self.input_doc.len() + self.result_doc.len() + parts.sum::<usize>()
    }

    /// The parameter with this Python name or wire name.
    pub(crate) fn by_keyword(&self, name: &str) -> Option<&Parameter> {
        self.positions
            .get(name)
            .map(|&position| &self.parameters[position])
    }

    pub(crate) fn by_key(&self, key: &str) -> Option<&Parameter> {
        self.by_keyword(key)
            .filter(|parameter| parameter.field.key == key)
    }
}
