//! Turns a JSON Schema into a Python type. What cannot be expressed becomes `Any`.

use std::collections::HashMap;

use super::{
    notes::Notes,
    object::{Member, Object, branches},
};
use crate::{
    json::Json,
    names, source,
    types::{Body, Definition, Field, Type},
};

/// Subschemas and references followed one inside another, which bounds the stack.
const MAX_DEPTH: usize = 100;
/// Merging `allOf` reads a subschema again for each use, so a schema's size does not bound the work.
const MAX_BYTES_MERGED: usize = 16 << 20;

pub(super) struct Converter<'a> {
    root: &'a Json,
    root_name: String,
    pub(super) definitions: Vec<Definition>,
    /// The definition made for each subschema, which is what ends a cycle.
    defined: HashMap<*const Json, usize>,
    depth: usize,
    bytes_merged: usize,
}

impl<'a> Converter<'a> {
    pub(super) fn new(root: &'a Json, root_name: String, definitions: Vec<Definition>) -> Self {
        Converter {
            root,
            root_name,
            definitions,
            defined: HashMap::new(),
            depth: 0,
            bytes_merged: 0,
        }
    }

    /// `name` is for a definition, should one be needed.
    pub(super) fn convert(&mut self, schema: &'a Json, name: &str, notes: &mut Notes) -> Type {
        if self.depth == MAX_DEPTH || self.bytes_merged > MAX_BYTES_MERGED {
            return Type::Any;
        }
        self.depth += 1;
        notes.describe(schema);
        notes.constrain(schema);
        let mut converted = self.combine(schema, name, notes);
        if let Some(Json::Bool(true)) = schema.get("nullable") {
            converted = Type::union([converted, Type::None]);
        }
        self.depth -= 1;
        converted
    }

    fn combine(&mut self, schema: &'a Json, name: &str, notes: &mut Notes) -> Type {
        if let Some(choices) = choices(schema, notes) {
            return choices;
        }
        let kinds = kinds(schema);
        if self.is_record(schema) && (kinds.is_empty() || kinds.contains(&"object")) {
            let record = self.record(schema, name, notes);
            let others = kinds.iter().filter(|kind| **kind != "object");
            return Type::union(
                [record]
                    .into_iter()
                    .chain(others.map(|kind| self.plain(kind, schema, name, notes))),
            );
        }
        // All of these hold at once, so any is a true type. The earlier tend to be narrower.
        let mut candidates = Vec::from_iter(
            schema
                .text("$ref")
                .map(|reference| self.reference(reference)),
        );
        candidates.extend(
            schema
                .list("allOf")
                .iter()
                .map(|part| self.convert(part, name, notes)),
        );
        candidates.push(Type::union(
            branches(schema).map(|branch| self.branch(branch, name, notes)),
        ));
        candidates.push(Type::union(
            kinds
                .iter()
                .map(|kind| self.plain(kind, schema, name, notes)),
        ));
        first_known(candidates)
    }

    /// Whether the schema names keys itself, or merges several schemas of which some do.
    fn is_record(&mut self, schema: &'a Json) -> bool {
        let parts = schema.list("allOf").len() + usize::from(schema.get("$ref").is_some());
        schema
            .get("properties")
            .is_some_and(|properties| properties.members().next().is_some())
            || (parts > 1 && !self.gather(schema).members.is_empty())
    }

    fn gather(&mut self, schema: &'a Json) -> Object<'a> {
        let object = Object::gather(schema, self.root);
        self.bytes_merged += object
            .sources
            .iter()
            .map(|source| source.size())
            .sum::<usize>();
        object
    }

    /// One alternative of a union. The description of a constant is told with its value.
    fn branch(&mut self, schema: &'a Json, name: &str, notes: &mut Notes) -> Type {
        let Some(value) = schema.get("const") else {
            return self.convert(schema, name, notes);
        };
        let mut own = Notes::default();
        let converted = self.convert(schema, name, &mut own);
        notes.absorb(&source::literal(value), own);
        converted
    }

    fn plain(&mut self, kind: &str, schema: &'a Json, name: &str, notes: &mut Notes) -> Type {
        match kind {
            "null" => Type::None,
            "string" => Type::Scalar("str"),
            "integer" => Type::Scalar("int"),
            "number" => Type::Scalar("float"),
            "boolean" => Type::Scalar("bool"),
            "array" => self.array(schema, name, notes),
            "object" => {
                let object = self.gather(schema);
                // A union's branches, or a reference's target, have already told their own.
                let is_own = object.sources.len() == 1;
                let values = is_own.then(|| self.extra(&object, name, notes)).flatten();
                Type::Dict(Box::new(values.unwrap_or(Type::Any)))
            }
            _ => Type::Any,
        }
    }

    fn array(&mut self, schema: &'a Json, name: &str, notes: &mut Notes) -> Type {
        let leading = schema
            .list("prefixItems")
            .iter()
            .chain(schema.list("items"));
        let leading = Vec::from_iter(leading.map(|item| self.convert(item, name, notes)));
        let rest = schema
            .get("additionalItems")
            .filter(|_| !leading.is_empty())
            .or(schema.get("items"));
        let rest = rest
            .filter(|rest| matches!(rest, Json::Object(_)))
            .map(|rest| self.convert(rest, name, notes));
        match rest {
            None if !leading.is_empty() => Type::Tuple(leading),
            _ => Type::List(Box::new(Type::union(leading.into_iter().chain(rest)))),
        }
    }

    fn reference(&mut self, reference: &str) -> Type {
        let Some((target, mut name)) = self.root.resolve(reference) else {
            return Type::Any;
        };
        if let Some(&id) = self.defined.get(&std::ptr::from_ref(target)) {
            return Type::Named(id);
        }
        if name.is_empty() {
            name.clone_from(&self.root_name);
        }
        let id = self.define(target, &name);
        let mut notes = Notes::default();
        if self.is_record(target)
            && kinds(target).iter().all(|kind| *kind == "object")
            && self.depth < MAX_DEPTH
        {
            notes.describe(target);
            self.fill(id, target, &mut notes);
        } else {
            let aliased = self.convert(target, &name, &mut notes);
            // An alias of itself says nothing, and no type checker accepts one.
            if !aliased.may_be(&self.definitions, |leaf| *leaf == Type::Named(id)) {
                self.definitions[id].body = Body::Alias(aliased);
            }
        }
        self.definitions[id].doc = notes.text();
        Type::Named(id)
    }

    fn define(&mut self, schema: &Json, name: &str) -> usize {
        self.definitions.push(Definition {
            name: names::class(name),
            doc: String::new(),
            body: Body::Alias(Type::Any),
        });
        self.defined.insert(schema, self.definitions.len() - 1);
        self.definitions.len() - 1
    }

    fn record(&mut self, schema: &'a Json, name: &str, notes: &mut Notes) -> Type {
        let known = self.defined.get(&std::ptr::from_ref(schema)).copied();
        let known = known.filter(|&id| matches!(self.definitions[id].body, Body::Record(_)));
        Type::Named(known.unwrap_or_else(|| {
            let id = self.define(schema, name);
            self.fill(id, schema, notes);
            id
        }))
    }

    fn fill(&mut self, id: usize, schema: &'a Json, notes: &mut Notes) {
        self.definitions[id].body = Body::Record(Vec::new());
        let object = self.gather(schema);
        self.definitions[id].body = Body::Record(self.fields(&object, notes));
        if self.extra(&object, "extra", notes).is_some() {
            notes.add("other keys allowed".to_owned());
        }
    }

    /// `notes` gets what the schema says of the object as a whole.
    pub(super) fn fields(&mut self, object: &Object<'a>, notes: &mut Notes) -> Vec<Field> {
        object
            .sources
            .iter()
            .skip(1)
            .for_each(|source| notes.describe(source));
        let needs = branches(object.sources[0]).map(|branch| {
            Vec::from_iter(branch.list("required").iter().filter_map(Json::as_str)).join("+")
        });
        let needs = Vec::from_iter(needs);
        if !needs.is_empty() && !needs.contains(&String::new()) {
            notes.add(format!("needs {}", needs.join(" or ")));
        }
        object
            .members
            .iter()
            .map(|(key, member)| self.field(key, member))
            .collect()
    }

    fn field(&mut self, key: &str, member: &Member<'a>) -> Field {
        let mut notes = Notes::default();
        let mut candidates = Vec::from_iter(
            member
                .always
                .iter()
                .map(|schema| self.convert(schema, key, &mut notes)),
        );
        candidates.push(Type::union(
            member
                .sometimes
                .iter()
                .map(|schema| self.convert(schema, key, &mut notes)),
        ));
        let schema = member.always.first();
        schema.inspect(|schema| notes.title(schema, key));
        Field {
            key: key.to_owned(),
            annotation: first_known(candidates),
            required: member.required,
            default: schema
                .and_then(|schema| schema.get("default"))
                .map(source::literal),
            doc: notes.text(),
        }
    }

    /// The type of the object's unnamed keys, if its schema says that it takes them.
    pub(super) fn extra(
        &mut self,
        object: &Object<'a>,
        name: &str,
        notes: &mut Notes,
    ) -> Option<Type> {
        let extras = Vec::from_iter(
            object
                .extras
                .iter()
                .map(|schema| self.convert(schema, name, notes)),
        );
        (!extras.is_empty()).then(|| Type::union(extras))
    }
}

fn first_known(candidates: Vec<Type>) -> Type {
    candidates
        .into_iter()
        .find(|candidate| *candidate != Type::Any)
        .unwrap_or(Type::Any)
}

/// The schema's `type`, or the one that its other keywords imply.
fn kinds(schema: &Json) -> Vec<&str> {
    match schema.get("type") {
        Some(Json::String(kind)) => vec![kind],
        Some(Json::Array(kinds)) => kinds.iter().filter_map(Json::as_str).collect(),
        _ if schema.get("items").is_some() => vec!["array"],
        _ => Vec::new(),
    }
}

/// The type of a `const` or an `enum`.
fn choices(schema: &Json, notes: &mut Notes) -> Option<Type> {
    let values = schema
        .get("const")
        .map_or(schema.list("enum"), std::slice::from_ref);
    let kinds = kinds(schema);
    let takes_none = kinds.is_empty() || kinds.contains(&"null");
    let types = values
        .iter()
        .filter(|value| takes_none || !matches!(value, Json::Null))
        .map(|value| {
            // Literal takes no floats, lists or dicts, and mypy no integers beyond 64 bits.
            let inexact = match value {
                Json::Null => return Type::None,
                Json::Number(digits) if digits.contains(['.', 'e', 'E']) => Type::Scalar("float"),
                Json::Number(digits) if digits.parse::<i64>().is_err() => Type::Scalar("int"),
                Json::Array(_) => Type::List(Box::new(Type::Any)),
                Json::Object(_) => Type::Dict(Box::new(Type::Any)),
                _ => return Type::Literal(source::literal(value)),
            };
            notes.add(format!("may be {}", source::literal(value)));
            inexact
        });
    (!values.is_empty()).then(|| Type::union(types))
}
