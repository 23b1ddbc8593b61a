//! The Python types of a tool's input and result.

use std::collections::HashSet;

use indexmap::IndexSet;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Type {
    Any,
    None,
    /// `str`, `int`, `float` or `bool`.
    Scalar(&'static str),
    /// One value, as Python source.
    Literal(String),
    List(Box<Type>),
    Tuple(Vec<Type>),
    /// An object with any keys.
    Dict(Box<Type>),
    /// Never nested, and never holds `Any`.
    Union(Vec<Type>),
    /// A position among the tool's definitions.
    Named(usize),
}

impl Type {
    pub(crate) fn union(alternatives: impl IntoIterator<Item = Type>) -> Type {
        let mut flat = IndexSet::new();
        for alternative in alternatives {
            match alternative {
                Type::Union(inner) => flat.extend(inner),
                other => flat.extend([other]),
            }
        }
        match flat.len() {
            _ if flat.contains(&Type::Any) => Type::Any,
            0 | 1 => flat.pop().unwrap_or(Type::Any),
            _ => Type::Union(flat.into_iter().collect()),
        }
    }

    /// Whether `test` holds for this type, or for one that it reaches through unions and aliases.
    pub(crate) fn may_be(&self, definitions: &[Definition], test: impl Fn(&Type) -> bool) -> bool {
        let (mut pending, mut seen) = (vec![self], HashSet::new());
        while let Some(next) = pending.pop() {
            match next {
                _ if test(next) => return true,
                Type::Union(alternatives) => pending.extend(alternatives),
                Type::Named(id) if seen.insert(id) => {
                    if let Body::Alias(target) = &definitions[*id].body {
                        pending.push(target);
                    }
                }
                _ => {}
            }
        }
        false
    }
}

/// A type that needs a name: an object with known keys, or the target of a reference.
pub(crate) struct Definition {
    /// The name it would like. Which it gets depends on what it is written beside.
    pub(crate) name: String,
    pub(crate) doc: String,
    pub(crate) body: Body,
}

pub(crate) enum Body {
    Alias(Type),
    Record(Vec<Field>),
}

/// A key of an object, or a parameter.
pub(crate) struct Field {
    pub(crate) key: String,
    pub(crate) annotation: Type,
    pub(crate) required: bool,
    /// As Python source.
    pub(crate) default: Option<String>,
    /// Its descriptions, and the constraints that its type cannot state.
    pub(crate) doc: String,
}

impl Field {
    /// The field's text, for places that cannot show its default as code.
    pub(crate) fn doc_with_default(&self) -> String {
        match self.default.as_deref() {
            None | Some("None") => self.doc.clone(),
            Some(default) if self.doc.is_empty() => format!("default {default}"),
            Some(default) => format!("{} (default {default})", self.doc),
        }
    }
}
