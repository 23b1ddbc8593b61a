//! Reads a tool's schemas into parameters and types.

mod convert;
mod notes;
mod object;

use std::collections::HashMap;

use toolcell_catalog::Tool;

use crate::{
    json::Json,
    names,
    types::{Body, Definition, Field, Type},
};
use convert::Converter;
use notes::Notes;
use object::Object;

/// What a tool takes and gives, in Python's terms.
pub(crate) struct Shape {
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

impl Shape {
    pub(crate) fn of(tool: &Tool) -> Shape {
        let input = Json::parse(tool.input_schema());
        let mut converter = Converter::new(&input, format!("{} input", tool.name()), Vec::new());
        let mut object = Object::gather(&input, &input);
        object.members.sort_by_key(|_, member| !member.required);
        let mut input_notes = Notes::default();
        input_notes.describe(&input);
        let fields = converter.fields(&object, &mut input_notes);
        let extra = converter.extra(&object, "extra", &mut input_notes);
        let mut definitions = converter.definitions;

        let (mut result, mut result_notes) = (None, Notes::default());
        if let Some(output) = tool.output_schema().map(Json::parse) {
            let name = format!("{} result", tool.name());
            let mut converter = Converter::new(&output, name.clone(), definitions);
            result = Some(converter.convert(&output, &name, &mut result_notes));
            definitions = converter.definitions;
        }

        let python_names = names::assign(
            &Vec::from_iter(object.members.keys().copied()),
            names::identifier,
        );
        let parameters = Vec::from_iter(
            python_names
                .into_iter()
                .zip(fields)
                .map(|(python_name, field)| Parameter::new(python_name, field, &definitions)),
        );
        let positions = parameters
            .iter()
            .enumerate()
            .flat_map(|(position, parameter)| {
                [
                    (parameter.python_name.clone(), position),
                    (parameter.field.key.clone(), position),
                ]
            });
        Shape {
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

impl Parameter {
    fn new(python_name: String, field: Field, definitions: &[Definition]) -> Parameter {
        let annotation = &field.annotation;
        let takes_none =
            annotation.may_be(definitions, |leaf| matches!(leaf, Type::Any | Type::None));
        let takes_objects = annotation.may_be(definitions, |leaf| match leaf {
            Type::Named(id) => matches!(definitions[*id].body, Body::Record(_)),
            _ => matches!(leaf, Type::Dict(_)),
        });
        Parameter {
            python_name,
            drops_none: !field.required && !takes_none,
            takes_objects,
            field,
        }
    }
}
