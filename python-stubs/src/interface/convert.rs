//! Turns a JSON Schema into a Python type. What cannot be expressed becomes `Any`.

use std::collections::{HashMap, HashSet};

use super::{
    notes::Notes,
    object::{Member, Object, branches},
};
use crate::{
    names, source,
    types::{Body, Definition, Field, Type},
};
use indexmap::IndexSet;
use toolcell_catalog::References;
use toolcell_json::Tree;

/// Subschemas and references followed one inside another, which bounds the stack.
const MAX_DEPTH: usize = 100;
/// Merging `allOf` reads a subschema again for each use, so the work needs a bound of its own:
/// this many times the schema's size. Types that are still unread then become `Any`.
const MAX_READS: usize = 128;
const MAX_BYTES_READ: usize = 16 << 20;

pub(super) struct Converter<'a> {
    references: &'a References<'a>,
    root_name: String,
    pub(super) definitions: Vec<Definition>,
    /// The definition made for each subschema, by its address, which is what ends a cycle.
    defined: HashMap<usize, usize>,
    depth: usize,
    /// How much more may be read.
    bytes_left: usize,
}

impl<'a> Converter<'a> {
    pub(super) fn new(
        root: &Tree<'_>,
        references: &'a References<'a>,
        root_name: String,
        definitions: Vec<Definition>,
    ) -> Self {
        Converter {
            references,
            root_name,
            definitions,
            defined: HashMap::new(),
            depth: 0,
            bytes_left: MAX_BYTES_READ.min(MAX_READS * root.size()),
        }
    }

    /// `name` is for a definition, should one be needed.
    pub(super) fn convert(&mut self, schema: &'a Tree<'a>, name: &str, notes: &mut Notes) -> Type {
        if self.depth == MAX_DEPTH || self.bytes_left == 0 {
            return Type::Any;
        }
        self.count(own_size(schema));
        self.depth += 1;
        notes.describe(schema);
        notes.constrain(schema);
        let mut converted = self.combine(schema, name, notes);
        if schema.flag("nullable") {
            converted = Type::union([converted, Type::None]);
        }
        self.depth -= 1;
        converted
    }

    fn count(&mut self, bytes: usize) {
        self.bytes_left = self.bytes_left.saturating_sub(bytes);
    }

    fn combine(&mut self, schema: &'a Tree<'a>, name: &str, notes: &mut Notes) -> Type {
        if let Some(choices) = choices(schema, notes) {
            return choices;
        }
        let kinds = kinds(schema);
        if self.is_record(schema) && (kinds.is_empty() || kinds.contains("object")) {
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
                .get("$ref")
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
    fn is_record(&mut self, schema: &'a Tree<'a>) -> bool {
        let parts = schema.list("allOf").len() + usize::from(schema.get("$ref").is_some());
        schema
            .get("properties")
            .is_some_and(|properties| properties.sorted_members().next().is_some())
            || (parts > 1 && !self.gather(schema).members.is_empty())
    }

    fn gather(&mut self, schema: &'a Tree<'a>) -> Object<'a> {
        let object = Object::gather(schema, self.references);
        self.count(object.sources.iter().copied().map(own_size).sum());
        object
    }

    /// One alternative of a union. The description of a constant is noted with its value.
    fn branch(&mut self, schema: &'a Tree<'a>, name: &str, notes: &mut Notes) -> Type {
        let Some(value) = schema.get("const").filter(|_| self.bytes_left > 0) else {
            return self.convert(schema, name, notes);
        };
        let mut own = Notes::default();
        let converted = self.convert(schema, name, &mut own);
        notes.add_descriptions(&source::literal(value), own);
        converted
    }

    fn plain(&mut self, kind: &str, schema: &'a Tree<'a>, name: &str, notes: &mut Notes) -> Type {
        match kind {
            "null" => Type::None,
            "string" => Type::Scalar("str"),
            "integer" => Type::Scalar("int"),
            "number" => Type::Scalar("float"),
            "boolean" => Type::Scalar("bool"),
            "array" => self.array(schema, name, notes),
            "object" => {
                let object = self.gather(schema);
                // A union's branches, or a reference's target, have already added their notes.
                let is_own = object.sources.len() == 1;
                let values = is_own.then(|| self.extra(&object, name, notes)).flatten();
                Type::Dict(Box::new(values.unwrap_or(Type::Any)))
            }
            _ => Type::Any,
        }
    }

    fn array(&mut self, schema: &'a Tree<'a>, name: &str, notes: &mut Notes) -> Type {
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
            .filter(|rest| matches!(rest, Tree::Object(_)))
            .map(|rest| self.convert(rest, name, notes));
        match rest {
            None if !leading.is_empty() => Type::Tuple(leading),
            _ => Type::List(Box::new(Type::union(leading.into_iter().chain(rest)))),
        }
    }

    fn reference(&mut self, reference: &Tree<'_>) -> Type {
        let Some(found) = self.references.resolve(reference) else {
            return Type::Any;
        };
        let target = found.schema;
        if let Some(&id) = self.defined.get(&target.address()) {
            return Type::Named(id);
        }
        let name = match &*found.name {
            "" => self.root_name.clone(),
            name => format!("{name:.80}"),
        };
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
            if !self.leads_to(&aliased, id) {
                self.definitions[id].body = Body::Alias(aliased);
            }
        }
        self.definitions[id].doc = notes.text();
        Type::Named(id)
    }

    /// Whether definition `id` is among the alternatives of `start`, also behind aliases.
    fn leads_to(&mut self, start: &Type, id: usize) -> bool {
        let (mut pending, mut seen) = (Vec::from_iter(start.alternatives()), HashSet::new());
        while let Some(next) = pending.pop() {
            if let Type::Named(used) = *next
                && seen.insert(used)
            {
                let aliased = self.definitions[used].aliased();
                self.bytes_left = self.bytes_left.saturating_sub(aliased.len());
                pending.extend(aliased);
            }
        }
        seen.contains(&id)
    }

    fn define(&mut self, schema: &Tree<'_>, name: &str) -> usize {
        self.definitions.push(Definition {
            name: names::class(name),
            doc: String::new(),
            body: Body::Alias(Type::Any),
        });
        self.defined
            .insert(schema.address(), self.definitions.len() - 1);
        self.definitions.len() - 1
    }

    fn record(&mut self, schema: &'a Tree<'a>, name: &str, notes: &mut Notes) -> Type {
        let known = self.defined.get(&schema.address()).copied();
        let known = known.filter(|&id| matches!(self.definitions[id].body, Body::Record(_)));
        Type::Named(known.unwrap_or_else(|| {
            let id = self.define(schema, name);
            self.fill(id, schema, notes);
            id
        }))
    }

    fn fill(&mut self, id: usize, schema: &'a Tree<'a>, notes: &mut Notes) {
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
            Vec::from_iter(branch.list("required").iter().filter_map(Tree::as_str)).join("+")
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
        let schema = member.always.first().filter(|_| self.bytes_left > 0);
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

/// Roughly the bytes that are read for a subschema, without those of the subschemas in it.
fn own_size(schema: &Tree<'_>) -> usize {
    let keyword_size = |(keyword, value): (&str, &Tree<'_>)| match (keyword, value) {
        ("$defs" | "definitions", _) => 1,
        ("const" | "enum" | "default" | "example" | "examples" | "required" | "type", _) => {
            value.size()
        }
        (_, Tree::Array(items)) => 1 + items.len(),
        (_, Tree::Object(members)) => {
            1 + members
                .iter()
                .map(|member| 1 + member.key.len())
                .sum::<usize>()
        }
        _ => value.size(),
    };
    8 + schema.sorted_members().map(keyword_size).sum::<usize>()
}

/// The schema's `type`s, each once, or the one that its other keywords imply.
fn kinds<'a>(schema: &'a Tree<'a>) -> IndexSet<&'a str> {
    match schema.get("type") {
        Some(Tree::String(kind)) => [&**kind].into(),
        Some(Tree::Array(kinds)) => kinds.iter().filter_map(Tree::as_str).collect(),
        _ if schema.get("items").is_some() => ["array"].into(),
        _ => IndexSet::new(),
    }
}

/// The type of a `const` or an `enum`.
fn choices(schema: &Tree<'_>, notes: &mut Notes) -> Option<Type> {
    let values = schema
        .get("const")
        .map_or(schema.list("enum"), std::slice::from_ref);
    let kinds = kinds(schema);
    let takes_none = kinds.is_empty() || kinds.contains("null");
    let types = values
        .iter()
        .filter(|value| takes_none || !matches!(value, Tree::Null))
        .map(|value| {
            // Literal takes no floats, lists or dicts, and mypy no integers beyond 64 bits.
            let inexact = match value {
                Tree::Null => return Type::None,
                Tree::Number(digits) if digits.contains(['.', 'e', 'E']) => Type::Scalar("float"),
                Tree::Number(digits) if digits.parse::<i64>().is_err() => Type::Scalar("int"),
                Tree::Array(_) => Type::List(Box::new(Type::Any)),
                Tree::Object(_) => Type::Dict(Box::new(Type::Any)),
                _ => return Type::Literal(source::literal(value)),
            };
            notes.add(format!("may be {}", source::literal(value)));
            inexact
        });
    (!values.is_empty()).then(|| Type::union(types))
}
